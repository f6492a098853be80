//! Names that are the same whichever tool printed them, and functions that only a column parts.

use expect_test::expect;

use crate::check::check;

#[test]
fn perf_script_names_are_those_of_a_recording() {
    let samples = [
        "parse.cold (/gone/app)",
        "_Z3maxIiET_S0_S0_.part.0 (/gone/app)",
        "_Z4workITkSt8integraliEvT_ (/gone/app)",
        "shop::Table$LT$T$GT$::grow::_$u7b$$u7b$closure$u7d$$u7d$::h0123456789abcdef+0x10 (/gone/app)",
        "Lshop/Cart;::total->Lshop/Item;::price+0x10 (/tmp/perf-7.map)",
        "JS:o*hot /srv/a.js:3:1+0x4 (/tmp/perf-7.map)",
    ];
    let text = samples.map(|frame| format!("app 7 1.0: 1 cpu-clock:\n\t1000 {frame}\n\n"));
    check(
        &text.concat(),
        expect![[r#"
        perf-script: samples (samples), cpu-clock (nanoseconds)
        by samples, from Some(1000000000)
        thread -/7 "app" in ""
          0 [1.0, 1.0] parse {app}
          0 [1.0, 1.0] max<int> {app}
          0 [1.0, 1.0] work<int> {app}
          0 [1.0, 1.0] shop::Table<T>::grow::{{closure}} {app}
          0 [1.0, 1.0] shop.Cart.total {Java} > shop.Item.price {Java, inlined}
          0 [1.0, 1.0] hot {/srv/a.js:3:1, JavaScript}
    "#]],
    );
}

#[test]
fn functions_on_one_line_have_their_columns() {
    let nodes = [10, 500].map(|column| {
        let place = format!(r#""url": "a.min.js", "lineNumber": 0, "columnNumber": {column}"#);
        format!(r#"{{"id": {column}, "callFrame": {{"functionName": "", {place}}}}}"#)
    });
    let times = r#""startTime": 0, "endTime": 3, "timeDeltas": [1, 1]"#;
    let text = format!(r#"{{"nodes": [{}], "samples": [10, 500], {times}}}"#, nodes.join(","));
    check(
        &text,
        expect![[r#"
        cpuprofile: samples (samples)
        by samples, from Some(1000)
        thread -/- "JavaScript" in ""
          0 [1.0] (anonymous) {a.min.js:1:11, JavaScript}
          1 [1.0] (anonymous) {a.min.js:1:501, JavaScript}
    "#]],
    );
}

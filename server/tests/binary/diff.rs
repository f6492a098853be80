//! `flamewatch diff`, and the runs that `record` makes for it.

use std::fs;

use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Sandbox, each, number, wait_for};

fn with_an_edit() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .write("old", "main;lex::h0123456789abcdef 5000\nmain;draw.isra.0 3000\nmain;copy 2000\n");
    sandbox.write("new", "main;lex::hfedcba9876543210 6000\nmain;draw.llvm.42 3050\n");
    sandbox
}

fn functions(diff: &Value) -> Value {
    let row =
        |f: &Value| json!([f["name"], f["before"], f["after"], f["change"], f["significant"]]);
    diff["functions"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn json_lists_matched_functions_by_their_change() {
    let sandbox = with_an_edit();
    let diff = sandbox.run("diff old new --json").json();
    assert_eq!(
        json!([diff["metric"], diff["unit"], diff["before"], diff["after"]]),
        json!(["samples", "samples", 10000.0, 9050.0])
    );
    assert_eq!(
        functions(&diff),
        json!([
            ["copy", 2000.0, 0.0, -2000.0, true],
            ["lex", 5000.0, 6000.0, 1000.0, true],
            ["draw", 3000.0, 3050.0, 50.0, false]
        ])
    );
    let searched = sandbox.run("diff old new --json --search draw --weights").json();
    assert_eq!(functions(&searched), json!([["draw", 3000.0, 3050.0, 50.0, null]]));
    let shares = sandbox.run("diff old new --json --normalize --top 1").json();
    assert_eq!(functions(&shares), json!([["copy", 20.0, 0.0, -20.0, true]]));
}

#[test]
fn the_gate_needs_growth_beyond_both_noise_and_the_limit() {
    let sandbox = with_an_edit();
    sandbox.run("diff old new --fail-above 9.9").exited(3, "lex grew by 10.0%");
    let table = sandbox.run("diff old new --fail-above 10").succeeded();
    assert!(table.contains("+1,000  +20.0%  slower  lex") && table.contains("Passed"), "{table}");
    sandbox.run("diff old new --fail-above 1 --search draw").succeeded();
    sandbox.run("diff old new --fail-above 1 --search draw --weights").exited(3, "draw grew");

    let spread = |count: u32| (0..20).map(|n| format!("main;f{n} {count}\n")).collect::<String>();
    sandbox.write("old", &spread(100));
    sandbox.write("new", &spread(120));
    sandbox.run("diff old new --fail-above 5").exited(3, "before, the total grew by 20.0%");
    sandbox.run("diff old new --fail-above 0 --normalize").succeeded();
}

#[test]
fn names_stay_text_in_markdown_and_in_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox
        .write("odd", "main;</script>|`x` [a](b) 900\nmain;**@all** 800\nmain;\x1b[2Jclear 700\n");
    let markdown = sandbox.run("diff a.folded odd --markdown --fail-above 1").stdout;
    let escaped = "<code>&lt;&#47;script&gt;&#124;&#96;x&#96; &#91;a&#93;(b)</code>";
    assert!(markdown.contains(&format!(" {escaped} grew")), "{markdown}");
    assert!(markdown.contains(&format!("\n| {escaped} | 0 | 900 |")), "{markdown}");
    assert!(markdown.contains("\n| `**@all**` | 0 | 800 |"), "{markdown}");
    let table = sandbox.run("diff a.folded odd").succeeded();
    assert!(table.contains("\\u{1b}[2Jclear") && !(table + &markdown).contains('\x1b'));
}

#[test]
fn what_cannot_be_compared_is_refused_with_the_cause() {
    let sandbox = with_an_edit();
    sandbox.write("trace", r#"[{"ph":"X","name":"frame","pid":1,"tid":1,"ts":0,"dur":5}]"#);
    sandbox.run("diff trace old").exited(1, "in nanoseconds (slices), another in samples");
    sandbox.run("diff perf.txt old --range 0..5").exited(1, "old: Cannot select");
    fs::create_dir(sandbox.path("empty")).unwrap();
    sandbox.run("diff empty old").exited(1, "holds no profile");
    sandbox.run("diff - -").exited(2, "Only one side");
    sandbox.run("diff old new --fail-above lots").exited(2, "such as 2.5");
}

#[test]
fn recorded_runs_are_compared_as_folders() {
    let sandbox = Sandbox::new();
    sandbox.compile("split");
    sandbox.run("record --runs 3 -o short -- ./split 4").exited(0, "short/run-03.flamewatch");
    sandbox.run("record --runs 2 -o long -- ./split 40").succeeded();
    sandbox.run("record --runs 1 -o long -- ./split 40").exited(1, "--append");
    sandbox.run("record --runs 1 --append -o long -- ./split 40").exited(0, "long/run-03");

    let diff = sandbox.run("diff short long --json --thread worker").json();
    assert_eq!(
        json!([diff["before_runs"], diff["after_runs"], diff["test"]]),
        json!([3, 3, "welch"])
    );
    assert_eq!(diff["functions"][0]["name"], "phase_sixty");
    let weight = |run| {
        number(&sandbox.report(&format!("long/run-0{run}.flamewatch --thread worker"))["weight"])
    };
    assert!((number(&diff["after"]) - (1..=3).map(weight).sum::<f64>() / 3.0).abs() < 1e-6);
}

#[test]
fn an_archive_holds_runs_and_one_that_is_cut_off_is_named() {
    let sandbox = with_an_edit();
    sandbox.shell("tar cf two.tar old new; gzip -c perf.txt | head -c -9 > cut.gz");
    let diff = sandbox.run("diff two.tar old --json").json();
    assert_eq!(json!([diff["before_runs"], diff["before"]]), json!([2, 9525.0]));
    sandbox.run("diff old cut.gz").exited(0, "warning: cut.gz: ");
}

#[test]
fn a_failed_run_ends_the_series_and_is_set_aside() {
    let sandbox = Sandbox::new();
    let mut record = sandbox.flamewatch("record --runs 4 -o runs -- sh -c");
    Outcome::of(record.arg("test -e once && exit 7; touch once")).exited(7, "Run 2 failed");
    let entries = fs::read_dir(sandbox.path("runs")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, [".partial-run-02.flamewatch", "run-01.flamewatch"]);
    sandbox.run("record --runs 2 -- true").exited(2, "--output");
}

#[test]
fn recording_again_repeats_the_launch_with_its_settings() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard.call("POST /api/recorder/again").refused(409, "no launch to repeat");
    let command = ["sh", "-c", "echo $WORD >> words"];
    let start = json!({"command": command, "env": {"WORD": "hi"}, "interval_ms": 4});
    let ended = || {
        wait_for("the program to end", || {
            Some(dashboard.status())
                .filter(|it| it["active"] == false && it["launched"]["running"] == false)
        })
    };
    dashboard.send("POST /api/recorder/start", start).json();
    let first = ended();
    dashboard.call("POST /api/recorder/again").json();
    let second = ended();
    assert_eq!(sandbox.read("words"), "hi\nhi\n");
    assert_eq!([&second["previous"], &second["settings"]], [&first["profile"], &first["settings"]]);
    assert_eq!(each(&dashboard.call("GET /api/profiles").json(), "name"), ["sh", "sh (2)"]);
}

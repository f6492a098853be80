use expect_test::expect;
use flamewatch_engine::names::Names;
use flamewatch_engine::{Selection, report, select};
use flamewatch_profile::{Builder, Frame, Function};

use crate::drawn::drawn;

/// The self weights, or the error.
fn selected(selection: Selection) -> String {
    let profile = drawn(&["main  main  main\nparse draw  draw", "idle"]);
    match select(&profile, &selection) {
        Ok(selected) => {
            let functions =
                report(&selected, 0).functions.into_iter().filter(|f| f.self_weight.as_f64() > 0.0);
            functions
                .map(|f| format!("{} {}", f.name, f.self_weight.as_f64()))
                .collect::<Vec<_>>()
                .join(", ")
        }
        Err(error) => error.to_string(),
    }
}

fn threads(text: &str) -> Selection {
    Selection { threads: vec![text.into()], ..Selection::default() }
}

#[test]
fn options_narrow_the_profile() {
    assert_eq!(selected(Selection::default()), "draw 2, idle 1, parse 1");
    assert_eq!(selected(threads("worker 1")), "idle 1");
    assert_eq!(selected(threads("101")), "draw 2, parse 1");
    assert_eq!(
        selected(Selection { range_ms: Some((Some(1.0), Some(2.0))), ..Selection::default() }),
        "draw 1"
    );
    assert_eq!(
        selected(Selection { search: Some("MAIN".into()), ..Selection::default() }),
        "draw 2, parse 1"
    );
}

#[test]
fn a_wrong_option_lists_the_right_ones() {
    assert_eq!(
        selected(threads("io")),
        r#"no thread matches "io"; choose from: "Worker 0", "Worker 1""#
    );
    let metric = Selection { metric: Some("cpu".into()), ..Selection::default() };
    assert_eq!(selected(metric), r#"there is no metric "cpu"; choose one of: "samples""#);
}

/// The names of what `text` stands for, or the problem and the nearest names.
fn found(text: &str) -> String {
    let mut builder = Builder::new("test", false);
    for (name, file, line) in [
        ("app::parse(int)", "", 0),
        ("app::parse(int)::{lambda#1}::operator()", "", 0),
        ("app::parse_flags", "", 0),
        ("std::vector<std::pair<int, int> >::push_back(int)", "", 0),
        (&format!("sort<{0}, int, {0}>", "std::string, ".repeat(9)), "", 0),
        (&format!("sort<{0}, long, {0}>", "std::string, ".repeat(9)), "", 0),
        ("(anonymous)", "/web/a/index.js", 3),
        ("(anonymous)", "/web/b/index.js", 3),
        ("(anonymous)", "/web/b/cart.js", 7),
    ] {
        let (name, file) = (builder.string(name), builder.string(file));
        let function = builder.function(Function { name, file, line, ..Function::default() });
        builder.frame(Frame::of(function));
    }
    match Names::of_functions(builder.profile()).find_one(text) {
        Ok(named) => format!("{} {:?}", named.name, named.functions),
        Err(error) => format!("{error}: {}", error.nearest.join(" | ")),
    }
}

#[test]
fn a_function_is_found_by_any_unambiguous_part_of_its_name() {
    let texts = [
        "parse",
        "FLAGS",
        "std::vec…::push_back",
        "vector::push_back",
        "(anonymous)  (cart.js:7)",
        "anon (a/index.js)",
        "pars",
        "(anonymous)",
        "psuh_back",
        "sort",
    ];
    let choices = found("sort");
    let (_, choices) = choices.split_once(": ").unwrap();
    let chosen = choices.split(" | ").map(|choice| found(choice).contains("long"));
    assert_eq!(Vec::from_iter(chosen), [false, true]);
    expect![[r#"
        app::parse(int) [FunctionId(0)]
        app::parse_flags [FunctionId(2)]
        std::vector<std::pair<int, int> >::push_back(int) [FunctionId(3)]
        std::vector<std::pair<int, int> >::push_back(int) [FunctionId(3)]
        (anonymous) [FunctionId(8)]
        (anonymous) [FunctionId(6)]
        "pars" matches 3 functions: app::parse(int) | app::parse_flags | app::parse(int)::{lambda#1}::operator()
        3 functions are named "(anonymous)": (anonymous) (/web/a/index.js:3) | (anonymous) (/web/b/index.js:3) | (anonymous) (cart.js:7)
        no function matches "psuh_back": std::vector<std::pair<int, int> >::push_back(int) | app::parse_flags | app::parse(int) | app::parse(int)::{lambda#1}::operator() | sort #fa03 | sort #6cb1 | (anonymous)
        "sort" matches 2 functions: sort #fa03 | sort #6cb1"#]].assert_eq(&texts.map(found).join("\n"));
}

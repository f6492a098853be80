//! Which samples, frames and rows a view takes.

use super::shop;
use crate::sandbox::each;

#[test]
fn a_script_s_callers_and_callees_pass_over_the_interpreter() {
    let sandbox = shop();
    let call = "_PyFunction_Vectorcall;_PyEval_EvalFrameDefault";
    let outer = format!("main (a.py:1);{call};work (a.py:5)");
    sandbox.write("python", &format!("{outer};{call};add (a.py:9) 6\n{outer};list_sort 3\n"));
    let report = sandbox.report("python --function work")["function"].take();
    let diff = sandbox.run("diff python python --json --function work").json()["function"].take();
    // A comparison matches these names without their lines.
    for (function, caller, callee) in
        [(report, "main (a.py:1)", "add (a.py:9)"), (diff, "main (a.py)", "add (a.py)")]
    {
        assert_eq!(each(&function["callers"], "name"), [caller]);
        assert_eq!(each(&function["callees"], "name"), [callee, "list_sort"]);
    }
}

#[test]
fn a_search_narrows_a_function_as_it_does_the_whole() {
    let sandbox = shop();
    for (options, total) in [
        ("parse --search reload", 20),
        ("parse --search lex", 100),
        ("parse --search reload --transform focus=parse", 0),
        ("request --metric slices --search query", 20_000_000),
    ] {
        let report = sandbox.report(&format!("shop --function {options}"));
        assert_eq!([&report["function"]["total"], &report["weight"]], [total; 2], "{options}");
    }
}

#[test]
fn a_number_is_one_thread_and_tags_can_be_joined_and_excluded() {
    let sandbox = shop();
    for (options, samples) in [
        ("--thread 10", 200),
        ("--thread r-10", 40),
        ("--hide-thread 10", 40),
        ("--process 10", 240),
        ("--process password --thread 11", 40),
        ("--tag route=cart", 60),
        ("--tag route=cart --tag route=home", 180),
        ("--hide-tag route=cart --hide-tag route=pay", 120),
        ("--transform drop=flush", 200),
        ("--transform within=uer", 20),
    ] {
        assert_eq!(sandbox.report(&format!("shop {options}"))["samples"], samples, "{options}");
    }
    sandbox.run("report shop --hide-tag route=x").exited(1, r#"has "route=cart", "route=pay""#);
    sandbox.run("report shop --transform focus=prase").exited(1, "The nearest are:\n  parse\n");
    sandbox.run("report a.folded --timeline").exited(1, "no time axis");
}

#[test]
fn a_tree_of_any_depth_is_printed() {
    let sandbox = shop();
    sandbox.write("deep", &format!("{}leaf 1\n", "a;b;".repeat(15_000)));
    let json = sandbox.run("report deep --tree --all-frames --lines 0 --json").succeeded();
    assert_eq!(json.matches("\"children\":[").count(), 30_002);
    let text = sandbox.run("report deep --tree --all-frames --lines 0").succeeded();
    assert!(text.ends_with("1 100.0%  1 100.0%  leaf\n"));
}

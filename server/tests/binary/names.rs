//! Different functions have different names, and a function has the same name by every route.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::perf_data::weight_of;
use crate::sandbox::Sandbox;

const PERF: &str = "perf record -q -o perf.data -F 997 -e cpu-clock";

fn with_cpp(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("names.cpp", include_str!("profiled/names.cpp"));
    sandbox.shell(&format!("g++ -O2 {flags} names.cpp -o names"));
    sandbox
}

fn record(sandbox: &Sandbox, file: &str) -> Value {
    sandbox.run(&format!("record --no-ui -o {file} -- ./names")).succeeded();
    sandbox.report(file)
}

/// The functions of the program itself that were running in ten samples or more.
fn busy(report: &Value) -> BTreeSet<&str> {
    let functions = report["functions"].as_array().unwrap().iter();
    let own = functions.filter(|it| it["library"] == "names" && it["self"].as_u64() >= Some(10));
    own.map(|it| it["name"].as_str().unwrap()).collect()
}

const CPP_WITH_INLINED: [&str; 8] = [
    "checkout(int)::{lambda(char)#3}::operator()",
    "checkout::{lambda@36:17}::operator()",
    "checkout::{lambda@37:18}::operator()",
    "shop::(anonymous namespace)::Cart::total",
    "shop::(anonymous namespace)::Stock::total",
    "shop::Ring<8ul>::turn",
    "shop::audit",
    "shop::operator< <int>",
];

/// GCC 13 began to count only the lambdas that have the same parameters.
fn as_gcc_12(names: BTreeSet<&str>) -> Vec<String> {
    names.into_iter().map(|name| name.replace("(char)#1", "(char)#3")).collect()
}

#[test]
fn inlined_methods_and_lambdas_keep_their_scopes_wherever_the_debug_information_is() {
    let shared = |version| format!("cp names twin; dwz {version} -m shared.debug names twin");
    for (flags, script) in [
        ("-g", String::new()),
        ("-g -flto", String::new()),
        ("-g -gsplit-dwarf", String::new()),
        ("-g", shared("")),
        ("-g", shared("-5")),
    ] {
        let sandbox = with_cpp(flags);
        sandbox.shell(&script);
        let report = record(&sandbox, "run.flamewatch");
        assert_eq!(as_gcc_12(busy(&report)), CPP_WITH_INLINED, "{flags} {script}");
    }
}

#[test]
fn lambdas_still_match_after_an_edit_moves_them() {
    let sandbox = with_cpp("-g");
    record(&sandbox, "before.flamewatch");
    sandbox.shell("sed -i '1s/^/\\n/' names.cpp; g++ -O2 -g names.cpp -o names");
    record(&sandbox, "after.flamewatch");
    let diff = sandbox.run("diff --json --top 0 before.flamewatch after.flamewatch").json();
    let functions = diff["functions"].as_array().unwrap().iter();
    let lambdas = functions.filter(|it| it["name"].as_str().unwrap().contains("{lambda"));
    let is_on_both_sides =
        |it: &Value| ["before", "after"].map(|side| it[side].as_f64() > Some(0.0));
    assert_eq!(Vec::from_iter(lambdas.map(is_on_both_sides)), [[true; 2]; 3], "{diff}");
}

/// Without debug information, so that no route knows of inlined functions.
fn names_by_every_route(sandbox: &Sandbox) -> Vec<String> {
    let recorded = record(sandbox, "run.flamewatch");
    let names = busy(&recorded);
    sandbox.shell(&format!("{PERF} -- ./names"));
    sandbox.shell("perf script -i perf.data > script.txt");
    sandbox.shell("perf script -i perf.data --no-demangle > mangled.txt");
    sandbox.run("convert script.txt -o saved.flamewatch").succeeded();
    sandbox.run("convert run.flamewatch -o run.pb.gz").succeeded();
    for file in ["perf.data", "script.txt", "mangled.txt", "saved.flamewatch", "run.pb.gz"] {
        assert_eq!(busy(&sandbox.report(&format!("{file} --metric samples"))), names, "{file}");
    }
    // bpftrace needs root. It prints symbols as C++ demangles them, with their parameters.
    let symbols = sandbox.shell("nm --defined-only names | cut -c20- | c++filt -i -s gnu-v3");
    let entries = symbols.lines().map(|symbol| format!("@[\n    {symbol}+12\n]: 1\n"));
    sandbox.write("bpftrace.txt", &entries.collect::<String>());
    let traced = sandbox.report("bpftrace.txt");
    assert_eq!(traced["format"], "bpftrace");
    names.iter().for_each(|name| assert!(weight_of(&traced, name, "self") > 0.0, "{name}"));
    as_gcc_12(names)
}

#[test]
fn a_cpp_function_has_one_name_by_every_route() {
    assert_eq!(
        names_by_every_route(&with_cpp("")),
        [
            "checkout",
            "checkout(int)::{lambda(char)#3}::operator()",
            "main",
            "shop::Ring<8ul>::turn",
            "shop::operator< <int>"
        ]
    );
}

#[test]
fn a_rust_function_has_one_name_by_every_route() {
    let sandbox = Sandbox::new();
    sandbox.write("names.rs", include_str!("profiled/names.rs"));
    let mut rustc = Command::new("rustc");
    rustc.args(["-O", "-Cstrip=debuginfo"]).arg(sandbox.path("names.rs"));
    assert!(rustc.arg("-o").arg(sandbox.path("names")).status().unwrap().success());
    let names = names_by_every_route(&sandbox);
    let parts = ["as core::ops::drop::Drop>::drop", "::grow", "closure"];
    assert!(parts.iter().all(|part| names.iter().any(|name| name.contains(part))), "{names:?}");
    assert_eq!(names.len(), 3, "{names:?}");
}

#[test]
fn the_functions_on_a_line_of_minified_javascript_stay_apart_in_every_format_with_columns() {
    let sandbox = Sandbox::new();
    let spin = "(n)=>{while(n--);}";
    sandbox.write("app.min.js", &format!("[{spin},{spin}].forEach(f=>f(3e8))"));

    let profiled = "--cpu-prof --cpu-prof-name=node.cpuprofile";
    sandbox
        .run(&format!("record --no-ui -o run.flamewatch -- node {profiled} app.min.js"))
        .succeeded();
    let exports = ["run.pb.gz", "run.speedscope.json", "run.trace.json", "run.firefox.json"];
    for (file, format) in exports.iter().zip(["pprof", "speedscope", "chrome", "firefox"]) {
        sandbox.run(&format!("convert run.flamewatch --to {format} -o {file}")).succeeded();
    }
    for file in ["run.flamewatch", "node.cpuprofile"].iter().chain(&exports) {
        let report = sandbox.report(file);
        let functions = report["functions"].as_array().unwrap().iter();
        let own =
            functions.filter(|it| it["file"].as_str().is_some_and(|it| it.ends_with(".min.js")));
        let hottest = own.take(2).map(|it| (it["line"].as_u64(), it["column"].as_u64()));
        let starts = [2, 3 + spin.len() as u64].map(|column| (Some(1), Some(column)));
        assert_eq!(BTreeSet::from_iter(hottest), starts.into(), "{file}");
    }
    let text = sandbox.run("report run.flamewatch").succeeded();
    assert!(text.contains("(anonymous)  (app.min.js:1:2)"), "{text}");
}

#[test]
fn the_closures_of_a_rust_function_are_apart() {
    let sandbox = Sandbox::new();
    let source = "fn main() {
        let inlined = || (0..200_000_000u64).for_each(|n| drop(std::hint::black_box(n)));
        let called = || (0..100_000_000u64).map(std::hint::black_box).max();
        inlined();
        std::hint::black_box::<&dyn Fn() -> Option<u64>>(&called)();
    }";
    sandbox.write("two.rs", source);
    let mut rustc = std::process::Command::new("rustc");
    rustc.args(["-O", "-Cdebuginfo=limited", "-Awarnings", "two.rs"]).current_dir(sandbox.path(""));
    assert!(rustc.status().unwrap().success());
    sandbox.run("record --no-ui -o out -- ./two").succeeded();
    let report = sandbox.report("out");
    let functions = report["functions"].as_array().unwrap().iter();
    let closures = functions.filter(|it| it["name"] == "two::main::{{closure}}");
    let mut lines = Vec::from_iter(closures.map(|it| it["line"].as_u64().unwrap()));
    lines.sort_unstable();
    assert_eq!(lines, [2, 3]);
}

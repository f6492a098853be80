//! Bundled JavaScript has its original names, with the output of real bundlers.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::perf_data::warning;
use crate::sandbox::{Outcome, Sandbox};
use crate::source::{consent, function_named, source};

const SHOP: &str = include_str!("profiled/shop.mjs");
const ESBUILD: &str = "esbuild src/shop.mjs --bundle --minify --outfile=dist/app.js";
const TERSER: &str = "terser src/shop.mjs --toplevel -c -m -o dist/app.js --source-map";

/// A sandbox with `src/shop.mjs`, bundled as `dist/app.js`. `None` if the test must be skipped.
fn bundled(command: &str) -> Option<Sandbox> {
    let (tool, arguments) = command.split_once(' ').unwrap();
    let tool = format!("{}/../e2e/node_modules/.bin/{tool}", env!("CARGO_MANIFEST_DIR"));
    if !Path::new(&tool).exists() {
        assert!(std::env::var_os("CI").is_none(), "{tool} is missing");
        eprintln!("skipped: run `npm ci` in e2e");
        return None;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir src dist");
    sandbox.write("src/shop.mjs", SHOP);
    Outcome::of(sandbox.bare(&[&tool]).args(arguments.split(' '))).succeeded();
    Some(sandbox)
}

fn profile(sandbox: &Sandbox, script: &str, name: &str) {
    sandbox.shell(&format!("node --no-opt --cpu-prof --cpu-prof-name={name} {script}"));
}

/// Each with its line, and without the top level.
fn shop_functions(report: &Value) -> BTreeSet<String> {
    let all = report["functions"].as_array().unwrap().iter();
    let is_shops = |it: &&Value| it["file"].as_str().is_some_and(|it| it.ends_with("src/shop.mjs"));
    let describe = |it: &Value| format!("{}:{}", it["name"].as_str().unwrap(), it["line"]);
    all.filter(is_shops).filter(|it| it["line"] != 1).map(describe).collect()
}

/// What V8 calls them when it runs the original file.
fn true_functions(sandbox: &Sandbox) -> BTreeSet<String> {
    profile(sandbox, "src/shop.mjs", "plain.cpuprofile");
    let functions = shop_functions(&sandbox.report("plain.cpuprofile"));
    assert_eq!(functions.len(), 18, "{functions:?}");
    functions.iter().map(|it| it.replace("Basket.onChange", "onChange")).collect()
}

#[test]
fn every_kind_of_function_has_the_name_and_line_that_it_has_unbundled() {
    let mut truth = None;
    for command in [
        format!("{ESBUILD} --sourcemap"),
        format!("{ESBUILD} --sourcemap=inline"),
        format!("{ESBUILD} --sourcemap=external --sources-content=false"),
        format!("{TERSER} url=app.js.map,includeSources,base=dist"),
    ] {
        let Some(sandbox) = bundled(&command) else { return };
        let truth = truth.get_or_insert_with(|| true_functions(&sandbox));
        profile(&sandbox, "dist/app.js", "p.cpuprofile");
        assert_eq!(
            shop_functions(&sandbox.report("p.cpuprofile --source-dir .")),
            *truth,
            "{command}"
        );
        let untrusted = sandbox.report("p.cpuprofile");
        assert_eq!(shop_functions(&untrusted), BTreeSet::new(), "{command}");
    }
}

#[test]
fn a_recording_is_named_unasked_and_its_source_comes_from_the_map() {
    let Some(sandbox) = bundled(&format!("{ESBUILD} --sourcemap")) else { return };
    let truth = true_functions(&sandbox);
    sandbox.shell("rm -r src");
    sandbox.run("record --no-ui -o out -- node --no-opt dist/app.js").succeeded();
    assert_eq!(shop_functions(&sandbox.report("out")), truth);

    let dashboard = Dashboard::start(&sandbox, "out");
    let (id, _) = function_named(&dashboard, "addTax").unwrap();
    let bundle = sandbox.path("dist/app.js");
    assert_eq!(source(&dashboard, id), json!({"state": "needs_consent", "path": bundle}));
    assert_eq!(consent(&dashboard, id, bundle.to_str().unwrap()).json()["text"], SHOP);
}

#[test]
fn other_formats_and_index_maps_work_alike_and_no_url_is_fetched() {
    let Some(sandbox) = bundled(&format!("{ESBUILD} --sourcemap=external")) else { return };
    let truth = true_functions(&sandbox);
    let (script, map) = (sandbox.read("dist/app.js"), sandbox.read("dist/app.js.map"));
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let origin = format!("http://{}", server.local_addr().unwrap());
    let link = format!("//# sourceMappingURL={origin}/maps/index.json?v=2");
    sandbox.write("dist/app.js", &format!("\u{feff}// A banner.\r\n/* é */{script}{link}\n"));
    let section = format!(r#"{{"offset": {{"line": 1, "column": 7}}, "map": {map}}}"#);
    sandbox.write("dist/index.json", &format!(r#"{{"version": 3, "sections": [{section}]}}"#));
    sandbox.shell("rm dist/app.js.map");
    profile(&sandbox, "dist/app.js", "p.cpuprofile");
    let local = format!("file://{}", sandbox.path("dist").display());
    sandbox.write("p.cpuprofile", &sandbox.read("p.cpuprofile").replace(&local, &origin));

    for format in ["firefox", "chrome"] {
        sandbox.run(&format!("convert p.cpuprofile --to {format} -o {format}.json")).succeeded();
        let report = sandbox.report(&format!("{format}.json --source-dir dist"));
        assert_eq!(shop_functions(&report), truth, "{format}");
    }
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}

#[test]
fn a_broken_map_and_another_build_rename_nothing_and_say_so() {
    let Some(sandbox) = bundled(&format!("{ESBUILD} --sourcemap")) else { return };
    profile(&sandbox, "dist/app.js", "p.cpuprofile");
    let check = |cause| {
        let report = sandbox.report("p.cpuprofile --source-dir dist");
        assert_eq!(shop_functions(&report), BTreeSet::new());
        assert!(warning(&report, "bad_source_maps").unwrap().contains(cause));
    };
    let script = sandbox.read("dist/app.js");
    // The functions of its first half are still in their places.
    let (first, second) = script.split_at(script.find("openDrawer").unwrap());
    sandbox.write("dist/app.js", &format!("{first}added:1,{second}"));
    check("is not the build that ran");
    // Now the script is the one that ran, and only its map is old.
    sandbox.write("dist/app.js", &format!("\"use strict\";{script}"));
    profile(&sandbox, "dist/app.js", "p.cpuprofile");
    check("is not the build that ran");
    sandbox.write("dist/app.js.map", &sandbox.read("dist/app.js.map")[..500]);
    check("cannot be read");
}

#[test]
fn a_running_node_without_a_perf_map_is_told_its_flags() {
    let sandbox = Sandbox::new();
    let script = "console.log('ready'); for (let i = 0; ; i++) globalThis.x = i % 7";
    let node = sandbox.spawn("node", &mut sandbox.program(&["node", "-e", script]));
    sandbox.line_of("node.out");
    let record = sandbox.run(&format!("record --no-ui -o out --duration 1 --pid {}", node.pid()));
    record.exited(0, "--perf-basic-prof-only-functions …`");
}

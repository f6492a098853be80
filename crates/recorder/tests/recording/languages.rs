//! Each language shows its own function names.

use std::path::Path;

use flamewatch_profile::{Category, Profile};
use flamewatch_recorder::Settings;

use crate::reading::{Stacks, category_percent, sample_count};
use crate::stage::{Stage, stop, tool, wait_until};
use crate::users::as_ordinary_user;

#[test]
fn cpp() {
    let stage = Stage::new();
    stage.run("c++ -O2 -g shapes.cpp -o shapes");
    Stacks::of(&stage.record("./shapes"), "samples")
        .assert_mostly("main;geometry::Grid<long>::sum", 90.0);
}

#[test]
fn rust() {
    let Some(rustc) = tool("RUSTC", "rustc", &["--version"]) else { return };
    let stage = Stage::new();
    stage.run(&format!("{rustc} -O -g spin.rs"));
    let stacks = Stacks::of(&stage.record("./spin"), "samples");
    stacks.assert_mostly("_start … spin::main;spin::work::spin", 95.0);
    assert!(stacks.under("spin::work::spin … spin::work::mix") > 0);
}

#[test]
fn go_even_when_stripped() {
    let Some(go) = tool("GO", "go", &["version"]) else { return };
    let stage = Stage::new();
    let path = "runtime.goexit … main.worker;main.spin";
    for flags in ["", "-s -w"] {
        stage.run(&format!("CGO_ENABLED=0 {go} build -ldflags='{flags}' -o spin spin.go"));
        let stacks = Stacks::of(&stage.record("./spin"), "samples");
        // A signal handler has a stack of its own, from which a function with no frame hides its caller.
        let in_handler = stacks.under("[truncated];main.spin … runtime.sigtramp");
        let whole = stacks.under(path);
        assert!(whole >= 200 && whole + in_handler == stacks.under("main.spin"));
        assert!(stacks.under("runtime.systemstack") > 0);
        stacks.assert_share("[truncated]", 0.0..=5.0);
    }
}

#[test]
fn go_that_calls_c_even_when_stripped() {
    let Some(go) = tool("GO", "go", &["version"]) else { return };
    let stage = Stage::new();
    for flags in ["", "-s -w"] {
        stage.run(&format!("CC=cc CGO_ENABLED=1 {go} build -ldflags='{flags}' -o cgo cgo.go"));
        let stacks = Stacks::of(&stage.record("./cgo"), "samples");
        for name in ["main.spin", "main.part", "main.cold"] {
            stacks.assert_share(name, 5.0..=45.0);
        }
        assert_eq!(stacks.under("main.neverRuns"), 0);
    }
}

#[test]
fn go_1_17_when_stripped() {
    let Some(go) = tool("GO_1_17", "go1.17", &["version"]) else { return };
    let stage = Stage::new();
    stage.run(&format!("CGO_ENABLED=0 {go} build -ldflags='-s -w' -o spin spin.go"));
    assert!(Stacks::of(&stage.record("./spin"), "samples").under("main.spin") >= 200);
}

/// Records a script, and checks that it leaves nothing behind.
fn record_script(program: &str, script: &str) -> std::sync::Arc<Profile> {
    let stage = Stage::new();
    let files = || std::fs::read_dir(stage.path("")).unwrap().count();
    let before = files();
    let session = stage.launch(&format!("{program} {script}"), Settings::default());
    let profile = session.finish();
    assert!(!Path::new(&format!("/tmp/perf-{}.map", session.child.pid())).exists());
    assert_eq!(files(), before);
    let function = profile.functions.iter().find(|it| &profile[it.name] == "spin").unwrap();
    assert!(profile[function.file].ends_with(script));
    profile
}

#[test]
fn node_with_no_flags_and_no_litter() {
    as_ordinary_user(|| {
        let Some(node) = tool("NODE", "node", &["--version"]) else { return };
        let profile = record_script(&node, "spin.js");
        Stacks::of(&profile, "samples").assert_mostly("_start … node::Start … work;spin", 70.0);
        assert!(category_percent(&profile, Category::JavaScript) >= 70);
    });
}

#[test]
fn a_second_recording_finds_the_map_that_the_first_removed() {
    let Some(node) = tool("NODE", "node", &["--version"]) else { return };
    let stage = Stage::new();
    stage.run("sed -i s/800000/1e8/ spin.js");
    let session = stage.launch(&format!("{node} spin.js"), Settings::default());
    wait_until("names", || Stacks::of(&session.recording.snapshot(), "samples").under("spin") > 0);
    session.recording.stop();
    let target = flamewatch_recorder::Target::Attach(vec![session.child.pid()]);
    let second =
        flamewatch_recorder::Recording::start(target, Settings::default(), drop).unwrap().recording;
    wait_until("samples", || sample_count(&second.snapshot()) >= 100);
    Stacks::of(&stop(&second), "samples").assert_mostly("work … spin", 90.0);
}

#[test]
fn jitdump_names_hold_from_their_load_times() {
    as_ordinary_user(|| {
        let stacks = Stacks::of(&Stage::with("tricks").record("./tricks jitdump"), "samples");
        stacks.assert_share("main;run_generated_code;generated_1", 25.0..=41.0);
        stacks.assert_share("main;run_generated_code;generated_2", 58.0..=74.0);
    });
}

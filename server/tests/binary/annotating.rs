//! The manual's two examples, and the Rust API, from the program to the saved file.

use std::hint::black_box;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use flamewatch_annotate as annotate;
use flamewatch_annotate::CategoryPair;
use nix::sys::signal::Signal;
use nix::time::ClockId;
use serde_json::Value;
use tracing_subscriber::prelude::*;

use crate::sandbox::{Outcome, Sandbox, each, number, wait_for};

const MANUAL: &str = include_str!("../../../docs/annotating.md");
const RECORDED: &str = "FLAMEWATCH_TEST_RECORDED";

mod requests {
    include!("manual/requests.rs");

    pub fn run() {
        main();
    }
}

/// Records `program` by running this test again. `None` in that second run.
fn record_self(program: fn()) -> Option<Sandbox> {
    if std::env::var_os(RECORDED).is_some() {
        program();
        return None;
    }
    let sandbox = Sandbox::new();
    let (own, staged) = (std::env::current_exe().unwrap(), sandbox.path("program"));
    if std::fs::hard_link(&own, &staged).is_err() {
        assert!(sandbox.bare(&["cp"]).args([own, staged]).status().unwrap().success());
    }
    let test = std::thread::current().name().unwrap().to_owned();
    let mut record = sandbox.flamewatch("record --no-ui -o run.flamewatch -- ./program --exact");
    Outcome::of(record.arg(test).env(RECORDED, "1")).succeeded();
    Some(sandbox)
}

/// 0 if the list has no such name.
fn field_of(report: &Value, list: &str, name: &str, field: &str) -> f64 {
    let items = report[list].as_array().unwrap().iter();
    items.filter(|item| item["name"] == name).map(|item| number(&item[field])).sum()
}

fn total(report: &Value, function: &str) -> f64 {
    field_of(report, "functions", function, "total")
}

fn burn(milliseconds: u64) {
    let used = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let end = used() + Duration::from_millis(milliseconds);
    while used() < end {
        (0..20_000).for_each(|step| _ = black_box(step));
    }
}

#[test]
fn the_manuals_c_example_runs_alone_and_recorded_with_either_library() {
    let source = include_str!("manual/pages.c");
    assert!(MANUAL.contains(source));
    let sandbox = Sandbox::new();
    sandbox.write("pages.c", source);
    sandbox.run("sdk sdk").succeeded();
    assert_eq!(sandbox.path("sdk/flamewatch.h").metadata().unwrap().permissions().mode(), 0o100644);
    let builds: Vec<&str> = MANUAL.lines().filter(|line| line.starts_with("cc ")).collect();
    assert_eq!(builds.len(), 2);
    for build in builds
        .into_iter()
        .chain(["c++ -Wall -Werror -Isdk -x c++ pages.c -x none sdk/libflamewatch.a -o pages"])
    {
        Outcome::of(&mut sandbox.program(&["sh", "-ec", &format!("{build}\n./pages")])).succeeded();
        sandbox.run("record --no-ui -o run.flamewatch -- ./pages").succeeded();
        let report = sandbox.report("run.flamewatch");
        let counts = ["slices", "async_slices", "markers"].map(|kind| number(&report[kind]));
        assert_eq!(counts, [20.0, 1.0, 11.0], "{build}");
        for (label, category) in [("lay out", "Layout"), ("paint", "Graphics")] {
            assert!(total(&report, label) > 0.0);
            assert_eq!(total(&report, label), field_of(&report, "categories", category, "weight"));
        }
        let left = sandbox.report("run.flamewatch --tag side=left");
        assert!((1.0..number(&report["weight"])).contains(&number(&left["weight"])));
    }
    sandbox.run("sdk a.folded").exited(1, "Cannot make the folder a.folded");
}

#[test]
fn the_manuals_rust_example_gives_slices_tags_and_markers() {
    assert!(MANUAL.contains(include_str!("manual/requests.rs")));
    let Some(sandbox) = record_self(requests::run) else { return };
    let report = sandbox.report("run.flamewatch");
    let counts = ["slices", "async_slices", "markers"].map(|kind| number(&report[kind]));
    assert_eq!(counts, [20.0, 0.0, 10.0]);
    let parsing = total(&report, "parse");
    assert_eq!(parsing, field_of(&report, "categories", "JavaScript", "weight"));
    let [search, cart] = ["/search", "/cart"].map(|route| {
        total(&sandbox.report(&format!("run.flamewatch --tag route={route}")), "parse")
    });
    assert!(search > 0.0 && cart > 0.0 && search + cart == parsing, "{search} {cart} {parsing}");
}

#[test]
fn rust_guards_label_pause_and_name_code() {
    #[inline(never)]
    fn stand_in() {
        for step in 0..10_000_000 {
            black_box(step);
        }
    }

    fn program() {
        let layer = annotate::Layer::default().with_categories(|_| Some(CategoryPair::Network));
        tracing_subscriber::registry().with(layer).init();
        assert!(annotate::is_recording());
        let whole = annotate::async_slice("whole", None);
        let future = tracing::info_span!("polled");
        for _ in 0..3 {
            let _outer = annotate::label("outer", CategoryPair::Layout);
            burn(200);
            future.in_scope(|| burn(100));
        }
        drop(future);
        for pause_process in [true, false] {
            let paused = (!pause_process).then(annotate::pause_thread);
            pause_process.then(annotate::pause);
            let hidden = annotate::label("hidden", None);
            burn(50);
            drop((hidden, paused));
            annotate::resume();
        }
        let address = stand_in as *const () as usize;
        let code = annotate::Code { name: "generated", address, size: 128, ..Default::default() };
        let loaded = annotate::load_code(&code);
        stand_in();
        drop((loaded, whole));
        annotate::end_phase("all");
        annotate::end_recording();
        let _hidden = annotate::label("hidden", None);
        burn(50);
    }

    let Some(sandbox) = record_self(program) else { return };
    let report = sandbox.report("run.flamewatch");
    let [layout, network] =
        ["Layout", "Network"].map(|name| field_of(&report, "categories", name, "weight"));
    let share = 100.0 * network / (layout + network);
    assert!((share - 33.3).abs() < 3.0, "{share}");
    assert_eq!(total(&report, "hidden"), 0.0);
    assert!(total(&report, "generated") > 0.0);
    assert_eq!(["slices", "async_slices"].map(|kind| number(&report[kind])), [6.0, 3.0]);
}

#[test]
fn a_killed_recorder_leaves_open_labels_in_its_file_and_the_program_running() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "on.c",
        r#"#include <unistd.h>
        #include "flamewatch.h"
        int main(void) {
            flamewatch_label_push("open", FLAMEWATCH_DOM);
            flamewatch_tag("key", "value");
            for (int tick = 0; access("killed", F_OK) && tick < 100000; tick++) {
                for (volatile int step = 0; step < 100000; step++) {}
                usleep(1000);
            }
            for (int more = 0; more < 1000000; more++) flamewatch_marker("unheard");
            return link("on.c", "survived");
        }"#,
    );
    sandbox.run("sdk .").succeeded();
    let build = "cp on.c own.c; mv own.c on.c; cc on.c libflamewatch.a -o on";
    Outcome::of(&mut sandbox.program(&["sh", "-ec", build])).succeeded();
    let record = "record --no-ui -o run.flamewatch -- ./on";
    let mut recorder = sandbox.spawn("record", &mut sandbox.flamewatch(record));
    let saved = || {
        let outcome = sandbox.run("report --json --top 0 --tag key=value run.flamewatch");
        (outcome.code == Some(0)).then(|| outcome.json()).filter(|it| total(it, "open") > 0.0)
    };
    wait_for("the label in the file", saved);
    recorder.signal(Signal::SIGKILL);
    recorder.wait();
    sandbox.write("killed", "");
    wait_for("the program's end", || sandbox.path("survived").exists().then_some(()));
    let report = saved().unwrap();
    assert_eq!(report["slices"], 1);
    assert_eq!(each(&report["categories"], "name")[0], "DOM");
}

//! Files that are large enough to be scanned ahead, or saved in pages.

use std::fs;

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Sandbox, each, wait_for};

const SAMPLES: usize = 120_000;

fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(item)).join(separator)
}

/// Some of the rows and strings hold what looks like the start of another row.
fn gecko() -> String {
    let rows = joined(SAMPLES, ",", |row| match row % 30_011 {
        5 => format!(r#"[{},{row}.25,"],[1,2,3],["]"#, row % 3),
        _ => format!("[{},{row}.5,{}]", row * row % 3, ["null", "0", "1e0"][row % 3]),
    });
    format!(
        r#"{{"meta":{{"version":24,"interval":1,"startTime":0}},"threads":[{{"name":"main","tid":1,
        "samples":{{"schema":{{"stack":0,"time":1,"other":2}},"data":[{rows}]}},
        "stackTable":{{"schema":{{"prefix":0,"frame":1}},"data":[[null,0],[0,1],[1,0]]}},
        "frameTable":{{"schema":{{"location":0}},"data":[[0],[1]]}},"stringTable":["main","work"]}}]}}"#
    )
}

fn cpuprofile() -> String {
    let samples = joined(4 * SAMPLES, ", ", |row| (2 + row * row % 3 % 2).to_string());
    let deltas = joined(4 * SAMPLES, ",", |row| (900 + row * row % 211).to_string());
    format!(
        r#"{{"nodes":[{{"id":1,"callFrame":{{"functionName":"(root)"}},"children":[2,3]}},
        {{"id":2,"callFrame":{{"functionName":"a"}}}},{{"id":3,"callFrame":{{"functionName":"b"}}}}],
        "startTime":0,"samples":[{samples}],"timeDeltas":[{deltas}]}}"#
    )
}

fn chrome_trace() -> String {
    let events = joined(SAMPLES / 4, ",\n", |row| {
        let list = joined(row % 3, ",", |_| r#"{"ph":"X","name":"inner","ts":1,"dur":1}"#.into());
        let (name, tid, time) = (row * row % 17, row % 3, 10 * row);
        let other =
            ["", r#""cat":"a\tb","#, r#""bind_id":1,"flow_out":true,"#, r#""tts":5,"#][row % 7 % 4];
        match row % 9001 {
            77 => "17".into(),
            _ => format!(
                r#"{{"ph":"X",{other}"name":"n{name}","pid":1,"tid":{tid},"ts":{time},"dur":5,"args":{{"list":[{list}]}}}}"#
            ),
        }
    });
    format!(r#"{{"traceEvents":[{events}]}}"#)
}

fn perf_script() -> String {
    joined(SAMPLES / 4, "", |row| {
        let frames = joined(2 + row % 7, "", |depth| {
            let function =
                if depth == 0 { row * row % (row / 9 + 1) } else { (row % 50 + 1) * depth };
            format!("\t{:16x} function{function}+0x10 (/bin/app)\n", 0x1000 * (function + 1))
        });
        let stray = if row % 1500 == 9 { " stray text\n" } else { "" };
        format!(
            "app {} {}.{:06}: 1000 cpu-clock:\n{frames}{stray}\n",
            1 + row % 3,
            1 + row / 100,
            row % 100
        )
    })
}

#[test]
fn an_import_is_the_same_on_any_number_of_threads() {
    let sandbox = Sandbox::new();
    let crlf = perf_script().replace('\n', "\r\n");
    for (text, count) in [
        (gecko(), SAMPLES),
        (cpuprofile(), 4 * SAMPLES),
        (chrome_trace(), SAMPLES / 4 - 4),
        (perf_script(), SAMPLES / 4),
        (crlf, SAMPLES / 4),
    ] {
        sandbox.write("input", &text);
        let saved = ["1", "2", "7"].map(|threads| {
            let mut convert = sandbox.flamewatch("convert input -o out.flamewatch");
            Outcome::of(convert.env("FLAMEWATCH_THREADS", threads)).succeeded();
            fs::read(sandbox.path("out.flamewatch")).unwrap()
        });
        assert!(saved.iter().all(|it| *it == saved[0]), "{}", &text[..40]);
        let report = sandbox.report("out.flamewatch");
        assert!(report["samples"] == count || report["slices"] == count, "{report}");
    }
}

#[test]
fn a_saved_file_gives_the_same_whether_or_not_it_is_read_whole() {
    let sandbox = Sandbox::new();
    sandbox.write("input", &gecko());
    sandbox.run("convert input -o out.flamewatch").succeeded();
    let mut bytes = fs::read(sandbox.path("out.flamewatch")).unwrap();
    let agree = |options: &str| {
        sandbox.shell("gzip -kf out.flamewatch");
        let report = sandbox.report(&format!("out.flamewatch {options}"));
        assert_eq!(report, sandbox.report(&format!("out.flamewatch.gz {options}")), "{options}");
        report
    };
    assert_eq!(agree("")["samples"], SAMPLES);
    assert_eq!(agree("--range 30000..90000")["samples"], 60_000);

    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(sandbox.path("out.flamewatch"), bytes).unwrap();
    let damaged = agree("--range 1..");
    assert_eq!(each(&damaged["warnings"], "kind"), ["damaged_block"]);
    let dashboard = Dashboard::start(&sandbox, "out.flamewatch");
    let is_damaged =
        || dashboard.call("GET /api/profiles/1/report").json()["warnings"] == damaged["warnings"];
    wait_for("the damage to be found", || is_damaged().then_some(()));
}

#[test]
fn the_top_functions_are_the_first_of_all() {
    let sandbox = Sandbox::new();
    sandbox.write("input", &perf_script());
    let all = sandbox.report("input");
    for top in [1, 5, 30, 150] {
        let first = &all["functions"].as_array().unwrap()[..top];
        assert_eq!(
            sandbox.run(&format!("report --json input --top {top}")).json()["functions"]
                .as_array()
                .unwrap(),
            first
        );
    }
}

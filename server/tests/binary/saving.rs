//! Saving a view or a page, and what must then be absent from the file.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::dashboard::Dashboard;
use crate::sandbox::{BUSY, Outcome, SPIN, Sandbox, each};

/// Each secret starts with what must leave it out: `thread`, `time` or `text`.
fn planted() -> String {
    let name = |kind: &str, pid: u32, name: &str| json!({"ph": "M", "name": kind, "pid": pid, "tid": pid, "args": {"name": name}});
    let slice = |pid: u32, ts: u32, name: &str, cat: &str, args: Value| json!({"ph": "X", "pid": pid, "tid": pid, "ts": ts, "dur": 500, "name": name, "cat": cat, "args": args});
    let frame = |id: u32, name: &str, url: &str| json!({"id": id, "parent": 1, "callFrame": {"functionName": name, "url": url}});
    let nodes = [
        json!({"id": 1, "callFrame": {"functionName": "(root)"}}),
        frame(2, "draw", "https://bank.test/app.js?key=textSecret1"),
        frame(3, "load", "/home/textSecret2/textSecret3/load.js"),
        frame(4, "timeSecret1", "/srv/timeSecret2.js"),
    ];
    let chunk = json!({"cpuProfile": {"nodes": nodes, "samples": [2, 3, 2, 4]}, "timeDeltas": [100, 100, 100, 9000]});
    let events = [
        name("process_name", 1, "app --password textSecret4"),
        name("thread_name", 1, "main"),
        name("process_name", 2, "threadSecret1"),
        name("thread_name", 2, "threadSecret2"),
        slice(1, 0, "frame", "app", json!({"user": "textSecret5"})),
        slice(1, 600, "GET https://textSecret6.test/a", "app", json!({})),
        slice(1, 1200, r"open C:\Users\textSecret7\textSecret8.txt", "app", json!({})),
        slice(1, 9000, "timeSecret3", "timeSecret4", json!({"late": "timeSecret5"})),
        slice(2, 0, "threadSecret3", "threadSecret4", json!({"key": "threadSecret5"})),
        json!({"ph": "i", "pid": 1, "tid": 1, "ts": 700, "name": "login", "args": {"as": "textSecret9"}}),
        json!({"ph": "C", "pid": 2, "ts": 0, "name": "threadSecret6", "args": {"n": 1}}),
        json!({"ph": "C", "pid": 1, "ts": 9000, "name": "timeSecret6", "args": {"n": 1}}),
        json!({"ph": "P", "pid": 1, "tid": 1, "ts": 0, "id": "1", "name": "Profile", "args": {"data": {"startTime": 0}}}),
        json!({"ph": "P", "pid": 1, "tid": 1, "ts": 0, "id": "1", "name": "ProfileChunk", "args": {"data": chunk}}),
    ];
    json!({"traceEvents": events, "metadata": {"command_line": "app --key textSecret10"}})
        .to_string()
}

/// The file, and all that its layers of base64, gzip and LZ4 hide.
fn unpacked(file: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(file).into_owned();
    if file.starts_with(b"\x1f\x8b") {
        let mut inner = Vec::new();
        flate2::read::GzDecoder::new(file).read_to_end(&mut inner).unwrap();
        text += &unpacked(&inner);
    } else if file.starts_with(flamewatch_store::MAGIC) {
        text += &format!("{:?}", flamewatch_store::read(file).unwrap());
    } else if file.starts_with(b"<!doctype html>") {
        let page = text.clone();
        for part in page.split(r#"<script type="application/gzip""#).skip(1) {
            let lines = part.split_once('>').unwrap().1.split_once("</script>").unwrap().0;
            text += &unpacked(&BASE64_STANDARD.decode(lines.replace('\n', "")).unwrap());
        }
    }
    text
}

fn count(text: &str, kind: &str) -> usize {
    let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u8>().ok();
    text.split(&format!("{kind}Secret")).skip(1).filter_map(number).collect::<BTreeSet<_>>().len()
}

fn secrets(file: &[u8]) -> [usize; 3] {
    let text = unpacked(file);
    ["thread", "time", "text"].map(|kind| count(&text, kind))
}

fn is_built_with_page() -> bool {
    let is_built = option_env!("FLAMEWATCH_UI").is_none_or(str::is_empty);
    assert!(is_built || std::env::var_os("CI").is_none(), "CI must build the dashboard");
    if !is_built {
        eprintln!("skipped: FLAMEWATCH_UI left the shared page out of this build");
    }
    is_built
}

#[test]
fn each_option_of_convert_leaves_out_its_own_secrets() {
    let sandbox = Sandbox::new();
    sandbox.write("planted.json", &planted());
    let cases = [
        ("", [6, 6, 10]),
        ("--hide-thread threadSecret2", [0, 6, 10]),
        ("--range ..5", [6, 0, 10]),
        // The fifth of each kind is an argument, which is private text too.
        ("--redact", [5, 5, 0]),
    ];
    for (options, expected) in cases {
        sandbox.run(&format!("convert planted.json -o out.flamewatch {options}")).succeeded();
        assert_eq!(
            secrets(&fs::read(sandbox.path("out.flamewatch")).unwrap()),
            expected,
            "{options}"
        );
    }
    assert_eq!(
        sandbox.report("out.flamewatch")["weight"],
        sandbox.report("planted.json")["weight"]
    );
}

#[test]
fn no_format_holds_what_the_menu_leaves_out_in_its_view_or_title_either() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard.send("POST /api/profiles?name=https://textSecret11.test/", planted()).json();
    let mut save = json!({
        "view": {
            "range": {"start": 0, "end": 5_000_000},
            "search": "draw|threadSecret3|textSecret12",
            "transforms": [{"Drop": {"Function": 0}}, {"WithinSlices": "timeSecret3"}],
            "steps": ["Drop: threadSecret3", "Inside: timeSecret3"],
        },
        "tracks": {"threadSecret1\tthreadSecret2": {"hidden": true}, "threadSecret7": {}},
    });
    let formats = dashboard.send("POST /api/profiles/1/export/preview", &save).json();
    let mut saved = |changes: Value| {
        save.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let response = dashboard.send("POST /api/profiles/1/export", &save);
        assert_eq!(response.status, 200, "{changes}: {}", response.text());
        let name = response.headers["content-disposition"].to_str().unwrap();
        (secrets(&response.body), count(name, "text"), unpacked(&response.body).contains("load"))
    };
    let has_page = is_built_with_page();
    if has_page {
        assert_eq!(saved(json!({"to": "html", "with_arguments": true})), ([6, 6, 12], 1, true));
    }
    for to in each(&formats["formats"], "name").into_iter().filter(|to| has_page || *to != "html") {
        let without = json!({"to": to, "without_threads": [1], "only_range": true, "redact": true});
        assert_eq!(saved(without), ([0, 0, 0], 0, true), "{to}");
    }
}

fn shared_formats() -> Vec<&'static str> {
    let mut all = vec!["json", "trace.json", "speedscope.json", "pb.gz", "folded", "svg"];
    all.extend(is_built_with_page().then_some("html"));
    all
}

fn holds_secret(sandbox: &Sandbox, name: &str) -> bool {
    count(&unpacked(&fs::read(sandbox.path(name)).unwrap()), "text") > 0
}

#[test]
fn only_its_own_format_holds_a_recorded_programs_arguments_unless_asked() {
    let sandbox = Sandbox::new();
    for name in ["own.flamewatch", "direct.json"] {
        let mut record = sandbox.flamewatch(&format!("record --no-ui -o {name} -- sh -c"));
        Outcome::of(record.args([BUSY, "--password=textSecret1"])).succeeded();
    }
    assert!(holds_secret(&sandbox, "own.flamewatch") && !holds_secret(&sandbox, "direct.json"));
    for end in shared_formats() {
        let name = format!("out.{end}");
        sandbox.run(&format!("convert own.flamewatch -o {name}")).succeeded();
        assert!(!holds_secret(&sandbox, &name), "{end}");
        sandbox.run(&format!("convert own.flamewatch -o {name} --with-arguments")).succeeded();
        assert_eq!(holds_secret(&sandbox, &name), ["json", "html"].contains(&end), "{end}");
    }
    assert!(sandbox.read("direct.json").contains(r#""product":"sh""#));
}

#[test]
fn the_routes_leave_arguments_out_unless_asked() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let command = [&SPIN[..], &["textSecret1"]].concat();
    dashboard.send("POST /api/recorder/start", json!({"command": command})).json();
    dashboard.wait_for_samples(0.0);
    for route in ["GET /api/recorder/profile?since=0", "GET /api/profiles/1/export?to=firefox"] {
        let secrets =
            |end: &str| count(&dashboard.call(&format!("{route}{end}")).json().to_string(), "text");
        assert_eq!([secrets(""), secrets("&with-arguments")], [0, 1], "{route}");
    }
    dashboard.send("POST /api/recorder/dump", json!({"path": "dump.json"})).json();
    assert!(!holds_secret(&sandbox, "dump.json"));
}

#[test]
fn no_shared_format_holds_the_command_lines_or_hosts_of_imported_files() {
    let sandbox = Sandbox::new();
    let trace = json!({"metadata": {"command_line": "app textSecret1"}, "traceEvents": [
        {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "app --key textSecret2"}},
        {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "app --key textSecret2"}},
        {"ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 5, "name": "spawn",
            "args": {"argv": ["curl", "textSecret3]"], "to": {"hostname": "textSecret4"}}},
    ]});
    let header = "# ========\n# hostname : textSecret1\n# cmdline : perf record app textSecret2\n";
    let files = [
        trace.to_string(),
        header.to_owned() + &sandbox.read("perf.txt"),
        "# callgrind format\ncmd: ./login al textSecret1\nevents: Ir\nfn=main\n1 20\n".into(),
        "process 7:\"python a.py textSecret1\";main (a.py:1) 3\n".into(),
    ];
    for file in files {
        sandbox.write("in", &file);
        sandbox.run("convert in -o own.flamewatch").succeeded();
        assert!(holds_secret(&sandbox, "own.flamewatch"), "{file}");
        for name in shared_formats().into_iter().map(|end| format!("out.{end}")) {
            sandbox.run(&format!("convert own.flamewatch --by-thread -o {name}")).succeeded();
            assert!(!holds_secret(&sandbox, &name), "{name} of {file}");
        }
    }
}

#[test]
fn a_page_without_private_text_opens_at_the_same_view() {
    if !is_built_with_page() {
        return;
    }
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard.send("POST /api/profiles", planted()).json();
    let slice = "GET https://textSecret6.test/a";
    let save = json!({
        "to": "html",
        "redact": true,
        "view": {"transforms": [{"WithinSlices": slice}], "steps": [format!("Inside: {slice}")]},
        "tracks": {"app --password textSecret4\tmain": {"pinned": true}},
    });
    let page = unpacked(&dashboard.send("POST /api/profiles/1/export", save).body);
    for kept in [r#""WithinSlices":"GET [URL "#, "Inside: GET [URL ", r#""app\tmain":{"pinned""#] {
        assert!(page.contains(kept), "{kept}");
    }
}

#[test]
fn the_current_view_is_saved_with_its_transforms() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let view = json!({"transforms": [{"MergeFunction": {"Function": 1}}], "search": "lex"});
    let folded = |only_view| {
        let save = json!({"to": "folded", "view": view, "only_view": only_view});
        dashboard.send("POST /api/profiles/1/export", save).text()
    };
    assert_eq!(folded(true), "main;lex 6\n");
    assert_eq!(folded(false).lines().count(), 3);
    let command = "convert a.folded --to folded -o - --transform merge=parse --search lex";
    assert_eq!(sandbox.run(command).succeeded(), folded(true));
    let misspelt = json!({"to": "folded", "redacted": true});
    dashboard.send("POST /api/profiles/1/export", misspelt).refused(400, "redacted");
}

#[test]
fn only_the_losses_of_this_profile_are_named() {
    let sandbox = Sandbox::new();
    let note = |arguments: &str| sandbox.run(&format!("convert {arguments}")).stderr;
    assert_eq!(note("a.folded -o out.folded"), "");
    assert_eq!(note("perf.txt -o out.flamewatch"), "");
    let lost = "Cannot hold metrics other than “samples”.";
    assert_eq!(note("perf.txt -o out.json"), format!("note: Firefox Profiler: {lost}\n"));
    let dashboard = Dashboard::start(&sandbox, "perf.txt");
    let preview = dashboard.send("POST /api/profiles/1/export/preview", "{}").json();
    assert!(each(&preview["formats"], "note").contains(&&json!(lost)), "{preview}");
}

#[test]
fn source_is_included_only_on_request_and_with_consent() {
    if !is_built_with_page() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.write("hot.c", "textSecret1\n");
    sandbox.write("cold.c", "textSecret2\n");
    let [hot, cold] = ["hot", "cold"].map(|name| {
        format!(
            "app 7 1.0: 1 cycles:\n\t10 {name} (/app)\n  {}.c:1\n\n",
            sandbox.path(name).display()
        )
    });
    sandbox.write("lines.txt", &(hot.repeat(200) + &cold));
    let page = |options: &str| {
        let outcome = sandbox.run(&format!("convert lines.txt -o out.html {options}"));
        (
            secrets(&fs::read(sandbox.path("out.html")).unwrap())[2],
            outcome.stderr.contains("--source-dir"),
        )
    };
    assert_eq!(page("--source-dir ."), (0, false));
    assert_eq!(page("--with-source"), (0, true));
    assert_eq!(page("--with-source --source-dir ."), (1, false));
    sandbox.run("convert lines.txt -o out.svg --with-source").exited(2, "html");
}

#[test]
fn being_killed_while_writing_leaves_the_old_file_and_no_draft() {
    let sandbox = Sandbox::new();
    let old = sandbox.old_profile("old.svg");
    let files = || fs::read_dir(sandbox.path("")).unwrap().count();
    let (before, script) =
        (files(), "ulimit -c 0; ulimit -f 1; exec \"$0\" convert a.folded -o old.svg");
    let mut limited = sandbox.program(&["sh", "-c", script, sandbox.binary.to_str().unwrap()]);
    assert_eq!(Outcome::of(&mut limited).code, None, "SIGXFSZ ends it");
    assert_eq!((sandbox.read("old.svg"), files()), (old, before));
}

#[test]
fn a_python_command_with_a_semicolon_is_one_frame_and_markdown_leaves_its_arguments_out() {
    let sandbox = Sandbox::new();
    let stack = r#"process 7:"python -c a(";"); b(hunter2)";process 8:"sh -c c; hunter2";main"#;
    sandbox.write("spy.txt", &format!("{stack} 5\n"));
    let folded = sandbox.run("convert spy.txt --to folded -o -").succeeded();
    assert_eq!(folded, "process 7:\"python\";process 8:\"sh\";main 5\n");
    for (option, is_shown) in [("", false), ("--with-arguments", true)] {
        let table = sandbox.run(&format!("diff spy.txt spy.txt --tree --markdown {option}"));
        assert_eq!(table.succeeded().contains("hunter2"), is_shown);
    }
}

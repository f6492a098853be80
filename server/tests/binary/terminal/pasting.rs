//! What is printed fits the terminal, stays text, and can be pasted back.

use serde_json::json;

use super::{commands, paste, shop};
use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Sandbox, each, number};

const ALL_VIEWS: &str = "--tree --slices --timeline --function";

#[test]
fn the_guide_s_commands_lead_to_a_proven_fix() {
    let sandbox = Sandbox::new();
    let guide = sandbox.run("guide").succeeded();
    assert_eq!(guide, include_str!("../../../../docs/guide.md"));
    let build = |steps: &str| {
        let source = format!(
            "__attribute__((noinline)) void parse(void) {{\n\
             for (volatile long step = 0; step < {steps}; step++) {{}}\n\
             }}\nint main(void) {{ parse(); }}\n"
        );
        sandbox.write("app.c", &source);
        sandbox.shell("cc -O2 -g app.c -o app");
    };
    build("60000000");
    let blocks: String =
        guide.split("```sh").skip(1).filter_map(|it| it.split("```").next()).collect();
    let mut seen = String::new();
    for line in blocks.replace("\\\n", "").lines().filter(|line| !line.is_empty()) {
        match line {
            "# Change the code, and build it." => build("6000000"),
            command => seen += &paste(&sandbox, command),
        }
    }
    for expected in ["2  for (volatile long step", "Instructions of parse", "faster  Total"] {
        assert!(seen.contains(expected), "{expected}: {seen}");
    }
    commands(&seen).iter().for_each(|command| _ = paste(&sandbox, command));

    let function =
        &sandbox.report("after/run-01.flamewatch --function parse --assembly")["function"];
    let weights = each(&function["instructions"], "self").into_iter().map(number);
    assert_eq!(weights.sum::<f64>(), number(&function["self"]));
}

#[test]
fn a_recording_ends_with_findings_whose_commands_run() {
    let sandbox = Sandbox::new();
    sandbox.compile("split");
    let mut kinds = Vec::new();
    for program in ["./split 8", "sleep 0.5"] {
        let recorded = sandbox.run(&format!("record --no-ui -o out -- {program}"));
        let findings = sandbox.report("out")["findings"].take();
        let (_, last_words) = recorded.stderr.split_once("\nFindings\n").expect(&recorded.stderr);
        assert!(
            sandbox.run("report out").succeeded().starts_with(&format!("Findings\n{last_words}"))
        );
        assert_eq!(commands(last_words).len(), each(&findings, "kind").len());
        for (command, options) in commands(last_words).iter().zip(each(&findings, "options")) {
            let options = options.as_array().unwrap().iter().map(|it| it.as_str().unwrap());
            let shown = Outcome::of(sandbox.flamewatch("report out").args(options)).succeeded();
            assert_eq!(paste(&sandbox, command), shown);
            let views = ["), self ", "Function, then its", "A column is"];
            assert!(views.iter().any(|view| shown.contains(view)), "{shown}");
        }
        kinds.extend(each(&findings, "kind").into_iter().cloned());
    }
    assert!(kinds.contains(&json!("hot-function")) && kinds.contains(&json!("mostly-waiting")));
}

#[test]
fn a_finding_s_options_keep_the_selection() {
    let findings = shop().report("shop --thread 11 --hide-tag route=pay")["findings"].take();
    let options = json!(["--thread", "11", "--hide-tag", "route=pay", "--function", "draw"]);
    assert_eq!(each(&findings, "options"), [&options]);
}

#[test]
fn commands_find_the_code_as_the_one_that_printed_them_did() {
    let sandbox = shop();
    // The profile has no build id to ask this server for.
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let mut report = sandbox.flamewatch("report shop --debuginfod --source-dir src");
    report.env("DEBUGINFOD_URLS", format!("http://{}", server.local_addr().unwrap()));
    assert_eq!(
        commands(&Outcome::of(&mut report).succeeded()),
        ["flamewatch report shop --source-dir src --debuginfod --function lex"]
    );
}

#[test]
fn lines_fit_the_terminal_and_only_a_terminal_gets_colour() {
    let sandbox = shop();
    let long =
        format!("{}{}::flush(int)", "名前::".repeat(40), "std::map<int, A<B> >::".repeat(80));
    let slices =
        (0..3).map(|ts| json!({"ph": "X", "name": long, "pid": 1, "tid": 1, "ts": ts, "dur": 1}));
    sandbox.write("long", &json!(Vec::from_iter(slices)).to_string());
    for arguments in [
        "report long".into(),
        "diff long long".into(),
        format!("report long {ALL_VIEWS} flush"),
        format!("report shop {ALL_VIEWS} parse"),
        "diff faster shop --tree --function parse".into(),
    ] {
        let piped = sandbox.run(&arguments).succeeded();
        assert!(!piped.contains('\x1b') && piped == sandbox.run(&arguments).succeeded());
        for width in [40, 80] {
            let line =
                format!("stty cols {width} rows 24; {} {arguments}", sandbox.binary.display());
            let mut terminal = sandbox.program(&["script", "-qec", &line, "/dev/null"]);
            let text = Outcome::of(terminal.env("TERM", "xterm")).succeeded();
            assert!(text.contains("\x1b[1m"), "{text}");
            // A command is never cut, since it would no longer run.
            for line in text.lines().filter(|line| !line.contains("\x1b[36m")) {
                assert!(textwrap::core::display_width(line.trim_end()) <= width, "{line}");
            }
        }
    }
    assert!(sandbox.run("report long --width 0").succeeded().contains(&long));
}

#[test]
fn a_name_that_is_shown_can_be_given_back() {
    let sandbox = shop();
    for width in [50, 56, 70, 160] {
        let text = sandbox.run(&format!("report shop --width {width}")).succeeded();
        let rows = text.lines().skip_while(|line| !line.ends_with("  Function")).skip(1);
        let rows: Vec<&str> = rows.take_while(|line| !line.is_empty()).collect();
        let functions = sandbox.report("shop")["functions"].take();
        assert_eq!(rows.len(), 8);
        for (row, name) in rows.into_iter().zip(each(&functions, "name")) {
            let mut report = sandbox.flamewatch("report shop --json --function");
            let shown = row.rsplit_once("%  ").unwrap().1;
            assert_eq!(&Outcome::of(report.arg(shown)).json()["function"]["name"], name, "{shown}");
        }
    }
}

#[test]
fn hostile_names_stay_text_in_commands_and_in_markdown() {
    let sandbox = Sandbox::new();
    for name in
        ["-x $(touch owned) `touch owned` 'a' \"b\" !! \\", "a\x1b[2J\x07b ``` @all <b>[x](y)"]
    {
        sandbox.write("-it's", &format!("main;{name};{name} 900\nmain;other 100\n"));
        for view in ["", "--function b", "--function b --markdown"] {
            let text = sandbox.run(&format!("report --width 60 {view} -- -it's")).succeeded();
            assert!(!text.contains(['\x1b', '\x07']), "{text:?}");
            for command in commands(&text) {
                assert!(paste(&sandbox, &command).contains("Total 900 (90.0%)"), "{command}");
            }
            assert_eq!(commands(&text).len(), 1, "{text}");
        }
        assert!(!sandbox.path("owned").exists());
    }
    let markdown = sandbox.run("report --markdown --tree --function b -- -it's").succeeded();
    let outside_fences = markdown.split("\n````").step_by(2).flat_map(|it| it.split("<code>"));
    for prose in outside_fences.map(|it| it.rsplit("</code>").next().unwrap()) {
        assert!(!prose.contains(['@', '<', '[']), "{markdown}");
    }
}

#[test]
fn without_consent_only_source_in_the_working_folder_is_shown() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p work/.private; cd work; ln -s ../outside.js link.js");
    let files = ["work/app.js", "work/key.pem", "work/.private/app.js", "outside.js"];
    files.iter().for_each(|file| sandbox.write(file, "secret\n"));
    let shows = |file: &str, options: &str| {
        let url = format!("file://{}", sandbox.path(file).display());
        let root = json!({"id": 1, "callFrame": {"functionName": "(root)"}, "children": [2]});
        let frame = json!({"functionName": "hot", "url": url, "lineNumber": 0, "columnNumber": 0});
        let nodes = json!([root, {"id": 2, "callFrame": frame}]);
        let profile = json!({"nodes": nodes, "startTime": 0, "endTime": 9, "samples": [2], "timeDeltas": [1]});
        sandbox.write("profile", &profile.to_string());
        let mut report = sandbox.flamewatch(&format!("report ../profile --function hot {options}"));
        Outcome::of(report.current_dir(sandbox.path("work"))).succeeded().contains("secret")
    };
    assert_eq!(files.map(|file| shows(file, "")), [true, false, false, false]);
    assert!(!shows("work/link.js", "") && !shows("work/../outside.js", ""));
    assert!(shows("outside.js", "--source-dir .."));
    assert!(!shows(&format!("/usr/lib/../..{}", sandbox.path("outside.js").display()), ""));
}

#[test]
fn ctl_reports_on_a_running_recording() {
    let sandbox = Sandbox::new();
    sandbox.compile("split");
    let dashboard = Dashboard::start(&sandbox, "");
    sandbox.run("ctl report").exited(1, "no recording");
    sandbox.run("ctl start -- ./split 100000").succeeded();
    dashboard.wait_for_samples(300.0);
    let options = "--function sixty --tree --thread worker --top 0 --json";
    let live = crate::sandbox::wait_for("names", || {
        Some(sandbox.run(&format!("ctl report {options}"))).filter(|it| it.code == Some(0))
    });
    assert_eq!(live.json()["function"]["callers"][0]["name"], "worker_main");
    sandbox.run("ctl stop").succeeded();
    sandbox.run("ctl dump saved").succeeded();
    let [ours, saved] =
        ["ctl report", "report saved"].map(|it| sandbox.run(&format!("{it} {options}")).json());
    assert_eq!([&ours["tree"], &ours["functions"]], [&saved["tree"], &saved["functions"]]);
    for command in commands(&sandbox.run("ctl report").succeeded()) {
        assert!(command.starts_with("flamewatch ctl report "), "{command}");
        paste(&sandbox, &command);
    }
}

//! What `-o` may replace, and what it must leave.

use std::fs;

use serde_json::json;

use crate::faults::recording;
use crate::sandbox::{BUSY, Outcome, Sandbox, number};

const NO_PROFILE: &str = "does not look like a profile";

fn record(sandbox: &Sandbox, output: &str, script: &str) -> Outcome {
    Outcome::of(sandbox.flamewatch(&format!("record --no-ui -o {output} -- sh -c")).arg(script))
}

#[test]
fn no_writer_replaces_a_file_that_is_not_a_profile() {
    let sandbox = Sandbox::new();
    sandbox.shell(
        r#"cp /bin/true p; echo 'port 8080' > app.conf; echo '[{"id": 1}]' > users.json
        echo '{"meta": {"page": 1}}' > api.json; echo '<!doctype html><p>Mine' > index.html
        echo '<?xml version="1.0"?><svg/>' > logo.svg; echo notes > notes.flamewatch
        (echo We saw this:; cat perf.txt; echo It was the cache.) > incident.md
        printf 'We saw this:\n\n              app`main+0x20\n                7\n' > dtrace.md
        tar czf all.pb.gz perf.txt p; zip -q all.zip perf.txt p; ln -s p link"#,
    );
    let dashboard = recording(&sandbox);
    let names = "p link app.conf users.json api.json index.html logo.svg notes.flamewatch \
                 all.pb.gz all.zip incident.md dtrace.md";
    for name in names.split(' ') {
        let before = fs::read(sandbox.path(name)).unwrap();
        record(&sandbox, name, "touch ran").exited(1, NO_PROFILE);
        sandbox.run(&format!("convert perf.txt --to firefox -o {name}")).exited(1, NO_PROFILE);
        dashboard.send("POST /api/recorder/dump", json!({"path": name})).refused(400, NO_PROFILE);
        assert!(fs::read(sandbox.path(name)).unwrap() == before, "{name}");
    }
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn convert_replaces_neither_its_input_nor_a_list_of_numbers() {
    let sandbox = Sandbox::new();
    sandbox.shell("cp perf.txt own.txt; ln -s own.txt link.svg; printf 'rent 1200\\nfood 300\\n' > budget.txt");
    let before = [sandbox.read("own.txt"), sandbox.read("budget.txt")];
    sandbox.run("convert a.folded own.txt --to svg -o ./own.txt").exited(1, "an input too");
    sandbox.run("convert own.txt -o link.svg").exited(1, "an input too");
    sandbox.run("convert perf.txt --to folded -o budget.txt").exited(1, NO_PROFILE);
    assert_eq!([sandbox.read("own.txt"), sandbox.read("budget.txt")], before);
}

#[test]
fn a_file_that_the_program_writes_there_meanwhile_stays_and_the_recording_is_kept() {
    let sandbox = Sandbox::new();
    let outcome = record(&sandbox, "out.json", &format!("echo result > out.json; {BUSY}"));
    assert!(outcome.stderr.contains("is kept as"), "{}", outcome.stderr);
    outcome.exited(1, NO_PROFILE);
    assert_eq!(sandbox.read("out.json"), "result\n");
}

#[test]
fn a_read_only_profile_stays_for_root_too() {
    let sandbox = Sandbox::new();
    let old = sandbox.old_profile("old.flamewatch");
    sandbox.shell("chmod 400 old.flamewatch");
    record(&sandbox, "old.flamewatch", "true").exited(1, "read-only");
    let convert = [sandbox.binary.to_str().unwrap(), "convert", "a.folded", "-o", "old.flamewatch"];
    Outcome::of(&mut sandbox.bare(&convert)).exited(1, "read-only");
    assert_eq!(sandbox.read("old.flamewatch"), old);
}

#[test]
fn an_empty_file_and_each_export_are_replaced() {
    let sandbox = Sandbox::new();
    for end in
        ["flamewatch", "json", "json.gz", "trace.json", "speedscope.json", "pb.gz", "folded", "svg"]
    {
        let name = format!("out.{end}");
        sandbox.shell(&format!("touch {name}"));
        let old = sandbox.old_profile(&name);
        sandbox.run(&format!("convert a.folded -o {name}")).succeeded();
        assert_ne!(sandbox.read(&name), old, "{name}");
    }
    sandbox.shell("cp perf.txt other-tool.txt");
    sandbox.run("convert a.folded --to flamewatch -o other-tool.txt").succeeded();
}

#[test]
fn a_command_that_fails_at_once_leaves_the_old_recording_and_one_that_worked_does_not() {
    let sandbox = Sandbox::new();
    for name in ["good.flamewatch", "good.json"] {
        let old = sandbox.old_profile(name);
        record(&sandbox, name, "./typo").exited(127, "is left as it was");
        assert_eq!(sandbox.read(name), old);
        // A runtime's start can take as long as this before it finds a mistake.
        let outcome = record(&sandbox, name, &format!("{BUSY}; exit 3"));
        let kept = outcome.stderr.split_once(" is kept as ").unwrap().1.split_once(".\n").unwrap();
        assert_eq!(sandbox.read(kept.0), old);
        outcome.exited(3, "Saved");
        assert!(number(&sandbox.report(name)["samples"]) > 10.0);
        let old = sandbox.read(name);
        record(&sandbox, name, "true").succeeded();
        assert_ne!(sandbox.read(name), old);
    }
}

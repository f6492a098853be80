//! Zip and tar archives, packed by the real tools.

use std::fs;

use serde_json::json;

use crate::dashboard::Dashboard;
use crate::perf_data::warning;
use crate::sandbox::{Outcome, Sandbox, each};

/// Two profiles with 14 samples, a file that is none, and junk.
fn with_archives() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.shell(
        "mkdir -p runs/new runs/__MACOSX; cp a.folded runs; gzip -c perf.txt > runs/new/perf.txt.gz
         echo 'Dear team,' > runs/notes.txt; cp a.folded runs/__MACOSX; cp a.folded runs/._a.folded
         zip -qr runs.zip runs; zip -qr - runs | cat > streamed.zip
         tar cf runs.tar runs; tar czf runs.tgz --format=pax runs; zip -q nested.zip runs.tgz",
    );
    sandbox
}

#[test]
fn the_commands_merge_the_profiles_and_name_what_they_could_not_read() {
    let sandbox = with_archives();
    for archive in ["runs.zip", "streamed.zip", "runs.tar", "runs.tgz", "nested.zip"] {
        let report = sandbox.report(archive);
        assert_eq!(report["samples"], 14, "{archive}");
        assert!(warning(&report, "merged_profiles").unwrap().contains("runs/new/perf.txt.gz"));
        let unread = warning(&report, "unread_members").unwrap();
        assert!(unread.ends_with("read: runs/notes.txt (unknown format)."), "{unread}");
    }
    sandbox.shell("zip -q one.zip perf.txt");
    assert_eq!(sandbox.report("one.zip"), sandbox.report("perf.txt"));
}

#[test]
fn the_dashboard_opens_each_profile_by_itself() {
    let sandbox = with_archives();
    let dashboard = Dashboard::start(&sandbox, "runs.zip");
    let answer = dashboard.upload("runs.tgz", &fs::read(sandbox.path("runs.tgz")).unwrap());
    assert_eq!(answer.json(), json!({"id": 3, "ids": [3, 4]}));
    let open = dashboard.call("GET /api/profiles").json();
    let names = ["a.folded", "new/perf.txt.gz", "a.folded (2)", "new/perf.txt.gz (2)"];
    assert_eq!(each(&open, "name"), names);
    assert_eq!(dashboard.call("GET /api/profiles/4/report").json()["samples"], 4);
}

#[test]
fn an_archive_that_cannot_be_used_says_why() {
    let sandbox = with_archives();
    sandbox.shell(
        "zip -q notes.zip runs/notes.txt; zip -qP secret locked.zip a.folded; head -c 300 runs.zip > cut.zip
         zip -q deep.zip nested.zip; tar cf two.tar a.folded perf.txt; head -c 1100 two.tar > cut.tar",
    );
    sandbox.run("report notes.zip").exited(1, "It holds only runs/notes.txt");
    sandbox.run("report locked.zip").exited(1, "password");
    sandbox.run("report cut.zip").exited(1, "cut off");
    sandbox.run("report deep.zip").exited(1, "inside two others");
    let cut = sandbox.report("cut.tar");
    assert!(cut["samples"] == 10 && warning(&cut, "cut_off").is_some());
    let mut no_room = sandbox.flamewatch("report runs.tgz");
    Outcome::of(no_room.env("TMPDIR", sandbox.path("missing"))).exited(1, "TMPDIR");
}

#[test]
fn no_member_is_written_to_the_disk_and_no_link_is_followed() {
    let sandbox = Sandbox::new();
    sandbox.shell(
        r#"mkdir -p work/tmp; cd work; ln -s ../perf.txt link
           for name in ../escaped "$PWD/absolute" link/through; do
               tar rPf ../odd.tar -C .. --transform "s|.*|$name|" a.folded
           done
           tar rf ../odd.tar link; cp ../a.folded ../escaped; zip -qy ../odd.zip ../escaped link
           rm link ../escaped"#,
    );
    let before = sandbox.shell("find . | sort");
    for (archive, samples) in [("odd.tar", 30), ("odd.zip", 10)] {
        let mut command = sandbox.flamewatch(&format!("report --json ../{archive}"));
        command.current_dir(sandbox.path("work")).env("TMPDIR", sandbox.path("work/tmp"));
        let report = Outcome::of(&mut command).json();
        assert_eq!(report["samples"], samples);
        assert!(warning(&report, "unread_members").unwrap().contains("link (this is a link"));
    }
    assert_eq!(sandbox.shell("find . | sort"), before);
}

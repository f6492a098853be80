//! Births, execs, exits and pauses, and what is left when their records are lost.

use expect_test::expect;
use flamewatch_assemble::{Found, Kind, MILLISECOND, Options, Sample, Trouble, UNKNOWN_ID, Weight};
use flamewatch_profile::TagsId;

use crate::script::{Script, draw, found, map, options};

#[test]
fn exec_renames_a_launcher_and_parts_a_program_from_the_next() {
    let mut script = Script::new();
    script.fork(2, 2, 1);
    script.sample(2, 0x1010);
    script.event(2, 2, Kind::Exec("first".into()));
    script.map(2, 0x3000, "/bin/first");
    (0..10).for_each(|_| script.sample(2, 0x3010));
    let command = vec!["second".into(), "--fast".into()];
    script.assembler.host.live.insert(2, (Found { command, ..found("second") }, Vec::new()));
    script.event(2, 2, Kind::Exec("second".into()));
    script.sample(2, 0x3010);
    let profile = script.finish();
    assert_eq!(profile.processes.last().unwrap().command, ["second", "--fast"]);
    expect![[r#"
        first 2, child of 1: first 2
          1 app+0x10
          10 first+0x10
        second 2, child of 1: second 2
          1 [unknown]
    "#]]
    .assert_eq(&draw(&profile, "samples", 1));
}

#[test]
fn a_reused_pid_is_another_process_even_if_the_exit_was_lost() {
    for is_lost in [false, true] {
        let mut script = Script::new();
        script.fork(2, 2, 1);
        script.event(2, 2, Kind::Exec("old".into()));
        script.map(2, 0x1000, "/bin/old");
        script.sample(2, 0x1010);
        if !is_lost {
            script.event(2, 2, Kind::Exit);
        }
        script.fork(2, 2, 1);
        script.sample(2, 0x1010);
        script.check(expect![[r#"
            old 2, child of 1: old 2
              1 old+0x10
            app 2, child of 1: app 2
              1 app+0x10
        "#]]);
    }
}

#[test]
fn a_thread_that_is_both_found_and_forked_is_one_thread() {
    let mut script = Script::new();
    script.event(1, 5, Kind::Found(found("worker").into()));
    let sample = || Sample { chain: vec![0x1010], ..Sample::default() };
    script.sample_of(1, 5, sample());
    script.fork(1, 5, 1);
    script.sample_of(1, 5, sample());
    script.check(expect![[r#"
        app 1: worker 5
          2 app+0x10
    "#]]);
}

#[test]
fn lost_records_are_made_good_from_the_host() {
    let mut script = Script::new();
    script.fork(3, 3, 1);
    let live = &mut script.assembler.host.live;
    live.insert(1, (found("renamed"), vec![map(0x7000, "/lib/late.so")]));
    live.insert(2, (found("unannounced"), vec![map(0x1000, "/bin/other")]));
    script.event(0, 0, Kind::Trouble(Trouble::LostTaskRecords, 4));
    script.sample(2, 0x1010);
    assert_eq!(script.publish().warnings[0].count, 4);
    assert!(!script.assembler.is_live(3));
    script.sample(1, 0x7010);
    script.check(expect![[r#"
        app 1: renamed 1
          1 late.so+0x10
        unannounced 2: unannounced 2
          1 other+0x10
    "#]]);
}

#[test]
fn a_pause_drops_samples_and_keeps_up_with_mappings() {
    let mut script = Script::new();
    script.sample(1, 0x1010);
    script.event(0, 0, Kind::Pause);
    script.map(1, 0x5000, "/lib/meanwhile.so");
    (0..3).for_each(|_| script.sample(1, 0x1010));
    script.event(0, 0, Kind::Resume);
    script.sample(1, 0x5010);
    let paused = script.publish().paused;
    assert_eq!(
        paused.iter().map(|it| (it.start, it.end)).collect::<Vec<_>>(),
        [(MILLISECOND + 1, 4 * MILLISECOND)]
    );
    script.check(expect![[r#"
        app 1: app 1
          1 app+0x10
          1 meanwhile.so+0x10
    "#]]);
}

#[test]
fn filters_follow_a_threads_name() {
    let mut script = Script::with(Options { thread_filters: vec!["WORK".into()], ..options() });
    script.sample(1, 0x1010);
    script.event(1, 1, Kind::Rename("worker".into()));
    script.sample(1, 0x1020);
    script.check(expect![[r#"
        app 1: worker 1
          1 app+0x20
    "#]]);
}

#[test]
fn a_file_keeps_tasks_that_it_never_announced_and_their_last_steps() {
    let mut script = Script::with(Options::of_file("file"));
    let count = script.assembler.builder().sample_count_metric();
    let sample = || {
        let weight = Weight::Given(vec![(count, 1)], TagsId::NONE);
        Sample { chain: vec![0x1010], weight, ..Sample::default() }
    };
    script.sample_of(0, 0, sample());
    script.event(1, 1, Kind::Exit);
    script.sample_of(UNKNOWN_ID, 1, sample());
    script.check(expect![[r#"
        app 1: app 1
          1 app+0x10
         0: swapper 0
          1 [unknown]
    "#]]);
}

#[test]
fn a_forked_worker_goes_by_the_command_line_that_it_writes_itself() {
    let mut script = Script::new();
    script.fork(2, 2, 1);
    for (name, line, expected) in [
        ("app", "app: idle", "app: idle"),
        ("app", "app: busy", "app: busy"),
        ("ls", "ls", "app: busy"),
    ] {
        let now = Found { command: vec![line.into()], ..found(name) };
        script.assembler.host.live.insert(2, (now, Vec::new()));
        (0..20).for_each(|_| script.sample(2, 0x1010));
        assert_eq!(script.publish().processes.last().unwrap().command, [expected]);
    }
}

//! Names that come after their samples.

use expect_test::expect;
use flamewatch_assemble::Sample;

use crate::script::{Script, draw};

pub fn in_kernel(address: u64) -> Sample {
    Sample { kernel: vec![address], ..Sample::default() }
}

#[test]
fn a_slow_look_up_delays_the_name_and_no_sample() {
    let mut script = Script::new();
    script.assembler.host.is_slow = true;
    [0xff11, 0xff21, 0xff11].into_iter().for_each(|at| script.sample_of(1, 1, in_kernel(at)));
    let early = script.publish();
    assert_eq!(draw(&early, "samples", 1), "app 1: app 1\n  3 [loading names]\n");
    script.assembler.host.is_slow = false;
    assert!(script.publish().revision > early.revision);
    script.check(expect![[r#"
        app 1: app 1
          2 sys_read
          1 sys_write
    "#]]);
}

#[test]
fn a_name_that_comes_before_the_snapshot_makes_no_reader_start_afresh() {
    let mut script = Script::new();
    let first = script.publish();
    script.sample_of(1, 1, in_kernel(0xff11));
    let second = script.publish();
    assert_eq!(draw(&second, "samples", 1), "app 1: app 1\n  1 sys_read\n");
    assert_eq!(second.revision, first.revision);
}

#[test]
fn generated_code_takes_a_name_that_is_written_after_it_ran() {
    let mut script = Script::new();
    script.map(1, 0x8000, "//anon");
    script.assembler.host.perf_map = "8000 10 first\n".into();
    [0x8001, 0x8041, 0x8081, 0x80c1].into_iter().for_each(|address| script.sample(1, address));
    script.assembler.host.perf_map = "8040 10 second\n".into();
    script.sample(1, 0x8001);
    assert!(draw(&script.publish(), "samples", 1).contains("1 second"));
    script.assembler.host.perf_map = "8080 10 at_exit\n".into();
    script.check(expect![[r#"
        app 1: app 1
          1 [generated code]
          1 at_exit
          2 first
          1 second
    "#]]);
}

#[test]
fn new_code_at_a_reused_address_does_not_rename_the_old() {
    let mut script = Script::new();
    script.map(1, 0x8000, "//anon");
    script.assembler.host.perf_map = "8000 10 old\n".into();
    [0x8001, 0x8041].into_iter().for_each(|address| script.sample(1, address));
    script.assembler.host.perf_map = "8000 10 new\n8040 10 JS:*later /a.js:1:1\n".into();
    [0x8001, 0x8041].into_iter().for_each(|address| script.sample(1, address));
    script.check(expect![[r#"
        app 1: app 1
          1 [generated code]
          1 later
          1 new
          1 old
    "#]]);
}

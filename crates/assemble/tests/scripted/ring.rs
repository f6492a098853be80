//! A ring that turns, and the tables that are compacted under it.

use expect_test::expect;
use flamewatch_assemble::{Options, Sample};

use crate::names::in_kernel;
use crate::script::{Script, options};

#[test]
fn compaction_frees_old_stacks_and_loses_no_name_that_is_still_to_come() {
    let mut script = Script::with(Options { entries: Some(4), ..options() });
    script.map(1, 0x8000, "//anon");
    script.assembler.host.is_slow = true;
    for first in 0..1000 {
        let chain = (0..100).rev().map(|depth| 0x1001 + if depth == 0 { first } else { 0 });
        script.sample_of(1, 1, Sample { chain: chain.collect(), ..Sample::default() });
    }
    script.sample(1, 0x1010);
    script.sample(1, 0x1010);
    script.sample(1, 0x8001);
    script.sample_of(1, 1, in_kernel(0xff11));
    assert!(script.assembler.snapshot().stacks.len() > 90_000);
    assert!(script.publish().stacks.len() < 10);
    assert!(script.assembler.buffer().has_dropped_rows);

    script.sample(1, 0x1010);
    script.assembler.host.perf_map = "8000 10 generated\n".into();
    script.check(expect![[r#"
        app 1: app 1
          2 app+0x10
          1 generated
          1 sys_read
    "#]]);
}

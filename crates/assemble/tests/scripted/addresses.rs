//! Which code an address is in, as mappings come and go.

use expect_test::expect;
use flamewatch_assemble::{Kind, Map, Sample};

use crate::script::{Script, map};

#[test]
fn a_reused_address_belongs_to_the_library_of_its_time() {
    let mut script = Script::new();
    script.map(1, 0x5000, "/lib/old.so");
    script.sample(1, 0x5010);
    script.map(1, 0x5000, "/lib/new.so");
    script.sample(1, 0x5010);
    script.map(1, 0x5000, "//anon");
    script.sample(1, 0x5010);
    script.sample(1, 0x9000);
    script.check(expect![[r#"
        app 1: app 1
          1 [generated code]
          1 [unknown]
          1 new.so+0x10
          1 old.so+0x10
    "#]]);
}

#[test]
fn a_mapping_splits_the_one_that_it_covers() {
    let mut script = Script::new();
    script.event(1, 1, Kind::Map(Map { end: 0x8000, ..map(0x5000, "/outer") }.into()));
    script.event(1, 1, Kind::Map(Map { offset: 0x9000, ..map(0x6000, "/inner") }.into()));
    [0x5fff, 0x6000, 0x7000].into_iter().for_each(|address| script.sample(1, address));
    script.check(expect![[r#"
        app 1: app 1
          1 inner+0x9000
          1 outer+0x2000
          1 outer+0xfff
    "#]]);
}

#[test]
fn a_child_starts_with_its_parents_mappings_and_then_has_its_own() {
    let mut script = Script::new();
    script.fork(2, 2, 1);
    script.sample(2, 0x1010);
    script.map(2, 0x1000, "/lib/own.so");
    script.sample(2, 0x1010);
    script.sample(1, 0x1010);
    script.check(expect![[r#"
        app 1: app 1
          1 app+0x10
        app 2, child of 1: app 2
          1 app+0x10
          1 own.so+0x10
    "#]]);
}

#[test]
fn a_caller_is_named_by_its_call_and_a_cut_chain_is_marked() {
    let mut script = Script::new();
    // The call is the last instruction of the mapping.
    let (chain, kernel) = (vec![0x1010, 0x2000], vec![0xff20, 0xff20]);
    script.sample_of(1, 1, Sample { chain, kernel, is_chain_cut: true, ..Sample::default() });
    script.sample_of(1, 1, Sample { chain: vec![0x1010], in_kernel: true, ..Sample::default() });
    script.check(expect![[r#"
        app 1: app 1
          1 [truncated] > app+0xfff > app+0x10 > sys_read > sys_write
          1 app+0x10 > [kernel]
    "#]]);
}

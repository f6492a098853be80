//! Sampled blocks and their frees, through rings, pauses and exits.

use flamewatch_assemble::{Kind, MemoryOptions, Options, Sample, Weight};
use flamewatch_profile::{Profile, StackId};

use crate::script::{Script, options};

fn script(entries: Option<usize>) -> Script {
    let memory = MemoryOptions { heap: true, ..MemoryOptions::default() };
    Script::with(Options { memory, entries, ..options() })
}

fn allocate(script: &mut Script, pid: u32, id: u32, chain: Vec<u64>) {
    let weight = Weight::Block { id, size: 25, chance: 0.25 };
    script.sample_of(pid, pid, Sample { chain, weight, ..Sample::default() });
}

fn free(script: &mut Script, id: u32) {
    script.event(1, 1, Kind::Free { id, share_left: 0.0 });
}

fn sums(profile: &Profile, metric: &str) -> String {
    let metric = profile.metric_named(metric).unwrap();
    let weights = profile.stack_weights(metric, &profile.listed_threads(), None).into_iter();
    let named = weights.enumerate().filter(|&(_, weight)| weight != 0).map(|(stack, weight)| {
        format!("{weight} {}", profile.frame_name(profile[StackId::new(stack)].frame))
    });
    named.collect::<Vec<_>>().join(", ")
}

#[test]
fn a_ring_stays_flat_and_its_peak_still_holds_older_blocks() {
    let mut script = script(Some(4));
    allocate(&mut script, 1, 0, vec![0x1010]);
    allocate(&mut script, 1, 1, vec![0x1020]);
    for id in 2..2000 {
        let chain = (0..100).rev().map(|depth| 0x1001 + if depth == 0 { id } else { 0 });
        allocate(&mut script, 1, id as u32, chain.collect());
        free(&mut script, id as u32);
        script.sample(1, 0x1030);
        let profile = script.publish();
        assert!(profile.threads[0].samples.len() < 20 && profile.stacks.len() < 50_000);
    }
    free(&mut script, 1);
    (0..4).for_each(|_| script.sample(1, 0x1030));
    allocate(&mut script, 1, 2000, vec![0x1040]);
    let profile = script.finish();
    assert_eq!(sums(&profile, "leaked"), "100 app+0x40");
    assert_eq!(sums(&profile, "peak"), "100 app+0x10, 100 app+0x40");
}

#[test]
fn a_free_during_a_pause_is_no_leak() {
    let mut script = script(None);
    allocate(&mut script, 1, 0, vec![0x1010]);
    script.event(0, 0, Kind::Pause);
    allocate(&mut script, 1, 1, vec![0x1020]);
    free(&mut script, 0);
    let profile = script.finish();
    assert_eq!(
        (sums(&profile, "allocations"), sums(&profile, "leaked")),
        ("4 app+0x10".into(), "".into())
    );
}

#[test]
fn the_blocks_of_a_process_that_has_ended_are_leaked_but_in_no_later_peak() {
    let mut script = script(None);
    script.fork(2, 2, 1);
    allocate(&mut script, 2, 0, vec![0x1010]);
    script.now += 1;
    script.event(2, 2, Kind::Exit);
    (1..3).for_each(|id| allocate(&mut script, 1, id, vec![0x1020]));
    let profile = script.finish();
    assert_eq!(sums(&profile, "leaked"), "100 app+0x10, 200 app+0x20");
    assert_eq!(sums(&profile, "peak"), "200 app+0x20");
}

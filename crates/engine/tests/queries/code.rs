use std::collections::{BTreeMap, BTreeSet};

use flamewatch_profile::*;
use flamewatch_protocol::{CodeWeights, Cost, Filter, Query};
use proptest::prelude::*;

use crate::ask;
use crate::drawn::{MS, drawn, with_threads};

/// An address, and the function and line of each frame there, outermost first.
type Call = (u64, Vec<(u32, u32)>);

/// With `as_entries`, inline frames are stack entries of their own, as in a Firefox profile.
fn profile_of(samples: &[(Vec<Call>, i64)], as_entries: bool) -> Profile {
    let mut builder = with_threads(1);
    for name in ["a", "b", "c"] {
        builder.named_frame(name, FunctionKind::Native, None);
    }
    for (time, (calls, weight)) in (0..).zip(samples) {
        let mut frames = Vec::new();
        for (address, places) in calls {
            for (inline_depth, &(function, line)) in (0..).zip(places) {
                let outer = if inline_depth > 0 && !as_entries { frames.pop() } else { None };
                let frame = Frame::of(FunctionId(function));
                let address = Some(Address::relative(*address));
                frames.push(builder.frame(Frame { line, address, inline_depth, outer, ..frame }));
            }
        }
        let stack = builder.stack_of(frames);
        let weights = [(MetricId(0), *weight)];
        builder.thread(ThreadId(0)).samples.push(time * MS, stack, &weights, TagsId::NONE);
    }
    builder.finish()
}

fn count<K: Ord>(costs: &mut BTreeMap<K, Cost>, held: BTreeSet<K>, leaf: Option<K>, weight: f64) {
    for key in held {
        let own = if leaf.as_ref() == Some(&key) { weight } else { 0.0 };
        let cost = costs.entry(key).or_default();
        *cost = Cost { total: cost.total + weight, own: cost.own + own };
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn lines_and_addresses_agree_with_a_naive_count(
        samples in prop::collection::vec((prop::collection::vec(
            (0..4u64, prop::collection::vec((0..3u32, 0..4u32), 1..4)), 1..6), 1..9i64), 1..40),
        (from, length) in (0..10usize, 1..40usize),
        as_entries in any::<bool>(),
    ) {
        let (mut whole, mut lines, mut addresses) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for (calls, weight) in samples.iter().skip(from).take(length) {
            let is_ours = |place: &&(u32, u32)| place.0 == 1;
            let held: BTreeSet<u32> = calls.iter().flat_map(|call| &call.1).filter(is_ours).map(|place| place.1).collect();
            let leaf = calls.last().unwrap().1.last().filter(is_ours).map(|place| place.1);
            count(&mut whole, held.iter().map(|_| ()).collect(), leaf.map(|_| ()), *weight as f64);
            count(&mut lines, held, leaf, *weight as f64);
            let address = |call: &Call| call.1.iter().find(is_ours).map(|_| call.0);
            count(&mut addresses, calls.iter().filter_map(address).collect(), calls.last().and_then(address), *weight as f64);
        }
        let range = Some(from as i64 * MS..(from + length) as i64 * MS);
        let query = Query::Code { filter: Filter { range, ..Filter::default() }, function: 1 };
        let code: CodeWeights = ask(&profile_of(&samples, as_entries), query);
        prop_assert_eq!(code.function, whole.remove(&()).unwrap_or_default());
        prop_assert_eq!(code.lines, Vec::from_iter(lines));
        prop_assert_eq!(code.addresses, Vec::from_iter(addresses));
    }
}

#[test]
fn a_profile_may_have_samples_and_no_frame() {
    let mut builder = with_threads(1);
    let name = builder.string("never_seen");
    let function = builder.function(Function { name, ..Function::default() }).0;
    builder.thread(ThreadId(0)).samples.push(0, StackId::ROOT, &[(MetricId(0), 3)], TagsId::NONE);
    let query = Query::Code { filter: Filter::default(), function };
    let code: CodeWeights = ask(&builder.finish(), query);
    assert_eq!((code.all, code.function), (3.0, Cost::default()));
}

#[test]
fn idle_samples_are_left_out_and_an_unknown_function_has_no_label() {
    let profile = drawn(&["main  main  main
                           work  .     wait=Idle"]);
    let code = |function, show_idle| -> CodeWeights {
        ask(&profile, Query::Code { filter: Filter { show_idle, ..Filter::default() }, function })
    };
    assert_eq!((code(0, false).all, code(0, false).function), (2.0, Cost { total: 2.0, own: 1.0 }));
    assert_eq!(code(0, true).function, Cost { total: 3.0, own: 1.0 });
    assert_eq!(code(99, false).label, None);
}

//! Metrics of memory, against a plain replay of the blocks.

use std::collections::BTreeMap;
use std::ops::Range;

use flamewatch_engine::saving::{narrowed, on_screen, only_found};
use flamewatch_engine::{Engine, Selection, as_filter, report, select};
use flamewatch_profile::*;
use flamewatch_protocol::*;
use proptest::prelude::*;

use crate::drawn::{MS, frame, with_threads};
use crate::seeded;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// A thread, a function, a start, a lifetime and a size.
type Life = (u32, usize, Time, Option<Time>, i64);
type Sums = BTreeMap<String, i64>;

fn lives() -> impl Strategy<Value = Vec<Life>> {
    prop::collection::vec(
        (0..2u32, 0..3usize, 0..30i64, prop::option::of(0..20i64), 1..99i64),
        1..30,
    )
}

fn heap(lives: &[Life]) -> Profile {
    let mut builder = with_threads(2);
    let metrics = HeapMetrics::new(&mut builder, "allocations");
    for &(thread, name, start, lifetime, bytes) in lives {
        let leaf = frame(&mut builder, NAMES[name]);
        let (thread, stack) = (ThreadId(thread), builder.stack_of([leaf]));
        let tag = Tag { key: builder.string("site"), value: builder.string(NAMES[name]) };
        let tags = builder.tags(vec![tag]);
        let block = Block { thread, time: start * MS, stack, tags, bytes, count: 1 };
        metrics.allocate(&mut builder, &block);
        lifetime.inspect(|lifetime| metrics.free(&mut builder, &block, (start + lifetime) * MS));
    }
    let mut profile = builder.finish();
    profile.meta.origin = 0;
    profile
}

fn replayed(lives: &[Life], metric: &str, range: &Range<Time>) -> Sums {
    let held = |since: Time, at: Time| {
        let mut sums = Sums::new();
        for &(_, name, start, lifetime, bytes) in lives {
            if (since..=at).contains(&start) && lifetime.is_none_or(|it| start + it > at) {
                *sums.entry(NAMES[name].into()).or_default() += bytes;
            }
        }
        sums
    };
    if metric == "leaked" {
        return held(range.start, range.end - 1);
    }
    let moments = (range.start - 1..range.end).rev().map(|at| held(0, at));
    moments.max_by_key(|sums| sums.values().sum::<i64>()).unwrap()
}

fn filter(metric: &str, range: Option<&Range<Time>>) -> Filter {
    let range = range.map(|range| range.start * MS..range.end * MS);
    Filter { metric: metric.into(), range, ..Filter::default() }
}

fn shown(engine: &mut Engine, profile: &Profile, filter: Filter) -> Sums {
    let window = TreeWindow { rows: 0..10, ..TreeWindow::default() };
    let query = Query::Tree { filter, shape: Shape::default(), window };
    let tree: Tree = engine.answer(profile, &query).try_into().unwrap();
    tree.rows.iter().map(|row| (row.label.name.clone(), row.total as i64)).collect()
}

fn whole(profile: &Profile, metric: &str) -> Sums {
    shown(&mut Engine::default(), profile, filter(metric, None))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_range_weighs_the_same_dragged_cut_or_fixed(
        lives in lives(),
        ranges in prop::collection::vec((0..40i64, 1..30i64), 3),
    ) {
        let (profile, mut engine) = (heap(&lives), Engine::default());
        for metric in ["leaked", "peak"] {
            for range in ranges.iter().map(|&(start, length)| start..start + length) {
                let (expected, filter) = (replayed(&lives, metric, &range), filter(metric, Some(&range)));
                prop_assert_eq!(&shown(&mut engine, &profile, filter.clone()), &expected);
                prop_assert_eq!(&whole(&on_screen(&profile, &filter), metric), &expected);
                let cut = narrowed(&profile, |_| true, filter.range.as_slice());
                prop_assert_eq!(&whole(&cut, metric), &expected);

                let range_ms = Some((Some(range.start as f64), Some(range.end as f64)));
                let selection = Selection { range_ms, ..Selection::default() };
                prop_assert_eq!(&whole(&select(&profile, &selection).unwrap(), metric), &expected);
                let found = select(&profile, &Selection { search: Some("a".into()), ..selection });
                prop_assert_eq!(whole(&found.unwrap(), metric).get("a").copied(), expected.get("a").copied());
            }
        }
    }

    #[test]
    fn a_search_or_a_tag_takes_its_part_of_the_whole_heap_s_peak(lives in lives(), start in 0..30i64) {
        let (profile, range) = (heap(&lives), start..60);
        let mut expected = replayed(&lives, "peak", &range);
        let (metric, range_ms) = (Some("peak".into()), Some((Some(start as f64), None)));
        let selection = Selection { metric, range_ms, ..Selection::default() };

        let all = report(&select(&profile, &selection).unwrap(), 0);
        let by_thread: f64 = all.threads.iter().map(|it| it.weight.as_f64()).sum();
        prop_assert_eq!(by_thread as i64, expected.values().sum::<i64>());

        let name = NAMES[lives[0].1];
        expected.retain(|function, _| function == name);
        let tagged = Selection { tags: vec![("site".into(), name.into())], ..selection.clone() };
        for selection in [tagged, Selection { search: Some(name.into()), ..selection }] {
            let (part, filter) = as_filter(&profile, &selection).unwrap();
            let part = only_found(&part, &filter);
            let filter = Filter { search: String::new(), ..filter };
            prop_assert_eq!(&shown(&mut Engine::default(), &part, filter), &expected);
        }
    }

    #[test]
    fn a_gap_that_is_cut_out_leaves_later_ranges_as_they_were(lives in lives()) {
        let cut = narrowed(&heap(&lives), |_| true, &[3 * MS..10 * MS, 18 * MS..60 * MS]);
        let peak = shown(&mut Engine::default(), &cut, filter("peak", Some(&(19..40))));
        prop_assert_eq!(peak, replayed(&lives, "peak", &(19..40)));
        let mut kept = lives.clone();
        kept.retain(|life| (3..10).contains(&life.2) || life.2 >= 18);
        prop_assert_eq!(whole(&cut, "leaked"), replayed(&kept, "leaked", &(0..60)));
    }
}

#[test]
fn only_what_is_freed_within_a_millisecond_is_temporary() {
    let profile = heap(&[(0, 0, 1, Some(0), 8), (0, 1, 1, Some(1), 8), (0, 2, 1, None, 8)]);
    assert_eq!(whole(&profile, "temporary"), Sums::from([("a".into(), 1)]));
}

//! Each shortcut of the engine beside a plain way to the same answer.

use std::collections::BTreeMap;
use std::ops::Range;

use flamewatch_engine::{Cancellation, Engine, report};
use flamewatch_profile::{
    self as model, Builder, FunctionKind, MetricId, Profile, StackId, StringId, TagsId, ThreadId,
};
use flamewatch_protocol::*;
use proptest::prelude::*;

use crate::ask;
use crate::calls::{all_open, flame_query};
use crate::drawn::*;

/// Enough names for a node to outgrow its links, and the same ones in several categories.
const NAMES: [&str; 15] = [
    "a",
    "b",
    "c",
    "d",
    "e",
    "f",
    "g",
    "a=Idle",
    "b=Extra",
    "c=Other one",
    "a+b",
    "?1",
    "start_thread",
    "core::iter::map",
    "Interpreter",
];

/// A thread, a stack and a weight.
type Sample = (usize, Vec<&'static str>, i64);

fn samples(most: usize) -> impl Strategy<Value = Vec<Sample>> {
    // Other shortcuts apply until a function first has two frames or two categories.
    let of = |names: &'static [&'static str]| {
        let stack = prop::collection::vec(prop::sample::select(names), 0..4);
        prop::collection::vec((0..3usize, stack, 0..4i64), 1..most / 2)
    };
    (of(&NAMES[..7]), of(&NAMES)).prop_map(|(plain, mixed)| [plain, mixed].concat())
}

fn ranges(end: i64) -> impl Strategy<Value = Vec<Range<i64>>> {
    prop::collection::vec((0..end, 0..end).prop_map(|(from, to)| from..to), 6)
}

/// Its functions are those of `NAMES` in order, so that a transform can name them.
fn empty() -> Builder {
    let mut builder = with_threads(3);
    NAMES.iter().for_each(|name| _ = frame(&mut builder, name));
    builder
}

fn add(builder: &mut Builder, samples: &[Sample], rows: Range<usize>) {
    for row in rows {
        let (thread, stack, weight) = &samples[row];
        add_sample(builder, *thread, row as i64 * MS, stack.iter().copied(), *weight);
    }
}

fn transforms() -> impl Strategy<Value = Vec<Transform>> {
    let one = (0..8, 0..3u32).prop_map(|(kind, function)| {
        let key = NodeKey::Function(function);
        match kind {
            0 => Transform::FocusFunction(key),
            1 => Transform::FocusCallers(key),
            2 => Transform::MergeFunction(key),
            3 => Transform::MergeNode(vec![key]),
            4 => Transform::CollapseRecursion(key),
            5 => Transform::Drop(key),
            6 => Transform::FocusInvertedSubtree(vec![key]),
            _ => Transform::HideInlined,
        }
    });
    prop::collection::vec(one, 0..3)
}

fn queries(filter: &Filter) -> Vec<Query> {
    let (filter, plain) = (|| filter.clone(), Shape::default());
    let window = TrackWindow {
        range: 0..400 * MS,
        width: 2,
        tracks: vec![TrackRef::Graph(vec![0, 1, 2]), TrackRef::Graph(vec![0])],
        highlight: Some(Highlight::Function(NodeKey::Function(1))),
    };
    let functions = FunctionWindow { rows: 0..100, ..FunctionWindow::default() };
    vec![
        Query::Summary { merge_kernel: false },
        Query::Totals { filter: filter() },
        Query::ThreadWeights { filter: filter() },
        all_open(filter(), plain),
        all_open(filter(), Shape { roots: Roots::Threads, ..plain }),
        all_open(Filter { transforms: Vec::new(), ..filter() }, plain),
        flame_query(filter(), plain, Vec::new(), 30),
        flame_query(filter(), Shape { inverted: true, ..plain }, Vec::new(), 500),
        Query::Node { filter: filter(), shape: plain, path: Vec::new() },
        Query::Functions { filter: filter(), window: functions },
        Query::Tracks { filter: Filter { range: None, ..filter() }, window },
    ]
}

fn check_against_new(engine: &mut Engine, profile: &Profile, filter: &Filter) {
    for query in queries(filter) {
        let expected = Engine::default().answer(profile, &query);
        assert_eq!(engine.answer(profile, &query), expected, "{query:?}");
    }
}

/// Slices are a thread, a name, a start and a length, so they overlap in every way.
fn traces() -> impl Strategy<Value = Profile> {
    let slice = (0..3u32, prop::sample::select(&NAMES[6..10]), 0..100i64, 0..40i64);
    prop::collection::vec(slice, 1..120).prop_map(|slices| {
        let mut builder = empty();
        for (thread, name, start, length) in slices {
            add_slice(&mut builder, thread, name, start..start + length);
            if length % 8 == 0 {
                let frame = frame(&mut builder, name);
                let marker = model::Marker { time: start, frame, args: StringId::EMPTY };
                builder.thread(ThreadId(thread)).markers.push(marker);
            }
        }
        builder.finish()
    })
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_tree_follows_a_drag_through_a_turning_ring(
        samples in samples(400),
        ranges in ranges(400),
        transforms in transforms(),
        show_idle in any::<bool>(),
    ) {
        let (mut builder, mut engine) = (empty(), Engine::default());
        for (step, range) in ranges.iter().enumerate() {
            add(&mut builder, &samples, samples.len() * step / 6..samples.len() * (step + 1) / 6);
            builder.thread(ThreadId(0)).samples.drop_front(step % 3 * 9);
            let snapshot = builder.snapshot();
            for range in [None, Some(range.start * MS..range.end * MS)] {
                let filter = Filter { range, show_idle, transforms: transforms.clone(), ..Filter::default() };
                check_against_new(&mut engine, &snapshot, &filter);
            }
        }
    }

    #[test]
    fn a_tree_follows_a_drag_over_slices(profile in traces(), ranges in ranges(140)) {
        let mut engine = Engine::default();
        for range in ranges {
            check_against_new(&mut engine, &profile, &Filter { range: Some(range), ..Filter::default() });
        }
    }

    /// The report builds its tree from nothing, in plain loops.
    #[test]
    fn the_function_table_agrees_with_the_report(samples in samples(400)) {
        let mut builder = empty();
        add(&mut builder, &samples, 0..samples.len());
        let profile = builder.finish();
        let filter = Filter { show_idle: true, unfolded: true, ..Filter::default() };
        let window = FunctionWindow { rows: 0..100, ..FunctionWindow::default() };
        let rows = ask::<Functions>(&profile, Query::Functions { filter, window }).rows.into_iter();
        let label = |id| profile.categories.label(model::CategoryId(id)).to_owned();
        let found = rows.map(|row| (row.label.name, (row.own, row.total, label(row.category))));
        let functions = report(&profile, 0).functions.into_iter();
        let expected = functions.map(|it| (it.name, (it.self_weight.as_f64(), it.total.as_f64(), it.category)));
        prop_assert_eq!(found.collect::<BTreeMap<_, _>>(), expected.collect());
    }

    #[test]
    fn events_merged_in_order_are_those_of_a_sorted_table(
        profile in traces(),
        range in prop::option::of((0..100i64, 0..100i64)),
        (first, count) in (0..130u32, 0..40u32),
    ) {
        let filter = Filter { range: range.map(|(from, length)| from..from + length), ..Filter::default() };
        let window = MarkerWindow { rows: first..first + count, ..MarkerWindow::default() };
        let table = |filter| ask::<Markers>(&profile, Query::Markers { filter, window: window.clone() });
        // Hiding a category that nothing has takes the general way.
        prop_assert_eq!(table(filter.clone()), table(Filter { hidden_categories: vec![u16::MAX], ..filter }));
    }

    #[test]
    fn a_search_that_is_typed_on_finds_what_a_new_one_does(texts in prop::collection::vec("[abz|_ ]{0,2}", 4)) {
        let (profile, mut engine) = (drawn(&["ab ba z_a a_b b"]), Engine::default());
        let mut search = String::new();
        for text in texts {
            search += &text;
            let query = all_open(Filter { search: search.clone(), ..Filter::default() }, Shape::default());
            prop_assert_eq!(engine.answer(&profile, &query), Engine::default().answer(&profile, &query));
        }
    }
}

#[test]
fn blocks_of_every_size_add_up_to_their_samples() {
    let (mut builder, mut engine) = (with_threads(1), Engine::default());
    let stacks = ["a", "b=Extra"].map(|name| {
        let frame = frame(&mut builder, name);
        builder.stack_of([frame])
    });
    let kind = |row: i64| usize::from(row * row % 7 > 2);
    for (dropped, end) in [(0, 20_000), (777, 40_000), (30_001, 60_000)] {
        let samples = &mut builder.thread(ThreadId(0)).samples;
        for row in end - 20_000..end {
            samples.push((row + 1) * MS, stacks[kind(row)], &[(MetricId(0), 1)], TagsId::NONE);
        }
        samples.drop_front(dropped as usize - samples.stacks().dropped());
        let tracks = vec![TrackRef::Graph(vec![0])];
        let window = TrackWindow { range: 0..60_000 * MS, width: 3, tracks, highlight: None };
        let query = Query::Tracks { filter: Filter::default(), window };
        let mut tracks =
            Tracks::try_from(engine.answer(&builder.snapshot(), &query)).unwrap().tracks;
        let TrackData::Graph(bands) = tracks.remove(0).1 else { panic!("not a graph") };
        assert_eq!(bands.len(), 2);
        for (wanted, (_, band)) in bands.iter().enumerate() {
            let count =
                |x| (dropped..end).filter(|&row| row / 20_000 == x && kind(row) == wanted).count();
            let found: Vec<_> =
                band.iter().map(|share| (share * 20_000.0).round() as usize).collect();
            assert_eq!(found, [0, 1, 2].map(count));
        }
    }
}

#[test]
fn sums_that_have_saturated_are_counted_afresh() {
    let mut builder = with_threads(1);
    for (ms, weight) in [(1, i64::MAX), (2, i64::MAX), (3, 5), (4, 2)] {
        add_sample(&mut builder, 0, ms * MS, ["a"].into_iter(), weight);
    }
    let (profile, mut engine) = (builder.finish(), Engine::default());
    for from in [3, 2, 1, 2, 3] {
        let filter = Filter { range: Some(from * MS..9 * MS), ..Filter::default() };
        check_against_new(&mut engine, &profile, &filter);
    }
}

fn many_slices() -> (Profile, impl Fn(Range<u32>) -> Query) {
    let mut builder = with_threads(1);
    (0..30_000).for_each(|n| add_slice(&mut builder, 0, "a", n << 16..(n << 16) + n * 7 % 30_000));
    let by_duration = |rows| Query::Markers {
        filter: Filter::default(),
        window: MarkerWindow { sort: MarkerColumn::Duration, rows, ..MarkerWindow::default() },
    };
    (builder.finish(), by_duration)
}

#[test]
fn a_long_table_is_sorted_as_far_as_it_is_read() {
    let ((profile, by_duration), mut engine) = (many_slices(), Engine::default());
    for first in [0, 8_190, 29_996] {
        let table =
            Markers::try_from(engine.answer(&profile, &by_duration(first..first + 4))).unwrap();
        let durations =
            table.rows.iter().map(|row| (row.event.time.end - row.event.time.start) as u32);
        assert_eq!(durations.collect::<Vec<_>>(), Vec::from_iter(first..first + 4));
        assert_eq!(table.row_count, 30_000);
    }
}

#[test]
fn a_cancelled_query_stops_early_and_spoils_no_later_one() {
    let ((profile, by_duration), mut engine) = (many_slices(), Engine::default());
    for query in [by_duration(0..4), all_open(Filter::default(), Shape::default())] {
        let (whole, cancellation) =
            (Engine::default().answer(&profile, &query), Cancellation::default());
        cancellation.cancel();
        engine.set_cancellation(cancellation);
        assert_ne!(engine.answer(&profile, &query), whole);
        engine.set_cancellation(Cancellation::default());
        assert_eq!(engine.answer(&profile, &query), whole);
    }
}

#[test]
fn a_draft_follows_a_drag_on_every_third_sample_and_leaves_the_exact_answer_alone() {
    let mut builder = Builder::new("test", true);
    let (count, process) = (builder.sample_count_metric(), builder.add_process(None, ""));
    let (thread, frame) = (
        builder.add_thread(process, None, ""),
        builder.named_frame("f", FunctionKind::Native, None),
    );
    let stack = builder.stack(StackId::ROOT, frame);
    for time in 0..100 {
        builder.thread(thread).samples.push(time, stack, &[(count, 1)], TagsId::NONE);
    }
    let (profile, mut engine) = (builder.finish(), Engine::default());
    for (range, step, weight) in
        [(1..11, 3, 9.0), (1..50, 3, 48.0), (4..50, 3, 45.0), (4..50, 0, 46.0)]
    {
        let filter = Filter { range: Some(range), step, ..Filter::default() };
        let totals: Totals = engine.answer(&profile, &Query::Totals { filter }).try_into().unwrap();
        assert_eq!(totals.weight, weight);
    }
}

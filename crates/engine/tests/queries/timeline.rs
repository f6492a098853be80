use std::ops::Range;

use expect_test::expect;
use flamewatch_profile::{self as model, Flow, FlowEnd, Profile, Span, ThreadId};
use flamewatch_protocol::*;
use proptest::prelude::*;

use crate::ask;
use crate::drawn::*;

fn track(
    profile: &Profile,
    filter: Filter,
    source: TrackRef,
    range: Range<i64>,
    width: u32,
) -> TrackData {
    let window = TrackWindow { range, width, tracks: vec![source], highlight: None };
    ask::<Tracks>(profile, Query::Tracks { filter, window }).tracks.remove(0).1
}

/// Slices are thread, name, start and end.
fn trace(slices: &[(u32, &str, i64, i64)]) -> model::Builder {
    let mut builder = with_threads(2);
    for &(thread, name, start, end) in slices {
        let lane = if name.starts_with("sys") { model::Lane::Kernel } else { model::Lane::User };
        let (frame, args) =
            (frame(&mut builder, name), builder.string(&format!(r#"{{"at":{start}}}"#)));
        builder.add_slice(ThreadId(thread), lane, Span { start, end: Some(end), frame, args });
    }
    builder
}

const FRAMES: &[(u32, &str, i64, i64)] = &[
    (0, "frame", 0, 100),
    (0, "layout", 10, 40),
    (0, "sys_read", 20, 25),
    (0, "layout", 50, 60),
    (0, "frame", 100, 120),
    (1, "decode=Image", 30, 90),
];

fn table(filter: Filter, window: MarkerWindow) -> String {
    let query = Query::Markers { filter, window: MarkerWindow { rows: 0..100, ..window } };
    let lines = ask::<Markers>(&trace(FRAMES).finish(), query).rows.into_iter().map(
        |MarkerRow { event, summary }| match summary {
            None => format!("{} {:?} self {}\n", event.name, event.time, event.self_time),
            Some(s) => format!(
                "{} ×{} total {} self {} median {} p95 {} max {} at {}\n",
                event.name, s.count, s.total, s.self_time, s.median, s.p95, s.max, event.time.start
            ),
        },
    );
    lines.collect()
}

#[test]
fn the_table_filters_sorts_and_sums_by_name() {
    let by_self =
        MarkerWindow { sort: MarkerColumn::SelfTime, descending: true, ..MarkerWindow::default() };
    expect![[r#"
        frame 0..100 self 60
        decode 30..90 self 60
        layout 50..60 self 10
    "#]]
    .assert_eq(&table(Filter { range: Some(55..95), ..Filter::default() }, by_self));
    let by_name =
        MarkerWindow { by_name: true, sort: MarkerColumn::Name, ..MarkerWindow::default() };
    expect![[r#"
        decode ×1 total 60 self 60 median 60 p95 60 max 60 at 30
        frame ×2 total 120 self 80 median 20 p95 100 max 100 at 0
        layout ×2 total 40 self 35 median 10 p95 30 max 30 at 10
        sys_read ×1 total 5 self 5 median 5 p95 5 max 5 at 20
    "#]]
    .assert_eq(&table(Filter { merge_kernel: true, ..Filter::default() }, by_name));
    let inside = Filter {
        transforms: vec![Transform::WithinSlices("sys_read".into())],
        ..Filter::default()
    };
    assert_eq!(
        table(inside, MarkerWindow::default()),
        "frame 0..100 self 60\nlayout 10..40 self 30\nsys_read 20..25 self 5\n"
    );
    let in_arguments = Filter { search: "\"at\":50".into(), ..Filter::default() };
    assert_eq!(table(in_arguments, MarkerWindow::default()), "layout 50..60 self 10\n");
}

#[test]
fn a_trace_without_samples_is_weighed_by_self_time_in_the_range() {
    let filter = Filter { threads: vec![0], range: Some(30..110), ..Filter::default() };
    let window = TreeWindow { rows: 0..10, ..TreeWindow::default() };
    let tree: Tree =
        ask(&trace(FRAMES).finish(), Query::Tree { filter, shape: Shape::default(), window });
    let rows: Vec<_> =
        tree.rows.iter().map(|row| (row.label.name.as_str(), row.total, row.own)).collect();
    assert_eq!(rows, [("frame", 80.0, 60.0), ("layout", 20.0, 20.0)]);
}

#[test]
fn a_flow_belongs_to_the_innermost_slice_at_each_end() {
    let mut builder = trace(FRAMES);
    let (name, end) =
        (builder.string("post"), |thread, time| FlowEnd { thread: ThreadId(thread), time });
    builder.add_flow(Flow { name, from: end(0, 15), to: end(1, 30) });
    let profile = builder.finish();
    let details = |row| -> EventDetails {
        ask(
            &profile,
            Query::Event {
                filter: Filter::default(),
                event: EventRef { thread: 0, row: Some((Lane::User, row)), index: 0 },
            },
        )
    };
    assert_eq!((details(0).row.unwrap().self_time, details(0).flows.len()), (60, 0));
    let flow = details(1).flows.remove(0);
    assert_eq!((flow.outgoing, flow.other.unwrap().name), (true, "decode".into()));
    assert_eq!(details(9), EventDetails::default());
}

#[test]
fn a_counter_keeps_its_spikes_and_holds_its_value_until_its_process_ends() {
    let mut builder = with_threads(1);
    add_slice(&mut builder, 0, "run", 0..35);
    let counter = builder.add_counter(model::ProcessId(0), "heap", "bytes");
    for (time, value) in [(12, 5.0), (21, 90.0), (22, 6.0)] {
        builder.counter(counter).points.push(model::Point { time, value });
    }
    let pixels = vec![None, Some((5.0, 5.0)), Some((5.0, 90.0)), Some((6.0, 6.0)), None];
    assert_eq!(
        track(&builder.finish(), Filter::default(), TrackRef::Counter(0), 0..50, 5),
        TrackData::Counter(CounterGraph { pixels })
    );
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn slices_under_a_pixel_merge_and_none_is_dropped(
        shapes in prop::collection::vec((0..40i64, prop_oneof![0..5i64, 0..500i64], any::<bool>()), 1..300),
        width in 1..400u32,
        hides in any::<bool>(),
    ) {
        let mut end = 0;
        let slices = shapes.iter().map(|&(gap, length, is_extra)| {
            let start = end + gap + 1;
            end = start + length;
            (0, if is_extra { "b=Extra" } else { "a" }, start, end)
        });
        let mut slices: Vec<_> = slices.collect();
        let profile = trace(&slices).finish();
        let filter = Filter { hidden_categories: Vec::from_iter(hides.then_some(model::Category::COUNT as u16)), ..Filter::default() };
        slices.retain(|slice| !hides || slice.1 == "a");
        let source = TrackRef::Slices { thread: 0, lane: Lane::User, row: 0 };
        let TrackData::Runs(runs) = track(&profile, filter, source, 0..end + 1, width) else { panic!("not runs") };
        prop_assert_eq!(runs.iter().map(|run| run.count as usize).sum::<usize>(), slices.len());
        prop_assert!(runs.len() <= 2 * width as usize + 1);
        for (_, _, start, slice_end) in slices {
            let is_wide = (slice_end - start) * i64::from(width) > end + 1;
            let shows = |run: &Run| if is_wide { run.time == (start..slice_end) } else { run.time.start <= start && slice_end <= run.time.end };
            prop_assert!(runs.iter().any(shows));
        }
    }

    #[test]
    fn the_graph_is_the_share_of_each_pixel_that_samples_cover(busy in prop::collection::vec(prop::bool::weighted(0.8), 1200), width in prop::sample::select(&[1usize, 4, 100, 1200, 2400][..])) {
        let mut builder = with_threads(1);
        for (index, _) in busy.iter().enumerate().filter(|(_, is_busy)| **is_busy) {
            add_sample(&mut builder, 0, (index as i64 + 1) * MS, [["a", "b=Extra"][index % 2]].into_iter(), 1);
        }
        let graph = track(&builder.finish(), Filter::default(), TrackRef::Graph(vec![0]), 0..1200 * MS, width as u32);
        let TrackData::Graph(bands) = graph else { panic!("not a graph") };
        for (parity, (_, band)) in bands.iter().enumerate() {
            for (x, value) in band.iter().enumerate() {
                let samples = x * 1200 / width..((x + 1) * 1200).div_ceil(width);
                let share = samples.clone().filter(|&index| busy[index] && index % 2 == parity).count() as f32 / samples.len() as f32;
                prop_assert!((value - share).abs() < 1e-3, "{value} at {x}, not {share}");
            }
        }
        prop_assert_eq!(bands.len(), 2);
    }
}

/// Each process is a pid, its parent's pid and its command line.
fn processes(lines: &[(i64, i64, &[&str])]) -> Vec<ProcessInfo> {
    let mut builder = with_threads(0);
    for &(pid, parent, command) in lines {
        let process = builder.add_process(Some(pid), "name");
        builder.process(process).parent_pid = Some(parent);
        builder.process(process).command = command.iter().map(|&word| word.into()).collect();
        let thread = builder.add_thread(process, Some(pid), "");
        let (frame, args) = (frame(&mut builder, "work"), builder.string(""));
        builder.add_slice(thread, model::Lane::User, Span { start: 0, end: Some(1), frame, args });
    }
    let summary: Summary = ask(&builder.finish(), Query::Summary { merge_kernel: false });
    let mut processes = summary.processes;
    processes.sort_by_key(|process| process.id);
    processes
}

#[test]
fn a_wait_in_many_slices_is_one_state() {
    let mut builder = with_threads(1);
    add_sample(&mut builder, 0, 0, "main".split(' '), 1);
    for start in 0..50 {
        let state = if start == 0 { model::State::Runnable } else { model::State::Blocked };
        builder.thread(ThreadId(0)).states.push(model::StateSlice { start, end: start + 1, state });
    }
    let summary: Summary = ask(&builder.finish(), Query::Summary { merge_kernel: false });
    assert_eq!(summary.processes[0].threads[0].states, 2);
}

#[test]
fn a_process_is_titled_by_its_program_and_what_it_works_on() {
    let title = |command: &[&str]| processes(&[(2, 1, command)]).remove(0).title;
    let titles = [
        "/usr/bin/make -j2",
        "/usr/lib/gcc/12/cc1 -quiet -imultiarch x86_64-linux-gnu src/slow.c -o /tmp/cc8.s",
        "as --gdwarf-5 --64 -o build/slow.o /tmp/cc8.s",
        "rustc --crate-name serde --edition=2021 src/lib.rs",
        "/usr/bin/wc",
    ]
    .map(|line| title(&Vec::from_iter(line.split(' '))));
    assert_eq!(titles, ["make -j2", "cc1 slow.c", "as slow.o", "rustc serde", "name"]);
    assert_eq!(
        title(&["postgres: ann shop [local] SELECT   "]),
        "postgres: ann shop [local] SELECT"
    );
    assert_eq!(title(&["sh", "-c", &"é\n".repeat(99)]), format!("sh -c {}…", "é ".repeat(37)));
}

#[test]
fn a_parent_is_the_last_earlier_process_with_its_pid() {
    let all = processes(&[(5, 6, &[]), (6, 5, &[]), (5, 1, &[]), (7, 5, &[]), (8, 8, &[])]);
    let parents: Vec<_> = all.iter().map(|process| process.parent).collect();
    assert_eq!(parents, [None, Some(all[0].id), None, Some(all[2].id), None]);
}

#[test]
fn a_thread_of_a_trace_weighs_the_time_in_its_slices() {
    let query = Query::ThreadWeights { filter: Filter::default() };
    assert_eq!(ask::<ThreadWeights>(&trace(FRAMES).finish(), query).by_id, [120.0, 60.0]);
}

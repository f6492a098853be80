//! The function table, the stack chart, the heat map, searching and tags.

use flamewatch_profile::{MetricId, Profile, Tag, ThreadId};
use flamewatch_protocol::*;

use crate::ask;
use crate::calls::{all_open, path};
use crate::drawn::*;

const PROGRAM: &str = "main    main    main  main  main
                       z_open  z_open  draw  draw  z_read
                       z_read  .       draw  .";

fn functions(filter: Filter, window: FunctionWindow) -> String {
    let query = Query::Functions { filter, window: FunctionWindow { rows: 0..20, ..window } };
    let rows = ask::<Functions>(&drawn(&[PROGRAM]), query).rows;
    rows.iter()
        .map(|row| format!("{} {}/{}", row.label.name, row.own, row.total))
        .collect::<Vec<_>>()
        .join(", ")
}

#[test]
fn the_function_table_sorts_groups_and_counts_a_stack_once() {
    let all = |window| functions(Filter::default(), window);
    assert_eq!(
        all(FunctionWindow { sort: FunctionColumn::Name, ..FunctionWindow::default() }),
        "draw 2/2, main 0/5, z_open 1/2, z_read 2/2"
    );
    assert_eq!(
        all(FunctionWindow { group: Grouping::Library, ..FunctionWindow::default() }),
        "libz.so 3/3, [no library] 2/5"
    );
    assert_eq!(
        all(FunctionWindow { group: Grouping::Category, ..FunctionWindow::default() }),
        "Library 3/3, Other 2/5"
    );
}

#[test]
fn a_regular_expression_searches_and_a_broken_one_says_why() {
    let filter = |search: &str| Filter { search: search.into(), regex: true, ..Filter::default() };
    assert_eq!(functions(filter("^z_.*d$"), FunctionWindow::default()), "z_read 2/2");
    let totals: Totals = ask(&drawn(&[PROGRAM]), Query::Totals { filter: filter("z_(") });
    assert_eq!(totals.search_fault.as_deref(), Some("unclosed group"));
}

#[test]
fn matches_come_heaviest_first_and_wrap_around() {
    let profile = drawn(&[PROGRAM]);
    let filter = Filter { search: "draw".into(), ..Filter::default() };
    let nth = |index| -> Match {
        ask(&profile, Query::Match { filter: filter.clone(), shape: Shape::default(), index })
    };
    assert_eq!(nth(2), Match { index: 0, count: 2, path: path(&profile, "main draw") });
    assert_eq!(nth(-1).path, path(&profile, "main draw draw"));
}

#[test]
fn the_stack_chart_keeps_time_order_below_the_slices() {
    let mut builder = with_threads(1);
    for (ms, leaf) in [(1, "a"), (2, "a"), (3, "b"), (4, "a"), (8, "a")] {
        add_sample(&mut builder, 0, ms * MS, ["main", leaf].into_iter(), 1);
    }
    add_slice(&mut builder, 0, "load", MS..3 * MS);
    let (filter, window) = (
        Filter { range: Some(0..10 * MS), ..Filter::default() },
        ChartWindow { thread: 0, width: 100, depth: 20 },
    );
    let chart: Flame = ask(&builder.finish(), Query::StackChart { filter, window });
    let text = |b: &FlameBox| {
        format!(
            "{} {} {:.0}+{:.0}",
            b.depth,
            chart.labels[b.label.unwrap() as usize].name,
            10.0 * b.x,
            10.0 * b.width
        )
    };
    assert_eq!(
        chart.boxes.iter().map(text).collect::<Vec<_>>(),
        [
            "0 Worker 0 0+10",
            "1 load 1+2",
            "3 main 0+4",
            "4 a 0+2",
            "4 b 2+1",
            "4 a 3+1",
            "3 main 7+1",
            "4 a 7+1"
        ]
    );
    assert_eq!(chart.events.len(), 1);
}

#[test]
fn the_last_box_of_the_stack_chart_ends_with_the_range() {
    let mut builder = with_threads(1);
    (1..=10).for_each(|ms| add_sample(&mut builder, 0, ms * MS, ["main"].into_iter(), 1));
    let end = 10 * MS + 1;
    let filter = Filter { range: Some(0..end), ..Filter::default() };
    let window = ChartWindow { thread: 0, width: 3, depth: 20 };
    let chart: Flame = ask(&builder.finish(), Query::StackChart { filter, window });
    assert_eq!(chart.boxes.iter().map(|it| it.total).collect::<Vec<_>>(), [end as f64; 2]);
}

#[test]
fn periodic_work_is_one_row_of_the_heat_map() {
    let mut builder = with_threads(1);
    add_sample(&mut builder, 0, 0, ["start"].into_iter(), 1);
    (0..3).for_each(|second| {
        add_sample(&mut builder, 0, (1000 * second + 510) * MS, ["stall"].into_iter(), 2)
    });
    let profile = builder.finish();
    let hot = |columns| {
        let map: HeatMap = ask(
            &profile,
            Query::HeatMap {
                filter: Filter { search: "stall".into(), ..Filter::default() },
                columns,
            },
        );
        let cells = map.cells.into_iter().enumerate().filter(|&(_, weight)| weight == 2.0);
        cells.map(|(cell, _)| (cell / HeatMap::ROWS, cell % HeatMap::ROWS)).collect::<Vec<_>>()
    };
    assert_eq!(hot(100), [(0, 25), (1, 25), (2, 25)]);
    assert_eq!(hot(2), [(0, 12), (0, 37), (1, 12)]);
}

#[test]
fn the_timeline_shows_when_a_function_ran() {
    let profile = drawn(&[PROGRAM]);
    let highlight = Some(Highlight::Function(path(&profile, "z_read")[0]));
    let window = TrackWindow {
        range: 0..5 * MS,
        width: 5,
        tracks: vec![TrackRef::Graph(vec![0])],
        highlight,
    };
    let TrackData::Graph(mut bands) =
        ask::<Tracks>(&profile, Query::Tracks { filter: Filter::default(), window })
            .tracks
            .remove(0)
            .1
    else {
        panic!("not a graph")
    };
    assert_eq!(bands.pop(), Some((HIGHLIGHT, vec![1.0, 0.0, 0.0, 0.0, 1.0])));
}

fn tagged() -> Profile {
    let mut builder = with_threads(1);
    let handle = frame(&mut builder, "handle");
    let stack = builder.stack_of([handle]);
    for (route, weight) in [("/a", 1), ("/b", 2), ("", 4)] {
        let tag = Tag { key: builder.string("route"), value: builder.string(route) };
        let tags = builder.tags(Vec::from_iter((!route.is_empty()).then_some(tag)));
        builder.thread(ThreadId(0)).samples.push(0, stack, &[(MetricId(0), weight)], tags);
    }
    builder.finish()
}

#[test]
fn tags_filter_and_group() {
    let summary: Summary = ask(&tagged(), Query::Summary { merge_kernel: false });
    assert_eq!(
        summary.tags,
        [TagInfo { key: "route".into(), values: vec!["/a".into(), "/b".into()] }]
    );
    let filter = Filter { tags: vec![("route".into(), "/b".into())], ..Filter::default() };
    assert_eq!(ask::<Totals>(&tagged(), Query::Totals { filter }).weight, 2.0);
    let tree: Tree = ask(
        &tagged(),
        all_open(Filter::default(), Shape { roots: Roots::Tag(0), ..Shape::default() }),
    );
    let roots = tree
        .rows
        .iter()
        .filter(|row| row.depth == 0)
        .map(|row| (row.label.name.as_str(), row.total));
    assert_eq!(roots.collect::<Vec<_>>(), [("[no tag]", 4.0), ("/b", 2.0), ("/a", 1.0)]);
}

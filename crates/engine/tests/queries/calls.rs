use std::collections::BTreeMap;

use expect_test::{Expect, expect};
use flamewatch_engine::{Engine, report};
use flamewatch_profile::{Frame, Profile};
use flamewatch_protocol::*;
use proptest::prelude::*;

use crate::ask;
use crate::drawn::*;

const PROGRAM: &str = "main   main   main   main
                       parse  parse  draw   parse
                       lex    .      lex    lex";

fn tree_query(filter: Filter, shape: Shape, toggles: &[(NodePath, Toggle)]) -> Query {
    Query::Tree {
        filter,
        shape,
        window: TreeWindow { toggles: toggles.into(), rows: 0..1000, selected: Vec::new() },
    }
}

pub fn check_rows(profile: &Profile, query: Query, expected: Expect) {
    let lines = ask::<Tree>(profile, query).rows.into_iter().map(|row| {
        let notes = [
            (row.inlined, " inlined"),
            (row.matches, " match"),
            (row.open == Some(false), " closed"),
        ];
        let notes: String =
            notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| *note).collect();
        let folded = if row.folded > 0 { format!(" folded {}", row.folded) } else { String::new() };
        format!(
            "{}{}  total {}  self {}{notes}{folded}\n",
            "  ".repeat(row.depth as usize),
            row.label.name,
            row.total,
            row.own
        )
    });
    expected.assert_eq(&lines.collect::<String>());
}

pub fn all_open(filter: Filter, shape: Shape) -> Query {
    tree_query(filter, shape, &[(Vec::new(), Toggle::OpenAll)])
}

pub fn path(profile: &Profile, names: &str) -> NodePath {
    let id = |name| {
        profile.functions.iter().position(|function| &profile[function.name] == name).unwrap()
    };
    names.split(' ').map(|name| NodeKey::Function(id(name) as u32)).collect()
}

pub fn flame_query(filter: Filter, shape: Shape, zoom: NodePath, width: u32) -> Query {
    Query::Flame {
        filter,
        shape,
        window: FlameWindow { zoom, width, depth: 64, heaviest_first: false, skips_root: false },
    }
}

#[test]
fn the_tree_opens_along_its_heaviest_path_and_the_latest_toggle_wins() {
    let profile = drawn(&[PROGRAM]);
    let query = |toggles: &[_]| tree_query(Filter::default(), Shape::default(), toggles);
    check_rows(
        &profile,
        query(&[]),
        expect![[r#"
        main  total 4  self 0
          parse  total 3  self 1
            lex  total 2  self 2
          draw  total 1  self 0 closed
    "#]],
    );
    let toggles = [
        (path(&profile, "main draw"), Toggle::Close),
        (path(&profile, "main"), Toggle::OpenAll),
        (path(&profile, "main parse"), Toggle::Close),
    ];
    check_rows(
        &profile,
        query(&toggles),
        expect![[r#"
        main  total 4  self 0
          parse  total 3  self 1 closed
          draw  total 1  self 0
            lex  total 1  self 1
    "#]],
    );
}

#[test]
fn inverting_starts_from_what_was_running() {
    check_rows(
        &drawn(&[PROGRAM]),
        all_open(Filter::default(), Shape { inverted: true, ..Shape::default() }),
        expect![[r#"
        lex  total 3  self 3
          parse  total 2  self 0
            main  total 2  self 0
          draw  total 1  self 0
            main  total 1  self 0
        parse  total 1  self 1
          main  total 1  self 0
    "#]],
    );
}

#[test]
fn a_search_narrows_the_tree_and_weighs_the_flame_graph() {
    let (profile, filter) =
        (drawn(&[PROGRAM]), Filter { search: "DRAW | nothing(".into(), ..Filter::default() });
    check_rows(
        &profile,
        tree_query(filter.clone(), Shape::default(), &[]),
        expect![[r#"
        main  total 1  self 0
          draw  total 1  self 0 match
            lex  total 1  self 1
    "#]],
    );
    let flame: Flame = ask(&profile, flame_query(filter, Shape::default(), Vec::new(), 100));
    assert_eq!((flame.matched, flame.boxes[0].total), (Some(1.0), 4.0));
}

#[test]
fn the_first_view_hides_idle_and_folds_unnamed_runs_but_the_report_does_neither() {
    let profile = drawn(&["main+mix  main  wait=Idle
                           ?1        ?3
                           ?2        back"]);
    check_rows(
        &profile,
        all_open(Filter::default(), Shape { roots: Roots::Threads, ..Shape::default() }),
        expect![[r#"
        Worker 0  total 2  self 0
          main  total 2  self 0
            mix  total 1  self 0 inlined
              [libz.so]  total 1  self 1
            [libz.so]  total 1  self 0
              back  total 1  self 1
    "#]],
    );
    let totals: Totals = ask(&profile, Query::Totals { filter: Filter::default() });
    assert_eq!((totals.weight, totals.idle), (2.0, 1.0));
    let names: Vec<String> =
        report(&profile, 3).functions.into_iter().map(|function| function.name).collect();
    assert_eq!(names, ["?2", "back", "wait"]);
}

#[test]
fn the_heaviest_stack_colours_a_merged_box_and_the_details_show_them_all() {
    let profile = drawn(&["run=Cold  run=Hot  run=Hot"]);
    let label = |id| profile.categories.label(flamewatch_profile::CategoryId(id));
    let flame: Flame =
        ask(&profile, flame_query(Filter::default(), Shape::default(), Vec::new(), 100));
    assert_eq!(label(flame.boxes[1].category), "Hot");
    let node = Query::Node {
        filter: Filter::default(),
        shape: Shape::default(),
        path: path(&profile, "run"),
    };
    let shares: Vec<_> = ask::<NodeDetails>(&profile, node)
        .categories
        .iter()
        .map(|s| (label(s.category), s.weight))
        .collect();
    assert_eq!(shares, [("Hot", 2.0), ("Cold", 1.0)]);
}

#[test]
fn boxes_under_a_pixel_merge_and_a_zoomed_node_fills_the_width() {
    let profile = drawn(&[PROGRAM]);
    let boxes = |zoom, width| {
        let Flame { boxes, labels, .. } =
            ask(&profile, flame_query(Filter::default(), Shape::default(), zoom, width));
        let name = |b: &FlameBox| b.label.map_or("…", |label| &labels[label as usize].name);
        boxes
            .iter()
            .map(|b| format!("{} {:.2}+{:.2}", name(b), b.x, b.width))
            .collect::<Vec<_>>()
            .join(", ")
    };
    expect!["All 0.00+1.00, main 0.00+1.00, … 0.75+0.25, parse 0.00+0.75, lex 0.00+0.50"]
        .assert_eq(&boxes(Vec::new(), 3));
    expect!["All 0.00+1.00, main 0.00+1.00, parse 0.00+1.00, lex 0.00+0.67"]
        .assert_eq(&boxes(path(&profile, "main parse main"), 100));
}

#[test]
fn a_stack_of_100_000_frames_needs_no_recursion() {
    let mut builder = with_threads(1);
    add_sample(&mut builder, 0, 0, std::iter::repeat_n("again", 100_000), 1);
    let profile = builder.finish();
    for inverted in [false, true] {
        let shape = Shape { inverted, ..Shape::default() };
        assert_eq!(ask::<Tree>(&profile, all_open(Filter::default(), shape)).row_count, 100_000);
        assert!(
            ask::<Flame>(&profile, flame_query(Filter::default(), shape, Vec::new(), 100)).deeper
        );
    }
    assert_eq!(report(&profile, 0).functions[0].total.as_f64(), 1.0);
}

/// Thread, frames and weight. Its position gives its time.
type Sample = (usize, Vec<&'static str>, i64);

fn samples() -> impl Strategy<Value = Vec<Sample>> {
    let frames =
        prop::collection::vec(prop::sample::select(&["a", "b", "c", "a+b", "d=Extra"][..]), 0..5);
    prop::collection::vec((0..3usize, frames, 1..5i64), 1..150)
}

fn add_samples(builder: &mut flamewatch_profile::Builder, samples: &[Sample], first: usize) {
    for (time, (thread, frames, weight)) in samples.iter().enumerate().skip(first) {
        add_sample(builder, *thread, time as i64 * MS, frames.iter().copied(), *weight);
    }
}

fn names(frames: &[&'static str]) -> Vec<String> {
    frames
        .iter()
        .flat_map(|frame| frame.split('=').next().unwrap().split('+'))
        .map(String::from)
        .collect()
}

/// Every path's total, the slow way.
fn naive_totals(samples: &[Sample], filter: &Filter, shape: Shape) -> BTreeMap<Vec<String>, f64> {
    let mut totals = BTreeMap::new();
    for (time, (thread, frames, weight)) in samples.iter().enumerate() {
        if !filter.threads.contains(&(*thread as u32))
            || !filter.range.as_ref().unwrap().contains(&(time as i64 * MS))
        {
            continue;
        }
        let mut path = names(frames);
        if shape.roots == Roots::Threads {
            path.insert(0, format!("Worker {thread}"));
        }
        if shape.inverted {
            path.reverse();
        }
        (1..=path.len())
            .for_each(|depth| *totals.entry(path[..depth].to_vec()).or_default() += *weight as f64);
    }
    totals
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn trees_and_flame_graphs_agree_with_a_naive_count(
        samples in samples(),
        threads in prop::collection::vec(0..3u32, 1..4),
        (from, length) in (0..100i64, 0..150i64),
        (inverted, by_thread) in any::<(bool, bool)>(),
    ) {
        let mut builder = with_threads(3);
        add_samples(&mut builder, &samples, 0);
        let profile = builder.finish();
        let filter = Filter { threads, range: Some(from * MS..(from + length) * MS), ..Filter::default() };
        let shape = Shape { inverted, roots: if by_thread { Roots::Threads } else { Roots::Merged } };
        let expected = naive_totals(&samples, &filter, shape);

        let mut path = Vec::new();
        let rows = ask::<Tree>(&profile, all_open(filter.clone(), shape)).rows.into_iter().map(|row| {
            path.truncate(row.depth as usize);
            path.push(row.label.name);
            (path.clone(), row.total)
        });
        prop_assert_eq!(&rows.collect::<BTreeMap<_, _>>(), &expected);

        let Flame { boxes, labels, .. } = ask(&profile, flame_query(filter, shape, Vec::new(), 10_000));
        let mut paths = vec![Vec::new()];
        for child in boxes.iter().skip(1) {
            let parent = boxes[child.parent as usize];
            prop_assert!(child.x >= parent.x && child.x + child.width <= parent.x + parent.width + 1e-5);
            paths.push([&paths[child.parent as usize][..], &[labels[child.label.unwrap() as usize].name.clone()]].concat());
        }
        let totals = paths.into_iter().zip(boxes.iter().map(|b| b.total)).skip(1);
        prop_assert_eq!(totals.collect::<BTreeMap<_, _>>(), expected);
    }

    #[test]
    fn a_functions_total_counts_each_sample_once(samples in samples()) {
        let mut builder = with_threads(3);
        add_samples(&mut builder, &samples, 0);
        for function in report(&builder.finish(), 0).functions {
            let sum = |counts: &dyn Fn(Vec<String>) -> bool| samples.iter().filter(|s| counts(names(&s.1))).map(|s| s.2 as f64).sum::<f64>();
            prop_assert_eq!(function.total.as_f64(), sum(&|names| names.contains(&function.name)));
            prop_assert_eq!(function.self_weight.as_f64(), sum(&|names| names.last() == Some(&function.name)));
        }
    }

    #[test]
    fn an_engine_that_watched_a_recording_answers_as_a_new_one_does(samples in samples()) {
        let filter = Filter { search: "b".into(), ..Filter::default() };
        let tracks = TrackWindow { range: 0..150 * MS, width: 2, tracks: vec![TrackRef::Graph(vec![0, 1, 2])], highlight: None };
        let queries = [
            Query::Summary { merge_kernel: false },
            Query::Totals { filter: filter.clone() },
            all_open(filter.clone(), Shape::default()),
            all_open(Filter { transforms: vec![Transform::HideInlined], ..filter.clone() }, Shape::default()),
            flame_query(filter.clone(), Shape { inverted: true, ..Shape::default() }, Vec::new(), 500),
            Query::Tracks { filter, window: tracks },
        ];
        let (mut builder, mut engine, mut added) = (with_threads(3), Engine::default(), 0);
        let renamed = frame(&mut builder, "c");
        for step in 1..=4 {
            let end = samples.len() * step / 4;
            add_samples(&mut builder, &samples[..end], added);
            added = end;
            if step == 2 {
                let like = frame(&mut builder, "b");
                builder.rename_frame(renamed, Frame { line: 1, ..builder.profile()[like] });
            } else if step == 4 {
                builder.thread(flamewatch_profile::ThreadId(0)).samples.drop_front(3);
            }
            let snapshot = builder.snapshot();
            for query in &queries {
                prop_assert_eq!(engine.answer(&snapshot, query), Engine::default().answer(&snapshot, query));
            }
        }
    }
}

#[test]
fn the_heaviest_nodes_are_taken_wherever_they_are() {
    let profile = drawn(&["a a a a b b b e\nc c f g d d d .\n. . . . h h h ."]);
    let window = HeaviestWindow { rows: 5, depth: u32::MAX };
    let query = Query::Heaviest { filter: Filter::default(), shape: Shape::default(), window };
    let Heaviest { tree, left_out, heaviest_left_out, .. } = ask(&profile, query);
    let rows = tree.rows.iter().map(|row| format!("{}{}", row.label.name, row.depth));
    assert_eq!(Vec::from_iter(rows), ["a0", "c1", "b0", "d1", "h2"]);
    assert_eq!((left_out, heaviest_left_out), (vec![1, 2, 0, 0, 0, 0], 1.0));
}

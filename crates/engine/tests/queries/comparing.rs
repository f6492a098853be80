//! Comparisons as the dashboard asks for them.

use std::sync::Arc;

use flamewatch_engine::{DiffOptions, Engine, counterparts, diff};
use flamewatch_profile::*;
use flamewatch_protocol::*;

use crate::drawn::{MS, add_sample, drawn, with_threads};

/// Stacks are written as in a folded file.
pub fn counted(stacks: &[(&str, i64)]) -> Profile {
    let mut builder = with_threads(1);
    for &(stack, count) in stacks {
        add_sample(&mut builder, 0, MS, stack.split(';'), count);
    }
    builder.finish()
}

/// A profile's id is its position, and the first is shown.
struct Session {
    open: Vec<Arc<Profile>>,
    engine: Engine,
    filter: Filter,
}

impl Session {
    fn new(open: impl IntoIterator<Item = Profile>, before: &[u32]) -> Self {
        let compare = Some(Comparison { before: before.into(), ..Comparison::default() });
        let open = open.into_iter().map(Arc::new).collect();
        Self { open, engine: Engine::default(), filter: Filter { compare, ..Filter::default() } }
    }

    fn of_an_edit() -> Self {
        let before =
            counted(&[("main;parse;lex", 500), ("main;old;copy", 200), ("main;draw", 300)]);
        let after = counted(&[("main;draw", 310), ("main;parse;lex", 800), ("main;new;copy", 40)]);
        Self::new([after, before], &[1])
    }

    fn comparison(&mut self) -> &mut Comparison {
        self.filter.compare.as_mut().unwrap()
    }

    fn ask<T: TryFrom<Answer, Error = Answer>>(&mut self, query: impl Fn(Filter) -> Query) -> T {
        let open = |id| self.open.get(id as usize).cloned();
        self.engine.answer_among(0, open, &query(self.filter.clone())).unwrap().try_into().unwrap()
    }

    fn verdict(&mut self) -> Verdict {
        self.ask(|filter| Query::Verdict { filter })
    }

    fn tree(&mut self, inverted: bool) -> Vec<String> {
        let toggles = vec![(Vec::new(), Toggle::OpenAll)];
        let window = TreeWindow { toggles, rows: 0..100, selected: Vec::new() };
        let shape = Shape { inverted, ..Shape::default() };
        let tree: Tree = self.ask(|filter| Query::Tree { filter, shape, window: window.clone() });
        let line = |(row, changes): (&TreeRow, &Changes)| {
            format!("{}{}", "-".repeat(row.depth as usize), line(&row.label, changes.total))
        };
        tree.rows.iter().zip(&tree.changes).map(line).collect()
    }

    fn table(&mut self) -> Functions {
        let window = FunctionWindow { rows: 0..100, ..FunctionWindow::default() };
        self.ask(|filter| Query::Functions { filter, window: window.clone() })
    }

    /// Those with self weight.
    fn functions(&mut self) -> Vec<String> {
        let Functions { rows, changes, .. } = self.table();
        let own = rows.iter().zip(changes).filter(|(row, _)| row.own > 0.0);
        own.map(|(row, changes)| line(&row.label, changes.own)).collect()
    }

    fn key(&mut self, name: &str) -> NodeKey {
        self.table().rows.iter().find(|row| row.label.name == name).unwrap().label.key
    }
}

fn line(label: &NodeLabel, change: Change) -> String {
    let mark = if change.stands_out() { "!" } else { "" };
    format!("{} {:.0}>{:.0}{mark}", label.name, change.before, change.after)
}

#[test]
fn the_flame_graph_has_room_for_code_that_vanished() {
    let window = FlameWindow { width: 1000, depth: 10, ..FlameWindow::default() };
    let flame: Flame = Session::of_an_edit().ask(|filter| Query::Flame {
        filter,
        shape: Shape::default(),
        window: window.clone(),
    });
    let boxes = flame.boxes.iter().zip(&flame.changes).filter(|(it, _)| it.depth == 2);
    let boxes = boxes.map(|(it, changes)| {
        let label = &flame.labels[it.label.unwrap() as usize];
        format!("{} {:.0}", line(label, changes.total), it.width * 2150.0)
    });
    assert_eq!(
        boxes.collect::<Vec<_>>(),
        ["draw 300>310 610", "new 0>40! 40", "old 200>0! 200", "parse 500>800! 1300"]
    );
}

#[test]
fn inverting_searching_and_transforming_work_on_both_sides() {
    let mut session = Session::of_an_edit();
    assert_eq!(session.functions(), ["lex 500>800!", "copy 200>40!", "draw 300>310"]);
    session.filter.search = "copy".into();
    assert_eq!(
        session.tree(true),
        ["copy 200>40!", "-old 200>0!", "--main 200>0!", "-new 0>40!", "--main 0>40!"]
    );
    assert_eq!(session.tree(false)[0], "main 200>40!");
    session.filter.search.clear();
    let [old, new] = ["old", "new"].map(|name| session.key(name));
    session.filter.transforms = [old, new].map(Transform::MergeFunction).into();
    assert_eq!(
        session.tree(false),
        ["main 1000>1150!", "-parse 500>800!", "--lex 500>800!", "-draw 300>310", "-copy 200>40!"]
    );
    session.filter.transforms = vec![Transform::FocusFunction(old)];
    assert_eq!(session.tree(false), ["old 200>0!", "-copy 200>0!"]);
}

#[test]
fn a_function_has_the_key_that_it_has_in_the_shown_profile() {
    let mut session = Session::of_an_edit();
    let compared = session.key("lex");
    session.filter.compare = None;
    assert_eq!(session.key("lex"), compared);
}

#[test]
fn two_ranges_or_threads_of_one_profile_are_compared() {
    let mut session = Session::new([drawn(&["a a a b b b b b", "b b c"])], &[0]);
    session.comparison().part = Some(ComparedPart { threads: vec![0], range: Some(0..5 * MS) });
    (session.filter.threads, session.filter.range) = (vec![0], Some(5 * MS..7 * MS));
    assert_eq!(session.functions(), ["a 3>0", "b 1>2"]);
    (session.filter.threads, session.filter.range) = (vec![1], None);
    session.comparison().normalize = true;
    assert_eq!(session.functions(), ["a 75>0", "b 25>67", "c 0>33"]);
}

#[test]
fn a_selection_carries_over_to_other_runs_by_thread_name() {
    let mut session = Session::new([drawn(&["a", "b b b", "c"]), drawn(&["a", "b b"])], &[1]);
    session.filter.threads = vec![1];
    assert_eq!(session.functions(), ["b 2>3"]);
    session.filter.threads = vec![2];
    assert!(session.verdict().refusal.unwrap().contains("no thread named “Worker 2”"));
}

#[test]
fn namesake_threads_are_paired_in_order_and_a_renamed_binary_keeps_its_threads() {
    let run = |binary: &str| {
        let mut builder = Builder::new("test", true);
        builder.sample_count_metric();
        let process = builder.add_process(Some(1), binary);
        for (place, name) in [binary, "pool", "pool"].into_iter().enumerate() {
            builder.add_thread(process, Some(place as i64 + 1), name);
            add_sample(&mut builder, place, MS, ["main"].into_iter(), 1);
        }
        builder.finish()
    };
    for threads in [&[0][..], &[2], &[1, 2]] {
        let threads = Vec::from_iter(threads.iter().map(|&id| ThreadId(id)));
        assert_eq!(counterparts(&threads, &run("slow"), &run("fast")), threads);
    }
}

#[test]
fn swapping_twice_gives_the_comparison_back() {
    let mut session = Session::of_an_edit();
    let [old, new] = ["old", "new"].map(|name| session.key(name));
    session.filter.transforms = vec![Transform::Drop(old), Transform::MergeFunction(new)];
    let swapped: Swapped = session.ask(|filter| Query::Swapped { filter, paths: vec![vec![new]] });
    let mut ask =
        |query| session.engine.answer_among(1, |id| session.open.get(id as usize).cloned(), &query);
    let verdict =
        Verdict::try_from(ask(Query::Verdict { filter: swapped.filter.clone() }).unwrap());
    let total = verdict.unwrap().total;
    assert_eq!((swapped.profile, total.before, total.after), (Some(1), 1150.0, 800.0));
    let back = ask(Query::Swapped { filter: swapped.filter, paths: swapped.paths }).unwrap();
    assert_eq!(
        back,
        Swapped { profile: Some(0), filter: session.filter, paths: vec![vec![new]] }.into()
    );
}

#[test]
fn a_comparison_follows_either_side_as_it_grows_or_is_closed() {
    let mut session = Session::new([counted(&[("a", 1)]), counted(&[("gone", 2)])], &[1]);
    let gone = session.key("gone");
    session.open[0] = counted(&[("a", 2), ("b", 3)]).into();
    assert_eq!(session.key("gone"), gone);
    session.open[1] = counted(&[("gone", 4)]).into();
    assert_eq!(session.functions(), ["gone 4>0", "b 0>3", "a 0>2"]);
    session.open.pop();
    assert!(session.verdict().refusal.unwrap().contains("no longer open"));
    assert_eq!(session.table().rows.len(), 2);
}

#[test]
fn several_runs_show_that_a_large_count_may_be_noise() {
    let runs = [1400, 1000, 1300, 900, 1200, 1100].map(|count| counted(&[("work", count)]));
    let mut session = Session::new(runs, &[1]);
    assert_eq!(session.functions(), ["work 1000>1400!"]);
    (session.comparison().before, session.comparison().more_after) = (vec![1, 2, 3], vec![4, 5]);
    assert_eq!(session.functions(), ["work 1067>1233"]);
    assert_eq!(session.verdict().test, NoiseTest::Welch);
}

#[test]
fn units_must_agree_but_shares_of_time_and_of_samples_do() {
    let weighed_in = |unit: &str| {
        let mut profile = counted(&[("work", 100)]);
        (profile.metrics[0].name, profile.metrics[0].unit) = ("cost".into(), unit.into());
        profile
    };
    let open =
        [counted(&[("work", 5)]), weighed_in(Metric::BYTES), weighed_in(Metric::NANOSECONDS)];
    let mut session = Session::new(open, &[1]);
    let mut refusal = |before, normalize| {
        (session.comparison().before, session.comparison().normalize) = (vec![before], normalize);
        session.verdict().refusal
    };
    assert!(refusal(1, true).unwrap().contains("in bytes (cost), another in samples"));
    assert!(refusal(2, false).unwrap().contains("Normalize"));
    assert_eq!(refusal(2, true), None);
}

#[test]
fn counts_at_different_rates_come_with_a_warning() {
    let (slow, mut fast) = (counted(&[("work", 100)]), counted(&[("work", 400)]));
    fast.meta.interval = Some(MS / 4);
    let notes = Session::new([fast, slow], &[1]).verdict().notes;
    assert!(notes[0].contains("1000 Hz and 4000 Hz"), "{notes:?}");
}

#[test]
fn namesakes_stay_apart_only_by_what_both_builds_agree_on() {
    let build = |binary: &str, functions: &[(&str, &str, u32, i64)]| {
        let mut builder = with_threads(1);
        let library = Some(builder.library(Library::at(binary)));
        for &(name, file, line, count) in functions {
            let [name, file] = [name, file].map(|text| builder.string(text));
            let function = Function { name, file, line, library, ..Function::default() };
            let function = builder.function(function);
            let frame = builder.frame(Frame {
                address: Some(Address::relative(count as u64)),
                ..Frame::of(function)
            });
            let stack = builder.stack_of([frame]);
            builder.thread(ThreadId(0)).samples.push(
                0,
                stack,
                &[(MetricId(0), count)],
                TagsId::NONE,
            );
        }
        [builder.finish()]
    };
    let before = [
        ("init", "/old/net.c", 10, 1),
        ("init", "/old/disk.c", 10, 20),
        ("mix.isra.0", "", 0, 300),
        ("(anonymous)", "app.js", 5, 4000),
        ("(anonymous)", "app.js", 8, 50000),
    ];
    let after = [
        ("init", "/new/disk.c", 14, 22),
        ("init", "/new/net.c", 10, 2),
        ("mix.llvm.77", "", 0, 303),
        ("(anonymous)", "app.js", 8, 4004),
        ("(anonymous)", "app.js", 11, 50000),
    ];
    let found = diff(&build("/v1", &before), &build("/v2", &after), &DiffOptions::default());
    let found = found.unwrap().functions;
    assert_eq!(
        found.iter().map(|it| (&*it.name, it.own.before, it.own.after)).collect::<Vec<_>>(),
        [
            ("(anonymous)", 54e3, 54004.0),
            ("mix", 300.0, 303.0),
            ("init", 20.0, 22.0),
            ("init", 1.0, 2.0)
        ]
    );
}

/// Each function is its name, its column on the first line of one file, and its weight.
fn matched(before: &[(&str, u32, i64)], after: &[(&str, u32, i64)]) -> Vec<(String, f64, f64)> {
    let build = |functions: &[(&str, u32, i64)]| {
        let mut builder = with_threads(1);
        for &(name, column, count) in functions {
            let [name, file] = [name, "app"].map(|text| builder.string(text));
            let function = Function { name, file, line: 1, column, ..Function::default() };
            let frame = Frame::of(builder.function(function));
            let frame = builder.frame(frame);
            let (stack, weights) = (builder.stack_of([frame]), [(MetricId(0), count)]);
            builder.thread(ThreadId(0)).samples.push(0, stack, &weights, TagsId::NONE);
        }
        [builder.finish()]
    };
    let found = diff(&build(before), &build(after), &DiffOptions::default()).unwrap().functions;
    let mut found: Vec<_> =
        found.into_iter().map(|it| (it.name, it.own.before, it.own.after)).collect();
    found.sort_by(|a, b| a.1.total_cmp(&b.1));
    found
}

#[test]
fn functions_on_one_line_match_by_column_or_by_order() {
    let before = [("f", 10, 100), ("f", 50, 200)];
    let row = |before, after| ("f".to_owned(), before, after);
    assert_eq!(
        matched(&before, &[("f", 10, 101), ("f", 30, 7), ("f", 50, 202)]),
        [row(0.0, 7.0), row(100.0, 101.0), row(200.0, 202.0)]
    );
    assert_eq!(
        matched(&before, &[("f", 14, 101), ("f", 57, 202)]),
        [row(100.0, 101.0), row(200.0, 202.0)]
    );
    assert_eq!(
        matched(&before, &[("f", 14, 101), ("f", 30, 7), ("f", 57, 202)]),
        [row(300.0, 310.0)]
    );
}

#[test]
fn lambdas_match_when_their_marks_move() {
    let weights = |before: &[(&str, i64)], after: &[(&str, i64)]| {
        let names = [before, after]
            .map(|side| Vec::from_iter(side.iter().map(|(it, _)| format!("{it}::operator()"))));
        let [before, after] = [(&names[0], before), (&names[1], after)].map(|(names, side)| {
            Vec::from_iter(names.iter().zip(side).map(|(name, &(_, weight))| (&**name, 0, weight)))
        });
        Vec::from_iter(matched(&before, &after).into_iter().map(|it| (it.1, it.2)))
    };
    assert_eq!(
        weights(
            &[("run::{lambda@8:3}", 100), ("run::{lambda@9:3}", 200)],
            &[("run::{lambda@10:3}", 202), ("run::{lambda@7:5}", 101)]
        ),
        [(100.0, 101.0), (200.0, 202.0)]
    );
    for moved in ["run(int)::{lambda(char)#2}", "run::{lambda@8:3}", "run(int)::$_4"] {
        assert_eq!(
            weights(&[("run(int)::{lambda(char)#1}", 100)], &[(moved, 101)]),
            [(100.0, 101.0)]
        );
    }
    // The new lambda has taken the old one's number.
    assert_eq!(
        weights(
            &[("main::{lambda()#1}", 100)],
            &[("main::{lambda()#1}", 7), ("main::{lambda()#2}", 101)]
        ),
        [(100.0, 108.0)]
    );
}

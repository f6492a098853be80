use std::collections::BTreeMap;

use flamewatch_profile::{Category, Profile};
use flamewatch_protocol::Transform::*;
use flamewatch_protocol::*;
use proptest::prelude::*;

use crate::ask;
use crate::calls::{all_open, path};
use crate::drawn::*;

/// The self weight of each stack, the empty one too.
fn stacks(profile: &Profile, transforms: Vec<Transform>) -> BTreeMap<Vec<String>, f64> {
    let tree: Tree =
        ask(profile, all_open(Filter { transforms, ..Filter::default() }, Shape::default()));
    let empty = tree.total - tree.rows.iter().map(|row| row.own).sum::<f64>();
    let mut path = Vec::new();
    let rows = tree.rows.into_iter().map(|row| {
        path.truncate(row.depth as usize);
        path.push(row.label.name);
        (path.clone(), row.own)
    });
    rows.chain([(Vec::new(), empty)]).filter(|&(_, weight)| weight > 0.0).collect()
}

fn check(before: &str, transform: impl Fn(&dyn Fn(&str) -> NodePath) -> Transform, after: &str) {
    let profile = drawn(&[before]);
    assert_eq!(
        stacks(&profile, vec![transform(&|names| path(&profile, names))]),
        stacks(&drawn(&[after]), Vec::new())
    );
}

const PROGRAM: &str = "main   main   main   main
                       parse  parse  draw   draw
                       lex    .      parse  .
                       .      .      lex";

const RECURSIVE: &str = "main  main
                         walk  walk
                         walk  visit
                         leaf  walk
                         .     leaf";

#[test]
fn focus_function() {
    check(
        PROGRAM,
        |path| FocusFunction(path("parse")[0]),
        "parse  parse  parse
           lex    .      lex",
    );
}

#[test]
fn focus_callers() {
    check(
        PROGRAM,
        |path| FocusCallers(path("parse")[0]),
        "main   main   main
           parse  parse  draw
           .      .      parse",
    );
}

#[test]
fn focus_subtree() {
    check(
        PROGRAM,
        |path| FocusSubtree(path("main parse")),
        "parse  parse
           lex",
    );
}

#[test]
fn focus_inverted_subtree() {
    check(
        PROGRAM,
        |path| FocusInvertedSubtree(path("lex parse")),
        "main   main
           parse  draw
           .      parse",
    );
}

#[test]
fn focus_self() {
    check(PROGRAM, |path| FocusSelf(path("parse")[0]), "parse");
}

#[test]
fn focus_category() {
    check(
        "main        main
           run=Script  draw
           gc=Heap
           done=Script",
        |_| FocusCategory(Category::COUNT as u16),
        "run
           done",
    );
}

#[test]
fn merge_function() {
    check(
        PROGRAM,
        |path| MergeFunction(path("parse")[0]),
        "main  main  main  main
           lex   .     draw  draw
           .     .     lex",
    );
}

#[test]
fn merge_node() {
    check(
        PROGRAM,
        |path| MergeNode(path("main parse")),
        "main  main  main   main
           lex   .     draw   draw
           .     .     parse  .
           .     .     lex",
    );
}

#[test]
fn collapse_function() {
    check(
        PROGRAM,
        |path| CollapseFunction(path("draw")[0]),
        "main   main   main  main
           parse  parse  draw  draw
           lex",
    );
}

#[test]
fn collapse_library() {
    check(
        "main    main
           z_open  z_read
           z_read  fill
           .       z_read",
        |_| CollapseLibrary(0),
        "main     main
           libz.so  libz.so
           .        fill
           .        libz.so",
    );
}

#[test]
fn collapse_recursion() {
    check(
        RECURSIVE,
        |path| CollapseRecursion(path("walk")[0]),
        "main  main
           walk  walk
           leaf  leaf",
    );
}

#[test]
fn collapse_direct_recursion() {
    check(
        RECURSIVE,
        |path| CollapseDirectRecursion(path("walk")[0]),
        "main  main
           walk  walk
           leaf  visit
           .     walk
           .     leaf",
    );
}

#[test]
fn drop_samples() {
    check(
        PROGRAM,
        |path| Drop(path("draw")[0]),
        "main   main
           parse  parse
           lex",
    );
}

const MIXED: &str = "main
                     run.js
                     call+check
                     add.js";

#[test]
fn hide_native_script_or_inline_frames() {
    check(MIXED, |_| HideNative, "run.js\nadd.js");
    check(MIXED, |_| HideScript, "main\ncall\ncheck");
    check(MIXED, |_| HideInlined, "main\nrun.js\ncall\nadd.js");
}

#[test]
fn a_function_keeps_its_colour_and_takes_the_self_weight_of_hidden_inline_frames() {
    let profile = drawn(&["main+malloc  main+malloc  main"]);
    let filter = Filter { transforms: vec![HideInlined], ..Filter::default() };
    let row = ask::<Tree>(&profile, all_open(filter.clone(), Shape::default())).rows.remove(0);
    assert_eq!((row.own, row.category), (3.0, Category::Other as u16));
    let code: CodeWeights = ask(&profile, Query::Code { filter, function: 0 });
    assert_eq!(code.function.own, 3.0);
}

#[test]
fn within_slices() {
    let mut builder = with_threads(1);
    for (ms, name) in (1..).zip(["before", "in", "nested", "between", "again"]) {
        add_sample(&mut builder, 0, ms * MS, [name].into_iter(), 1);
    }
    for (name, from, to) in [("load", 2, 4), ("load", 3, 4), ("other", 4, 5), ("load", 5, 6)] {
        add_slice(&mut builder, 0, name, from * MS..to * MS);
    }
    assert_eq!(
        stacks(&builder.finish(), vec![WithinSlices("load".into())]),
        stacks(&drawn(&["in nested again"]), Vec::new())
    );
}

/// Without the last, transforms start from merged nodes. Without the last two, no function has two frames.
const FRAMES: [&str; 7] = ["a", "b", "z_c", "z_d", "e.js", "a+b", "a=Extra"];

/// A frame of the naive twin.
#[derive(Clone)]
struct Named {
    name: &'static str,
    inlined: bool,
    is_extra: bool,
}

fn expand(frames: &[&'static str]) -> Vec<Named> {
    let (mut named, mut is_extra) = (Vec::new(), false);
    for frame in frames {
        is_extra |= frame.ends_with("=Extra");
        let names = frame.trim_end_matches("=Extra").split('+').enumerate();
        named.extend(names.map(|(depth, name)| Named { name, inlined: depth > 0, is_extra }));
    }
    named
}

/// Each kind of transform on one stack, the slow way. `None` drops the sample.
fn naive(
    kind: usize,
    names: &[&'static str],
    in_slice: bool,
    mut stack: Vec<Named>,
) -> Option<Vec<Named>> {
    let name = names[0];
    let (first, last) =
        (stack.iter().position(|f| f.name == name), stack.iter().rposition(|f| f.name == name));
    let starts = stack.iter().map(|f| f.name).take(names.len()).eq(names.iter().copied());
    let ends = stack.iter().rev().map(|f| f.name).take(names.len()).eq(names.iter().copied());
    match kind {
        0 => _ = stack.drain(..first?),
        1 => stack.truncate(first? + 1),
        2 => _ = stack.drain(..starts.then(|| names.len() - 1)?),
        3 => stack.truncate(ends.then(|| stack.len() + 1 - names.len())?),
        4 => stack = vec![stack.pop().filter(|leaf| leaf.name == name)?],
        5 => {
            return Some(stack.into_iter().filter(|f| f.is_extra).collect())
                .filter(|kept: &Vec<_>| !kept.is_empty());
        }
        6 => stack.retain(|f| f.name != name),
        7 => _ = starts.then(|| stack.remove(names.len() - 1)),
        8 => stack.truncate(first.map_or(usize::MAX, |first| first + 1)),
        9 => {
            let in_library = stack.iter_mut().filter(|f| f.name.starts_with("z_"));
            in_library.for_each(|f| (f.name, f.inlined) = ("libz.so", false));
            stack.dedup_by(|b, a| a.name == "libz.so" && b.name == a.name);
        }
        10 => _ = first.zip(last).map(|(first, last)| stack.drain(first + 1..last + 1).count()),
        11 => stack.dedup_by(|b, a| a.name == name && b.name == name),
        12 => return first.is_none().then_some(stack),
        13 => stack.retain(|f| f.name.ends_with(".js")),
        14 => stack.retain(|f| !f.name.ends_with(".js")),
        15 => stack.retain(|f| !f.inlined),
        _ => return in_slice.then_some(stack),
    }
    Some(stack)
}

fn every_kind(path: NodePath) -> [Transform; 17] {
    let key = path[0];
    [
        FocusFunction(key),
        FocusCallers(key),
        FocusSubtree(path.clone()),
        FocusInvertedSubtree(path.clone()),
        FocusSelf(key),
        FocusCategory(Category::COUNT as u16),
        MergeFunction(key),
        MergeNode(path),
        CollapseFunction(key),
        CollapseLibrary(0),
        CollapseRecursion(key),
        CollapseDirectRecursion(key),
        Drop(key),
        HideNative,
        HideScript,
        HideInlined,
        WithinSlices("load".into()),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1200, ..crate::seeded() })]

    #[test]
    fn stacked_transforms_agree_with_their_naive_twins(
        samples in (5..=7usize).prop_flat_map(|kinds| prop::collection::vec((prop::collection::vec(prop::sample::select(&FRAMES[..kinds]), 0..6), any::<bool>()), 1..40)),
        steps in prop::collection::vec((0..17usize, prop::collection::vec(prop::sample::select(&["a", "b", "z_c"][..]), 1..3)), 1..4),
    ) {
        let mut builder = with_threads(1);
        FRAMES.iter().for_each(|text| _ = frame(&mut builder, text));
        let mut expected = BTreeMap::new();
        for (time, (frames, in_slice)) in (0..).step_by(2).zip(&samples) {
            add_sample(&mut builder, 0, time, frames.iter().copied(), 1);
            add_slice(&mut builder, 0, if *in_slice { "load" } else { "other" }, time..time + 1);
            if let Some(stack) = steps.iter().try_fold(expand(frames), |stack, (kind, names)| naive(*kind, names, *in_slice, stack)) {
                *expected.entry(stack.iter().map(|f| f.name.to_owned()).collect()).or_default() += 1.0;
            }
        }
        let profile = builder.finish();
        let transforms = steps.iter().map(|(kind, names)| every_kind(path(&profile, &names.join(" ")))[*kind].clone());
        prop_assert_eq!(stacks(&profile, transforms.collect()), expected);
    }
}

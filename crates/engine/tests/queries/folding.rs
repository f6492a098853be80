use expect_test::{Expect, expect};
use flamewatch_engine::Engine;
use flamewatch_profile::Profile;
use flamewatch_protocol::*;
use proptest::prelude::*;

use crate::ask;
use crate::calls::{all_open, check_rows, path};
use crate::drawn::*;

/// A stack on each line, from the root, with one sample each.
fn stacks(text: &str) -> Profile {
    let mut builder = with_threads(1);
    for (time, line) in (0..).zip(text.lines()) {
        add_sample(&mut builder, 0, time * MS, line.split_whitespace(), 1);
    }
    builder.finish()
}

fn check(profile: &Profile, filter: Filter, expected: Expect) {
    check_rows(profile, all_open(filter, Shape::default()), expected);
}

fn rows(profile: &Profile, filter: Filter) -> Vec<TreeRow> {
    ask::<Tree>(profile, all_open(filter, Shape::default())).rows
}

const SERVER: &str = "\
    clone3 start_thread std::panicking::try tokio::runtime::run tokio::runtime::poll serve price
    clone3 start_thread std::panicking::try tokio::runtime::run tokio::runtime::poll serve price
    clone3 start_thread std::panicking::try tokio::runtime::run tokio::runtime::steal
    _start __libc_start_main main std::panicking::try std::fmt::format";

#[test]
fn a_run_of_runtime_frames_is_one_box_and_the_frame_that_ran_stays() {
    check(
        &stacks(SERVER),
        Filter::default(),
        expect![[r#"
        tokio runtime  total 3  self 0 folded 5
          serve  total 2  self 0 folded 5
            price  total 2  self 2
          tokio::runtime::steal  total 1  self 1 folded 4
        start-up  total 1  self 0 folded 2
          main  total 1  self 0 folded 2
            std::panicking::try  total 1  self 0
              std::fmt::format  total 1  self 1
    "#]],
    );
}

#[test]
fn the_call_that_the_program_made_stays_and_one_frame_gets_no_box() {
    let profile = stacks(
        "sum core::iter::fold core::iter::map std::option::map core::iter::next parse
         each core::iter::for_each core::iter::next draw",
    );
    check(
        &profile,
        Filter::default(),
        expect![[r#"
        sum  total 1  self 0
          core::iter::fold  total 1  self 0
            iterators  total 1  self 0 folded 3
              parse  total 1  self 1 folded 3
        each  total 1  self 0
          core::iter::for_each  total 1  self 0
            core::iter::next  total 1  self 0
              draw  total 1  self 1
    "#]],
    );
}

#[test]
fn an_interpreter_takes_no_row_between_two_functions_of_a_script() {
    let profile = stacks(
        "Py_RunMain _PyEval_Vector main.js _PyObject_MakeTpCall _PyEval_Vector load.js
         Py_RunMain _PyEval_Vector main.js load.js PyObject_Vectorcall cfunction_call z_inflate
         Py_RunMain _PyEval_Vector main.js load.js _PyEval_Vector",
    );
    check(
        &profile,
        Filter::default(),
        expect![[r#"
        Python start-up  total 3  self 0 folded 2
          main.js  total 3  self 0 folded 2
            load.js  total 3  self 1 folded 2
              _PyEval_Vector  total 1  self 1
              z_inflate  total 1  self 1 folded 2
    "#]],
    );
    let scripts = rows(&profile, Filter::default()).into_iter().filter(|row| row.label.is_script);
    assert_eq!(scripts.map(|row| row.label.name).collect::<Vec<_>>(), ["main.js", "load.js"]);
}

#[test]
fn the_call_that_a_script_made_stays_though_it_starts_a_trunk() {
    let profile =
        stacks("main.js PyObject_Call _PyEval_Vector z_median z_a PyObject_Call z_b z_sort");
    check(
        &profile,
        Filter::default(),
        expect![[r#"
        main.js  total 1  self 0
          z_median  total 1  self 0 folded 2
            library code  total 1  self 0 folded 3
              z_sort  total 1  self 1 folded 3
    "#]],
    );
}

#[test]
fn a_long_trunk_of_a_library_folds_without_a_rule_but_a_short_or_branching_one_does_not() {
    let names = |text: &str| {
        let rows = rows(&stacks(text), Filter::default()).into_iter();
        rows.map(|row| row.label.name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(names("main z_run z_a z_b z_c z_d draw"), "main z_run library code draw");
    assert_eq!(names("main z_run z_a z_b draw"), "main z_run z_a z_b draw");
    assert_eq!(names("main run a b c d draw"), "main run a b c d draw");
    let branching = "main z_run z_a z_b z_c z_d draw\nmain z_run z_a z_b z_e";
    assert_eq!(names(branching), "main z_run z_a z_b z_c z_d draw z_e");
}

#[test]
fn opening_a_box_shows_its_frames_and_leaves_the_others_folded() {
    let profile = stacks(SERVER);
    let opened = vec![rows(&profile, Filter::default())[0].label.key];
    check(
        &profile,
        Filter { opened, ..Filter::default() },
        expect![[r#"
        clone3  total 3  self 0
          start_thread  total 3  self 0
            std::panicking::try  total 3  self 0
              tokio::runtime::run  total 3  self 0
                tokio::runtime::poll  total 2  self 0
                  serve  total 2  self 0
                    price  total 2  self 2
                tokio::runtime::steal  total 1  self 1
        start-up  total 1  self 0 folded 2
          main  total 1  self 0 folded 2
            std::panicking::try  total 1  self 0
              std::fmt::format  total 1  self 1
    "#]],
    );
}

#[test]
fn a_search_and_a_focus_bring_out_a_folded_function() {
    let profile = stacks(SERVER);
    let search = Filter { search: "runtime::run".into(), ..Filter::default() };
    check(
        &profile,
        search,
        expect![[r#"
        start-up  total 3  self 0 folded 3
          tokio::runtime::run  total 3  self 0 match folded 3
            tokio::runtime::poll  total 2  self 0
              serve  total 2  self 0
                price  total 2  self 2
            tokio::runtime::steal  total 1  self 1
    "#]],
    );
    let focus = Transform::FocusFunction(path(&profile, "start_thread")[0]);
    check(
        &profile,
        Filter { transforms: vec![focus], ..Filter::default() },
        expect![[r#"
        start_thread  total 3  self 0
          std::panicking::try  total 3  self 0
            tokio runtime  total 2  self 0 folded 2
              serve  total 2  self 0 folded 2
                price  total 2  self 2
            tokio::runtime::run  total 1  self 0
              tokio::runtime::steal  total 1  self 1
    "#]],
    );
}

#[test]
fn a_path_through_a_box_still_holds_when_every_frame_is_shown() {
    let profile = stacks(SERVER);
    let down: NodePath =
        rows(&profile, Filter::default())[..2].iter().map(|it| it.label.key).collect();
    let mut up = path(&profile, "price serve");
    up.push(down[0]);
    for unfolded in [false, true] {
        let first = |transform| {
            let filter = Filter { transforms: vec![transform], unfolded, ..Filter::default() };
            rows(&profile, filter).swap_remove(0)
        };
        let subtree = first(Transform::FocusSubtree(down.clone()));
        assert_eq!((subtree.label.name.as_str(), subtree.total), ("serve", 2.0));
        assert_eq!(first(Transform::FocusInvertedSubtree(up.clone())).total, 2.0);
    }
}

#[test]
fn a_comparison_folds_too() {
    let profiles = [stacks(SERVER), stacks(SERVER)].map(std::sync::Arc::new);
    let compare = Some(Comparison { before: vec![1], ..Comparison::default() });
    let query = all_open(Filter { compare, ..Filter::default() }, Shape::default());
    let answer = Engine::default().answer_among(0, |id| profiles.get(id as usize).cloned(), &query);
    let tree: Tree = answer.unwrap().try_into().unwrap();
    assert_eq!(
        (tree.rows[0].label.name.as_str(), tree.changes[0].total.before),
        ("tokio runtime", 3.0)
    );
}

const NAMES: [&str; 9] =
    ["a", "b.js", "z_a", "z_b", "?1", "start_thread", "std::x", "core::iter::map", "Interpreter"];

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn folding_changes_no_weight_and_opening_every_box_changes_none_either(
        samples in prop::collection::vec(prop::collection::vec(prop::sample::select(&NAMES[..]), 1..9), 1..60),
    ) {
        let profile = stacks(&samples.iter().map(|stack| stack.join(" ") + "\n").collect::<String>());
        let boxes = rows(&profile, Filter::default()).into_iter().map(|row| row.label.key);
        for opened in [Vec::new(), boxes.filter(|key| key.is_box()).collect()] {
            let rows = rows(&profile, Filter { opened, ..Filter::default() });
            let (mut paths, mut above) = (std::collections::HashSet::new(), Vec::new());
            for row in &rows {
                above.truncate(row.depth as usize);
                above.push(row.label.key);
                prop_assert!(paths.insert(above.clone()), "two siblings share a key");
            }
            for name in NAMES.into_iter().filter(|&name| name != "?1") {
                let shown = || rows.iter().filter(|row| row.label.name == name);
                let ends = samples.iter().filter(|stack| stack.last() == Some(&name)).count();
                prop_assert_eq!(shown().map(|row| row.own).sum::<f64>(), ends as f64);
                let calls = samples.iter().flatten().filter(|&&frame| frame == name).count();
                let total: f64 = shown().map(|row| row.total).sum();
                prop_assert!(total == calls as f64 || !["a", "b.js"].contains(&name));
            }
        }
    }
}

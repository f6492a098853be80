//! The histogram of slices' durations, and the slow ones against the rest.

use std::sync::Arc;

use flamewatch_engine::{Engine, Selection, SelectionError, select};
use flamewatch_profile::*;
use flamewatch_protocol::*;

use crate::ask;
use crate::drawn::{MS, add_sample, add_slice, with_threads};

/// Forty requests of 2 ms in `parse`. Each twentieth takes 30 ms more in `compact`.
fn requests() -> Profile {
    let (mut builder, mut time) = (with_threads(1), 0);
    for request in 1..=40 {
        let (start, slow) = (time, if request % 20 == 0 { 30 } else { 0 });
        for leaf in ["parse"; 2].into_iter().chain(["compact"].repeat(slow)).chain(["idle"]) {
            add_sample(&mut builder, 0, time, ["main", leaf].into_iter(), 1);
            time += MS;
        }
        add_slice(&mut builder, 0, "request", start..time - MS);
    }
    builder.finish()
}

fn slower_than(limit: Time) -> Filter {
    Filter {
        transforms: vec![Transform::within_slower("request".into(), limit)],
        ..Filter::default()
    }
}

#[test]
fn a_histogram_holds_every_slice_whatever_is_selected_by_duration() {
    let query = Query::Durations { filter: slower_than(2 * MS), name: "request".into() };
    let all: Durations = ask(&requests(), query);
    assert_eq!((all.count, all.selected, all.median, all.p99), (40, Some(2), 2 * MS, 32 * MS));
    let filled = all.bins.iter().filter(|bin| bin.count > 0);
    let filled = Vec::from_iter(filled.map(|bin| (bin.above / 1000, bin.up_to / 1000, bin.count)));
    assert_eq!(filled, [(1600, 2000, 38), (25_000, 32_000, 2)]);
    assert_eq!((all.tail(), all.slower_than(25 * MS)), (Some(25 * MS), 2));
}

#[test]
fn a_histogram_spans_any_durations_in_few_bins() {
    let mut builder = with_threads(1);
    add_slice(&mut builder, 0, "a", 0..0);
    add_slice(&mut builder, 0, "a", 1..Time::MAX / 2);
    let query = Query::Durations { filter: Filter::default(), name: "a".into() };
    let all: Durations = ask(&builder.finish(), query);
    assert_eq!(all.slower_than(-1), 2);
    assert!(all.bins.len() <= 48, "{}", all.bins.len());
}

#[test]
fn one_slow_slice_is_compared_with_one_of_the_rest() {
    let compare = Comparison { before: vec![0], with_faster_slices: true, ..Comparison::default() };
    let query =
        Query::Verdict { filter: Filter { compare: Some(compare), ..slower_than(10 * MS) } };
    let profile = Arc::new(requests());
    let answer = Engine::default().answer_among(0, |_| Some(profile.clone()), &query);
    let verdict = Verdict::try_from(answer.unwrap()).unwrap();
    assert_eq!((verdict.total.before, verdict.total.after), (2.0, 32.0));
    let changed = verdict.largest.iter().map(|(label, it)| (&*label.name, it.before, it.after));
    assert_eq!(Vec::from_iter(changed), [("compact", 0.0, 30.0)]);
}

#[test]
fn a_selection_keeps_only_the_slower_slices() {
    let samples = |transforms: &[&str], limit| {
        let transforms = transforms.iter().map(ToString::to_string).collect();
        let selection = Selection { transforms, slower_than: Some(limit), ..Selection::default() };
        select(&requests(), &selection).map(|profile| profile.threads[0].samples.len())
    };
    assert_eq!(samples(&["within=request"], 2 * MS - 1), Ok(140));
    assert_eq!(samples(&["within=request"], 2 * MS), Ok(64));
    assert_eq!(samples(&[], MS), Err(SelectionError::NoSlices));
}

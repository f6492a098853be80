//! The invariants that span rows, checked once all are in, so that readers can rely on them.

use std::sync::Arc;

use flamewatch_profile::*;
use serde::de::IgnoredAny;

use crate::Checked;

pub fn settle(profile: &mut Profile, is_whole: bool) -> Checked<()> {
    let mut stacks = profile.stacks.iter().enumerate().skip(1);
    if profile.stacks[0] != Stack::default() || !profile.tag_sets[0].is_empty() {
        return Err("the empty stack or the empty set of tags was replaced");
    }
    if stacks.any(|(id, stack)| stack.parent.index() >= id) {
        return Err("a stack comes before its parent");
    }
    drop(stacks);
    inline_chains(&mut profile.frames, is_whole)?;
    if profile.metrics.is_empty() {
        let mut builder = Builder::default();
        builder.sample_count_metric();
        profile.metrics = builder.snapshot().metrics;
    }
    timelines(profile)?;
    drop_bad_arguments(profile);
    Ok(())
}

fn inline_chains(frames: &mut Column<Frame>, is_whole: bool) -> Checked<()> {
    for id in 0..frames.len() {
        let Frame { outer: Some(outer), inline_depth, .. } = frames[id] else { continue };
        if frames.get(outer.index()).is_none_or(|outer| outer.inline_depth >= inline_depth) {
            if is_whole {
                return Err("a chain of inline frames has no end");
            }
            // The cut fell between this frame and its outer one.
            frames.set(id, Frame { outer: None, ..frames[id] });
        }
    }
    Ok(())
}

fn timelines(profile: &mut Profile) -> Checked<()> {
    for thread in profile.threads.iter_mut().map(Arc::make_mut) {
        thread.samples.sort();
        thread.markers.sort_by_time(|marker| marker.time);
        thread.states.sort_by_time(|state| state.start);
        let mut rows = thread.lanes.iter().flatten();
        if !rows.all(|row| row.iter().is_sorted_by(|a, b| a.end <= b.start)) {
            return Err("the slices of a row overlap");
        }
    }
    for counter in profile.counters.iter_mut().map(Arc::make_mut) {
        counter.points.sort_by_time(|point| point.time);
    }
    let origin = profile.meta.origin;
    match profile.bounds() {
        Some(all) if all.end.max(origin).checked_sub(all.start.min(origin)).is_none() => {
            Err("its times span more than 292 years")
        }
        _ => Ok(()),
    }
}

/// Exporters copy arguments into JSON as they are, so each must be one whole object.
fn drop_bad_arguments(profile: &mut Profile) {
    let strings = &profile.strings;
    let mut verdicts: Vec<Option<bool>> = vec![None; strings.count()];
    let mut dropped = 0;
    let mut is_bad = |args: StringId| {
        let is_object = || {
            let text = &strings[args];
            text.trim_start().starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok()
        };
        let is_bad =
            args != StringId::EMPTY && !*verdicts[args.index()].get_or_insert_with(is_object);
        dropped += u64::from(is_bad);
        is_bad
    };
    for thread in profile.threads.iter_mut().map(Arc::make_mut) {
        clear_arguments(&mut thread.markers, |marker| &mut marker.args, &mut is_bad);
        for row in thread.lanes.iter_mut().flatten() {
            clear_arguments(row, |slice| &mut slice.args, &mut is_bad);
        }
    }
    if dropped > 0 {
        let message = "Arguments that are not a JSON object were left out.".into();
        profile.warnings.push(Warning { kind: "bad_arguments".into(), count: dropped, message });
    }
}

fn clear_arguments<T: Copy>(
    rows: &mut Column<T>,
    args: impl Fn(&mut T) -> &mut StringId,
    mut is_bad: impl FnMut(StringId) -> bool,
) {
    let mut cleared = Vec::new();
    rows.iter().copied().enumerate().for_each(|(index, mut row)| {
        if is_bad(std::mem::take(args(&mut row))) {
            cleared.push((index, row));
        }
    });
    cleared.into_iter().for_each(|(index, row)| rows.set(index, row));
}

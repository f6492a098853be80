//! Which of a profile's libraries are worth a debug file.

use std::cmp::Reverse;

use flamewatch_profile::{FunctionKind, Library, LibraryId, Profile};
use flamewatch_symbols::is_build_id;

/// A profile can list any number of libraries.
const MOST_LIBRARIES: usize = 100;

#[derive(Clone, Copy, Default)]
struct Use {
    is_in_stack: bool,
    has_lines: bool,
    own: i64,
    total: i64,
}

/// Those with a build id, hottest first. The kernel is left out: its debug file has gigabytes.
pub fn libraries_without_lines(profile: &Profile) -> Vec<Library> {
    let mut own = vec![0; profile.stacks.len()];
    if !profile.metrics.is_empty() {
        own = profile.stack_weights(profile.meta.default_metric, &profile.listed_threads(), None);
    }
    let (mut totals, mut uses) = (own.clone(), vec![Use::default(); profile.libraries.len()]);
    for (id, stack) in (1..own.len()).rev().map(|id| (id, profile.stacks[id])) {
        totals[stack.parent.index()] = totals[stack.parent.index()].saturating_add(totals[id]);
        let frame = &profile[stack.frame];
        let function = &profile[frame.function];
        if let (FunctionKind::Native, Some(library), Some(_)) =
            (function.kind, function.library, frame.address)
        {
            let used = &mut uses[library.index()];
            used.is_in_stack |= profile.frame_name(stack.frame) != "[loading names]";
            used.has_lines |= frame.line > 0;
            used.own = used.own.saturating_add(own[id]);
            used.total = used.total.max(totals[id]);
        }
    }
    let mut lacking: Vec<(&Library, Use)> = (0..)
        .map(LibraryId)
        .zip(uses)
        .map(|(id, used)| (&profile[id], used))
        .filter(|(library, _)| is_build_id(&library.build_id) && !library.name.starts_with('['))
        .filter(|(_, used)| used.is_in_stack && !used.has_lines)
        .collect();
    lacking.sort_by_key(|(_, used)| Reverse((used.own, used.total)));
    lacking.into_iter().take(MOST_LIBRARIES).map(|(library, _)| library.clone()).collect()
}

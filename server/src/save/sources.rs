//! The source files that go into a shared page, read as the source pane would read them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use flamewatch_engine::saving::Redactor;
use flamewatch_profile::{FunctionId, Profile, StringId};
use flamewatch_protocol::Source;
use flamewatch_protocol::save::Sources;

use crate::code::{CodeFinder, Subject, Trust};
use crate::failure::Failure;

/// A function is hot if it and its callees have at least one part in this many of the weight.
const HOT_SHARE: i64 = 100;
const MOST_FILES: usize = 100;
const MOST_BYTES: usize = 4 << 20;

/// Also the paths that need the user's consent.
pub fn of_hot_functions(
    profile: &Profile,
    trust: &Trust,
    code: &CodeFinder,
) -> Result<(Sources, Vec<String>), Failure> {
    let (mut sources, mut withheld) = (Sources::default(), BTreeSet::new());
    let (mut places, mut room) = (HashMap::<StringId, Option<usize>>::new(), MOST_BYTES);
    for function in hot_functions(profile) {
        let file = profile[function].file;
        if !places.contains_key(&file) && places.len() < MOST_FILES {
            let source = code.source(&Subject::new(profile, trust, function.0)?)?;
            let place = match &source {
                Source::Found { text, .. } if text.len() <= room => {
                    room -= text.len();
                    sources.files.push(source);
                    Some(sources.files.len() - 1)
                }
                Source::NeedsConsent { path } => {
                    withheld.insert(path.clone());
                    None
                }
                _ => None,
            };
            places.insert(file, place);
        }
        if let Some(&Some(place)) = places.get(&file) {
            sources.of_function.insert(function.0, place);
        }
    }
    Ok((sources, withheld.into_iter().collect()))
}

/// Those that name a file, by self weight.
fn hot_functions(profile: &Profile) -> Vec<FunctionId> {
    let own = profile.stack_weights(profile.meta.default_metric, &profile.listed_threads(), None);
    let (mut totals, mut sums) = (own.clone(), vec![(0i64, 0i64); profile.functions.len()]);
    for id in (1..own.len()).rev() {
        let (stack, total) = (profile.stacks[id], totals[id]);
        totals[stack.parent.index()] = totals[stack.parent.index()].saturating_add(total);
        for (depth, frame) in profile.inline_chain(stack.frame).enumerate() {
            let sum = &mut sums[profile[frame].function.index()];
            sum.0 = sum.0.saturating_add(if depth == 0 { own[id] } else { 0 });
            sum.1 = sum.1.saturating_add(total);
        }
    }
    let is_hot = |id: &FunctionId| {
        sums[id.index()].1 > (totals[0] - 1).max(0) / HOT_SHARE
            && profile[*id].file != StringId::EMPTY
    };
    let mut hot: Vec<_> = (0..sums.len()).map(FunctionId::new).filter(is_hot).collect();
    hot.sort_by_key(|id| Reverse(sums[id.index()]));
    hot
}

pub fn redact(sources: &mut Sources, redactor: &mut Redactor) {
    for file in &mut sources.files {
        if let Source::Found { path, text, .. } = file {
            (*path, *text) = (redactor.path(path), redactor.text(text));
        }
    }
}

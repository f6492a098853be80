//! A stack's site is its innermost frame that the user can do something about: a function of the
//! program itself, rather than the `memcpy` or the system call that it led to.

use std::cmp::Reverse;

use flamewatch_profile::*;
use hashbrown::HashMap;

use super::evidence::Weights;

/// Stacks can be 100,000 deep, so a walk up from each must end sooner.
pub const MOST_CALLEES: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// A placeholder such as `[truncated]`, which is no site.
    Nothing,
    Kernel,
    UnnamedLibrary,
    Library,
    Own,
    /// Around a script, all native code is the runtime's or a library's.
    LibraryScript,
    OwnScript,
}

pub struct Sites<'a> {
    profile: &'a Profile,
    pub rules: &'a FoldRules,
    /// By stack.
    frames: Vec<(Rank, FrameId)>,
}

impl<'a> Sites<'a> {
    pub fn new(profile: &'a Profile, rules: &'a FoldRules) -> Self {
        let ranks: Vec<Rank> = (profile.functions.iter().zip(rules.all()))
            .map(|(function, &rule)| rank(profile, function, rule))
            .collect();
        let mut frames = Vec::with_capacity(profile.stacks.len());
        frames.push((Rank::Nothing, FrameId(0)));
        for stack in profile.stacks.iter().skip(1) {
            let chain = profile.inline_chain(stack.frame);
            let ranked = chain.map(|frame| (ranks[profile[frame].function.index()], frame));
            let innermost_first = ranked.chain([frames[stack.parent.index()]]);
            frames.extend(innermost_first.min_by_key(|&(rank, _)| Reverse(rank)));
        }
        Self { profile, rules, frames }
    }

    pub fn frame(&self, stack: StackId) -> Option<&'a Frame> {
        let (rank, frame) = self.frames[stack.index()];
        (rank != Rank::Nothing).then(|| &self.profile[frame])
    }

    pub fn function(&self, stack: StackId) -> Option<FunctionId> {
        self.frame(stack).map(|frame| frame.function)
    }

    pub fn heaviest(&self, weights: &Weights) -> Option<(FunctionId, i64)> {
        // A hash map of a million functions would take longer than all the findings.
        let mut sums = vec![None::<i64>; self.profile.functions.len()];
        for (site, weight) in weights.iter().filter_map(|it| Some((self.function(it.0)?, it.1))) {
            let sum = sums[site.index()].get_or_insert(0);
            *sum = sum.saturating_add(weight);
        }
        let sums = sums.into_iter().zip(0..).filter_map(|(sum, id)| Some((FunctionId(id), sum?)));
        sums.max_by_key(|&(site, sum)| (sum, Reverse(site)))
    }

    /// The function that the site called, on the way to the leaf.
    pub fn callee(&self, stack: StackId) -> Option<FunctionId> {
        let (profile, site) = (self.profile, self.function(stack)?);
        let functions = profile.frames_of(stack).map(|frame| profile[frame].function);
        let below = functions.take(MOST_CALLEES).take_while(|&function| function != site);
        below.filter(|&it| profile[it].kind != FunctionKind::Kernel && !profile[it].unnamed).last()
    }

    /// The part of `weights` that has this site.
    pub fn part(&self, weights: &Weights, site: FunctionId) -> Weights {
        weights.iter().copied().filter(|&(stack, _)| self.function(stack) == Some(site)).collect()
    }
}

/// The key with the largest sum. Of equals, it is the least, so that every run agrees.
pub fn heaviest<K: Copy + Ord + std::hash::Hash>(
    terms: impl Iterator<Item = (K, i64)>,
) -> Option<(K, i64)> {
    let mut sums: HashMap<K, i64> = HashMap::new();
    for (key, weight) in terms {
        let sum = sums.entry(key).or_default();
        *sum = sum.saturating_add(weight);
    }
    sums.into_iter().max_by_key(|&(key, sum)| (sum, Reverse(key)))
}

fn rank(profile: &Profile, function: &Function, rule: Option<FoldRule>) -> Rank {
    let is_placeholder = || {
        let name = &profile[function.name];
        name.starts_with('[') && name.ends_with(']')
            || ["(root)", "(program)", "(garbage collector)"].contains(&name)
    };
    let is_shared = || function.library.is_some_and(|library| profile[library].is_shared());
    match (function.kind, rule.map(FoldRule::role)) {
        _ if is_placeholder() => Rank::Nothing,
        (FunctionKind::Kernel, _) => Rank::Kernel,
        (FunctionKind::Label, _) => Rank::Library,
        // A stripped program's nameless code is still its own, though it may fold.
        (_, Some(FoldRole::Plumbing)) if function.unnamed && !is_shared() => Rank::Own,
        (_, Some(_)) if function.unnamed => Rank::UnnamedLibrary,
        (FunctionKind::Native, None) => Rank::Own,
        _ if function.unnamed => Rank::UnnamedLibrary,
        (_, None) => Rank::OwnScript,
        (kind, Some(FoldRole::Library)) if kind.is_script() => Rank::LibraryScript,
        _ => Rank::Library,
    }
}

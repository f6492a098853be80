//! Gives every stack exactly one category.
//!
//! In order of priority: the innermost frame with a category of its own; else the frame nearest the leaf
//! that a pattern rule or its kind (kernel, script) claims; else the leaf's fallback.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

use crate::{CategoryPair, Frame, Function, FunctionKind, PairId, Profile, StackId};

/// The categories of one profile's stacks, kept up to date as it grows.
#[derive(Clone, Debug, Default)]
pub struct Classifier {
    revision: u64,
    functions: Vec<Option<Classification>>,
    stacks: Vec<Classification>,
    /// By pair.
    is_used: Vec<bool>,
}

#[derive(Clone, Copy, Debug)]
struct Classification {
    pair: PairId,
    priority: Priority,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Priority {
    Fallback,
    Kernel,
    Rule,
    RuleCoveringKernel,
    RuleCoveringCallees,
    Given,
}

impl Classifier {
    pub fn new(profile: &Profile) -> Self {
        let mut classifier = Self::default();
        classifier.update(profile);
        classifier
    }

    /// Catches up with a later snapshot of the same profile.
    pub fn update(&mut self, profile: &Profile) {
        if self.revision != profile.revision || self.stacks.is_empty() {
            let root =
                Classification { pair: CategoryPair::Other.into(), priority: Priority::Fallback };
            *self = Self { revision: profile.revision, ..Self::default() };
            self.push(root);
        }
        self.functions.resize(profile.functions.len().max(self.functions.len()), None);
        self.stacks.reserve(profile.stacks.len().saturating_sub(self.stacks.len()));
        let mut chain = Vec::new();
        for stack in profile.stacks.range(self.stacks.len()..profile.stacks.len()) {
            profile.inline_chain(stack.frame).for_each(|frame| chain.push(frame));
            let mut classified = self.stacks[stack.parent.index()];
            while let Some(frame) = chain.pop() {
                let frame = &profile[frame];
                let known = &mut self.functions[frame.function.index()];
                let own =
                    || *known.get_or_insert_with(|| classify(profile, &profile[frame.function]));
                classified = step(classified, frame, own);
            }
            self.push(classified);
        }
    }

    #[inline]
    fn push(&mut self, stack: Classification) {
        let pair = usize::from(stack.pair.0);
        if self.is_used.len() <= pair {
            self.is_used.resize(pair + 1, false);
        }
        self.is_used[pair] = true;
        self.stacks.push(stack);
    }

    #[inline]
    pub fn of_stack(&self, stack: StackId) -> PairId {
        self.stacks[stack.index()].pair
    }

    /// Each category that some stack has, once.
    pub fn pairs(&self) -> impl Iterator<Item = PairId> {
        (0..).zip(&self.is_used).filter(|(_, is_used)| **is_used).map(|(id, _)| PairId(id as u16))
    }

    /// The category at each of `frames`, outermost first, when called from `parent`.
    pub fn along<'a>(
        &'a self,
        profile: &'a Profile,
        parent: StackId,
        frames: impl Iterator<Item = &'a Frame> + 'a,
    ) -> impl Iterator<Item = PairId> + 'a {
        let mut classified = self.stacks[parent.index()];
        frames.map(move |frame| {
            let (known, function) = (self.functions[frame.function.index()], frame.function);
            let own = || known.unwrap_or_else(|| classify(profile, &profile[function]));
            classified = step(classified, frame, own);
            classified.pair
        })
    }
}

/// `own` is that of the frame's function.
#[inline]
fn step(
    caller: Classification,
    frame: &Frame,
    own: impl FnOnce() -> Classification,
) -> Classification {
    if let Some(pair) = frame.category {
        return Classification { pair, priority: Priority::Given };
    }
    if matches!(caller.priority, Priority::Given | Priority::RuleCoveringCallees) {
        return caller;
    }
    let own = own();
    match (own.priority, caller.priority) {
        (_, Priority::Fallback) => own,
        (Priority::Fallback, _) | (Priority::Kernel, Priority::RuleCoveringKernel) => caller,
        _ => own,
    }
}

fn classify(profile: &Profile, function: &Function) -> Classification {
    let classified = |pair: CategoryPair, priority| Classification { pair: pair.into(), priority };
    match function.kind {
        FunctionKind::JavaScript => return classified(CategoryPair::JavaScript, Priority::Rule),
        FunctionKind::Python => return classified(CategoryPair::Python, Priority::Rule),
        _ => {}
    }
    let library = function.library.map_or("", |library| &profile[library].name);
    let rule = MATCHER.first(&profile[function.name], library, &profile[function.file]);
    match (rule, function.kind) {
        (Some(rule), _) if rule.covers_callees => {
            classified(rule.pair, Priority::RuleCoveringCallees)
        }
        (Some(rule), _) if rule.covers_kernel => {
            classified(rule.pair, Priority::RuleCoveringKernel)
        }
        (_, FunctionKind::Java) => classified(CategoryPair::Java, Priority::Rule),
        (_, FunctionKind::Kernel) => classified(CategoryPair::Kernel, Priority::Kernel),
        (Some(rule), _) if rule.fallback => classified(rule.pair, Priority::Fallback),
        (Some(rule), _) => classified(rule.pair, Priority::Rule),
        (None, FunctionKind::Script) => classified(CategoryPair::Application, Priority::Rule),
        (None, _) if library.is_empty() => classified(CategoryPair::Other, Priority::Fallback),
        (None, _) if function.library.is_some_and(|id| profile[id].is_shared()) => {
            classified(CategoryPair::Library, Priority::Fallback)
        }
        (None, _) => classified(CategoryPair::Application, Priority::Fallback),
    }
}

/// An entry of `assets/category-rules.yaml`.
struct Rule {
    pair: CategoryPair,
    covers_kernel: bool,
    covers_callees: bool,
    fallback: bool,
    within: &'static [&'static str],
    functions: &'static [&'static str],
    libraries: &'static [&'static str],
    files: &'static [&'static str],
}

const RULES: &[Rule] = include!(concat!(env!("OUT_DIR"), "/rules.rs"));

/// Each set has one expression per rule.
struct Matcher {
    within: RegexSet,
    functions: RegexSet,
    libraries: RegexSet,
    files: RegexSet,
}

static MATCHER: LazyLock<Matcher> = LazyLock::new(|| Matcher {
    within: compile(|rule| rule.within),
    functions: compile(|rule| rule.functions),
    libraries: compile(|rule| rule.libraries),
    files: compile(|rule| rule.files),
});

fn compile(patterns: fn(&Rule) -> &'static [&'static str]) -> RegexSet {
    crate::globs::compile(RULES.iter().map(patterns))
}

impl Matcher {
    fn first(&self, function: &str, library: &str, file: &str) -> Option<&'static Rule> {
        let sets = [(&self.functions, function), (&self.libraries, library), (&self.files, file)];
        // Most text matches nothing, and asking that alone allocates nothing.
        let matches = sets
            .into_iter()
            .filter(|(set, text)| !text.is_empty() && set.is_match(text.as_bytes()));
        let rule = matches
            .flat_map(|(set, text)| set.matches(text.as_bytes()))
            .filter(|&rule| {
                RULES[rule].within.is_empty()
                    || self.within.matches(library.as_bytes()).matched(rule)
            })
            .min()?;
        Some(&RULES[rule])
    }
}

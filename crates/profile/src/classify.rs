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
            *self = Self { revision: profile.revision, functions: Vec::new(), stacks: vec![root] };
        }
        self.functions.resize(profile.functions.len().max(self.functions.len()), None);
        let mut chain = Vec::new();
        for stack in profile.stacks.range(self.stacks.len()..profile.stacks.len()) {
            chain.extend(profile.inline_chain(stack.frame));
            let mut classified = self.stacks[stack.parent.index()];
            while let Some(frame) = chain.pop() {
                classified = self.step(profile, classified, &profile[frame]);
            }
            self.stacks.push(classified);
        }
    }

    #[inline]
    pub fn of_stack(&self, stack: StackId) -> PairId {
        self.stacks[stack.index()].pair
    }

    /// The category at each of `frames`, outermost first, when called from `parent`.
    pub fn along<'a>(
        &'a mut self,
        profile: &'a Profile,
        parent: StackId,
        frames: impl Iterator<Item = &'a Frame> + 'a,
    ) -> impl Iterator<Item = PairId> + 'a {
        let mut classified = self.stacks[parent.index()];
        frames.map(move |frame| {
            classified = self.step(profile, classified, frame);
            classified.pair
        })
    }

    fn step(&mut self, profile: &Profile, caller: Classification, frame: &Frame) -> Classification {
        if let Some(pair) = frame.category {
            return Classification { pair, priority: Priority::Given };
        }
        if caller.priority == Priority::Given {
            return caller;
        }
        let own = *self.functions[frame.function.index()]
            .get_or_insert_with(|| classify(profile, &profile[frame.function]));
        match (own.priority, caller.priority) {
            (_, Priority::Fallback) => own,
            (Priority::Fallback, _) | (Priority::Kernel, Priority::RuleCoveringKernel) => caller,
            _ => own,
        }
    }
}

fn classify(profile: &Profile, function: &Function) -> Classification {
    let classified = |pair: CategoryPair, priority| Classification { pair: pair.into(), priority };
    match function.kind {
        FunctionKind::JavaScript => return classified(CategoryPair::JavaScript, Priority::Rule),
        FunctionKind::Python => return classified(CategoryPair::Python, Priority::Rule),
        FunctionKind::Java => return classified(CategoryPair::Java, Priority::Rule),
        _ => {}
    }
    let library = function.library.map_or("", |library| &profile[library].name);
    let rule = MATCHER.first(&profile[function.name], library, &profile[function.file]);
    match (rule, function.kind) {
        (Some(rule), _) if rule.covers_kernel => {
            classified(rule.pair, Priority::RuleCoveringKernel)
        }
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
    let expression = |rule: &Rule| match patterns(rule) {
        [] => r"[^\s\S]".to_owned(),
        globs => {
            let escaped: Vec<String> = globs.iter().map(|glob| regex::escape(glob)).collect();
            format!("^(?:{})$", escaped.join("|").replace(r"\*", "(?s-u:.)*"))
        }
    };
    RegexSet::new(RULES.iter().map(expression)).expect("escaped patterns are valid")
}

impl Matcher {
    fn first(&self, function: &str, library: &str, file: &str) -> Option<&'static Rule> {
        let sets = [(&self.functions, function), (&self.libraries, library), (&self.files, file)];
        let matches = sets.into_iter().filter(|(_, text)| !text.is_empty());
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

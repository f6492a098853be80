//! Gives every stack exactly one category.
//!
//! In order of say: the innermost frame with a category of its own; else the frame nearest the leaf
//! that a pattern rule or its kind (kernel, script) claims; else the leaf's fallback.

use std::sync::LazyLock;

use regex::bytes::RegexSet;

use crate::{CategoryPair, Frame, Function, FunctionKind, PairId, Profile, StackId};

/// The categories of one profile's stacks, kept up to date as it grows.
#[derive(Clone, Debug, Default)]
pub struct Classifier {
    revision: u64,
    functions: Vec<Option<Verdict>>,
    stacks: Vec<Verdict>,
}

#[derive(Clone, Copy, Debug)]
struct Verdict {
    pair: PairId,
    say: Say,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Say {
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
            let root = Verdict { pair: CategoryPair::Other.into(), say: Say::Fallback };
            *self = Self { revision: profile.revision, functions: Vec::new(), stacks: vec![root] };
        }
        self.functions.resize(profile.functions.len().max(self.functions.len()), None);
        let mut chain = Vec::new();
        for stack in profile.stacks.range(self.stacks.len()..profile.stacks.len()) {
            chain.extend(profile.inline_chain(stack.frame));
            let mut verdict = self.stacks[stack.parent.index()];
            while let Some(frame) = chain.pop() {
                verdict = self.step(profile, verdict, &profile[frame]);
            }
            self.stacks.push(verdict);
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
        let mut verdict = self.stacks[parent.index()];
        frames.map(move |frame| {
            verdict = self.step(profile, verdict, frame);
            verdict.pair
        })
    }

    fn step(&mut self, profile: &Profile, caller: Verdict, frame: &Frame) -> Verdict {
        if let Some(pair) = frame.category {
            return Verdict { pair, say: Say::Given };
        }
        if caller.say == Say::Given {
            return caller;
        }
        let own = *self.functions[frame.function.index()]
            .get_or_insert_with(|| judge(profile, &profile[frame.function]));
        match (own.say, caller.say) {
            (_, Say::Fallback) => own,
            (Say::Fallback, _) | (Say::Kernel, Say::RuleCoveringKernel) => caller,
            _ => own,
        }
    }
}

fn judge(profile: &Profile, function: &Function) -> Verdict {
    let verdict = |pair: CategoryPair, say| Verdict { pair: pair.into(), say };
    match function.kind {
        FunctionKind::JavaScript => return verdict(CategoryPair::JavaScript, Say::Rule),
        FunctionKind::Python => return verdict(CategoryPair::Python, Say::Rule),
        FunctionKind::Java => return verdict(CategoryPair::Java, Say::Rule),
        _ => {}
    }
    let library = function.library.map_or("", |library| &profile[library].name);
    let rule = MATCHER.first(&profile[function.name], library, &profile[function.file]);
    match (rule, function.kind) {
        (Some(rule), _) if rule.covers_kernel => verdict(rule.pair, Say::RuleCoveringKernel),
        (_, FunctionKind::Kernel) => verdict(CategoryPair::Kernel, Say::Kernel),
        (Some(rule), _) if rule.fallback => verdict(rule.pair, Say::Fallback),
        (Some(rule), _) => verdict(rule.pair, Say::Rule),
        (None, FunctionKind::Script) => verdict(CategoryPair::Application, Say::Rule),
        (None, _) if library.is_empty() => verdict(CategoryPair::Other, Say::Fallback),
        (None, _) if is_shared(library) => verdict(CategoryPair::Library, Say::Fallback),
        (None, _) => verdict(CategoryPair::Application, Say::Fallback),
    }
}

fn is_shared(library: &str) -> bool {
    library.starts_with('[')
        || library.contains(".so.")
        || [".so", ".dylib", ".dll"].iter().any(|suffix| library.ends_with(suffix))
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

//! Tells the program's own functions from those of runtimes and libraries.

use std::sync::LazyLock;

use hashbrown::HashMap;
use regex::bytes::RegexSet;

use crate::{FunctionId, FunctionKind, LibraryId, Profile, StringId, globs};

/// An entry of `assets/fold-rules.yaml`, by its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FoldRule(pub u8);

/// The head of `assets/fold-rules.yaml` says what each means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FoldRole {
    Runtime,
    Glue,
    Plumbing,
    Library,
}

impl FoldRule {
    /// Its number may come from an old link.
    pub fn name(self) -> &'static str {
        RULES.get(usize::from(self.0)).map_or("folded", |rule| rule.name)
    }

    pub fn role(self) -> FoldRole {
        RULES.get(usize::from(self.0)).map_or(FoldRole::Library, |rule| rule.role)
    }
}

/// The rule for each function of one profile, kept up to date as it grows.
#[derive(Default)]
pub struct FoldRules {
    functions: Vec<Option<FoldRule>>,
    /// For a library's named functions, and for its nameless ones.
    libraries: Vec<[Option<FoldRule>; 2]>,
    files: HashMap<StringId, Option<FoldRule>>,
}

impl FoldRules {
    /// Takes in what a later snapshot of the same revision has added.
    pub fn update(&mut self, profile: &Profile) {
        for library in profile.libraries.range(self.libraries.len()..profile.libraries.len()) {
            let named = first(&MATCHER.libraries, &library.name);
            let unnamed = earlier(named, first(&MATCHER.unnamed_in, &library.name));
            self.libraries.push([named, unnamed]);
        }
        for function in profile.functions.range(self.functions.len()..profile.functions.len()) {
            if matches!(function.kind, FunctionKind::Kernel | FunctionKind::Label) {
                self.functions.push(None);
                continue;
            }
            let by_library = function
                .library
                .and_then(|library| self.libraries[library.index()][usize::from(function.unnamed)]);
            let by_file = *self
                .files
                .entry(function.file)
                .or_insert_with(|| first(&MATCHER.files, &profile[function.file]));
            let by_name = first(&MATCHER.functions, &profile[function.name]);
            self.functions.push(earlier(earlier(by_library, by_file), by_name));
        }
    }

    /// By function. `None` for the program's own, for the kernel's and for labels.
    pub fn all(&self) -> &[Option<FoldRule>] {
        &self.functions
    }

    #[inline]
    pub fn of(&self, function: FunctionId) -> Option<FoldRule> {
        self.functions[function.index()]
    }

    pub fn of_unnamed_in(&self, library: LibraryId) -> Option<FoldRule> {
        self.libraries[library.index()][1]
    }
}

fn first(patterns: &RegexSet, text: &str) -> Option<FoldRule> {
    // Most text matches nothing, and asking that alone allocates nothing.
    let matching = patterns.is_match(text.as_bytes()).then(|| patterns.matches(text.as_bytes()))?;
    matching.iter().next().map(|rule| FoldRule(rule as u8))
}

fn earlier(a: Option<FoldRule>, b: Option<FoldRule>) -> Option<FoldRule> {
    a.into_iter().chain(b).min()
}

struct Rule {
    name: &'static str,
    role: FoldRole,
    functions: &'static [&'static str],
    libraries: &'static [&'static str],
    files: &'static [&'static str],
    unnamed_in: &'static [&'static str],
}

const RULES: &[Rule] = include!(concat!(env!("OUT_DIR"), "/folds.rs"));

/// Each set has one expression per rule.
struct Matcher {
    functions: RegexSet,
    libraries: RegexSet,
    files: RegexSet,
    unnamed_in: RegexSet,
}

static MATCHER: LazyLock<Matcher> = LazyLock::new(|| Matcher {
    functions: globs::compile(RULES.iter().map(|rule| rule.functions)),
    libraries: globs::compile(RULES.iter().map(|rule| rule.libraries)),
    files: globs::compile(RULES.iter().map(|rule| rule.files)),
    unnamed_in: globs::compile(RULES.iter().map(|rule| rule.unnamed_in)),
});

//! Function names as people type them and as a terminal shows them.
//!
//! Whatever [`shortened`] and [`place`] show can be typed back.

use std::cmp::Reverse;

use flamewatch_profile::{Frame, Function, FunctionId, Lane, Meta, Profile, Stack, StringId};
use flamewatch_protocol::names::without_arguments;
use flamewatch_protocol::{NodeKey, NodeLabel};
use hashbrown::HashSet;
use regex::Regex;

use crate::calls::labels;
use crate::scope::default_metric;

/// Stands for any text.
pub const ELLIPSIS: char = '…';
const MOST_LISTED: usize = 8;
/// A name in a command or a list is no longer than this, unless it takes more to tell it apart.
const HANDY_LENGTH: usize = 70;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct NameError {
    pub problem: String,
    /// Each can be typed as it is.
    pub nearest: Vec<String>,
}

/// Functions that share a name. There is at least one.
pub struct Named {
    pub name: String,
    pub functions: Vec<FunctionId>,
}

impl Named {
    /// Makes them one function in `profile`, so that a transform or a query acts on them all.
    pub fn unite(&self, profile: &mut Profile) -> FunctionId {
        let has_file = |id: &&FunctionId| profile[**id].file != StringId::EMPTY;
        let mut function = *self.functions.iter().find(has_file).unwrap_or(&self.functions[0]);
        if profile[profile[function].name] != *self.name {
            let (name, like) = (profile.strings.push(&self.name), profile[function]);
            function = FunctionId::new(profile.functions.len());
            profile.functions.push(Function { name, ..like });
        }
        for id in 0..profile.frames.len() {
            let frame = profile.frames[id];
            if frame.function != function && self.functions.binary_search(&frame.function).is_ok() {
                profile.frames.set(id, Frame { function, ..frame });
            }
        }
        function
    }
}

/// The names to choose from.
pub struct Names<'a> {
    profile: &'a Profile,
    /// In order of id.
    candidates: Vec<FunctionId>,
    noun: &'static str,
}

impl<'a> Names<'a> {
    pub fn of_functions(profile: &'a Profile) -> Self {
        let timed = profile.meta.facts.iter().filter(|(label, _)| label == Meta::TIMED_FUNCTION);
        let timed: Vec<&str> = timed.map(|(_, name)| name.as_str()).collect();
        // The slices of a timed function have its name, and are no second function.
        let is_code = |&id: &FunctionId| {
            profile[id].library.is_some() || !timed.contains(&&profile[profile[id].name])
        };
        let functions = profile.frames.iter().map(|frame| frame.function);
        Self::among(profile, functions.filter(is_code), "function")
    }

    pub fn of_slices(profile: &'a Profile) -> Self {
        let lanes = profile.threads.iter().flat_map(|it| Lane::ALL.map(|lane| it.slices(lane)));
        let functions = lanes.flatten().map(|slice| profile[profile[slice.stack].frame].function);
        Self::among(profile, functions, "slice")
    }

    fn among(
        profile: &'a Profile,
        functions: impl Iterator<Item = FunctionId>,
        noun: &'static str,
    ) -> Self {
        let mut is_used = vec![false; profile.functions.len()];
        functions.for_each(|id| is_used[id.index()] = true);
        let used = (0..is_used.len()).filter(|&id| is_used[id]);
        Self { profile, candidates: used.map(FunctionId::new).collect(), noun }
    }

    /// All the functions of the one name that `text` stands for.
    pub fn find(&self, text: &str) -> Result<Named, NameError> {
        let found = self.matches(text);
        if let Some(named) = self.as_one_name(text, &found) {
            return Ok(named);
        }
        let (mut names, noun) = (self.one_of_each_name(&self.heaviest_first(found)), self.noun);
        let problem = if names.is_empty() {
            names = self.most_alike(text);
            format!("no {noun} matches {text:?}")
        } else {
            format!("{text:?} matches {} {noun}s", names.len())
        };
        let nearest = names.iter().take(MOST_LISTED).map(|&id| self.spelled(id, false));
        Err(NameError { problem, nearest: nearest.collect() })
    }

    /// As [`Self::find`], but namesakes from different places are a choice to make too.
    pub fn find_one(&self, text: &str) -> Result<Named, NameError> {
        let named = self.find(text)?;
        if self.are_one(&named.functions) {
            return Ok(named);
        }
        let problem = format!("{} functions are named {text:?}", named.functions.len());
        let nearest = self.heaviest_first(named.functions).into_iter().take(MOST_LISTED);
        let nearest = nearest.map(|id| self.spelling(id));
        Err(NameError { problem, nearest: nearest.collect() })
    }

    /// A short text for which [`Self::find_one`] gives this function.
    pub fn spelling(&self, id: FunctionId) -> String {
        self.spelled(id, true)
    }

    /// The same, for a function that an answer about some part of the profile has named.
    pub fn spelling_of(&self, label: &NodeLabel) -> Option<String> {
        let is_it = |id: &&FunctionId| {
            let own = || labels::label(self.profile, NodeKey::Function(id.0));
            self.name(**id) == label.name
                && (own().library, own().source) == (label.library.clone(), label.source.clone())
        };
        self.candidates.iter().find(is_it).map(|&id| self.spelling(id))
    }

    fn spelled(&self, id: FunctionId, is_one_place: bool) -> String {
        let name = self.name(id);
        let short = shortened(name, HANDY_LENGTH);
        let marked = format!("{short} #{}", checksum(name));
        let names = [short, without_middle(name, HANDY_LENGTH), marked, name.into()];
        let (function, profile) = (&self.profile[id], self.profile);
        let library = function.library.map_or("", |library| &profile[library].name);
        let source = labels::label(profile, NodeKey::Function(id.0)).source;
        let places = [String::new(), place(library, file_name(&source)), place(library, &source)];
        let mut text = String::new();
        for (name, place) in names.iter().flat_map(|name| places.iter().map(move |it| (name, it))) {
            let whole = if place.is_empty() { name.to_string() } else { format!("{name} {place}") };
            text = whole.replace(char::is_control, &ELLIPSIS.to_string());
            let found = self.matches(&text);
            let is_clear = self.as_one_name(&text, &found).is_some() && found.contains(&id);
            if is_clear && (!is_one_place || self.are_one(&found)) {
                break;
            }
        }
        text
    }

    fn name(&self, id: FunctionId) -> &'a str {
        &self.profile[self.profile[id].name]
    }

    /// A tree shows a library's unnamed code under one name.
    fn is_unnamed_code(&self, id: FunctionId, text: &str) -> bool {
        let function = &self.profile[id];
        let key = NodeKey::Unnamed(function.library.map(|library| library.0));
        function.unnamed && text.starts_with('[') && labels::name(self.profile, key) == text
    }

    fn as_one_name(&self, text: &str, found: &[FunctionId]) -> Option<Named> {
        let (&first, functions) = (found.first()?, found.to_vec());
        if found.iter().all(|&id| self.name(id) == self.name(first)) {
            return Some(Named { name: self.name(first).into(), functions });
        }
        let (name, _) = text.split_once(" (").unwrap_or((text, ""));
        let is_run = found.iter().all(|&id| self.is_unnamed_code(id, name.trim_end()));
        is_run.then(|| Named { name: name.trim_end().into(), functions })
    }

    /// No two of them are known to be in different places.
    fn are_one(&self, functions: &[FunctionId]) -> bool {
        let agree = |field: fn(&Function) -> Option<u32>| {
            let mut known = functions.iter().filter_map(|&id| field(&self.profile[id]));
            known.next().is_none_or(|first| known.all(|other| other == first))
        };
        let library = |&id: &FunctionId| Some(&self.profile[self.profile[id].library?].name);
        functions.iter().filter_map(library).collect::<HashSet<_>>().len() <= 1
            && agree(|it| (it.file != StringId::EMPTY).then_some(it.file.0))
            && agree(|it| (it.line > 0).then_some(it.line))
            && agree(|it| (it.column > 0).then_some(it.column))
    }

    /// The text is a whole name, a name and a place in parentheses, or a part of a name.
    fn matches(&self, text: &str) -> Vec<FunctionId> {
        let whole = self.named_exactly(&self.candidates, text);
        if !whole.is_empty() {
            return whole;
        }
        let placed = text.strip_suffix(')').into_iter().flat_map(|text| {
            text.rmatch_indices(" (").map(move |(at, _)| (text[..at].trim_end(), &text[at + 2..]))
        });
        for (name, place) in placed {
            let mut there = self.candidates.clone();
            there.retain(|&id| place.split(", ").all(|part| self.is_in(id, part)));
            let whole = self.named_exactly(&there, name);
            let found = if whole.is_empty() { self.named_in_part(&there, name) } else { whole };
            if !found.is_empty() {
                return found;
            }
        }
        self.named_in_part(&self.candidates, text)
    }

    fn named_exactly(&self, among: &[FunctionId], text: &str) -> Vec<FunctionId> {
        let is_named = |&id: &FunctionId| self.name(id) == text || self.is_unnamed_code(id, text);
        among.iter().copied().filter(is_named).collect()
    }

    /// The closest kind of match that any function has.
    fn named_in_part(&self, among: &[FunctionId], text: &str) -> Vec<FunctionId> {
        if let Some((part, mark)) = text.rsplit_once(" #").filter(|(_, mark)| mark.len() == 4) {
            let mut marked = among.to_vec();
            marked.retain(|&id| checksum(self.name(id)) == mark);
            if !marked.is_empty() && !part.contains(" #") {
                return self.named_in_part(&marked, part);
            }
        }
        let part = text.split(ELLIPSIS).map(regex::escape).collect::<Vec<_>>().join("(?s:.*)");
        let last_words = format!(r"(?:^|::|[./ ]){part}(?:\([^()]*\)(?: const)?)?$");
        let [Ok(any_case), Ok(same_case), Ok(last_words)] =
            [&format!("(?i){part}"), &part, &last_words].map(|pattern| Regex::new(pattern))
        else {
            return Vec::new();
        };
        // A screen may show a name without its arguments, but it keeps each word whole.
        let words = text.split(|it: char| !it.is_alphanumeric());
        let word = words.max_by_key(|word| word.len()).unwrap_or_default();
        let holds = |name: &str, pattern: &Regex| {
            pattern.is_match(name)
                || (name.contains(word) && pattern.is_match(&without_arguments(name)))
        };
        let closer: [&dyn Fn(&str) -> bool; 3] = [
            &|name| text.contains(ELLIPSIS) && shortened(name, text.chars().count()) == text,
            &|name| holds(name, &last_words),
            &|name| holds(name, &same_case),
        ];
        let kept = |among: &[FunctionId], fits: &dyn Fn(&str) -> bool| -> Vec<FunctionId> {
            among.iter().copied().filter(|&id| fits(self.name(id))).collect()
        };
        let found = kept(among, &|name| !text.is_empty() && holds(name, &any_case));
        let closest = closer.into_iter().map(|fits| kept(&found, fits)).find(|it| !it.is_empty());
        closest.unwrap_or(found)
    }

    /// `part` is a library, or the end of a file's path with an optional line and column.
    fn is_in(&self, id: FunctionId, part: &str) -> bool {
        let function = &self.profile[id];
        let file = &self.profile[function.file];
        let (line, column) = (function.line, function.column);
        let is_file = |end: &str| {
            let folder = file.strip_suffix(end).filter(|_| !end.is_empty());
            folder.is_some_and(|folder| folder.is_empty() || folder.ends_with(['/', '\\']))
        };
        let is_at = |position: String| part.strip_suffix(&position).is_some_and(is_file);
        function.library.is_some_and(|library| self.profile[library].name == part)
            || is_file(part)
            || (line > 0 && (is_at(format!(":{line}")) || is_at(format!(":{line}:{column}"))))
    }

    /// A list of choices is cut short, and whoever reads a profile most likely means a heavy one.
    fn heaviest_first(&self, mut functions: Vec<FunctionId>) -> Vec<FunctionId> {
        let (profile, mut weights) = (self.profile, vec![0i64; self.profile.functions.len()]);
        let weigh = |metric| profile.stack_weights(metric, &profile.listed_threads(), None);
        let mut totals = default_metric(profile).map(weigh).unwrap_or_default();
        for id in (1..totals.len()).rev() {
            let Stack { parent, frame } = profile.stacks[id];
            totals[parent.index()] = totals[parent.index()].saturating_add(totals[id]);
            for function in profile.inline_chain(frame).map(|it| profile[it].function.index()) {
                weights[function] = weights[function].saturating_add(totals[id]);
            }
        }
        functions
            .sort_by_key(|&id| (Reverse(weights[id.index()]), self.name(id).len(), self.name(id)));
        functions
    }

    fn one_of_each_name(&self, functions: &[FunctionId]) -> Vec<FunctionId> {
        let mut seen = HashSet::new();
        functions.iter().copied().filter(|&id| seen.insert(self.name(id))).collect()
    }

    /// By the last word, since that is what people remember and mistype.
    fn most_alike(&self, text: &str) -> Vec<FunctionId> {
        let last_word = |name: &str| {
            let name = without_arguments(name);
            let mut words = name.rsplit(|it: char| !it.is_alphanumeric() && it != '_');
            let word = words.find(|word| !word.is_empty()).unwrap_or_default();
            word.chars().take(HANDY_LENGTH).collect::<String>().to_lowercase()
        };
        let (wanted, mut names) = (last_word(text), self.one_of_each_name(&self.candidates));
        names.sort_by_cached_key(|&id| {
            let likeness = strsim::jaro_winkler(&wanted, &last_word(self.name(id)));
            ((-1e6 * likeness) as i32, self.name(id).len())
        });
        names
    }
}

/// Tells apart names that differ only deep in their template arguments. It is the same in every
/// profile and release, so that a command goes on working.
fn checksum(name: &str) -> String {
    let sum = name.bytes().fold(0u32, |sum, byte| (sum * 257 + u32::from(byte)) % 65_521);
    format!("{sum:04x}")
}

/// What follows a name to say where its code is, such as `(libz.so, inflate.c:12)`.
pub fn place(library: &str, source: &str) -> String {
    match (library, source) {
        ("", "") => String::new(),
        (only, "") | ("", only) => format!("({only})"),
        _ => format!("({library}, {source})"),
    }
}

/// Where a node's code is: a script's file, and else the library.
pub fn place_of(profile: &Profile, label: &NodeLabel) -> String {
    match label.key {
        NodeKey::Function(id) if is_script(&profile[FunctionId(id)]) => {
            place("", file_name(&label.source))
        }
        NodeKey::Function(_) => place(&label.library, ""),
        _ => String::new(),
    }
}

/// Formats that know no kinds give a script a file and no library.
pub fn is_script(function: &Function) -> bool {
    function.file != StringId::EMPTY && (function.library.is_none() || function.kind.is_script())
}

pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// At most `most` characters. Parameters and template arguments go first, and then the middle.
pub fn shortened(name: &str, most: usize) -> String {
    match name.chars().count() <= most {
        true => name.into(),
        false => without_middle(&without_arguments(name), most),
    }
}

/// At most `most` characters, and more of the end, where a function's own name is.
pub fn without_middle(text: &str, most: usize) -> String {
    let (length, head) = (text.chars().count(), most / 3);
    if length <= most {
        return text.into();
    }
    let tail = text.chars().skip(length - most.saturating_sub(head + 1));
    text.chars().take(head).chain([ELLIPSIS]).chain(tail).collect()
}

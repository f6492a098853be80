//! Which functions a search matches.

use flamewatch_profile::{FunctionId, LibraryId, Profile, StringId};
use flamewatch_protocol::NodeKey;
use regex::{Regex, RegexBuilder};

use crate::names::file_name;

/// Matches a function's name, library or source file, in any letter case.
#[derive(Default)]
pub struct Search {
    /// The text, and whether it is a regular expression.
    asked: (String, bool),
    /// Why the text is being ignored.
    pub fault: Option<String>,
    pattern: Option<Regex>,
    libraries: Vec<bool>,
    functions: Vec<bool>,
}

impl Search {
    /// Only new functions are tried, unless the text has changed. Text that was only extended
    /// cannot match more than it did.
    pub fn update(&mut self, profile: &Profile, text: &str, is_regex: bool) {
        let mut possible = Vec::new();
        if (self.asked.0.as_str(), self.asked.1) != (text, is_regex) {
            let is_plain = !is_regex && !self.asked.1 && !text.contains('|');
            if is_plain && text.contains(&self.asked.0) {
                possible = std::mem::take(&mut self.functions);
            }
            let compiled = compile(text, is_regex);
            let (pattern, fault) =
                compiled.map_or_else(|fault| (None, Some(fault)), |pattern| (pattern, None));
            *self = Self { asked: (text.into(), is_regex), pattern, fault, ..Self::default() };
        }
        let Some(pattern) = &self.pattern else { return };
        let new = profile.libraries.range(self.libraries.len()..profile.libraries.len());
        self.libraries.extend(new.map(|library| pattern.is_match(&library.name)));
        let new = self.functions.len()..profile.functions.len();
        // Neighbouring functions mostly share a file.
        let mut file = (StringId::EMPTY, pattern.is_match(""));
        self.functions.extend(new.clone().zip(profile.functions.range(new)).map(
            |(id, function)| {
                if possible.get(id) == Some(&false) {
                    return false;
                }
                // Folders are shared by too much to tell functions apart.
                if file.0 != function.file {
                    file = (function.file, pattern.is_match(file_name(&profile[function.file])));
                }
                file.1
                    || function.library.is_some_and(|library| self.libraries[library.index()])
                    || pattern.is_match(&profile[function.name])
            },
        ));
    }

    pub fn is_active(&self) -> bool {
        self.pattern.is_some()
    }

    pub fn matches_text(&self, text: &str) -> bool {
        self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
    }

    pub fn matches_function(&self, function: FunctionId) -> bool {
        self.functions.get(function.index()) == Some(&true)
    }

    pub fn matches_node(&self, key: NodeKey) -> bool {
        match key {
            NodeKey::Function(id) => self.matches_function(FunctionId(id)),
            NodeKey::Unnamed(Some(id)) | NodeKey::Library(id) => {
                self.libraries.get(LibraryId(id).index()) == Some(&true)
            }
            _ => false,
        }
    }
}

fn compile(text: &str, is_regex: bool) -> Result<Option<Regex>, String> {
    let terms = text.split('|').map(str::trim).filter(|term| !term.is_empty());
    let plain = terms.map(regex::escape).collect::<Vec<_>>().join("|");
    if plain.is_empty() {
        return Ok(None);
    }
    let pattern =
        RegexBuilder::new(if is_regex { text } else { &plain }).case_insensitive(true).build();
    // The last line of a syntax error says what is wrong; those above only point at the place.
    pattern.map(Some).map_err(|error| {
        error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ").into()
    })
}

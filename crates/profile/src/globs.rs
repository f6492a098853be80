//! The patterns of the rule files, in which `*` stands for any text.

use regex::bytes::RegexSet;

/// One expression for each list of patterns. An empty list matches nothing.
pub(crate) fn compile(lists: impl Iterator<Item = &'static [&'static str]>) -> RegexSet {
    let expression = |globs: &[&str]| match globs {
        [] => r"[^\s\S]".to_owned(),
        globs => {
            let escaped: Vec<String> = globs.iter().map(|glob| regex::escape(glob)).collect();
            format!("^(?:{})$", escaped.join("|").replace(r"\*", "(?s-u:.)*"))
        }
    };
    RegexSet::new(lists.map(expression)).expect("escaped patterns are valid")
}

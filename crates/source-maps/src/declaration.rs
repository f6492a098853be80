//! Reads a function's name from the text around its header, in JavaScript or TypeScript.
//!
//! An engine places a function at its parameters. A map's `names` have no entry there, and a
//! minifier drops the names of the functions that it moves, so only the original text has them.
//! Tools map that place to the header's start, its name, its `(` or its first parameter.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::Text;

pub(crate) const ANONYMOUS: &str = "(anonymous)";
pub(crate) const INITIALIZERS: [&str; 2] =
    ["<instance_members_initializer>", "<static_initializer>"];
/// How far above a constructor its class is looked for.
const LONGEST_CLASS: usize = 1 << 16;
/// Words that stand before a parenthesis and name nothing.
const KEYWORDS: [&str; 14] = [
    "await", "case", "default", "do", "else", "for", "if", "in", "new", "of", "return", "throw",
    "while", "yield",
];

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {$(
        static $name: LazyLock<Regex> = LazyLock::new(|| compile($pattern));
    )*};
}

// `KEY` is what may name a method or property, and `ID` an identifier.
patterns! {
    KEYWORD_AHEAD = r"^(?:(?:export|default|abstract|async)\s+)*(?:function|class)(?:[\s*]+(ID)|[\s*]*[(<{])";
    ARROW_AHEAD = r"^(?:(?:async\s+)?ID\s*=>|async\s*[(<])";
    NAME_AHEAD = r"^(?:(?:static|async|public|private|protected|override|get|set)\s+|\*\s*)*KEY\??\s*[(<]";
    KEYWORD_BEHIND = r"(?:^|[^.\w$])((?:async\s+)?function[\s*]*|async\s*)$";
    NAME_BEHIND = r"(?:(?:^|[^\w$])([gs]et)[ \t]+)?(KEY)\??([ \t]*)$";
    TYPED_VARIABLE = r"(?:^|\n)\s*(?:[a-z]+[ \t]+)*(#?ID)[?!]?:[^;\n]*\s=$";
    VARIABLE = r"((?:ID\.)*#?ID)\s*(?:\|\||\?\?)?=$";
    PROPERTY = r"[{,\n]\s*(KEY)\s*:$";
    CLASS = r"(?:^|[\s=(])(class)(?:\s+ID)?(?:\s*[{<]|\s+extends\s|\s+implements\s|\s*$)";
    FUNCTION_START = r"^(?:\(|ID\s*=>|(?:async|function|class)[\s*({])";
    ARROW_PARAMETERS = r"^[^)]*\)\s*=>";
    FIELD_AHEAD = r"^(?:static\s*\{|(?:static\s+)?KEY\s*(?:=[^>=]|[;}\n]))";
    MEMBER_BOUNDARY = r"(?:[{;}\n]|\*/)\s*$";
    WORD_BEHIND = r"(ID)\s*$";
}

fn compile(pattern: &str) -> Regex {
    let pattern = pattern.replace("KEY", r#"(?:#?ID|"[^"\n]*"|'[^'\n]*'|\[[\w$.]+\])"#);
    Regex::new(&pattern.replace("ID", r"[\w$]+")).expect("the patterns are valid")
}

/// The name that an engine would give. `None` if no function's header is at this place.
pub(crate) fn name_at(text: &Text, line: u32, column: u32) -> Option<String> {
    let (before, after) = text.around(line, column)?;
    match name_between(&before, after.trim_start())? {
        name if name == "constructor" => class_name(&text.before(line, column, LONGEST_CLASS)?),
        name => Some(name),
    }
}

/// Whether the function that an engine calls `name` can start at this place of a script.
pub(crate) fn starts_function(text: &Text, line: u32, column: u32, name: &str) -> bool {
    let Some((before, after)) = text.around(line, column) else { return false };
    let word = WORD_BEHIND.captures(&before).map_or("", |found| found.extract::<1>().1[0]);
    let is_unnamed =
        ["function", "async", "constructor"].contains(&word) || KEYWORDS.contains(&word);
    FUNCTION_START.is_match(&after) && (is_unnamed || name.ends_with(word))
}

/// An engine makes up a function for a class's fields, and places it at one of them. Browsers give
/// it the class's minified name, so this gives the name that Node.js has for it.
pub(crate) fn initializer_at(text: &Text, line: u32, column: u32) -> Option<&'static str> {
    let (before, after) = text.around(line, column)?;
    let is_static = after.strip_prefix("static").is_some_and(|it| it.starts_with([' ', '{']));
    (MEMBER_BOUNDARY.is_match(&before) && FIELD_AHEAD.is_match(&after))
        .then_some(INITIALIZERS[usize::from(is_static)])
}

fn name_between(before: &str, after: &str) -> Option<String> {
    if let Some(found) = KEYWORD_AHEAD.captures(after) {
        let name = found.get(1).map(|name| name.as_str()).filter(|&name| name != "extends");
        return Some(name.map_or_else(|| assigned_name(before), String::from));
    }
    if ARROW_AHEAD.is_match(after) {
        return Some(assigned_name(before));
    }
    let header = match NAME_AHEAD.find(after) {
        Some(found) => format!("{before}{}", &after[..found.end() - 1]),
        None if after.starts_with(['(', '<']) => before.into(),
        None => before.trim_end().strip_suffix('(')?.into(),
    };
    Some(name_before_parameters(without_type_parameters(&header), ARROW_PARAMETERS.is_match(after)))
}

fn name_before_parameters(header: &str, is_arrow: bool) -> String {
    if let Some(keyword) = KEYWORD_BEHIND.captures(header).and_then(|found| found.get(1)) {
        return assigned_name(&header[..keyword.start()]);
    }
    match NAME_BEHIND.captures(header) {
        // `of(a) {` is a method. `of (` and `return(a) =>` are not.
        Some(found) if found[3].is_empty() && !is_arrow || !KEYWORDS.contains(&&found[2]) => {
            let accessor = found.get(1).map_or(String::new(), |it| format!("{} ", it.as_str()));
            accessor + unquoted(&found[2])
        }
        _ => assigned_name(header),
    }
}

/// A function with no name of its own takes that of its variable or property.
fn assigned_name(before: &str) -> String {
    let before = before.trim_end();
    let before = before.strip_suffix(" async").unwrap_or(before).trim_end();
    let found = [&TYPED_VARIABLE, &VARIABLE, &PROPERTY].iter().find_map(|it| it.captures(before));
    match found {
        Some(found) => unquoted(&found[1]).trim_start_matches("this.").replace(".prototype.", "."),
        None if before.ends_with("export default") => "default".into(),
        None => ANONYMOUS.into(),
    }
}

/// The class of the constructor that follows `before`: the nearest that is indented less.
fn class_name(before: &str) -> Option<String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut lines = before.rsplit('\n');
    let own = lines.next()?;
    let outer = lines.filter(|line| indent(line) < indent(own));
    let code = outer.filter(|line| !line.trim_start().starts_with(['*', '/']));
    [own].into_iter().chain(code).find_map(|line| {
        let (before, after) = line.split_at(CLASS.captures_iter(line).last()?.get(1)?.start());
        name_between(before, &format!("{after} {{"))
    })
}

fn without_type_parameters(header: &str) -> &str {
    let (mut depth, mut rest) = (0, header.trim_end());
    while depth > 0 || rest.ends_with('>') && !rest.ends_with("=>") {
        let Some(at) = rest.rfind(['<', '>']) else { return header };
        depth += match &rest[at..=at] {
            "<" => -1,
            _ => i32::from(!rest[..at].ends_with('=')),
        };
        rest = &rest[..at];
        if depth == 0 {
            return rest;
        }
    }
    header
}

fn unquoted(key: &str) -> &str {
    key.trim_matches(['"', '\''])
}

//! Respells the parts of a C++20 symbol that `cpp_demangle` does not know.
//!
//! None of those parts shows in a name. They cannot simply be cut out, since a back reference such
//! as `S3_` counts all the types and scopes before it, so each becomes something that counts alike.

use std::sync::LazyLock;

use cpp_demangle::BorrowedSymbol;
use regex::Regex;

use super::demangle::parse_options;

/// Each concept, argument and clause costs a parse, so these bound the time for one symbol.
const LONGEST_SYMBOL: usize = 8 << 10;
const MOST_CONCEPTS: usize = 64;
const MOST_ARGUMENTS: usize = 16;
const MOST_CLAUSES: usize = 4;

/// A symbol with the same name and no parameters.
pub(super) fn simplified(symbol: &str) -> Option<String> {
    static DECLARATIONS: LazyLock<Regex> = LazyLock::new(|| {
        let simple = "(?:Tp)?T(?:y|nD?[a-z])";
        let patterns = [
            // A parameter of an outer template.
            "(?<a>T)L[0-9]+_",
            // The template parameters of a lambda. A named type stays, and shows as a parameter.
            &format!("(?<b>Ul)(?:{simple})*(?:Tn)?"),
            // The parameters of a template that is an argument.
            &format!("(?:Tp)?Tt(?:{simple})+E"),
            // The mark of a constrained operator that is a friend.
            "(?<c>E)F(?<d>(?:eq|ne|lt|gt|le|ge|ss|pl|mi)E)",
        ];
        Regex::new(&patterns.join("|")).expect("the patterns are valid")
    });
    let encoding = symbol.split_once("_Z").filter(|_| symbol.len() <= LONGEST_SYMBOL)?.1;
    let mut text = DECLARATIONS.replace_all(encoding, "$a$b$c$d").into_owned();
    // From the end, so that the arguments of a concept are respelled before they are measured.
    let mut end = text.len();
    for _ in 0..MOST_CONCEPTS {
        let Some(at) = text[..end].rfind("Tk") else { break };
        if let Some((declarations, rest)) = concept(&text[at + 2..]) {
            text = format!("{}{declarations}{rest}", text[..at].trim_end_matches("Tp"));
        }
        end = text.floor_char_boundary(at);
    }
    let text = without_module(&text).unwrap_or(text);
    // `Q` starts a `requires` clause. At the end of a name, `true` can stand in for any.
    let clauses = text.match_indices('Q').take(MOST_CLAUSES);
    let shortened = clauses.map(|(at, _)| format!("{}QLb1EEE", &text[..at]));
    // A guard variable's symbol is `GV` and a name, so the parser stops where the name does.
    let mut attempts = [text.clone()].into_iter().chain(shortened);
    attempts.find_map(|text| Some(format!("_Z{}vv", parsed("_ZGV", &text)?)))
}

/// `Tk` and a concept constrain an argument. `Tn` and a type declare one, and print nothing, so
/// each scope and argument of the concept becomes that. Also gives the text after the concept.
fn concept(text: &str) -> Option<(String, &str)> {
    let (is_nested, path) = text.strip_prefix('N').map_or((false, text), |path| (true, path));
    let mut rest = path.strip_prefix("St").unwrap_or(path);
    let is_reference = rest.starts_with('S');
    if is_reference {
        rest = rest.split_once('_')?.1;
    }
    let (known, mut scope) = (path.len() - rest.len(), "");
    while let Some(after) = after_identifier(rest).filter(|_| is_nested || !is_reference) {
        (scope, rest) = (&path[..path.len() - rest.len()], after);
        if !is_nested {
            break;
        }
    }
    // The concept itself counts only if it has arguments.
    let counted = if rest.starts_with('I') { &path[..path.len() - rest.len()] } else { scope };
    let is_new = counted.len() > known;
    let mut declarations = if is_new { format!("TnN{counted}E") } else { String::new() };
    if let Some(arguments) = rest.strip_prefix('I') {
        // A function type gives back references something to refer to, and a construction vtable
        // is that type, an offset, and the type to measure.
        let context = format!("_ZTCFv{}E0_", "1a".repeat(256));
        let (mut open, mut count) = (1, 0);
        rest = arguments;
        while open > 0 {
            count += 1;
            let argument = match rest.get(..1).filter(|_| count <= MOST_ARGUMENTS)? {
                bracket @ ("J" | "E") => {
                    open += if bracket == "J" { 1 } else { -1 };
                    bracket
                }
                "L" => rest.split_inclusive('E').next()?,
                _ => parsed(&context, rest).inspect(|it| declarations.extend(["Tn", it]))?,
            };
            rest = &rest[argument.len()..];
        }
    }
    Some((declarations, if is_nested { rest.strip_prefix('E')? } else { rest }))
}

/// A module is `W` and an identifier. It counts too, so the symbol ends at its first back reference.
fn without_module(text: &str) -> Option<String> {
    let mut rest = text.trim_start_matches(['N', 'K', 'R', 'O', 'H']);
    while let Some(after) = after_identifier(rest) {
        rest = after;
    }
    let scope = &text[..text.len() - rest.len()];
    rest.starts_with('W').then_some(())?;
    while let Some(module) = rest.strip_prefix('W') {
        rest = after_identifier(module.trim_start_matches('P'))?;
    }
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("S[0-9A-Z]?_").expect("the pattern is valid"));
    Some(format!("{scope}{}", REFERENCE.split(rest).next()?))
}

/// An identifier is its length and its letters.
fn after_identifier(text: &str) -> Option<&str> {
    let letters = text.trim_start_matches(|c: char| c.is_ascii_digit());
    letters.get(text[..text.len() - letters.len()].parse().ok()?..)
}

/// As much of `text` as completes a symbol that starts with `context`.
fn parsed<'a>(context: &str, text: &'a str) -> Option<&'a str> {
    let whole = format!("{context}{text}");
    let (_, tail) =
        BorrowedSymbol::with_tail_and_options(whole.as_bytes(), &parse_options()).ok()?;
    text.get(..text.len().checked_sub(tail.len())?)
}

//! A command as it is typed: its words, its variables, and whether it needs a shell.

/// Outside quotes, a shell gives each of these a meaning.
const SPECIAL: &str = "|&;<>()$`*?[~";

/// Whether a shell would do more with it than take its quotes away.
pub fn is_needed(line: &str) -> bool {
    let (mut letters, mut quote) = (line.chars(), None);
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(open), _) if letter == open => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => _ = letters.next(),
            (Some(_), '$' | '`') => return true,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(letter),
            (None, _) if SPECIAL.contains(letter) => return true,
            (None, _) => {}
        }
    }
    false
}

/// The name and the value of a word such as `A=1`.
pub fn variable(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    word.split_once('=').filter(|(name, _)| is_name(name))
}

/// The first program that a line runs, by which its profile is named.
pub fn first_program(line: &str) -> Option<String> {
    line.split(['|', '&', ';', '(', '<', '>']).find_map(|part| {
        let word = shlex::split(part)?.into_iter().find(|word| variable(word).is_none())?;
        let is_preparation = ["cd", "export", "ulimit"].contains(&word.as_str());
        word.rsplit('/').next().filter(|_| !is_preparation).map(String::from)
    })
}

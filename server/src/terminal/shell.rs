//! Commands that are safe to paste into a shell.

use textwrap::core::display_width;

use super::printable;

/// Quotes cannot protect a control character from the terminal, so that is spelled out first.
pub fn word(text: &str) -> String {
    let text = printable(text);
    shlex::try_quote(&text).expect("a printable text has no NUL").into()
}

/// One command, continued with `\` between its words where it is too wide.
pub fn lines(words: &[String], width: usize) -> Vec<String> {
    const CONTINUED: &str = " \\";
    let mut lines: Vec<String> = Vec::new();
    for word in words.iter().map(|it| word(it)) {
        let needed = 1 + display_width(&word) + CONTINUED.len();
        match lines.last_mut() {
            Some(line) if display_width(line) + needed <= width => *line += &format!(" {word}"),
            Some(line) => {
                *line += CONTINUED;
                lines.push(format!("  {word}"));
            }
            None => lines.push(word),
        }
    }
    lines
}

/// An option and its value, as one word if the value could be taken for another option.
pub fn option(name: &str, value: &str) -> Vec<String> {
    match value.starts_with('-') {
        true => vec![format!("--{name}={value}")],
        false => vec![format!("--{name}"), value.into()],
    }
}

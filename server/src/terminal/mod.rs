//! Writing to the terminal. Text from a profile must not be able to drive it.

pub mod debug_files;
pub mod document;
pub mod figures;
mod markdown;
pub mod output;
pub mod progress;
pub mod shell;
mod text;

use std::fmt::Display;
use std::io::{self, Write};

use flamewatch_engine::names::NameError;

use crate::failure::Failure;

/// Control characters, and those that reorder the text around them.
fn drives_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out what could drive a terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if drives_terminal(character) {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

/// One line on standard error.
pub fn note(message: impl Display) {
    // One write, so that a launched program's output cannot split it. A failure has no one to tell.
    _ = io::stderr().write_all(format!("{}\n", printable(&message.to_string())).as_bytes());
}

/// One name to a line, ready to paste.
pub fn note_choices(NameError { problem, nearest }: &NameError) {
    let more = if nearest.is_empty() { "" } else { " The nearest are:" };
    note(format_args!("error: Cannot select: {problem}.{more}"));
    nearest.iter().for_each(|name| note(format_args!("  {}", shell::word(name))));
}

pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = write(&mut out).and_then(|()| out.flush());
    written.map_err(|error| Failure::io("write to standard output", &error))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    print(|out| {
        let json = serde_json::to_string_pretty(value)?;
        // JSON itself escapes only what lies below a space. The rest can stand only in a string.
        let mut done = 0;
        for (at, found) in json.char_indices().filter(|&(_, c)| c > ' ' && drives_terminal(c)) {
            write!(out, "{}\\u{:04x}", &json[done..at], u32::from(found))?;
            done = at + found.len_utf8();
        }
        writeln!(out, "{}", &json[done..])
    })
}

//! Writing to the terminal. Text from a profile must not be able to drive it.

use std::fmt::Display;
use std::io::{self, Write};

use crate::failure::Failure;

/// Spells out control characters, and those that reorder the text around them.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control()
            || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        {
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

pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Failure> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = write(&mut out).and_then(|()| out.flush());
    written.map_err(|error| Failure::io("write to standard output", &error))
}

pub fn print_json(value: &impl serde::Serialize) -> Result<(), Failure> {
    print(|out| {
        serde_json::to_writer_pretty(&mut *out, value)?;
        writeln!(out)
    })
}

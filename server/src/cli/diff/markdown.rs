//! A comparison for a pull request or a job's summary.

use std::io::{self, Write};

use flamewatch_protocol::Change;

use super::wording::{Cells, Outcome};
use crate::terminal::printable;

pub fn write(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "### {}\n", outcome.title(code))?;
    if let Some(gate) = outcome.alarm(code).or_else(|| outcome.all_clear()) {
        writeln!(out, "**{gate}**\n")?;
    }
    writeln!(out, "| Function | Before | After | Change | Relative | Verdict |")?;
    writeln!(out, "|:--|--:|--:|--:|--:|:--|")?;
    let mut row = |name: String, change: &Change| {
        let bold = if change.stands_out() { "**" } else { "" };
        let Cells { before, after, change, relative, verdict } = outcome.cells(change);
        writeln!(
            out,
            "| {name} | {before} | {after} | {bold}{change}{bold} | {relative} | {bold}{verdict}{bold} |"
        )
    };
    if !outcome.is_normalized() {
        row("Total".into(), &outcome.diff.total)?;
    }
    outcome
        .listed()
        .into_iter()
        .try_for_each(|function| row(code(&function.name), &function.own))?;
    outcome.unlisted().iter().try_for_each(|line| writeln!(out, "\n… {line}."))?;
    writeln!(out, "\n{}", outcome.method(code).join(" "))?;
    outcome.diff.notes.iter().try_for_each(|note| writeln!(out, "\n> {note}"))
}

/// As code, so that it can neither format, link nor mention anyone. Marks that could end a code
/// span or a cell, or that a careless renderer would take for HTML, are written as entities.
fn code(text: &str) -> String {
    let text = printable(text);
    if !text.is_empty() && !text.contains(['`', '|', '\\', '<', '>']) {
        return format!("`{text}`");
    }
    let escaped = text.chars().map(|character| match character {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '`' | '|' | '\\' | '&' | '*' | '_' | '~' | '[' | ']' | '$' | '@' | '/' => {
            format!("&#{};", u32::from(character))
        }
        _ => character.to_string(),
    });
    format!("<code>{}</code>", escaped.collect::<String>())
}

//! A comparison's heading, its table of functions and its last words.

use flamewatch_protocol::Change;

use super::wording::Outcome;
use crate::report::unlisted;
use crate::terminal::document::{Block, Row, Table, Tone, quoted};

/// Of the figures of [`Outcome::row`].
pub const HEADINGS: [&str; 5] = ["Before", "After", "Change", "Relative", "Verdict"];

/// `views` take the place of the table of functions. A job's summary starts with the gate.
pub fn document(outcome: &Outcome, views: Vec<Block>, is_markdown: bool) -> Vec<Block> {
    let mut blocks = vec![Block::Heading(outcome.title())];
    let gate = outcome.alarm(quoted).or_else(|| outcome.all_clear());
    blocks.extend(gate.filter(|_| is_markdown).map(Block::Verdict));
    blocks.extend(outcome.method(views.is_empty()).map(Block::Text));
    blocks.extend(if views.is_empty() { functions(outcome) } else { views });
    let warnings = outcome.diff.notes.iter().cloned().map(Block::Warning);
    let all_clear = outcome.all_clear().filter(|_| !is_markdown).map(Block::Verdict);
    blocks.extend(warnings.chain(all_clear).flat_map(|block| [Block::Gap, block]));
    blocks
}

fn functions(outcome: &Outcome) -> Vec<Block> {
    let (diff, listed) = (&outcome.diff, outcome.listed());
    let total = (!outcome.is_normalized()).then(|| outcome.row(&diff.total, "Total"));
    let rows = listed.iter().map(|function| Row {
        place: function.place.clone(),
        ..outcome.row(&function.own, &function.name)
    });
    let table = Block::Table(of_changes("Function", total.into_iter().chain(rows)));
    let more = unlisted(diff.functions.len(), listed.len(), "function");
    [Block::Gap, table].into_iter().chain(more).collect()
}

pub fn of_changes(subject: &'static str, rows: impl IntoIterator<Item = Row>) -> Table {
    let headings = [&HEADINGS[..], &[subject]].concat();
    Table { untitled: &["Relative", "Verdict"], ..Table::of_names(&headings, rows) }
}

pub fn tone(change: &Change) -> Tone {
    match change.amount() > 0.0 {
        _ if !change.stands_out() => Tone::Faint,
        true => Tone::Worse,
        false => Tone::Better,
    }
}

//! The rows of a listing that are worth showing.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::terminal::document::{Block, Row, Subjects, Table, Tone};
use crate::terminal::figures::counted;

/// How many rows are shown on each side of one that has weight.
const CONTEXT: usize = 2;

/// At most `most` rows: the heaviest of `weighed`, and then those `around` them.
pub fn excerpt(
    headings: &[&'static str],
    mut weighed: Vec<(usize, f64)>,
    around: Range<usize>,
    most: usize,
    mut row: impl FnMut(usize) -> Row,
) -> Vec<Block> {
    weighed.sort_by(|a, b| b.1.total_cmp(&a.1));
    let near = (1..=CONTEXT).flat_map(|distance| {
        weighed.iter().flat_map(move |it| [it.0.saturating_sub(distance), it.0 + distance])
    });
    let wanted = weighed.iter().map(|it| it.0).chain(near.filter(|row| around.contains(row)));
    let mut shown = BTreeSet::new();
    for number in wanted {
        shown.extend((shown.len() < most).then_some(number));
    }
    let mut rows = Vec::new();
    for &number in &shown {
        if !rows.is_empty() && !around.is_empty() && !shown.contains(&(number - 1)) {
            rows.push(Row { tone: Tone::Faint, ..Row::new([], "⋮") });
        }
        rows.push(row(number));
    }
    let table = Table { kind: Subjects::Code, ..Table::of_names(headings, rows) };
    let left_out = weighed.len().checked_sub(most).filter(|&count| count > 0).map(|count| {
        let count = counted(count as f64, "lighter row");
        Block::Text(format!("Left out: {count}. --lines 0 shows all."))
    });
    [Block::Table(table)].into_iter().chain(left_out).collect()
}

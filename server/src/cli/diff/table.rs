//! A comparison for the terminal.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use flamewatch_protocol::Change;

use super::wording::{Cells, Outcome};
use crate::terminal::printable;

pub fn write(outcome: &Outcome, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", outcome.title(printable))?;
    writeln!(out, "{}\n", outcome.method(printable).join("\n"))?;

    let heading = ["Before", "After", "Change", "", "", "Function"].map(String::from);
    let row = |change: &Change, name: String| {
        let Cells { before, after, change: amount, relative, verdict } = outcome.cells(change);
        ([before, after, amount, relative, verdict.into(), printable(&name)], style(change))
    };
    let mut rows = vec![(heading, Style::new())];
    rows.extend((!outcome.is_normalized()).then(|| row(&outcome.diff.total, "Total".into())));
    rows.extend(outcome.listed().into_iter().map(|function| match function.library.as_str() {
        "" => row(&function.own, function.name.clone()),
        library => row(&function.own, format!("{}  ({library})", function.name)),
    }));
    let width = |column: usize| rows.iter().map(|(cells, _)| cells[column].chars().count()).max();
    let widths = [0, 1, 2, 3, 4].map(|column| width(column).unwrap_or(0));
    let has_color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
    for (cells, style) in &rows {
        let style = if has_color { *style } else { Style::new() };
        write!(out, "{style}")?;
        for (cell, width) in cells.iter().zip(widths) {
            write!(out, "{cell:>width$}  ")?;
        }
        writeln!(out, "{}{style:#}", cells[5])?;
    }
    outcome.unlisted().iter().try_for_each(|line| writeln!(out, "{line}"))?;
    let notes = outcome.diff.notes.iter().map(|note| format!("warning: {note}"));
    notes.chain(outcome.all_clear()).try_for_each(|line| writeln!(out, "\n{}", printable(&line)))
}

fn style(change: &Change) -> Style {
    match change.amount() > 0.0 {
        _ if !change.stands_out() => Style::new().dimmed(),
        true => AnsiColor::Red.on_default(),
        false => AnsiColor::BrightBlue.on_default(),
    }
}

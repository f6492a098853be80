//! Writes a document for a pull request or a job's summary.
//!
//! Text from a profile is set as code, so that it can neither format, link nor mention anyone.

use flamewatch_engine::names::shortened;

use super::document::{Block, Row, Subjects, Table, Tone, pieces};
use super::text::Screen;
use super::{printable, shell};

/// Names and listings are no wider than `width`.
pub fn lines(block: &Block, width: usize) -> Vec<String> {
    match block {
        Block::Gap => Vec::new(),
        Block::Heading(text) => vec![format!("### {}", prose(text, width))],
        Block::Text(text) | Block::Item(text) => vec![prose(text, width)],
        Block::Verdict(text) => vec![format!("**{}**", prose(text, width))],
        Block::Warning(text) => vec![format!("> {}", prose(text, width))],
        Block::Command(words) => fenced("sh", shell::lines(words, width)),
        Block::Table(table) if matches!(table.kind, Subjects::Names | Subjects::Commands) => {
            table_lines(table, width)
        }
        Block::Table(_) => fenced("text", Screen { width, has_color: false }.lines(block)),
    }
}

fn table_lines(table: &Table, width: usize) -> Vec<String> {
    let line = |cells: &[String]| format!("| {} |", cells.join(" | "));
    let mut headings: Vec<String> = table.headings.iter().map(|&it| it.into()).collect();
    headings.rotate_right(1);
    let row = |row: &Row| {
        let mut name = code(&table.kind.shorten(&printable(&row.subject), width));
        if !row.place.is_empty() {
            name = format!("{name} {}", code(&shortened(&printable(&row.place), width)));
        }
        let mut cells = [&[name][..], &row.figures].concat();
        if let (Tone::Worse | Tone::Better, Some(verdict)) = (row.tone, cells.last_mut()) {
            *verdict = format!("**{verdict}**");
        }
        line(&cells)
    };
    let rule = format!("|:--|{}", "--:|".repeat(headings.len() - 1));
    [line(&headings), rule].into_iter().chain(table.rows.iter().map(row)).collect()
}

/// The fence is longer than any run of backticks inside it.
fn fenced(language: &str, lines: Vec<String>) -> Vec<String> {
    let runs = lines.iter().flat_map(|line| line.split(|it| it != '`')).map(str::len);
    let fence = "`".repeat(runs.max().unwrap_or(0).max(2) + 1);
    [vec![format!("{fence}{language}")], lines, vec![fence]].concat()
}

/// Findings and warnings hold names that nothing marks, so any word that could be markup is code.
fn prose(text: &str, width: usize) -> String {
    let word = |word: &str| {
        let is_markup = word.contains(|it| "\\`*_[]<>|&~$@#".contains(it))
            || word.trim_end_matches(':').contains(':')
            || word.to_ascii_lowercase().contains("www.");
        let (name, comma) = word.split_at(word.trim_end_matches(',').len());
        if is_markup { code(name) + comma } else { word.into() }
    };
    let piece = |(piece, is_quoted): (String, bool)| match is_quoted {
        true => code(&piece),
        false => piece.split(' ').map(word).collect::<Vec<_>>().join(" "),
    };
    // Two code spans that touch would read as one longer mark, and end elsewhere.
    pieces(text, width).map(piece).collect::<String>().replace("``", "` `")
}

/// Marks that could end a code span or a cell, or that a careless renderer would take for HTML, are
/// written as entities.
fn code(text: &str) -> String {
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

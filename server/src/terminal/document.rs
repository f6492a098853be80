//! What a command has to say, before it is laid out as [text](super::text) or
//! [Markdown](super::markdown). Any string in it may hold text from a profile.

use flamewatch_engine::names::{shortened, without_middle};

use super::printable;

/// It cannot be in a quoted name, since that is printable.
const QUOTE_MARK: char = '\u{2}';

pub enum Block {
    /// Sets what follows apart.
    Gap,
    Heading(String),
    Text(String),
    /// One of a list of sentences.
    Item(String),
    /// Text that must not be missed.
    Verdict(String),
    Warning(String),
    /// The words of a shell command.
    Command(Vec<String>),
    Table(Table),
}

/// Figures on the left, and on the right what they are about.
pub struct Table {
    pub kind: Subjects,
    /// The last is the subject's.
    pub headings: Vec<&'static str>,
    /// Columns that speak for themselves, and in a terminal go without their heading.
    pub untitled: &'static [&'static str],
    pub rows: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Subjects {
    Names,
    /// Command lines, whose brackets are no function's.
    Commands,
    /// Names behind the branches of a tree.
    Tree,
    /// Lines of source or assembly.
    Code,
}

#[derive(Default)]
pub struct Row {
    /// These never hold text from a profile.
    pub figures: Vec<String>,
    pub branches: String,
    pub subject: String,
    /// Follows the subject where there is room.
    pub place: String,
    /// Ends the row, whatever else is cut.
    pub suffix: String,
    pub tone: Tone,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tone {
    #[default]
    Plain,
    Faint,
    Hot,
    Worse,
    Better,
}

impl Subjects {
    pub(super) fn shorten(self, subject: &str, most: usize) -> String {
        match self {
            Self::Commands => without_middle(subject, most),
            _ => shortened(subject, most),
        }
    }
}

impl Table {
    pub fn of_names(headings: &[&'static str], rows: impl IntoIterator<Item = Row>) -> Self {
        let rows = rows.into_iter().collect();
        Self { kind: Subjects::Names, headings: headings.into(), untitled: &[], rows }
    }
}

impl Row {
    pub fn new(figures: impl Into<Vec<String>>, subject: &str) -> Self {
        Self { figures: figures.into(), subject: subject.into(), ..Self::default() }
    }
}

/// Marks a name or a path within a sentence, so that it is shortened or set as code as a whole.
pub fn quoted(name: &str) -> String {
    format!("{QUOTE_MARK}{}{QUOTE_MARK}", printable(name))
}

/// A sentence in printable pieces, each with whether it was [`quoted`].
pub(super) fn pieces(sentence: &str, longest_name: usize) -> impl Iterator<Item = (String, bool)> {
    sentence.split(QUOTE_MARK).enumerate().map(move |(nth, piece)| match nth % 2 {
        0 => (printable(piece), false),
        _ => (shortened(&printable(piece), longest_name), true),
    })
}

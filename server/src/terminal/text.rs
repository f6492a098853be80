//! Lays a document out for a terminal of some width.

use anstyle::{AnsiColor, Style};
use flamewatch_engine::names::ELLIPSIS;
use flamewatch_protocol::names::without_arguments;
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

use super::document::{Block, Row, Subjects, Table, Tone, pieces};
use super::{printable, shell};

/// With less room than this beside the figures, subjects get lines of their own.
const LEAST_SUBJECT_WIDTH: usize = 24;
/// A name is cut to less than this only once its library or file has been left out.
const AMPLE_NAME_WIDTH: usize = 40;

#[derive(Clone, Copy)]
pub struct Screen {
    pub width: usize,
    pub has_color: bool,
}

impl Screen {
    pub fn lines(self, block: &Block) -> Vec<String> {
        match block {
            Block::Gap => vec![String::new()],
            Block::Heading(text) | Block::Verdict(text) => self.prose(text, Style::new().bold()),
            Block::Text(text) => self.prose(text, Style::new()),
            Block::Item(text) => {
                let lines = Self { width: self.width - 2, ..self }.prose(text, Style::new());
                let marks = ["- "].into_iter().chain(std::iter::repeat("  "));
                marks.zip(lines).map(|(mark, line)| format!("{mark}{line}")).collect()
            }
            Block::Warning(text) => {
                self.prose(&format!("warning: {text}"), AnsiColor::Yellow.on_default())
            }
            Block::Command(words) => {
                let lines = shell::lines(words, self.width.saturating_sub(4));
                let style = AnsiColor::Cyan.on_default();
                lines.iter().map(|line| format!("    {}", self.paint(line, style))).collect()
            }
            Block::Table(table) => self.table(table),
        }
    }

    fn prose(self, text: &str, style: Style) -> Vec<String> {
        let text: String = pieces(text, self.width).map(|(piece, _)| piece).collect();
        self.wrapped(&text, style)
    }

    fn wrapped(self, text: &str, style: Style) -> Vec<String> {
        let options = Options::new(self.width).word_splitter(WordSplitter::NoHyphenation);
        textwrap::wrap(text, options).iter().map(|line| self.paint(line, style)).collect()
    }

    fn table(self, table: &Table) -> Vec<String> {
        let Some((subject, headings)) = table.headings.split_last() else { return Vec::new() };
        let title = |it: &&str| if table.untitled.contains(it) { "" } else { it }.to_owned();
        let heading = Row::new(headings.iter().map(title).collect::<Vec<_>>(), subject);
        let heading = Row { tone: Tone::Faint, ..heading };
        let is_titled = table.headings.iter().any(|heading| !heading.is_empty());
        let rows = || is_titled.then_some(&heading).into_iter().chain(&table.rows);
        let width_of = |column| {
            rows()
                .filter_map(|row| row.figures.get(column))
                .map(|it: &String| display_width(it))
                .max()
        };
        let widths: Vec<usize> = (0..headings.len()).map(|it| width_of(it).unwrap_or(0)).collect();
        let room = self.width.saturating_sub(widths.iter().map(|width| width + 2).sum());
        let needed = rows().map(|row| display_width(&row.branches) + display_width(&row.subject));
        let is_cramped = room < needed.max().unwrap_or(0).min(LEAST_SUBJECT_WIDTH);

        let mut lines = Vec::new();
        for row in rows() {
            let cell = |(column, &width): (usize, &usize)| {
                format!("{:>width$}  ", row.figures.get(column).map_or("", String::as_str))
            };
            let figures: String = widths.iter().enumerate().map(cell).collect();
            let style = style(row.tone);
            if is_cramped {
                lines.push(self.paint(&subject_of(row, table.kind, self.width), style));
                lines.extend(self.wrapped(figures.trim_end(), style));
            } else {
                let line = figures + &subject_of(row, table.kind, room);
                lines.push(self.paint(line.trim_end(), style));
            }
        }
        lines
    }

    fn paint(self, text: &str, style: Style) -> String {
        if self.has_color { format!("{style}{text}{style:#}") } else { text.into() }
    }
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain => Style::new(),
        Tone::Faint => Style::new().dimmed(),
        Tone::Hot => Style::new().bold(),
        Tone::Worse => AnsiColor::Red.on_default(),
        Tone::Better => AnsiColor::BrightBlue.on_default(),
    }
}

fn subject_of(row: &Row, kind: Subjects, room: usize) -> String {
    if kind == Subjects::Code {
        let code = format!("{}  {}", row.subject.replace('\t', "    "), row.place);
        return fitted(printable(code.trim_end()), room, |code, most| {
            code.chars().take(most.saturating_sub(1)).chain([ELLIPSIS]).collect()
        });
    }
    // Only the innermost branches are drawn where all would leave no room for the name.
    let branches = fitted(row.branches.clone(), room / 2, |all, most| {
        let inner = all.chars().skip(all.chars().count() + 1 - most.max(1));
        [ELLIPSIS].into_iter().chain(inner).collect()
    });
    let room = room.saturating_sub(display_width(&branches) + row.suffix.len());
    let (name, place) = (printable(&row.subject), printable(&row.place));
    let beside_place = room.saturating_sub(display_width(&place) + 2);
    let needed = display_width(&without_arguments(&name)).min(AMPLE_NAME_WIDTH.max(room / 2));
    let has_place = !place.is_empty() && beside_place >= needed;
    let room = if has_place { beside_place } else { room };
    let name = fitted(name, room, |name, most| kind.shorten(name, most));
    let place = if has_place { format!("  {place}") } else { String::new() };
    format!("{branches}{name}{place}{}", row.suffix)
}

/// `cut` counts characters, and some characters take two columns.
fn fitted(text: String, room: usize, cut: impl Fn(&str, usize) -> String) -> String {
    if display_width(&text) <= room {
        return text;
    }
    let mut cuts = (1..=room.min(text.chars().count())).rev().map(|most| cut(&text, most));
    cuts.find(|cut| display_width(cut) <= room).unwrap_or_default()
}

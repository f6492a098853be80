//! A launched program's output as a terminal shows it: runs of text, each in one style.

use avt::{Cell, Color, Pen, Row};
use flamewatch_protocol::control::{TERMINAL_COLUMNS, TERMINAL_ROWS};

const KEPT_LINES: usize = 2000;

pub struct Terminal(avt::Terminal);

/// Colours are CSS, and `None` is the pane's own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Run {
    pub text: String,
    pub color: Option<String>,
    pub background: Option<String>,
    /// Names from the style sheet, such as `bold`.
    pub class: String,
}

impl Default for Terminal {
    fn default() -> Self {
        let (columns, rows) = (TERMINAL_COLUMNS.into(), TERMINAL_ROWS.into());
        let terminal = avt::Terminal::with_scrollback(columns, rows, Some(KEPT_LINES));
        Self(terminal.expect("the size is above zero"))
    }
}

impl Terminal {
    pub fn write(&mut self, text: &str) {
        // Earlier lines would scroll out at once.
        let first = text.rmatch_indices('\n').nth(KEPT_LINES).map_or(0, |(place, _)| place);
        // Old lines are let go only between calls, and one escape code can add hundreds.
        for piece in text[first..].split_inclusive(['\n', '\x1b']) {
            self.0.feed(piece.replace('\n', "\r\n"));
        }
    }

    /// Empty if nothing can be seen. Lines that were only wrapped are whole again.
    pub fn runs(&self) -> Vec<Run> {
        let rows: Vec<&Row> = self.0.screen().all_rows().collect();
        let Some(last) = rows.iter().rposition(|row| !shown_cells(row).is_empty()) else {
            return Vec::new();
        };
        let cursor = rows.len() - usize::from(TERMINAL_ROWS) + self.0.cursor().row;
        let last = last.max(cursor);
        let mut runs: Vec<(Pen, String)> = Vec::new();
        let mut add = |pen: &Pen, letter: char| match runs.last_mut() {
            Some((known, text)) if known == pen => text.push(letter),
            _ => runs.push((*pen, letter.into())),
        };
        for (number, row) in rows[..=last].iter().enumerate() {
            // The second half of a wide letter has no width.
            for cell in shown_cells(row).iter().filter(|cell| cell.width() > 0) {
                add(cell.pen(), cell.char());
            }
            if number < last && !row.wraps_to_next() {
                add(&Pen::default(), '\n');
            }
        }
        runs.into_iter().map(|(pen, text)| styled(&pen, text)).collect()
    }
}

fn shown_cells(row: &Row) -> &[Cell] {
    let is_seen = |cell: &Cell| cell.char() != ' ' || cell.pen().background().is_some();
    match row.cells() {
        cells if row.wraps_to_next() => cells,
        cells => &cells[..cells.iter().rposition(is_seen).map_or(0, |last| last + 1)],
    }
}

fn styled(pen: &Pen, text: String) -> Run {
    let classes = [
        (pen.is_bold(), "bold"),
        (pen.is_faint(), "faint"),
        (pen.is_italic(), "italic"),
        (pen.is_underline(), "underline"),
        (pen.is_inverse(), "inverse"),
    ];
    let classes = classes.into_iter().filter_map(|(is_on, class)| is_on.then_some(class));
    Run {
        text,
        color: pen.foreground().map(css),
        // Only a tint, since the text's colours are chosen for the theme's background.
        background: pen
            .background()
            .map(|it| format!("color-mix(in srgb, {} 25%, transparent)", css(it))),
        class: Vec::from_iter(classes).join(" "),
    }
}

/// The eight named colours are the theme's. Others lean to its text, so that they can be read.
fn css(color: Color) -> String {
    let [red, green, blue] = match color {
        Color::Indexed(index @ ..16) => return format!("var(--terminal-{})", index % 8),
        Color::Indexed(index @ 232..) => [8 + 10 * (index - 232); 3],
        Color::Indexed(index) => {
            [36, 6, 1].map(|step| [0, 95, 135, 175, 215, 255][usize::from((index - 16) / step % 6)])
        }
        Color::RGB(rgb) => [rgb.r, rgb.g, rgb.b],
    };
    format!("color-mix(in srgb, rgb({red} {green} {blue}) 60%, var(--text))")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(pieces: &[&str]) -> Vec<Run> {
        let mut terminal = Terminal::default();
        pieces.iter().for_each(|piece| terminal.write(piece));
        terminal.runs()
    }

    fn text(pieces: &[&str]) -> String {
        runs(pieces).into_iter().map(|run| run.text).collect()
    }

    #[test]
    fn progress_overwrites_itself() {
        assert_eq!(text(&["a\n 10%", "\r100%\nold\n\x1b[A\x1b[Knew 計\n"]), "a\n100%\nnew 計\n");
        assert_eq!(text(&["\x1b]0;a title\x07\x1b[?25l"]), "");
    }

    #[test]
    fn a_colour_may_arrive_in_two_parts() {
        let runs = runs(&["\x1b[1;3", "1merror\x1b[0m: <b>"]);
        let (color, class) = (Some("var(--terminal-1)".into()), "bold".into());
        assert_eq!(runs[0], Run { text: "error".into(), color, class, background: None });
        assert_eq!(runs[1..], [Run { text: ": <b>".into(), ..Run::default() }]);
    }

    #[test]
    fn a_long_line_stays_whole_and_old_lines_go() {
        let line = "word ".repeat(100) + "end\n";
        assert_eq!(text(&[&line]), line);
        let numbers: String = (0..5000).map(|number| format!("{number}\n")).collect();
        let kept = text(&[&numbers, &numbers]);
        assert!(kept.ends_with("\n4998\n4999\n") && (2000..2100).contains(&kept.lines().count()));
    }
}

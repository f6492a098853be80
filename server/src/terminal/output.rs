//! The choice between text, Markdown and JSON.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use console::Term;
use flamewatch_engine::saving::without_arguments;
use flamewatch_profile::Profile;

use super::document::Block;
use super::text::Screen;
use super::{markdown, print};
use crate::failure::Failure;

/// For a pipe or a file, and for Markdown.
const USUAL_WIDTH: usize = 160;
const LEAST_WIDTH: usize = 20;

#[derive(clap::Args, Default)]
pub struct Output {
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
    /// Print Markdown, for a pull request or a job's summary
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
    /// Keep programs' arguments in Markdown, which is otherwise made safe to post
    #[arg(long, requires = "markdown")]
    with_arguments: bool,
    /// Fit lines into this many columns; 0 cuts nothing [default: the terminal's width]
    #[arg(long, value_name = "N", conflicts_with = "json")]
    width: Option<usize>,
}

impl Output {
    /// Markdown is made for other people.
    pub fn leave_out_arguments(&self, profile: &mut Profile) {
        if self.markdown && !self.with_arguments {
            *profile = without_arguments(profile);
        }
    }

    /// As Markdown if that was asked for, and else as text.
    pub fn print(&self, document: &[Block]) -> Result<(), Failure> {
        if !self.markdown {
            let screen = self.screen(&Term::stdout(), AutoStream::choice(&io::stdout()));
            return print(|out| write_text(document, screen, out));
        }
        let blocks = document.iter().map(|block| markdown::lines(block, self.width()));
        let blocks = blocks.filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
        print(|out| writeln!(out, "{}", blocks.collect::<Vec<_>>().join("\n\n")))
    }

    /// As text on standard error, in one write.
    pub fn note(&self, document: &[Block]) {
        let screen = self.screen(&Term::stderr(), AutoStream::choice(&io::stderr()));
        let mut text = Vec::new();
        _ = write_text(document, screen, &mut text).and_then(|()| io::stderr().write_all(&text));
    }

    /// Of what [`Self::print`] writes.
    pub fn width(&self) -> usize {
        match self.json || self.markdown {
            true => usable(self.width),
            false => self.screen(&Term::stdout(), ColorChoice::Never).width,
        }
    }

    fn screen(&self, terminal: &Term, color: ColorChoice) -> Screen {
        let given = || std::env::var("COLUMNS").ok()?.parse().ok().filter(|&width| width > 0);
        let measured = || Some(usize::from(terminal.size_checked()?.1));
        let width = usable(self.width.or_else(given).or_else(measured));
        Screen { width, has_color: color != ColorChoice::Never }
    }
}

fn usable(width: Option<usize>) -> usize {
    match width {
        None => USUAL_WIDTH,
        Some(0) => usize::MAX,
        Some(width) => width.max(LEAST_WIDTH),
    }
}

fn write_text(document: &[Block], screen: Screen, out: &mut dyn Write) -> io::Result<()> {
    let blocks = document.iter().skip_while(|block| matches!(block, Block::Gap));
    blocks.flat_map(|block| screen.lines(block)).try_for_each(|line| writeln!(out, "{line}"))
}

//! The output of the launched program that the page follows.

use flamewatch_protocol::control::ProfileId;

use crate::terminal::{Run, Terminal};

#[derive(Default)]
pub struct Output {
    /// The recording that launched the program.
    program: Option<ProfileId>,
    terminal: Terminal,
    runs: Vec<Run>,
}

impl Output {
    pub(super) fn receive(&mut self, program: Option<ProfileId>, text: &str, reset: bool) {
        if reset {
            *self = Self { program, ..Self::default() };
        }
        self.terminal.write(text);
        self.runs = self.terminal.runs();
    }

    /// Empty while the page follows another program.
    pub fn runs_of(&self, program: ProfileId) -> &[Run] {
        if self.program == Some(program) { &self.runs } else { &[] }
    }
}

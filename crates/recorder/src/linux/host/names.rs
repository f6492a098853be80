//! The thread that reads debug information, so that the pump never waits for it.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use flamewatch_assemble::{Answer, Lookup};
use flamewatch_symbols::Names;

use crate::linux::spawn;

/// Long enough for look-ups in debug information that is already loaded.
const BRIEF_WAIT: Duration = Duration::from_millis(10);

pub(super) struct NamesThread {
    /// They are sent in batches, since waking the thread costs more than most look-ups.
    unsent: Vec<Lookup>,
    lookups: Sender<Vec<Lookup>>,
    answers: Receiver<Vec<Answer>>,
    received: Vec<Answer>,
    batches_due: usize,
}

impl NamesThread {
    pub fn start(symbol_dirs: Vec<PathBuf>) -> Self {
        let ((lookups, asked), (answer, answers)) = (channel::<Vec<Lookup>>(), channel());
        let run = move |lookup: Lookup| {
            let kallsyms = |_: &str| std::fs::read_to_string("/proc/kallsyms").ok();
            lookup.run(|binary| Names::load(binary, &symbol_dirs), kallsyms)
        };
        let serve = move || {
            asked
                .iter()
                .try_for_each(|batch| answer.send(batch.into_iter().map(&run).collect()).ok())
        };
        // Without the thread, frames keep their placeholders and addresses.
        spawn("names", serve).ok();
        Self { unsent: Vec::new(), lookups, answers, received: Vec::new(), batches_due: 0 }
    }

    pub fn ask(&mut self, lookup: Lookup) {
        self.unsent.push(lookup);
    }

    pub fn wait_briefly(&mut self) {
        self.receive_within(BRIEF_WAIT);
    }

    pub fn take_answers(&mut self, wait: bool) -> Vec<Answer> {
        self.receive_within(if wait { Duration::MAX } else { Duration::ZERO });
        std::mem::take(&mut self.received)
    }

    fn receive_within(&mut self, limit: Duration) {
        if !self.unsent.is_empty() {
            self.batches_due +=
                usize::from(self.lookups.send(std::mem::take(&mut self.unsent)).is_ok());
        }
        let start = Instant::now();
        while self.batches_due > 0 {
            match self.answers.recv_timeout(limit.saturating_sub(start.elapsed())) {
                Ok(answers) => {
                    self.received.extend(answers);
                    self.batches_due -= 1;
                }
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => self.batches_due = 0,
            }
        }
    }
}

//! What every connected page is told. Publishing never waits for a page.

use flamewatch_protocol::control::Push;
use tokio::sync::{broadcast, watch};

/// A client that falls this far behind is told the whole state afresh.
const BACKLOG: usize = 256;
/// How much of a launched program's output is kept.
const TRANSCRIPT_BYTES: usize = 128 << 10;

pub struct Broadcast {
    pushes: broadcast::Sender<Push>,
    pub transcript: watch::Sender<Transcript>,
}

impl Default for Broadcast {
    fn default() -> Self {
        Self { pushes: broadcast::Sender::new(BACKLOG), transcript: watch::Sender::default() }
    }
}

impl Broadcast {
    pub fn publish(&self, push: Push) {
        // It fails only while no page is open.
        _ = self.pushes.send(push);
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Push> {
        self.pushes.subscribe()
    }
}

/// The end of what the last launched program wrote.
#[derive(Default)]
pub struct Transcript {
    text: String,
    /// Rises whenever `text` changes other than by growing.
    edition: u64,
}

/// How much of a [`Transcript`] one client has.
#[derive(Default)]
pub struct TranscriptCursor {
    edition: Option<u64>,
    length: usize,
}

impl Transcript {
    pub fn clear(&mut self) {
        self.text.clear();
        self.edition += 1;
    }

    pub fn append(&mut self, text: &str) {
        self.text.push_str(text);
        if self.text.len() > 2 * TRANSCRIPT_BYTES {
            self.text.drain(..self.text.ceil_char_boundary(self.text.len() - TRANSCRIPT_BYTES));
            self.edition += 1;
        }
    }

    /// What brings a client up to date, if it is not.
    pub fn since(&self, cursor: &mut TranscriptCursor) -> Option<Push> {
        let reset = cursor.edition != Some(self.edition);
        let text = &self.text[if reset { 0 } else { cursor.length }..];
        *cursor = TranscriptCursor { edition: Some(self.edition), length: self.text.len() };
        (reset || !text.is_empty()).then(|| Push::Output { text: text.into(), reset })
    }
}

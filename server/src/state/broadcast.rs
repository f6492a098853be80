//! What every connected page is told. Publishing never waits for a page.

use flamewatch_protocol::control::Push;
use tokio::sync::{broadcast, watch};

use super::transcripts::Transcripts;

/// A client that falls this far behind is told the whole state afresh.
const BACKLOG: usize = 256;

pub struct Broadcast {
    pushes: broadcast::Sender<Push>,
    pub transcripts: watch::Sender<Transcripts>,
}

impl Default for Broadcast {
    fn default() -> Self {
        Self { pushes: broadcast::Sender::new(BACKLOG), transcripts: watch::Sender::default() }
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

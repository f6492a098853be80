//! What launched programs wrote. Each is known by the recording that launched it.

use std::collections::HashMap;

use flamewatch_protocol::control::{ProfileId, Push};

/// How much of a program's output is kept.
const KEPT_BYTES: usize = 128 << 10;

#[derive(Default)]
pub struct Transcripts {
    by_program: HashMap<ProfileId, Transcript>,
    /// The last start's program. A client follows it, unless it has asked for another.
    pub latest: Option<ProfileId>,
}

#[derive(Default)]
struct Transcript {
    text: String,
    /// Rises whenever `text` changes other than by growing.
    edition: u64,
}

/// Which transcript one client follows, and how much of it the client has.
#[derive(Default)]
pub struct TranscriptCursor {
    wanted: Option<ProfileId>,
    /// The program and the edition.
    sent: Option<(Option<ProfileId>, u64)>,
    length: usize,
}

impl TranscriptCursor {
    pub fn of(program: ProfileId) -> Self {
        Self { wanted: Some(program), ..Self::default() }
    }
}

impl Transcripts {
    pub fn append(&mut self, program: ProfileId, more: &str) {
        let Transcript { text, edition } = self.by_program.entry(program).or_default();
        text.push_str(more);
        if text.len() > 2 * KEPT_BYTES {
            text.drain(..text.ceil_char_boundary(text.len() - KEPT_BYTES));
            *edition += 1;
        }
    }

    pub fn retain(&mut self, is_kept: impl Fn(ProfileId) -> bool) {
        self.by_program.retain(|&program, _| is_kept(program));
    }

    /// What brings a client up to date, if it is not.
    pub fn since(&self, cursor: &mut TranscriptCursor) -> Option<Push> {
        let profile = cursor.wanted.or(self.latest);
        let transcript = profile.and_then(|program| self.by_program.get(&program));
        let (whole, edition) = transcript.map_or(("", 0), |it| (&it.text, it.edition));
        let reset = cursor.sent.replace((profile, edition)) != Some((profile, edition));
        let known = std::mem::replace(&mut cursor.length, whole.len());
        let text = whole.get(if reset { 0 } else { known }..).unwrap_or_default();
        (reset || !text.is_empty()).then(|| Push::Output { text: text.into(), reset, profile })
    }
}

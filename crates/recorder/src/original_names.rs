//! Gives a recording's bundled JavaScript its original names. Maps are read on a thread of their
//! own, so a large one delays those names and nothing else.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use flamewatch_assemble::{Assembler, Host};
use flamewatch_profile::FrameId;
use flamewatch_source_maps::{Generated, Original, Reader, SourceMaps};
use hashbrown::HashMap;

use crate::linux::spawn;

/// Long enough for look-ups in maps that are already loaded.
const BRIEF_WAIT: Duration = Duration::from_millis(10);

type Answers = Vec<(Generated, Option<Original>)>;

pub(crate) struct OriginalNames {
    questions: Sender<Vec<Generated>>,
    answers: Receiver<Answers>,
    thread: JoinHandle<SourceMaps>,
    batches_due: usize,
    known: HashMap<Generated, Lookup>,
    /// The frames that have been looked at, and the revision that their ids belong to.
    seen: (usize, u64),
    waiting: Vec<(FrameId, Generated)>,
}

enum Lookup {
    Asked,
    Answered(Option<Original>),
}

impl OriginalNames {
    pub fn start(reader: Reader) -> Option<Self> {
        let ((questions, asked), (answer, answers)) = (channel::<Vec<Generated>>(), channel());
        let serve = move || {
            let mut maps = SourceMaps::new(reader);
            for batch in asked {
                let originals = maps.originals(&batch);
                _ = answer.send(batch.into_iter().zip(originals).collect());
            }
            maps
        };
        let (thread, known) = (spawn("source-maps", serve).ok()?, HashMap::new());
        Some(Self {
            questions,
            answers,
            thread,
            batches_due: 0,
            known,
            seen: (0, 0),
            waiting: vec![],
        })
    }

    pub fn is_waiting(&self) -> bool {
        self.batches_due > 0
    }

    pub fn update(&mut self, assembler: &mut Assembler<impl Host>) {
        self.rename(assembler, BRIEF_WAIT);
    }

    pub fn finish(mut self, assembler: &mut Assembler<impl Host>) {
        self.rename(assembler, Duration::MAX);
        drop(self.questions);
        if let Ok(maps) = self.thread.join() {
            maps.warn(assembler.builder());
        }
    }

    fn rename(&mut self, assembler: &mut Assembler<impl Host>, patience: Duration) {
        let profile = assembler.builder().profile();
        // A ring's compaction gives every frame a new id.
        if self.seen.1 != profile.revision {
            (self.seen.0, self.waiting) = (0, Vec::new());
        }
        let mut batch = Vec::new();
        for id in (self.seen.0..profile.frames.len()).map(FrameId::new) {
            let Some(generated) = Generated::of(profile, id) else { continue };
            self.known.entry(generated.clone()).or_insert_with(|| {
                batch.push(generated.clone());
                Lookup::Asked
            });
            self.waiting.push((id, generated));
        }
        self.ask(batch, patience);
        self.waiting.retain(|(id, generated)| {
            let Some(Lookup::Answered(original)) = self.known.get(generated) else { return true };
            if let Some(original) = original {
                let frame = original.frame(assembler.builder(), *id);
                assembler.rename_frame(*id, frame);
            }
            false
        });
        let profile = assembler.builder().profile();
        self.seen = (profile.frames.len(), profile.revision);
    }

    fn ask(&mut self, batch: Vec<Generated>, patience: Duration) {
        if !batch.is_empty() && self.questions.send(batch).is_ok() {
            self.batches_due += 1;
        }
        let start = Instant::now();
        while self.batches_due > 0
            && let Ok(answers) = self.answers.recv_timeout(patience.saturating_sub(start.elapsed()))
        {
            self.known.extend(answers.into_iter().map(|(key, it)| (key, Lookup::Answered(it))));
            self.batches_due -= 1;
        }
    }
}

//! What earlier samples of each thread showed. A thread goes by its first Python frame.

use hashbrown::HashMap;

use crate::Merged;
use crate::capture::CapturedFrame;

const MOST_THREADS: usize = 4096;

#[derive(Clone, Debug, Default)]
pub(in crate::python) struct History(HashMap<Identity, Earlier>);

/// The addresses of a frame and of its instructions.
type Identity = (u64, u64);

#[derive(Clone, Debug, Default)]
struct Earlier {
    /// The native frames outside the first Python frame.
    callers: Option<Vec<u64>>,
    /// Of the last capture while it ran.
    stack: Vec<Identity>,
}

impl History {
    pub fn note_callers(&mut self, root: &CapturedFrame, callers: &[Merged<'_>]) {
        let addresses = callers.iter().filter_map(|frame| match frame {
            Merged::Native(address) => Some(*address),
            Merged::Named(_) => None,
        });
        self.entry(root).callers = Some(addresses.collect());
    }

    pub fn callers_of(&self, root: &CapturedFrame) -> Option<&[u64]> {
        self.0.get(&identity(root))?.callers.as_deref()
    }

    pub fn note_stack(&mut self, frames: &[CapturedFrame]) {
        if let Some(root) = frames.first() {
            self.entry(root).stack = frames.iter().map(identity).collect();
        }
    }

    /// How many of these outer frames the last noted stack has too.
    pub fn shared_depth(&self, frames: &[CapturedFrame]) -> Option<usize> {
        let earlier = &self.0.get(&identity(frames.first()?))?.stack;
        let shared = frames.iter().zip(earlier).take_while(|(now, then)| identity(now) == **then);
        (!earlier.is_empty()).then(|| shared.count())
    }

    fn entry(&mut self, root: &CapturedFrame) -> &mut Earlier {
        if self.0.len() == MOST_THREADS {
            self.0.clear();
        }
        self.0.entry(identity(root)).or_default()
    }
}

fn identity(frame: &CapturedFrame) -> Identity {
    (frame.address, frame.bytecode.start)
}

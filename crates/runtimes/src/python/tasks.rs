//! Names the asyncio task that a thread runs.
//!
//! From 3.14 the thread's state points to it, and a section of `_asyncio` says where. Before, it is
//! the owner of the callback that asyncio's own loop is running. The thread may have moved on to
//! another task by then, so a task counts only if its coroutine is among the captured frames.

use hashbrown::HashMap;

use super::objects::{LONG_SUBCLASS, Objects, UNICODE_SUBCLASS};
use crate::Image;
use crate::capture::CapturedFrame;
use crate::memory::Fields;

/// In every version a task has its coroutine among this many words, and its name in the next.
const TASK_WORDS: u64 = 24;
/// From 3.11 a coroutine holds its frame, which starts within this many bytes.
const COROUTINE_HEAD: u64 = 128;
/// A class's slots lie in the order of their names, and only `_args` comes before `_callback`.
const HANDLE_CALLBACK: u64 = 8;
const MOST_TASKS: usize = 1 << 14;

#[derive(Default)]
pub(super) struct Tasks {
    /// By the frame of each task's coroutine, the address of the task's pointer to the coroutine.
    known: HashMap<u64, u64>,
}

/// Where a thread's state has its running task, if this binary says.
pub(super) fn offset_in(image: &Image<'_>) -> Option<u64> {
    image.bytes(image.section(".AsyncioDebug")?)?.u64_at(88)
}

impl Tasks {
    /// `running` is what the thread's state pointed to, where it has such a field.
    pub fn name(
        &mut self,
        objects: Objects<'_>,
        running: Option<u64>,
        frames: &[CapturedFrame],
    ) -> Option<String> {
        let mut fields = frames.iter().rev().filter_map(|frame| self.known.get(&frame.address));
        let known = fields.find_map(|&field| {
            let words = objects.words(field, 2)?;
            frame_of(objects, words[0], frames).and_then(|_| text_of(objects, words[1]))
        });
        known.or_else(|| match running {
            Some(task) => self.learn(objects, task, frames),
            // A wrapper for a step has its task first, and a bound method second.
            None => objects
                .words(callback(objects, frames)?.wrapping_add(objects.layout.header), 2)?
                .into_iter()
                .find_map(|task| self.learn(objects, task, frames)),
        })
    }

    fn learn(
        &mut self,
        objects: Objects<'_>,
        task: u64,
        frames: &[CapturedFrame],
    ) -> Option<String> {
        let words = objects.words(Some(task).filter(|&task| task != 0)?, TASK_WORDS)?;
        let (offset, frame, name) =
            (0..).step_by(8).zip(words.windows(2)).find_map(|(at, pair)| {
                let frame = frame_of(objects, pair[0], frames)?;
                objects.is_type_named(objects.type_of(pair[0])?, b"coroutine\0").then_some(())?;
                Some((at, frame, text_of(objects, pair[1])?))
            })?;
        if self.known.len() == MOST_TASKS {
            self.known.clear();
        }
        self.known.insert(frame, task.wrapping_add(offset));
        Some(name)
    }
}

fn callback(objects: Objects<'_>, frames: &[CapturedFrame]) -> Option<u64> {
    let run = frames.iter().rfind(|frame| frame.runs("/asyncio/events.py", "_run"))?;
    objects.body(objects.first_variable(run.address)?, HANDLE_CALLBACK)
}

/// The address of the one among `frames` that belongs to this coroutine.
fn frame_of(objects: Objects<'_>, coroutine: u64, frames: &[CapturedFrame]) -> Option<u64> {
    let places = match objects.layout.minor {
        _ if coroutine == 0 => return None,
        ..11 => objects.body(coroutine, 0).map(|frame| frame..=frame)?,
        _ => coroutine..=coroutine.saturating_add(COROUTINE_HEAD),
    };
    frames.iter().map(|frame| frame.address).find(|address| places.contains(address))
}

fn text_of(objects: Objects<'_>, name: u64) -> Option<String> {
    let flags = objects.type_flags(objects.type_of(name)?)?;
    if flags & LONG_SUBCLASS != 0 {
        // A task without a name has only its number, until somebody asks. This is its low digit.
        return Some(format!("Task-{}", objects.body(name, 8)? as u32));
    }
    objects.string(name).filter(|_| flags & UNICODE_SUBCLASS != 0)
}

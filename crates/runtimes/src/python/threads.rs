//! Finds the interpreter's state for a thread of the kernel, and the thread's name.

use std::ops::Range;

use hashbrown::HashMap;

use super::objects::Objects;
use super::walk::{Chain, Walker};
use crate::Lock;
use crate::memory::Fields;

const NEXT_THREAD: u64 = 8;
const MOST_INTERPRETERS: usize = 256;
const MOST_THREADS: usize = 1 << 14;
/// The size of `_gil_runtime_state`, which holds the mutexes and conditions that threads wait on.
const GIL_BYTES: u64 = 208;
/// Where its `last_holder` is, which `locked` follows. A free-threaded build has one word more first.
const GIL_HOLDER: u64 = 8;
/// A thread's name is read again after this many of its stacks.
const NAME_LASTS: u32 = 128;
/// Where glibc and musl keep the kernel's id in what a `pthread_t` points to.
const TID_OFFSETS: [u64; 2] =
    if cfg!(target_arch = "aarch64") { [0xd0, 0x20] } else { [0x2d0, 0x30] };

#[derive(Default)]
pub(super) struct Threads {
    /// By the kernel's id, as the process sees it.
    states: HashMap<u32, ThreadState>,
    gils: Vec<Range<u64>>,
}

#[derive(Default)]
pub(super) struct ThreadState {
    /// Of its `PyThreadState`.
    pub address: u64,
    pthread: u64,
    walker: Walker,
    name: Option<String>,
    stacks: u32,
}

impl Threads {
    pub fn get(&mut self, id: u32) -> Option<&mut ThreadState> {
        self.states.get_mut(&id)
    }

    pub fn is_gil(&self, address: u64) -> bool {
        self.gils.iter().any(|gil| gil.contains(&address))
    }

    pub fn gil_at(&self, objects: Objects<'_>, address: u64) -> Option<Lock> {
        let (layout, gil) = (objects.layout, self.gils.iter().find(|it| it.contains(&address))?);
        let owner = || {
            let offset = GIL_HOLDER + if layout.is_free_threaded() { 8 } else { 0 };
            let fields = objects.memory.bytes(gil.start.wrapping_add(offset), 12)?;
            let state = fields.u64_at(0).filter(|_| fields.u32_at(8) == Some(1))?;
            owner_of(objects, &objects.memory.bytes(state, layout.thread_id as usize + 16)?)
        };
        Some(Lock { address: gil.start, name: Some("the GIL"), owner: owner() })
    }

    /// Looks through the interpreters' lists for a state of this thread that has frames. It can
    /// have others: one in each interpreter, and one that it has made for a thread yet to start.
    pub fn search(&mut self, objects: Objects<'_>, runtime: u64, id: u32) -> Option<()> {
        let layout = objects.layout;
        if self.states.len() >= MOST_THREADS {
            self.states.clear();
        }
        let (mut interpreter, mut steps) = (objects.field(runtime, layout.interpreters_head)?, 0);
        for _ in 0..MOST_INTERPRETERS {
            let gil = match layout.minor {
                ..12 => runtime.wrapping_add(layout.gil),
                _ => objects.field(interpreter, layout.gil)?,
            };
            if !self.is_gil(gil) && self.gils.len() < MOST_INTERPRETERS {
                self.gils.push(gil..gil.saturating_add(GIL_BYTES));
            }
            let mut address = objects.field(interpreter, layout.threads_head)?;
            while address != 0 && steps < MOST_THREADS {
                let head = objects.memory.bytes(address, layout.thread_id as usize + 16)?;
                let pthread = head.u64_at(layout.thread_id)?;
                let mut state = ThreadState { address, pthread, ..ThreadState::default() };
                let owner = owner_of(objects, &head);
                if owner == Some(id) && state.walk(objects).is_none_or(|it| !it.frames.is_empty()) {
                    self.states.insert(id, state);
                    return Some(());
                }
                owner.map(|owner| self.states.entry(owner).or_insert(state));
                (address, steps) = (head.u64_at(NEXT_THREAD)?, steps + 1);
            }
            interpreter =
                objects.field(interpreter, layout.next_interpreter).filter(|&it| it != 0)?;
        }
        None
    }
}

impl ThreadState {
    pub fn walk(&mut self, objects: Objects<'_>) -> Option<Chain> {
        self.walker.walk(objects, (self.address, self.pthread))
    }

    /// `frame` runs `Thread._bootstrap`, so its first variable is the thread's object.
    pub fn name(&mut self, objects: Objects<'_>, frame: u64) -> Option<String> {
        if self.stacks.is_multiple_of(NAME_LASTS) || self.stacks.is_power_of_two() {
            let name = objects.first_variable(frame).and_then(|it| objects.attribute(it, "_name"));
            self.name = name.and_then(|name| objects.string(name)).or(self.name.take());
        }
        self.stacks = self.stacks.wrapping_add(1);
        self.name.clone()
    }
}

/// The kernel's id for the thread whose state starts with `head`.
fn owner_of(objects: Objects<'_>, head: &[u8]) -> Option<u32> {
    match objects.layout.minor {
        ..12 => id_of(objects, head.u64_at(objects.layout.thread_id)?),
        _ => head.u32_at(objects.layout.thread_id + 8),
    }
}

fn id_of(objects: Objects<'_>, pthread: u64) -> Option<u32> {
    // musl's starts with itself, and then has two links of a ring. On x86-64, glibc's has itself in
    // the first word and the third.
    let is_itself: Vec<bool> = objects.words(pthread, 4)?.iter().map(|&it| it == pthread).collect();
    let is_musl = is_itself[0] && (!is_itself[2] || is_itself[3] || is_itself[1]);
    objects.memory.u32(pthread.wrapping_add(TID_OFFSETS[usize::from(is_musl)]))
}

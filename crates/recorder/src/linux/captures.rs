//! Asks a process's runtime for the frames that a sample's copy of the stack does not hold.
//!
//! That cannot wait for the assembler, so the threads that sample follow the mappings themselves.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use flamewatch_assemble::{Event, FileId, Kind, Map, UserStack};
use flamewatch_profile::{State, Time};
use flamewatch_runtimes::{Capture, Image, Lag, Lock, Runtimes, Thread};
use flamewatch_symbols::{Memory, Registers};
use hashbrown::{HashMap, HashSet};

use super::host::mapped_binary;
use super::memory::ProcessMemory;
use super::{MILLISECOND, mutexes, now, proc};

/// A capture that comes later than this says as little of its sample as one after a wait.
const LONGEST_LAG: Time = 100 * MILLISECOND;
/// After this many samples in a row that needed no capture, samples may wait in their rings again.
const PATIENCE: u32 = 2000;
const MOST_REMEMBERED: usize = 4096;

/// The runtimes of one program in one process.
#[derive(Default)]
pub(super) struct Program {
    runtimes: Runtimes,
    /// Where the mappings start that have been looked at. The first was the program's own.
    seen: Vec<u64>,
    folder: String,
    /// Whether its threads have other ids for it than for us.
    has_own_ids: Option<bool>,
    ids: HashMap<u32, u32>,
}

/// Those of all recorded processes, for the sampler and the watcher.
#[derive(Default)]
pub(crate) struct Captures(Mutex<Programs>);

#[derive(Default)]
struct Programs {
    by_pid: HashMap<u32, Program>,
    /// The programs that hold no runtime, so that a build does not open its compiler each time.
    plain: HashSet<(String, FileId)>,
    samples_since_capture: u32,
}

impl Program {
    /// Says whether the mapping was opened.
    pub fn notice(&mut self, tid: u32, map: &Map) -> bool {
        let (path, is_program) = (map.file_path(), self.seen.is_empty());
        if !path.starts_with('/')
            || !(is_program || Runtimes::is_captured_library(path))
            || self.seen.contains(&map.start)
        {
            return false;
        }
        self.seen.push(map.start);
        let Some(located) = mapped_binary(tid, map, &[]) else { return false };
        let place = (map.start..map.end, map.offset);
        if let Some(image) = Image::mapped(&located.binary, path, place, is_program)
            && self.runtimes.notice(&image)
        {
            let folder = std::fs::read_link(format!("/proc/{tid}/cwd")).unwrap_or_default();
            self.folder = folder.to_string_lossy().into();
        }
        true
    }

    pub fn capture(
        &mut self,
        tid: u32,
        (registers, bytes): (&Registers, &[u8]),
        is_still: bool,
        futex: Option<u64>,
    ) -> Option<Capture> {
        self.runtimes.needs_captures().then_some(())?;
        let (id, stack) = (self.id_of(tid)?, Memory { start: registers.sp, bytes });
        let thread = Thread { id, pc: registers.pc, stack, is_still, futex, folder: &self.folder };
        self.runtimes
            .iter_mut()
            .find_map(|runtime| runtime.capture(&ProcessMemory { tid }, &thread))
    }

    /// Whether a thread that is stopped holds the lock at `address`.
    pub fn holds(&mut self, tid: u32, address: u64) -> bool {
        let lock = self.runtime_lock(tid, address).or_else(|| mutexes::at(tid, address));
        lock.and_then(|lock| lock.owner).is_some_and(|owner| self.id_of(tid) == Some(owner))
    }

    fn runtime_lock(&mut self, tid: u32, address: u64) -> Option<Lock> {
        self.runtimes.iter_mut().find_map(|it| it.lock_at(&ProcessMemory { tid }, address))
    }

    fn forked(&self) -> Self {
        let (seen, folder) = (self.seen.clone(), self.folder.clone());
        Self { runtimes: self.runtimes.forked(), seen, folder, ..Self::default() }
    }

    /// The id that the thread has in its own pid namespace.
    fn id_of(&mut self, tid: u32) -> Option<u32> {
        if self.has_own_ids == Some(false) {
            return Some(tid);
        }
        if let Some(&id) = self.ids.get(&tid) {
            return Some(id);
        }
        let status = proc::Status::of(tid)?;
        let id = status.last_number("NSpid").unwrap_or(tid);
        self.has_own_ids = Some(status.field("NSpid").is_some_and(|ids| ids.contains('\t')));
        if self.ids.len() == MOST_REMEMBERED {
            self.ids.clear();
        }
        self.ids.insert(tid, id);
        Some(id)
    }
}

impl Captures {
    /// Follows the processes and their mappings. It must see each event once.
    pub fn notice(&self, events: &[Event]) {
        let is_wanted = |event: &&Event| match event.kind {
            Kind::Fork { .. } | Kind::Exit => event.pid == event.tid,
            _ => matches!(event.kind, Kind::Exec(_) | Kind::Map(_) | Kind::Maps(_)),
        };
        // They come ring by ring.
        let mut events: Vec<&Event> = events.iter().filter(is_wanted).collect();
        events.sort_by_key(|event| event.time);
        for &Event { pid, tid, ref kind, .. } in events {
            let programs = &mut *self.lock();
            match kind {
                Kind::Fork { parent_pid, .. } => {
                    let child = programs.by_pid.get(parent_pid).map(Program::forked);
                    // Attaching may have found the child already, and in another program.
                    programs.by_pid.entry(pid).or_insert(child.unwrap_or_default());
                }
                Kind::Map(map) => programs.map(pid, tid, map),
                Kind::Maps(maps) => maps.iter().for_each(|map| programs.map(pid, tid, map)),
                _ => drop(programs.by_pid.remove(&pid)),
            }
        }
    }

    /// For samples that have just come from running threads. Those of one thread share a capture,
    /// so a sampler that has fallen behind catches up. Says whether any needed one.
    pub fn add_to(&self, events: &mut [Event]) -> bool {
        let programs = &mut *self.lock();
        let is_captured =
            |pid: &u32| programs.by_pid.get(pid).is_some_and(|it| it.runtimes.needs_captures());
        let mut samples = Vec::new();
        for Event { time, pid, tid, kind } in events {
            match kind {
                Kind::Sample(sample) if is_captured(pid) => {
                    samples.push((*time, *pid, *tid, sample))
                }
                Kind::Sample(_) => {
                    programs.samples_since_capture =
                        programs.samples_since_capture.saturating_add(1);
                }
                _ => {}
            }
        }
        samples.sort_by_key(|sample| std::cmp::Reverse(sample.0));
        let (mut captures, oldest) = (HashMap::new(), now() - LONGEST_LAG);
        for (time, pid, tid, sample) in samples {
            let Some(UserStack { registers, bytes }) = &sample.user else { continue };
            let capture = captures.entry(tid).or_insert_with(|| {
                let program = programs.by_pid.get_mut(&pid)?;
                program.capture(tid, (registers, bytes), false, None).map(Arc::new)
            });
            let lag = if time < oldest { Lag::Waited } else { Lag::Ran };
            let lag = if sample.weight.is_memory() { Lag::RanFromEvent } else { lag };
            sample.capture = capture.clone().zip(Some(lag));
            programs.samples_since_capture = 0;
        }
        !captures.is_empty()
    }

    pub fn of_blocked(
        &self,
        pid: u32,
        tid: u32,
        user: &UserStack,
        futex: Option<u64>,
    ) -> Option<Capture> {
        self.lock().by_pid.get_mut(&pid)?.capture(tid, (&user.registers, &user.bytes), true, futex)
    }

    /// The lock that the futex at `address` belongs to, if that names its holder.
    pub fn lock_at(&self, pid: u32, tid: u32, address: u64) -> Option<Lock> {
        let own = self.lock().by_pid.get_mut(&pid).and_then(|it| it.runtime_lock(tid, address));
        own.or_else(|| mutexes::at(tid, address))
    }

    /// Whether each sample should wake the sampler, which slows the sampled thread a little.
    pub fn are_urgent(&self) -> bool {
        let programs = self.lock();
        programs.samples_since_capture < PATIENCE
            && programs.by_pid.values().any(|program| program.runtimes.needs_captures())
    }

    fn lock(&self) -> MutexGuard<'_, Programs> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Marks the captures of threads that have begun a wait since their sample. The events must hold
/// every switch up to the end of the captures.
pub(super) fn mark_waits(events: &mut [Event]) {
    let mut last_waits = HashMap::new();
    for event in events.iter().filter(|it| matches!(it.kind, Kind::Switch(State::Blocked))) {
        let last = last_waits.entry(event.tid).or_insert(event.time);
        *last = event.time.max(*last);
    }
    for Event { time, tid, kind, .. } in events {
        if let Kind::Sample(sample) = kind
            && let Some((_, lag @ Lag::Ran)) = &mut sample.capture
            && last_waits.get(tid).is_some_and(|wait| *time < *wait)
        {
            *lag = Lag::Waited;
        }
    }
}

impl std::fmt::Debug for Captures {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Captures").finish_non_exhaustive()
    }
}

impl Programs {
    fn map(&mut self, pid: u32, tid: u32, map: &Map) {
        let program = self.by_pid.entry(pid).or_default();
        let key = program.seen.is_empty().then(|| (map.path.clone(), map.file.clone()));
        if key.as_ref().is_some_and(|key| self.plain.contains(key)) {
            return program.seen.push(map.start);
        }
        if !program.notice(tid, map) {
            return;
        }
        if program.runtimes.needs_captures() {
            self.samples_since_capture = 0;
        } else if self.plain.len() < MOST_REMEMBERED {
            self.plain.extend(key);
        }
    }
}

//! What an assembler asks of the machine that it runs on.

use std::ops::Range;

use flamewatch_profile::{Builder, FunctionKind, Library, Time};
use flamewatch_runtimes::Memory;
use flamewatch_symbols::{Arch, JitTable, Located};

use crate::{Answer, Found, Lookup, Map, Residency};

/// A recording's host reads `/proc` and looks names up on another thread. An import's host
/// distrusts the paths that it is given, and answers at once.
pub trait Host {
    fn arch(&self) -> Arch;

    /// The binary that thread `tid` has mapped, if that very build can be found.
    fn binary(&self, tid: u32, map: &Map) -> Option<Located>;

    /// Runs the look-up now, or gives its answer later through [`Self::take_answers`].
    fn look_up(&mut self, lookup: Lookup) -> Option<Answer>;

    /// The answers that have come since the last call. With `wait`, all that are still due.
    fn take_answers(&mut self, _wait: bool) -> Vec<Answer> {
        Vec::new()
    }

    /// A thread as it is now, if it lives.
    fn thread(&self, _pid: u32, _tid: u32) -> Option<Found> {
        None
    }

    /// The executable mappings of a thread's process, as they are now.
    fn maps(&self, _tid: u32) -> Vec<Map> {
        Vec::new()
    }

    /// The memory of a thread's process, as it is now. Without it, no runtime is read.
    fn memory(&self, _tid: u32) -> Option<Box<dyn Memory>> {
        None
    }

    /// On the events' clock. It says which samples a read of that memory comes after.
    fn now(&self) -> Time {
        Time::MIN
    }

    /// Which pages of a thread's process are in memory now, in the regions that start at these.
    fn residency(&self, _tid: u32, _first_pages: &[u64]) -> Option<Residency> {
        None
    }

    /// A walk needed this memory. The host may send copies of it with the thread's next samples.
    fn ask_for_stack(&mut self, _tid: u32, _addresses: Range<u64>) {}

    /// The process may name its generated code in this file.
    fn follow_jit_file(&mut self, process: JitProcess, file: JitFile<'_>, table: &mut JitTable);

    /// Adds to `table` at least what the followed files said up to `time`.
    fn read_jit_files(&mut self, process: JitProcess, time: Time, table: &mut JitTable);

    /// Reads them for the last time. It is called for every process that ends.
    fn close_jit_files(&mut self, process: JitProcess, table: &mut JitTable);

    /// The cure for a gap depends on who recorded, so the host words the warning.
    fn warn(&mut self, builder: &mut Builder, gap: Gap<'_>);
}

#[derive(Clone, Copy, Debug)]
pub struct JitProcess {
    pub pid: u32,
    /// Any of its threads.
    pub tid: u32,
    pub born: Time,
    /// Of generated code whose name does not show it.
    pub language: FunctionKind,
}

#[derive(Clone, Copy, Debug)]
pub enum JitFile<'a> {
    /// `/tmp/perf-PID.map`.
    PerfMap,
    /// With its path.
    Jitdump(&'a str),
}

/// Something that a stack lacks.
#[derive(Clone, Copy, Debug)]
pub enum Gap<'a> {
    /// Reported once for each binary in which an address falls.
    Binary(&'a Library),
    /// Reported once.
    KernelSymbols,
    /// Reported for each sample.
    Root,
}

//! Applies a program's annotations, at the times when it made them.

mod annotation;
mod code;
mod labels;
mod pauses;

use flamewatch_annotate::channel::USAGE;
use flamewatch_profile::{
    CounterId, FunctionKind, Lane, Marker, Point, ProcessId, Slice, StackId, Time,
};
use hashbrown::HashMap;

pub use self::annotation::{Annotation, Label, NamedCode};
use self::code::LoadedCode;
pub(super) use self::labels::Context;
pub(super) use self::pauses::PauseState;
use crate::rows::Rows;
use crate::{Assembler, Host, Trouble};

const MOST_COUNTERS: usize = 256;
const MOST_ASYNC_ROWS: usize = 1024;

/// What one process's annotations have left in force.
#[derive(Default)]
pub(super) struct Annotations {
    pub code: LoadedCode,
    pub pause_state: PauseState,
    counters: HashMap<String, CounterId>,
    phase_start: Time,
    phases: u64,
}

impl Annotations {
    /// For a forked child.
    pub fn inherited(&self, now: Time) -> Self {
        Self {
            code: self.code.clone(),
            pause_state: self.pause_state,
            phase_start: now,
            ..Self::default()
        }
    }

    pub fn start_program(&mut self, now: Time) {
        *self = Self { pause_state: self.pause_state, phase_start: now, ..Self::default() };
    }

    /// After a compaction. The program's counters are those with no unit.
    pub fn find_counters(
        &mut self,
        ids: &HashMap<(ProcessId, &str), CounterId>,
        row: Option<ProcessId>,
    ) {
        self.counters.retain(|name, id| {
            row.and_then(|row| ids.get(&(row, name.as_str()))).map(|&new| *id = new).is_some()
        });
    }
}

impl<H: Host> Assembler<H> {
    pub(super) fn annotate(&mut self, pid: u32, tid: u32, annotation: Annotation) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let annotations = &mut process.annotations;
        if annotations.pause_state == PauseState::Ended {
            return;
        }
        // The program gives the tid itself, and may be wrong.
        let is_own = process.tids.contains(&tid);
        let caller = if is_own { tid } else { process.tids.first().copied().unwrap_or(pid) };
        match annotation {
            Annotation::Load(code) => {
                let is_kept = annotations.code.load(code);
                Trouble::TooMuchCode.report(&mut self.rows.builder, (!is_kept).into());
            }
            Annotation::Unload(address) => annotations.code.unload(address),
            Annotation::UnloadAll => annotations.code = LoadedCode::default(),
            Annotation::Pause(paused) => self.pause_process(pid, caller, paused),
            Annotation::PauseThread(target, paused) => {
                self.pause_thread(pid, caller, target, paused)
            }
            Annotation::Pauses { process, threads } => self.restore_pauses(pid, process, &threads),
            Annotation::End => self.end_process(pid, caller),
            Annotation::Phase(name, usage) => self.end_phase(pid, caller, name, &usage),
            Annotation::Counter(name, value) => self.count(pid, name, value),
            _ if !is_own => {}
            Annotation::Marker(name) if self.is_recording(tid) => self.mark(tid, &name, ""),
            Annotation::AsyncSlice(label, start) if self.is_recording(tid) => {
                self.add_async_slice(tid, &label, start, "");
            }
            other => {
                let Some(thread) = self.threads.get_mut(&tid) else { return };
                thread.context.apply(&mut self.rows, other);
                thread.ledger.set_labels(thread.context.place(&mut self.rows.builder));
            }
        }
    }

    /// A new thread's first annotation has the filters applied to it at once.
    pub(crate) fn is_recording(&mut self, tid: u32) -> bool {
        self.filter_new_thread(tid);
        !self.rows.is_paused() && self.threads.get(&tid).is_some_and(|it| it.ledger.is_recorded())
    }

    fn mark(&mut self, tid: u32, name: &str, args: &str) {
        let Some(row) = self.row_of(tid) else { return };
        let (time, builder) = (self.rows.now(), &mut self.rows.builder);
        let (frame, args) =
            (builder.named_frame(name, FunctionKind::Label, None), builder.string(args));
        builder.thread(row).markers.push(Marker { time, frame, args });
    }

    fn end_phase(&mut self, pid: u32, tid: u32, name: String, usage: &[u64]) {
        let Some(Annotations { phase_start, phases, .. }) =
            self.processes.get_mut(&pid).map(|p| &mut p.annotations)
        else {
            return;
        };
        *phases += 1;
        let name = if name.is_empty() { format!("Phase {phases}") } else { name };
        let start = std::mem::replace(phase_start, self.rows.now());
        let members: Vec<_> =
            USAGE.iter().zip(usage).map(|(key, n)| format!("\"{key}\":{n}")).collect();
        let args = format!("{{{}}}", members.join(","));
        self.mark(tid, &name, &args);
        self.add_async_slice(tid, &Label { name, category: None }, start, &args);
    }

    /// It ends now, and takes the first row that has been free since its start.
    fn add_async_slice(&mut self, tid: u32, label: &Label, start: Time, args: &str) {
        let Some(thread) = self.row_of(tid) else { return };
        let (end, builder) = (self.rows.now(), &mut self.rows.builder);
        let start = start.max(builder.profile().meta.origin).min(end);
        let (stack, args) = (label.below(builder, StackId::ROOT), builder.string(args));
        let rows = &mut builder.thread(thread).lanes[Lane::Async as usize];
        let free = rows.iter().position(|row| row.last().is_none_or(|last| last.end <= start));
        let row = free.unwrap_or(rows.len());
        if row == MOST_ASYNC_ROWS {
            return Trouble::TooManyAsyncSlices.report(builder, 1);
        }
        rows.resize_with(rows.len().max(row + 1), Default::default);
        rows[row].push(Slice { start, end, stack, args, unfinished: false });
    }

    fn count(&mut self, pid: u32, name: String, value: f64) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let is_recording =
            !self.rows.is_paused() && process.annotations.pause_state == PauseState::Running;
        let Some(row) = process.row.filter(|_| is_recording) else { return };
        let (time, Rows { builder, .. }) = (self.rows.now(), &mut self.rows);
        let counters = &mut process.annotations.counters;
        if counters.len() == MOST_COUNTERS && !counters.contains_key(&name) {
            return Trouble::TooManyCounters.report(builder, 1);
        }
        let id =
            *counters.entry(name).or_insert_with_key(|name| builder.add_counter(row, name, ""));
        builder.counter(id).points.push(Point { time, value });
    }
}

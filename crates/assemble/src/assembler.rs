//! The state that events change, and the handling of each kind of event.

use std::collections::BTreeMap;

use flamewatch_profile::{
    Builder, FunctionKind, Marker, Metric, Point, Profile, State, StringId, Time,
};
use hashbrown::HashMap;

use crate::annotations::PauseState;
use crate::retention::Retention;
use crate::rows::Rows;
use crate::stacks::Stacks;
use crate::tasks::{Process, Thread};
use crate::{
    BlockedStack, Buffer, Event, Host, Kind, LoadedLibrary, MILLISECOND, Options, Sample, Settling,
    Trouble,
};

/// The least time between two rows that only say that some thread is still blocked.
const IDLE_ROW_GAP: Time = 2 * MILLISECOND;
const COUNTERS: [(&str, &str); 2] = [("CPU", "percent"), ("Memory", Metric::BYTES)];

pub struct Assembler<H> {
    pub host: H,
    pub(crate) options: Options,
    pub(crate) rows: Rows,
    retention: Retention,
    pub(crate) stacks: Stacks,
    /// The live ones, by pid and by tid.
    pub(crate) processes: HashMap<u32, Process>,
    pub(crate) threads: HashMap<u32, Thread>,
    /// In lower case.
    pub(crate) filters: Vec<String>,
    /// Changes to the list of libraries that are not published yet. `None` is a removal.
    pub(crate) library_news: HashMap<u32, Option<Vec<LoadedLibrary>>>,
    lost_task_records: bool,
    pub(crate) paused_by_owner: bool,
    /// It began paused, and nobody has paused or resumed since.
    pub(crate) awaits_program: bool,
    pub(crate) started_by_program: bool,
}

impl<H: Host> Assembler<H> {
    pub fn new(options: Options, host: H) -> Self {
        Self {
            host,
            rows: Rows::new(&options),
            retention: Retention::new(&options),
            stacks: Stacks::new(&options),
            processes: HashMap::new(),
            threads: HashMap::new(),
            filters: options.thread_filters.iter().map(|filter| filter.to_lowercase()).collect(),
            library_news: HashMap::new(),
            lost_task_records: false,
            paused_by_owner: options.starts_paused,
            awaits_program: options.awaits_program,
            started_by_program: false,
            options,
        }
    }

    /// For the metrics, tags, facts and warnings that a source adds itself.
    pub fn builder(&mut self) -> &mut Builder {
        &mut self.rows.builder
    }

    pub fn apply(&mut self, Event { time, pid, tid, kind }: Event) {
        self.rows.advance(time);
        // A file's rows are sorted at its end. A recording's are in order as they come.
        let (time, pid) = match self.options.is_live() {
            true => (self.rows.now(), pid),
            false => (time, self.introduce(pid, tid, &kind)),
        };
        let changes_threads = matches!(kind, Kind::Fork { .. } | Kind::Exec(_) | Kind::Exit);
        match kind {
            Kind::Found(found) => self.found(pid, tid, *found),
            Kind::Fork { parent_pid, parent_tid } => self.fork(pid, tid, parent_pid, parent_tid),
            Kind::Exec(name) => self.exec(pid, name),
            Kind::Rename(name) => self.rename(tid, name),
            Kind::Exit => self.exit(pid, tid),
            Kind::Map(map) => self.map(pid, tid, &[*map], false),
            Kind::Maps(maps) => self.map(pid, tid, &maps, true),
            Kind::KernelMap(map) => self.stacks.kernel.map(&map),
            Kind::Switch(state) => self.switch(tid, state),
            Kind::Sample(sample) => self.sample(time, pid, tid, &sample),
            Kind::Unsampled { cpu } => {
                if let Some(thread) = self.threads.get_mut(&tid) {
                    thread.ledger.add_unsampled(&mut self.rows, cpu);
                }
            }
            Kind::Blocked(stack) => self.blocked(tid, *stack),
            Kind::Usage { cpu_percent, resident_bytes } => {
                self.usage(pid, [cpu_percent, resident_bytes]);
            }
            Kind::Pause => self.pause_by_owner(true),
            Kind::Resume => self.pause_by_owner(false),
            Kind::Annotation(annotation) => self.annotate(pid, tid, *annotation),
            Kind::Marker(name) => self.marker(time, pid, tid, &name),
            Kind::Trouble(trouble, count) => {
                self.lost_task_records |= trouble == Trouble::LostTaskRecords;
                trouble.report(&mut self.rows.builder, count);
            }
        }
        if changes_threads {
            self.update_pause();
        }
    }

    /// Brings the rows up to `time`, and lets go of what the ring no longer holds.
    pub fn settle(&mut self, time: Time, settling: Settling) {
        self.rows.advance(time);
        if std::mem::take(&mut self.lost_task_records) {
            self.read_tasks_again();
        }
        self.select_unnamed_threads();
        self.settle_threads(settling);
        self.threads.values().for_each(|thread| thread.context.stretch(&mut self.rows));
        for process in self.processes.values_mut() {
            process.generated.name_late(&mut self.rows);
        }
        self.stacks.modules.close_unused();
        self.retention.trim(&mut self.rows);
        if self.retention.wants_compaction(self.rows.builder.profile()) {
            self.compact();
        }
    }

    pub fn finish(&mut self, time: Time) {
        self.rows.advance(time);
        let mut pids: Vec<u32> = self.processes.keys().copied().collect();
        pids.sort_unstable();
        pids.into_iter().for_each(|pid| self.remove_process(pid));
        // These processes have not really exited.
        self.library_news.retain(|_, news| news.is_some());
        self.retention.trim(&mut self.rows);
        self.stacks.frames.take_answers(&mut self.rows, &mut self.host, true);
    }

    /// Ends the assembly of a file.
    pub fn into_parts(mut self) -> (Builder, H) {
        self.finish(self.rows.now());
        (self.rows.builder, self.host)
    }

    /// Names the frames whose look-ups the host has answered since the last call.
    pub fn take_names(&mut self) {
        self.stacks.frames.take_answers(&mut self.rows, &mut self.host, false);
    }

    pub fn is_waiting_for_names(&self) -> bool {
        self.stacks.frames.is_waiting()
    }

    /// A name in a perf map is only timed by when it was read.
    pub fn follows_generated_code(&self) -> bool {
        self.processes.values().any(|process| !process.generated.table.is_empty())
    }

    pub fn snapshot(&mut self) -> Profile {
        self.rows.snapshot()
    }

    pub fn buffer(&self) -> Buffer {
        self.retention.buffer(&self.rows)
    }

    pub fn is_live(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    /// Each pid that has rows, with one of its live threads.
    pub fn live_processes(&self) -> Vec<(u32, u32)> {
        let shown = self.processes.iter().filter(|(_, process)| process.row.is_some());
        shown.filter_map(|(&pid, process)| Some((pid, *process.tids.first()?))).collect()
    }

    pub fn update_libraries(&mut self, libraries: &mut BTreeMap<u32, Vec<LoadedLibrary>>) {
        for (pid, news) in self.library_news.drain() {
            match news {
                Some(loaded) => libraries.insert(pid, loaded),
                None => libraries.remove(&pid),
            };
        }
        for (&pid, process) in &mut self.processes {
            if std::mem::take(&mut process.libraries_changed) {
                libraries.insert(pid, process.space.libraries(pid));
            }
        }
    }

    pub(crate) fn settle_threads(&mut self, settling: Settling) {
        let blocked = self.threads.values().filter(|thread| thread.ledger.is_blocked()).count();
        let idle_period = IDLE_ROW_GAP * blocked as Time;
        for thread in self.threads.values_mut() {
            thread.ledger.settle(&mut self.rows, settling, idle_period);
        }
    }

    fn switch(&mut self, tid: u32, state: State) {
        let is_shown = self.rows.timing.states || !self.options.is_live();
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| is_shown) {
            thread.ledger.switch(&mut self.rows, Some(state));
        }
    }

    fn sample(&mut self, time: Time, pid: u32, tid: u32, sample: &Sample) {
        if self.threads.get(&tid).is_none_or(|thread| !thread.ledger.is_recorded()) {
            self.adopt(pid, tid);
        }
        let (Some(thread), Some(process)) =
            (self.threads.get_mut(&tid), self.processes.get_mut(&pid))
        else {
            return;
        };
        if self.rows.timing.states {
            thread.ledger.switch(&mut self.rows, Some(State::Running { cpu: sample.cpu }));
        }
        if thread.ledger.is_recorded() && !self.rows.is_paused() {
            let (rows, host) = (&mut self.rows, &mut self.host);
            process.generated.catch_up(host, tid, time);
            let stack = self.stacks.intern(rows, host, process, thread.context.root(), sample);
            thread.ledger.sample(rows, stack, time, &sample.weight);
            process.samples += 1;
        }
    }

    fn blocked(&mut self, tid: u32, BlockedStack { user, read, previous_read }: BlockedStack) {
        if let Some(thread) = self.threads.get_mut(&tid)
            && let Some(process) = self.processes.get_mut(&thread.pid)
            && thread.ledger.needs_stack_read_at(read)
        {
            if user.is_none() {
                return thread.ledger.miss(read - previous_read);
            }
            let (rows, host) = (&mut self.rows, &mut self.host);
            process.generated.catch_up(host, tid, rows.now());
            let sample = Sample { user, ..Sample::default() };
            let stack = self.stacks.intern(rows, host, process, thread.context.root(), &sample);
            thread.ledger.catch(stack, previous_read);
        }
    }

    fn usage(&mut self, pid: u32, values: [f64; 2]) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let is_recording =
            !self.rows.is_paused() && process.annotations.pause_state == PauseState::Running;
        let Some(row) = process.row.filter(|_| is_recording) else { return };
        let (time, builder) = (self.rows.now(), &mut self.rows.builder);
        let counters = process.counters.get_or_insert_with(|| {
            COUNTERS.map(|(name, unit)| builder.add_counter(row, name, unit))
        });
        for (&counter, value) in counters.iter().zip(values) {
            builder.counter(counter).points.push(Point { time, value });
        }
    }

    /// Without a pid, it goes on the first target's main thread.
    fn marker(&mut self, time: Time, pid: u32, tid: u32, name: &str) {
        let rank = |(&tid, thread): (&u32, &Thread)| {
            (Some(&thread.pid) != self.options.roots.first(), tid != thread.pid, tid)
        };
        let first = || self.threads.iter().map(rank).min().map(|(_, _, tid)| tid);
        let tid = if pid == 0 { first() } else { Some(tid) };
        let Some(row) = tid.and_then(|tid| self.row_of(tid)) else { return };
        let builder = &mut self.rows.builder;
        let frame = builder.named_frame(name, FunctionKind::Label, None);
        builder.thread(row).markers.push(Marker { time, frame, args: StringId::EMPTY });
    }

    /// Rebuilds the tables from the rows that are left, and renews every id that points into them.
    fn compact(&mut self) {
        let in_use = self.threads.values().filter_map(|thread| thread.row).collect();
        let (old, moved) = self.retention.compact(&mut self.rows.builder, &in_use);
        let builder = &mut self.rows.builder;
        self.stacks.frames.relocate(builder);
        self.processes.values_mut().for_each(|process| process.generated.relocate(builder));
        builder.absorb_stacks(
            &old,
            self.threads.values_mut().filter_map(|it| it.ledger.stack.as_mut()),
        );
        let mut process_rows = HashMap::new();
        for thread in self.threads.values_mut() {
            thread.row = thread.row.map(|row| moved[&row]);
            thread.ledger.relocate(thread.row);
            thread.context.relocate(builder, thread.row);
            thread.ledger.tags = thread.context.tags(builder);
            process_rows.extend(thread.row.map(|row| (thread.pid, builder.profile()[row].process)));
        }
        // A program may give its own counters the names of ours, but never a unit.
        let [programs, counters]: [HashMap<_, _>; 2] = [true, false].map(|is_programs| {
            let all = builder.profile().counters.iter().enumerate();
            all.filter(|(_, c)| c.unit.is_empty() == is_programs)
                .map(|(id, c)| {
                    ((c.process, c.name.as_str()), flamewatch_profile::CounterId::new(id))
                })
                .collect()
        });
        for (pid, process) in &mut self.processes {
            process.row = process_rows.get(pid).copied();
            process.annotations.find_counters(&programs, process.row);
            let [cpu, memory] =
                COUNTERS.map(|(name, _)| counters.get(&(process.row?, name)).copied());
            process.counters = cpu.zip(memory).map(Into::into);
        }
    }
}

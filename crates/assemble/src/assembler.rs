//! The state that events change, and the handling of each kind of event.

use std::collections::BTreeMap;

use flamewatch_profile::{
    Builder, Frame, FrameId, FunctionKind, Marker, Metric, Point, Profile, State, StringId,
    ThreadId, Time,
};
use hashbrown::HashMap;

use crate::annotations::PauseState;
use crate::blame::RunningHolders;
use crate::captured::with_task;
use crate::cpu_clocks::Account;
use crate::ledger::Cause;
use crate::memory::Memory;
use crate::retention::Retention;
use crate::rows::Rows;
use crate::stacks::Stacks;
use crate::tasks::{Process, Thread};
use crate::wakers::Wakers;
use crate::{
    Buffer, Event, Host, Kind, LoadedLibrary, MILLISECOND, Options, Sample, Settling, Timing,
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
    pub(crate) memory: Memory,
    pub(crate) stacks: Stacks,
    pub(crate) holders: RunningHolders,
    pub(crate) wakers: Option<Wakers>,
    /// The live ones, by pid and by tid.
    pub(crate) processes: HashMap<u32, Process>,
    pub(crate) threads: HashMap<u32, Thread>,
    /// In lower case.
    pub(crate) filters: Vec<String>,
    /// Changes to the list of libraries that are not published yet. `None` is a removal.
    pub(crate) library_news: HashMap<u32, Option<Vec<LoadedLibrary>>>,
    lost_task_records: bool,
    /// By CPU, the tid that was last seen to start running there.
    on_cpus: Vec<Option<u32>>,
    /// When those threads are next checked for missed samples.
    next_check: Time,
    /// Of the target and all its descendants.
    pub(crate) family: Account,
    /// The target's main thread, which outlasts it.
    pub(crate) target_row: Option<ThreadId>,
    /// A pause or a filter has left some time out.
    pub(crate) has_skipped_time: bool,
    /// Processes other than the one target had used CPU time before they were found.
    pub(crate) has_older_processes: bool,
    pub(crate) paused_by_owner: bool,
    /// It began paused, and nobody has paused or resumed since.
    pub(crate) awaits_program: bool,
    pub(crate) started_by_program: bool,
}

impl<H: Host> Assembler<H> {
    pub fn new(options: Options, host: H) -> Self {
        let mut rows = Rows::new(&options);
        Self {
            host,
            memory: Memory::new(&options, &mut rows.builder),
            rows,
            retention: Retention::new(&options),
            stacks: Stacks::new(&options),
            holders: RunningHolders::default(),
            wakers: options.has_wakes.then(Wakers::default),
            processes: HashMap::new(),
            threads: HashMap::new(),
            filters: options.thread_filters.iter().map(|filter| filter.to_lowercase()).collect(),
            library_news: HashMap::new(),
            lost_task_records: false,
            on_cpus: Vec::new(),
            next_check: options.meta.origin,
            family: if options.starts_in_exec { Account::from_birth() } else { Account::default() },
            target_row: None,
            has_skipped_time: options.starts_paused,
            has_older_processes: false,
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
        self.advance(time);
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
            Kind::Sample(sample) if sample.weight.is_memory() => {
                self.sample_memory(time, pid, tid, &sample);
            }
            Kind::OwnAllocator => self.memory.hide_heap(pid),
            Kind::Free { id, share_left } => self.memory.free(&mut self.rows, id, share_left),
            Kind::Sample(sample) => self.sample(time, pid, tid, &sample),
            Kind::StackCopy(copy) => self.stacks.add_copy(tid, *copy, time),
            Kind::Unsampled { cpu } => {
                if let Some(thread) = self.threads.get_mut(&tid) {
                    thread.ledger.add_unsampled(&mut self.rows, cpu);
                }
            }
            Kind::Blocked(stack) => _ = self.blocked(tid, *stack),
            Kind::Awake(read) => {
                if let Some(thread) = self.threads.get_mut(&tid) {
                    thread.ledger.note_awake_at(&self.rows, read);
                }
            }
            Kind::Wake(wake) => _ = self.wake(pid, tid, *wake),
            Kind::MissingWakesUntil(end) => {
                self.wakers.iter_mut().for_each(|it| it.miss_until(end))
            }
            Kind::FineSampling(period) => self.rows.fine_period = period,
            Kind::LosingSamplesUntil(end) => self.rows.lost_until = self.rows.lost_until.max(end),
            Kind::ProcessClock(clock) => self.read_process_clock(pid, clock),
            Kind::FamilyClock(clock) => self.read_family_clock(clock),
            Kind::Usage { since, cpu_percent, resident_bytes } => {
                self.usage(pid, [(since, cpu_percent), (time, resident_bytes)]);
            }
            Kind::Pause => self.pause_by_owner(true),
            Kind::Resume => self.pause_by_owner(false),
            Kind::Annotation(annotation) => self.annotate(pid, tid, *annotation),
            Kind::Call(call) => self.add_call(tid, *call),
            Kind::Marker(name) => self.marker(time, pid, tid, &name),
            Kind::NewDebugFile(build_id) => {
                for module in self.stacks.modules.of_build(&build_id) {
                    self.stacks.frames.name_again(&mut self.rows, &mut self.host, module);
                }
            }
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
        self.advance(time);
        if std::mem::take(&mut self.lost_task_records) {
            self.read_tasks_again();
        }
        self.select_unnamed_threads();
        self.read_titles();
        self.settle_threads(settling);
        self.settle_memory();
        self.threads.values().for_each(|thread| thread.context.stretch(&mut self.rows));
        for process in self.processes.values_mut() {
            process.generated.name_late(&mut self.rows);
        }
        self.holders.forget_old(time, |tid| self.threads.contains_key(&tid));
        let blocked_since = |tid| Some(self.threads.get(&tid)?.ledger.blocked_since());
        self.wakers.iter_mut().for_each(|wakers| wakers.forget_old(time, blocked_since));
        self.stacks.modules.close_unused();
        self.stacks.forget_old_copies(time);
        if settling == Settling::Due {
            self.retention.trim_extra_rows(&mut self.rows, self.threads.len());
        }
        self.rows.warn_of_hidden_kernel();
        self.retention.trim(&mut self.rows);
        if self.retention.wants_compaction(self.rows.builder.profile()) {
            self.compact();
        }
    }

    pub fn finish(&mut self, time: Time) {
        self.advance(time);
        self.rows.is_closing_ring = self.options.entries.is_some();
        self.memory.finish(&mut self.rows);
        let mut pids: Vec<u32> = self.processes.keys().copied().collect();
        pids.sort_unstable();
        pids.into_iter().for_each(|pid| self.remove_process(pid));
        // These processes have not really exited.
        self.library_news.retain(|_, news| news.is_some());
        self.rows.warn_of_hidden_kernel();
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

    /// For a name that the source finds out itself.
    pub fn rename_frame(&mut self, id: FrameId, frame: Frame) {
        self.rows.rename_frame(id, frame);
    }

    pub fn is_waiting_for_names(&self) -> bool {
        self.stacks.frames.is_waiting()
    }

    /// A name in a perf map is only timed by when it was read, and a JVM names nothing once it is gone.
    pub fn follows_generated_code(&self) -> bool {
        self.processes.values().any(|process| {
            !process.generated.table.is_empty() || process.runtimes.has_managed_code()
        })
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

    /// Says whether reading blocked threads more often would help, as seen since the last call.
    pub fn take_wish_for_more_reads(&mut self) -> bool {
        std::mem::take(&mut self.rows.has_mixed_waits)
    }

    /// Steps through the time in between, so that missed samples get rows at their own times.
    fn advance(&mut self, time: Time) {
        let Timing { interval, states, exact, timed_samples, .. } = self.rows.timing;
        while states && exact && timed_samples && self.next_check < time {
            self.rows.advance(self.next_check);
            let mut is_busy = false;
            for (cpu, tid) in (0..).zip(&mut self.on_cpus) {
                let thread = tid.and_then(|tid| self.threads.get_mut(&tid));
                match thread.filter(|thread| thread.ledger.is_running_on(cpu)) {
                    Some(thread) => thread.ledger.check_for_missed_sample(&mut self.rows),
                    None => *tid = None,
                }
                is_busy |= tid.is_some();
            }
            self.next_check = if is_busy { self.next_check } else { time } + interval;
        }
        self.rows.advance(time);
    }

    pub(crate) fn settle_threads(&mut self, settling: Settling) {
        let blocked = self.threads.values().filter(|thread| thread.ledger.is_blocked()).count();
        let idle_period = IDLE_ROW_GAP * blocked as Time;
        self.rows.is_closing_ring = settling == Settling::Final && self.options.entries.is_some();
        for thread in self.threads.values_mut() {
            thread.ledger.settle(&mut self.rows, settling, idle_period);
        }
        self.rows.is_closing_ring = false;
    }

    pub(crate) fn switch(&mut self, tid: u32, state: State) {
        if let State::Running { cpu } = state
            && cpu != State::UNKNOWN_CPU
        {
            self.on_cpus.resize(self.on_cpus.len().max(usize::from(cpu) + 1), None);
            self.on_cpus[usize::from(cpu)] = Some(tid);
        }
        let is_shown = self.rows.timing.states || !self.options.is_live();
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| is_shown) {
            if thread.ledger.is_blocked() {
                self.holders.note_wake(tid, self.rows.now());
            }
            thread.ledger.switch(&mut self.rows, Some(state));
        }
    }

    fn sample(&mut self, time: Time, pid: u32, tid: u32, sample: &Sample) {
        if self.threads.get(&tid).is_none_or(|thread| !thread.ledger.is_recorded()) {
            self.adopt(pid, tid);
        }
        let capture = sample.capture.as_ref().map(|(capture, _)| &**capture);
        self.take_thread_name(tid, sample.user.as_ref(), capture);
        if self.rows.timing.states {
            self.switch(tid, State::Running { cpu: sample.cpu });
        }
        let (Some(thread), Some(process)) =
            (self.threads.get_mut(&tid), self.processes.get_mut(&pid))
        else {
            return;
        };
        if thread.ledger.takes(&self.rows, &sample.weight) {
            let (rows, host) = (&mut self.rows, &mut self.host);
            process.generated.catch_up(host, tid, time);
            let stack =
                self.stacks.intern(rows, host, process, (tid, thread.context.root()), sample);
            let tags = with_task(&mut rows.builder, thread.ledger.tags(), sample);
            thread.ledger.sample(rows, (stack, tags), time, &sample.weight);
            process.samples += 1;
            if let Some(holder) = thread.row.map(|thread| Cause { thread, place: (stack, tags) }) {
                sample
                    .held_locks
                    .iter()
                    .for_each(|&it| self.holders.note_holding((pid, it), holder));
            }
        }
    }

    /// Each value comes with the time from which it holds.
    fn usage(&mut self, pid: u32, values: [(Time, f64); 2]) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let is_recording =
            !self.rows.is_paused() && process.annotations.pause_state == PauseState::Running;
        let Some(row) = process.row.filter(|_| is_recording) else { return };
        let builder = &mut self.rows.builder;
        let resumed = builder.paused().last().map_or(self.options.meta.origin, |span| span.end);
        let counters = process.counters.iter_mut().zip(COUNTERS);
        for ((counter, (name, unit)), (time, value)) in counters.zip(values) {
            let counter = *counter.get_or_insert_with(|| builder.add_counter(row, name, unit));
            let points = &mut builder.counter(counter).points;
            let time = time.max(points.last().map_or(resumed, |last| last.time.max(resumed)));
            points.push(Point { time, value });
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
        let in_use = self
            .threads
            .values()
            .filter_map(|thread| thread.row)
            .chain(self.threads.values().flat_map(|thread| thread.ledger.blamed_threads()))
            .chain(self.target_row)
            .chain(self.memory.threads())
            .collect();
        let (old, moved) = self.retention.compact(&mut self.rows.builder, &in_use);
        let builder = &mut self.rows.builder;
        self.stacks.relocate(builder);
        self.holders = RunningHolders::default();
        self.wakers.iter_mut().for_each(|wakers| wakers.relocate(builder, &old));
        self.memory.relocate(builder, &old, &moved);
        self.processes.values_mut().for_each(|process| process.generated.relocate(builder));
        self.target_row = self.target_row.map(|row| moved[&row]);
        let places = self.threads.values_mut().flat_map(|thread| thread.ledger.places_mut());
        let (stacks, tag_sets): (Vec<_>, Vec<_>) =
            places.map(|(stack, tags)| (stack, tags)).unzip();
        builder.absorb_stacks(&old, stacks.into_iter());
        for tags in tag_sets {
            *tags = builder.absorb_tags(&old, *tags);
        }
        let mut process_rows = HashMap::new();
        for thread in self.threads.values_mut() {
            thread.row = thread.row.map(|row| moved[&row]);
            thread.ledger.relocate(thread.row, &moved);
            thread.context.relocate(builder, thread.row);
            thread.ledger.set_labels(thread.context.place(builder));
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
            process.counters =
                COUNTERS.map(|(name, _)| counters.get(&(process.row?, name)).copied());
        }
    }
}

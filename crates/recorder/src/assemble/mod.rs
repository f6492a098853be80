//! Turns events, in time order, into the rows of a profile.

mod address_space;
mod annotations;
mod frames;
mod jit_files;
mod ledger;
mod modules;
mod retention;
mod rows;
mod stacks;
mod tasks;

use std::collections::BTreeMap;
use std::sync::Arc;

use flamewatch_profile::{FunctionKind, Marker, Metric, Point, Profile, State, StringId, Time};
use hashbrown::HashMap;

use self::annotations::Steering;
pub(crate) use self::ledger::Settling;
use self::modules::Modules;
use self::retention::Retention;
use self::rows::Rows;
use self::stacks::Stacks;
use self::tasks::{Process, Thread};
use crate::event::{BlockedStack, Event, Kind, Sample};
use crate::linux::MILLISECOND;
use crate::plan::Plan;
use crate::trouble::Trouble;
use crate::{Buffer, LoadedLibrary};

/// The least time between two rows that only say that some thread is still blocked.
const IDLE_ROW_GAP: Time = 2 * MILLISECOND;
const COUNTERS: [(&str, &str); 2] = [("CPU", "percent"), ("Memory", Metric::BYTES)];

pub(crate) struct Assembler {
    plan: Arc<Plan>,
    rows: Rows,
    retention: Retention,
    modules: Modules,
    stacks: Stacks,
    /// The live ones, by pid and by tid.
    processes: HashMap<u32, Process>,
    threads: HashMap<u32, Thread>,
    /// In lower case.
    filters: Vec<String>,
    /// Changes to the list of libraries that are not published yet. `None` is a removal.
    library_news: HashMap<u32, Option<Vec<LoadedLibrary>>>,
    lost_task_records: bool,
    paused_by_owner: bool,
    /// It began paused, and nobody has paused or resumed since.
    awaits_program: bool,
    started_by_program: bool,
}

impl Assembler {
    pub fn new(plan: Arc<Plan>, origin: Time) -> Self {
        let mut rows = Rows::new(&plan, origin);
        if let Some(limit) = &plan.fallback {
            rows.builder.warn("ptrace_sampler", 1, || limit.to_string());
        }
        Self {
            rows,
            retention: Retention::new(&plan.settings),
            modules: Modules::new(&plan.settings.symbol_dirs),
            stacks: Stacks::new(&plan),
            processes: HashMap::new(),
            threads: HashMap::new(),
            filters: plan.settings.threads.iter().map(|filter| filter.to_lowercase()).collect(),
            library_news: HashMap::new(),
            lost_task_records: false,
            paused_by_owner: plan.starts_paused(),
            awaits_program: plan.awaits_program(),
            started_by_program: false,
            plan,
        }
    }

    pub fn apply(&mut self, Event { time, pid, tid, kind }: Event) {
        self.rows.advance(time);
        let changes_threads = matches!(kind, Kind::Fork { .. } | Kind::Exec(_) | Kind::Exit);
        match kind {
            Kind::Found(found) => self.found(pid, tid, *found),
            Kind::Fork { parent_pid, parent_tid } => self.fork(pid, tid, parent_pid, parent_tid),
            Kind::Exec(name) => self.exec(pid, name),
            Kind::Rename(name) => self.rename(tid, name),
            Kind::Exit => self.exit(pid, tid),
            Kind::Map(map) => self.map(pid, tid, &[*map], false),
            Kind::Maps(maps) => self.map(pid, tid, &maps, true),
            Kind::Switch(state) => self.switch(tid, state),
            Kind::Sample(sample) => self.sample(pid, tid, &sample),
            Kind::Blocked(stack) => self.blocked(tid, &stack),
            Kind::Usage { cpu_percent, resident_bytes } => {
                self.usage(pid, [cpu_percent, resident_bytes]);
            }
            Kind::Pause => self.pause_by_owner(true),
            Kind::Resume => self.pause_by_owner(false),
            Kind::Annotation(annotation) => self.annotate(pid, tid, *annotation),
            Kind::Marker(name) => self.marker(&name),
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
        self.modules.close_unused();
        self.retention.trim(&mut self.rows);
        if self.retention.wants_compaction(self.rows.builder.profile()) {
            self.compact();
        }
    }

    pub fn finish(&mut self, time: Time) {
        self.rows.advance(time);
        for (tid, pid) in self.threads.iter().map(|(&tid, t)| (tid, t.pid)).collect::<Vec<_>>() {
            self.exit(pid, tid);
        }
        // These processes have not really exited.
        self.library_news.retain(|_, news| news.is_some());
        self.retention.trim(&mut self.rows);
        self.stacks.frames.take_loaded(&mut self.rows.builder, true);
    }

    pub fn take_loaded_names(&mut self) {
        self.stacks.frames.take_loaded(&mut self.rows.builder, false);
    }

    pub fn is_loading(&self) -> bool {
        self.stacks.frames.is_loading()
    }

    /// A name in a perf map is only timed by when it was read.
    pub fn follows_generated_code(&self) -> bool {
        self.processes.values().any(|process| !process.jit.table.is_empty())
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

    fn settle_threads(&mut self, settling: Settling) {
        let blocked = self.threads.values().filter(|thread| thread.ledger.is_blocked()).count();
        let idle_period = IDLE_ROW_GAP * blocked as Time;
        for thread in self.threads.values_mut() {
            thread.ledger.settle(&mut self.rows, settling, idle_period);
        }
    }

    fn switch(&mut self, tid: u32, state: State) {
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.ledger.switch(&mut self.rows, state);
        }
    }

    fn sample(&mut self, pid: u32, tid: u32, sample: &Sample) {
        if self.threads.get(&tid).is_none_or(|thread| !thread.ledger.is_recorded()) {
            self.adopt(pid, tid);
        }
        let (Some(thread), Some(process)) =
            (self.threads.get_mut(&tid), self.processes.get_mut(&pid))
        else {
            return;
        };
        thread.ledger.switch(&mut self.rows, State::Running { cpu: sample.cpu });
        if thread.ledger.is_recorded() && !self.rows.is_paused() {
            let (user, kernel) = (sample.user.as_ref(), &sample.kernel);
            let stack =
                self.stacks.intern(&mut self.rows, process, thread.context.root(), user, kernel);
            thread.ledger.sample(&mut self.rows, stack, sample.weight);
            process.samples += 1;
        }
    }

    fn blocked(&mut self, tid: u32, blocked: &BlockedStack) {
        if let Some(thread) = self.threads.get_mut(&tid)
            && let Some(process) = self.processes.get_mut(&thread.pid)
            && thread.ledger.needs_stack_read_at(blocked.read)
        {
            let Some(user) = &blocked.user else {
                return thread.ledger.miss(blocked.read - blocked.previous_read);
            };
            let stack =
                self.stacks.intern(&mut self.rows, process, thread.context.root(), Some(user), &[]);
            thread.ledger.catch(stack, blocked.previous_read);
        }
    }

    fn usage(&mut self, pid: u32, values: [f64; 2]) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        let is_heard = !self.rows.is_paused() && process.said.steering == Steering::Running;
        let Some(row) = process.row.filter(|_| is_heard) else { return };
        let (time, builder) = (self.rows.now(), &mut self.rows.builder);
        let counters = process.counters.get_or_insert_with(|| {
            COUNTERS.map(|(name, unit)| builder.add_counter(row, name, unit))
        });
        for (&counter, value) in counters.iter().zip(values) {
            builder.counter(counter).points.push(Point { time, value });
        }
    }

    fn marker(&mut self, name: &str) {
        let rank = |(&tid, thread): (&u32, &Thread)| {
            (thread.pid != self.plan.roots[0], tid != thread.pid, tid)
        };
        let first = self.threads.iter().map(rank).min();
        let Some(row) = first.and_then(|(_, _, tid)| self.row_of(tid)) else { return };
        let (time, builder) = (self.rows.now(), &mut self.rows.builder);
        let frame = builder.named_frame(name, FunctionKind::Label, None);
        builder.thread(row).markers.push(Marker { time, frame, args: StringId::EMPTY });
    }

    /// Rebuilds the tables from the rows that are left, and renews every id that points into them.
    fn compact(&mut self) {
        let in_use = self.threads.values().filter_map(|thread| thread.row).collect();
        let (old, moved) = self.retention.compact(&mut self.rows.builder, &in_use);
        self.stacks.frames.forget(&self.modules);
        let builder = &mut self.rows.builder;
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
            process.said.find_counters(&programs, process.row);
            let [cpu, memory] =
                COUNTERS.map(|(name, _)| counters.get(&(process.row?, name)).copied());
            process.counters = cpu.zip(memory).map(Into::into);
        }
    }
}

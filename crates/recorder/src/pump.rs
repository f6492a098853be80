//! The thread that puts events in time order, hands them to the assembler, and publishes.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use flamewatch_assemble::{Assembler, Event, Kind, Settling, Trouble};
use flamewatch_profile::{Meta, Time};

use crate::control::Control;
use crate::linux::{Annotations, Calls, Heap, LiveHost, MILLISECOND, Sampling, now, spawn};
use crate::original_names::OriginalNames;
use crate::plan::Plan;
use crate::{Child, Ending, Error, Notice, Sampler};

const FLUSH_WAITS_FOR_NAMES: Time = 2000 * MILLISECOND;
const HURRY_TIME: Time = 1000 * MILLISECOND;

struct Pump<'a> {
    control: &'a Control,
    assembler: Assembler<LiveHost>,
    annotations: Option<Annotations>,
    original_names: Option<OriginalNames>,
    heap: Option<Heap>,
    calls: Calls,
    child: Option<Child>,
    /// The ptrace sampler reads the launched program's CPU clock itself.
    sampler: Sampler,
    origin: Time,
    /// Events that an earlier one may still overtake.
    waiting: Vec<Event>,
    flushed: Time,
}

/// Tells everyone that the recording is over, even if the pump panics.
struct EndNotifier<F: Fn(Notice)> {
    control: Arc<Control>,
    notify: F,
}

pub(crate) fn start(
    plan: &Arc<Plan>,
    control: &Arc<Control>,
    sampling: Sampling,
    (annotations, heap, calls): (Option<Annotations>, Option<Heap>, Calls),
    child: Option<Child>,
    notify: impl Fn(Notice) + Send + 'static,
) -> Result<(), Error> {
    let (plan, control) = (plan.clone(), control.clone());
    let run = move || {
        let notifier = EndNotifier { control: control.clone(), notify };
        let origin = sampling.origin;
        let mut assembler = Assembler::new(
            plan.options(origin),
            LiveHost::new(&plan, control.stack_requests.clone()),
        );
        if let Some(limit) = &plan.fallback {
            assembler.builder().warn("ptrace_sampler", 1, || limit.to_string());
        }
        if plan.settings.memory {
            Trouble::NoHeap.report(assembler.builder(), heap.is_none().into());
            let lacks_faults = plan.fault_period().is_none();
            Trouble::NoResidentMemory.report(assembler.builder(), lacks_faults.into());
        }
        let mut pump = Pump {
            control: &control,
            assembler,
            annotations,
            original_names: plan.settings.script_reader.clone().and_then(OriginalNames::start),
            heap,
            calls,
            child,
            sampler: plan.sampler,
            origin,
            waiting: Vec::new(),
            flushed: 0,
        };
        pump.run(sampling, &notifier.notify);
        // Before the debug files are freed, which takes a while.
        drop(notifier);
    };
    spawn("pump", run).map(drop)
}

impl Pump<'_> {
    fn run(&mut self, sampling: Sampling, notify: &dyn Fn(Notice)) {
        self.publish();
        let mut published = sampling.origin;
        while let Some(batch) = sampling.next_batch() {
            self.annotations.iter_mut().for_each(|it| it.notice(&batch.events));
            self.heap.iter_mut().for_each(|it| it.notice(&batch.events, self.assembler.builder()));
            self.waiting.extend(batch.events);
            let horizon = batch.horizon.min(self.control.ended().map_or(Time::MAX, |(end, _)| end));
            self.apply_until(horizon);

            self.assembler.take_names();
            let wanted = self.control.flush_wanted();
            let waits_for_maps =
                self.original_names.as_ref().is_some_and(OriginalNames::is_waiting);
            let patience = if waits_for_maps || self.assembler.is_waiting_for_names() {
                FLUSH_WAITS_FOR_NAMES
            } else {
                0
            };
            let flush = wanted > self.flushed && horizon >= wanted + patience;
            if flush || batch.is_to_publish {
                self.assembler.settle(horizon, if flush { Settling::All } else { Settling::Due });
                self.flushed = if flush { wanted } else { self.flushed };
                self.publish();
                published = horizon;
                notify(Notice::Snapshot);
            }
            self.control.set_pump_eager(
                wanted > self.flushed
                    || self.annotations.as_ref().is_some_and(Annotations::is_in_use)
                    || !self.calls.names().is_empty()
                    || self.assembler.follows_generated_code(),
            );
        }
        let end = self.control.ended().map_or(published, |(end, _)| end);
        self.apply_until(end);
        if let Some((exited, clock)) = self.child.as_ref().and_then(Child::exit_time_and_work)
            && self.sampler == Sampler::Perf
            && exited <= end
        {
            self.assembler.apply(Event {
                time: end,
                pid: 0,
                tid: 0,
                kind: Kind::FamilyClock(clock),
            });
        }
        if let Some(how) = self.child.as_ref().and_then(Child::exit_status).and_then(failure) {
            self.assembler.builder().meta().facts.push((Meta::ENDED_WITH.into(), how));
        }
        (self.annotations, self.heap) = (None, None);
        self.calls.finish(end).into_iter().for_each(|event| self.assembler.apply(event));
        self.assembler.finish(end);
        if let Some(names) = self.original_names.take() {
            names.finish(&mut self.assembler);
        }
        self.publish();
        // The kernel takes a while to close the sampler's events, and has been at it meanwhile.
        drop(sampling);
    }

    fn apply_until(&mut self, horizon: Time) {
        self.waiting.extend(self.control.take_posted());
        if let Some(annotations) = &mut self.annotations {
            // Those that the sampler has just found are searched before their first samples count.
            let found = self.waiting.iter().filter(|event| matches!(event.kind, Kind::Maps(_)));
            let found: Vec<_> = found.map(|event| (event.pid, event.tid)).collect();
            let processes = || [self.assembler.live_processes(), found].concat();
            annotations.read(self.origin, horizon, processes, &mut self.waiting);
        }
        self.waiting.extend(self.heap.iter_mut().flat_map(|heap| heap.read(self.control)));
        self.waiting.sort_by_key(|event| event.time);
        let mut due = self.waiting.partition_point(|event| event.time <= horizon);
        let calls = self.calls.until(horizon, &self.waiting[..due]);
        if !calls.is_empty() {
            due += calls.len();
            self.waiting.splice(..0, calls);
            self.waiting.sort_by_key(|event| event.time);
        }
        self.control.slots.notice(&self.waiting[..due]);
        self.waiting.drain(..due).for_each(|event| self.assembler.apply(event));
        if let Some(annotations) = &mut self.annotations {
            annotations.forget_ended(horizon, |pid| self.assembler.is_live(pid));
        }
        self.calls.forget_ended(horizon, |pid| self.assembler.is_live(pid));
        if let Some(heap) = &mut self.heap {
            heap.forget_ended(horizon, |pid| self.assembler.is_live(pid));
        }
        if self.assembler.take_started_by_program() {
            self.control.started_by_program();
        }
        if self.assembler.is_ended_by_programs() {
            self.control.end(Ending::EndedByProgram);
        }
    }

    fn publish(&mut self) {
        // A frame that is named before its first snapshot costs readers nothing.
        self.assembler.host.wait_briefly_for_names();
        self.assembler.take_names();
        if let Some(names) = &mut self.original_names {
            names.update(&mut self.assembler);
        }
        if self.assembler.take_wish_for_more_reads() {
            self.control.watched().hurry_until = now() + HURRY_TIME;
        }
        self.calls.describe(self.assembler.builder());
        self.control.watched().processes = self.assembler.live_processes();
        let mut profile = Arc::new(self.assembler.snapshot());
        self.control.publish(|published| {
            // The old snapshot is freed outside the lock.
            std::mem::swap(&mut published.profile, &mut profile);
            published.buffer = self.assembler.buffer();
            published.flushed = self.flushed;
            self.assembler.update_libraries(&mut published.libraries);
        });
    }
}

/// `None` for success.
fn failure(status: ExitStatus) -> Option<String> {
    let code = status.code().filter(|&code| code != 0).map(|code| format!("exit status {code}"));
    code.or(status.signal().map(|signal| format!("signal {signal}")))
}

impl<F: Fn(Notice)> Drop for EndNotifier<F> {
    fn drop(&mut self) {
        self.control.end(Ending::Stopped);
        let ending = self.control.ended().map_or(Ending::Stopped, |(_, ending)| ending);
        self.control.publish(|published| published.ending = Some(ending));
        (self.notify)(Notice::Ended(ending));
    }
}

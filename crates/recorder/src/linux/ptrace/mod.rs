//! The sampler for machines that refuse perf events.
//!
//! At each tick it interrupts the threads that are running, copies their registers and stacks, and
//! lets them go. Blocked threads are left to the watcher, since an interrupt would fail their calls.
//! Nothing detaches: when this thread exits the kernel does, without waking anyone.

mod calls;

use std::fs::File;
use std::os::unix::fs::FileExt;

use flamewatch_assemble::{Event, Kind, Map, Sample, UserStack, Weight};
use flamewatch_profile::{State, Time};
use hashbrown::HashMap;

pub(super) use self::calls::is_callable;
use self::calls::{Alarm, Request};
use super::attach::attach;
use super::sampling::{Feed, OFFER_EVERY};
use super::{MILLISECOND, child, jittered, now, proc};
use crate::control::Control;
use crate::plan::Plan;
use crate::{Ending, Error, Feature};

/// Catches a library that replaced another of the same size.
const MAPS_EXPIRE: Time = 500 * MILLISECOND;

struct Tracer<'a> {
    plan: &'a Plan,
    threads: HashMap<u32, Traced>,
    /// By pid. A launched program has none before its `exec`, and is not sampled.
    spaces: HashMap<u32, Space>,
    events: Vec<Event>,
}

struct Traced {
    pid: u32,
    name: String,
    /// `name` is not reported yet. `exec` sets the new program's name well before its stop, so a
    /// name only counts once the thread has been seen outside that call.
    is_renamed: bool,
    schedstat: Option<File>,
    /// Its CPU time and how often it has been scheduled, at the last tick.
    progress: (Time, Time),
    /// The CPU time that samples have covered.
    charged: Time,
    /// The CPU that it was last seen running on.
    cpu: Option<u16>,
    interrupted: bool,
}

/// There are no records of new mappings, so they are read again when the process's size changes.
#[derive(Default)]
struct Space {
    maps: Vec<Map>,
    virtual_bytes: u64,
    read: Time,
    /// Holds the cost down for a process whose size keeps changing.
    rest_until: Time,
}

pub(super) fn sample(plan: &Plan, control: &Control, feed: &mut Feed) -> Result<(), Error> {
    let alarm = Alarm::new().map_err(|cause| Error::system("start a timer", cause))?;
    let mut tracer = Tracer::seize(plan)?;
    feed.announce_start();

    let (mut tick, mut offered, mut was_paused) = (now(), now(), false);
    while control.ended().is_none() {
        let time = now();
        if time >= tick {
            let is_paused = !control.wants_samples(plan);
            if !is_paused {
                tracer.tick(was_paused);
            }
            was_paused = is_paused;
            tick = (tick + jittered(plan.interval)).max(now() + plan.interval / 4);
        }
        if time - offered >= OFFER_EVERY {
            offered = now();
            feed.offer(&mut tracer.events, offered);
        }
        alarm.set(tick.min(offered + OFFER_EVERY));
        match calls::wait() {
            Ok((tid, status)) => tracer.handle(tid, status),
            Err(error) if error.raw_os_error() == Some(libc::EINTR) => {}
            Err(_) => control.end(Ending::TargetsGone),
        }
    }
    feed.send_last(tracer.events, now());
    Ok(())
}

impl<'a> Tracer<'a> {
    fn seize(plan: &'a Plan) -> Result<Self, Error> {
        let mut options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEEXEC;
        if plan.has(Feature::Children) {
            options |= libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        }
        let (mut threads, mut spaces) = (HashMap::new(), HashMap::new());
        let attached = attach(plan, |pid, tid| {
            calls::request(tid, Request::Seize(options))?;
            threads.insert(tid, Traced::new(pid, tid));
            spaces.extend((!plan.launched).then(|| (pid, Space::default())));
            Ok(())
        })?;
        Ok(Self { plan, threads, spaces, events: attached.events })
    }

    fn tick(&mut self, after_pause: bool) {
        for (&tid, thread) in &mut self.threads {
            let pid = thread.pid;
            let Some(space) = self.spaces.get_mut(&pid) else { continue };
            let progress = thread.read_progress(tid);
            if after_pause {
                thread.charged = progress.0;
            }
            let has_run = std::mem::replace(&mut thread.progress, progress) != progress;
            if thread.interrupted
                || (!has_run && thread.cpu.is_none() && thread.schedstat.is_some())
            {
                continue;
            }
            let Some(stat) = proc::thread_stat(pid, tid) else { continue };
            let mut report = |kind| self.events.push(Event { time: now(), pid, tid, kind });
            if stat.is_zombie() {
                // A main thread that exits first is not reported until the others have.
                (thread.cpu, thread.interrupted) = (None, true);
                thread.take_rename().map(&mut report);
                report(Kind::Exit);
                continue;
            }
            space.refresh(tid, stat.virtual_bytes).map(&mut report);
            if stat.name != thread.name {
                (thread.name, thread.is_renamed) = (stat.name, true);
            }
            if thread.is_renamed && stat.state != b'R' && !may_be_in_exec(pid, tid) {
                thread.take_rename().map(&mut report);
            }
            // One that ran and blocked again since the last tick may now be blocked elsewhere.
            if thread.cpu.is_none() && (has_run || stat.state == b'R') {
                report(Kind::Switch(State::Running { cpu: stat.cpu }));
            }
            thread.cpu = (stat.state == b'R').then_some(stat.cpu);
            match thread.cpu {
                Some(_) => thread.interrupted = calls::request(tid, Request::Interrupt).is_ok(),
                None => report(Kind::Switch(State::Blocked)),
            }
        }
    }

    fn handle(&mut self, tid: u32, status: i32) {
        if let Some(thread) = self.threads.get_mut(&tid)
            && status >> 16 != libc::PTRACE_EVENT_EXEC
            && let Some(kind) = thread.take_rename()
        {
            self.events.push(Event { time: now(), pid: thread.pid, tid, kind });
        }
        if !libc::WIFSTOPPED(status) {
            child::report_exit(tid, status);
            return self.forget(tid);
        }
        if !self.threads.contains_key(&tid) {
            self.adopt(tid);
        }
        let was_interrupted =
            self.threads.get_mut(&tid).is_some_and(|it| std::mem::take(&mut it.interrupted));
        let signal = libc::WSTOPSIG(status);
        let request = match status >> 16 {
            0 => Request::Continue(signal),
            libc::PTRACE_EVENT_STOP if signal != libc::SIGTRAP => Request::Listen,
            libc::PTRACE_EVENT_STOP => {
                let registers = calls::interrupted_registers(tid);
                registers.filter(|_| was_interrupted).inspect(|&it| self.take_sample(tid, it));
                Request::Continue(0)
            }
            libc::PTRACE_EVENT_EXEC => {
                self.exec(tid);
                Request::Continue(0)
            }
            // A new thread or child reports a stop of its own, but its maker may speak of it sooner.
            _ => {
                let new = calls::newborn(tid).filter(|new| !self.threads.contains_key(new));
                if let Some(new) = new.filter(|&new| proc::found(new, new).is_some()) {
                    self.adopt(new);
                }
                Request::Continue(0)
            }
        };
        // It fails only if the thread has been killed meanwhile.
        calls::request(tid, request).ok();
    }

    fn take_sample(&mut self, tid: u32, registers: flamewatch_symbols::Registers) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (cpu_time, _) = thread.read_progress(tid);
        // A thread that only waited for a CPU has done nothing to sample.
        if cpu_time - thread.charged < self.plan.interval / 2 {
            return;
        }
        let weight = Weight::CpuTime(cpu_time - std::mem::replace(&mut thread.charged, cpu_time));
        let bytes = proc::read_stack(tid, registers.sp, self.plan.stack_size());
        let (user, cpu) = (Some(UserStack { registers, bytes }), thread.cpu.unwrap_or(0));
        let kind = Kind::Sample(Box::new(Sample { user, cpu, weight, ..Sample::default() }));
        self.events.push(Event { time: now(), pid: thread.pid, tid, kind });
    }

    fn adopt(&mut self, tid: u32) {
        let Some(status) = proc::Status::of(tid) else { return };
        let pid = status.last_number("Tgid").unwrap_or(tid);
        let parent_pid = if pid == tid { status.last_number("PPid").unwrap_or(0) } else { pid };
        self.threads.insert(tid, Traced::new(pid, tid));
        self.spaces.entry(pid).or_default();
        let kind = Kind::Fork { parent_pid, parent_tid: parent_pid };
        self.events.push(Event { time: now(), pid, tid, kind });
    }

    /// Whichever thread called `exec` now has the pid for its tid, and no exit is reported for it.
    fn exec(&mut self, pid: u32) {
        self.threads.retain(|_, thread| thread.pid != pid);
        self.threads.insert(pid, Traced::new(pid, pid));
        self.spaces.insert(pid, Space::default());
        let name = proc::thread_stat(pid, pid).map(|stat| stat.name).unwrap_or_default();
        self.events.push(Event { time: now(), pid, tid: pid, kind: Kind::Exec(name) });
    }

    fn forget(&mut self, tid: u32) {
        let Some(Traced { pid, .. }) = self.threads.remove(&tid) else { return };
        if !self.threads.values().any(|thread| thread.pid == pid) {
            self.spaces.remove(&pid);
        }
        self.events.push(Event { time: now(), pid, tid, kind: Kind::Exit });
    }
}

impl Traced {
    fn new(pid: u32, tid: u32) -> Self {
        let mut thread = Self {
            pid,
            name: String::new(),
            is_renamed: false,
            schedstat: File::open(format!("/proc/{pid}/task/{tid}/schedstat")).ok(),
            progress: (-1, -1),
            charged: 0,
            cpu: None,
            interrupted: false,
        };
        thread.charged = thread.read_progress(tid).0;
        thread
    }

    fn take_rename(&mut self) -> Option<Kind> {
        std::mem::take(&mut self.is_renamed).then(|| Kind::Rename(self.name.clone()))
    }

    /// A kernel without `schedstat` only gives CPU time in ticks of 10 ms.
    fn read_progress(&self, tid: u32) -> (Time, Time) {
        let Some(file) = &self.schedstat else {
            return (proc::thread_stat(self.pid, tid).map_or(0, |stat| stat.cpu_time), 0);
        };
        let mut bytes = [0; 80];
        let len = file.read_at(&mut bytes, 0).unwrap_or(0);
        let text = std::str::from_utf8(&bytes[..len]).unwrap_or_default();
        let mut numbers = text.split_ascii_whitespace().map(|number| number.parse().unwrap_or(0));
        (numbers.next().unwrap_or(0), numbers.nth(1).unwrap_or(0))
    }
}

/// The kernel tells a thread's system call only while it is blocked.
fn may_be_in_exec(pid: u32, tid: u32) -> bool {
    let line = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall"));
    line.unwrap_or_default().split_ascii_whitespace().next().is_some_and(|call| {
        call == "running" || matches!(call.parse(), Ok(libc::SYS_execve | libc::SYS_execveat))
    })
}

impl Space {
    fn refresh(&mut self, tid: u32, virtual_bytes: u64) -> Option<Kind> {
        let time = now();
        let is_stale = virtual_bytes != self.virtual_bytes || time > self.read + MAPS_EXPIRE;
        if !is_stale || time < self.rest_until {
            return None;
        }
        let maps = proc::maps(tid);
        (self.virtual_bytes, self.read) = (virtual_bytes, time);
        self.rest_until = time + (20 * (now() - time)).min(MAPS_EXPIRE / 10);
        (maps != self.maps && !maps.is_empty()).then(|| {
            self.maps.clone_from(&maps);
            Kind::Maps(maps)
        })
    }
}

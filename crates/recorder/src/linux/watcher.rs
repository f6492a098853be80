//! The thread that acts by the clock: blocked stacks, counters, the delay, the duration, and
//! noticing that the targets are gone.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::Duration;

use flamewatch_profile::Time;
use flamewatch_symbols::Registers;
use hashbrown::HashMap;
use nix::time::ClockId;
use nix::unistd::Pid;

use super::{Child, MILLISECOND, jittered, now, proc, read_clock, spawn};
use crate::control::Control;
use crate::event::{BlockedStack, Kind, UserStack};
use crate::plan::{Plan, nanoseconds};
use crate::trouble::Trouble;
use crate::{Ending, Error, Feature};

const TICK: Time = 20 * MILLISECOND;
const COUNTERS_EVERY: Time = 100 * MILLISECOND;
/// Each read puts the next round off by this much, which holds the cost to about 1% of a CPU.
const REST_PER_READ: Time = 3 * MILLISECOND;
const LONGEST_REST: Time = 250 * MILLISECOND;
const MOST_OPEN_FILES: usize = 64;

pub(crate) struct Watcher {
    plan: Arc<Plan>,
    control: Arc<Control>,
    /// Each attached pid with its start time, which tells it from a later process.
    attached: Vec<(u32, Time)>,
    previous_stack_read: Time,
    /// By tid, the `syscall` files of the last round. Opening one costs more than reading it.
    call_files: HashMap<u32, File>,
    was_refused: bool,
    /// By pid: when it was last read, and its CPU time then.
    cpu_times: HashMap<u32, (Time, Time)>,
}

impl Watcher {
    pub fn start(
        plan: &Arc<Plan>,
        control: &Arc<Control>,
        origin: Time,
        child: Option<Child>,
    ) -> Result<(), Error> {
        let started = |&pid: &u32| Some((pid, proc::stat(pid)?.started));
        let mut watcher = Self {
            attached: plan.roots.iter().filter_map(started).collect(),
            plan: plan.clone(),
            control: control.clone(),
            previous_stack_read: origin,
            call_files: HashMap::new(),
            was_refused: false,
            cpu_times: HashMap::new(),
        };
        if let Some(child) = child {
            // The program may outlive the recording, whose profile must not live on with it.
            let control = Arc::downgrade(control);
            spawn("waiter", move || {
                child.wait();
                control.upgrade().inspect(|control| control.end(Ending::TargetsGone));
            })?;
        }
        spawn("watcher", move || watcher.run(origin)).map(drop)
    }

    fn run(&mut self, origin: Time) {
        let settings = &self.plan.settings;
        let delay = settings.delay.filter(|delay| !delay.is_zero());
        let mut delay_end = delay.map(|delay| origin + nanoseconds(delay));
        let end = settings.duration.map(|length| delay_end.unwrap_or(origin) + nanoseconds(length));
        let (mut stacks_due, mut check_due) = (origin, origin);
        let mut counters_due = if self.plan.has(Feature::Counters) { origin } else { Time::MAX };
        while self.control.ended().is_none() {
            let time = now();
            if delay_end.take_if(|end| time >= *end).is_some() {
                self.control.end_delay();
            }
            if end.is_some_and(|end| time >= end) {
                return self.control.end(Ending::DurationOver);
            }
            if !self.plan.launched && time >= check_due {
                check_due = time + COUNTERS_EVERY;
                if self.targets_are_gone() {
                    return self.control.end(Ending::TargetsGone);
                }
            }
            if self.plan.has(Feature::OffCpu) && !self.control.is_paused() && time >= stacks_due {
                stacks_due = time + (REST_PER_READ * self.read_blocked_stacks()).min(LONGEST_REST);
            }
            if time >= counters_due {
                let reads = self.read_counters();
                counters_due =
                    time + (REST_PER_READ * reads).max(COUNTERS_EVERY.min(reads * COUNTERS_EVERY));
            }
            let rest_until = |wake: Time| {
                let wake = [delay_end, end].into_iter().flatten().fold(wake, Time::min);
                Duration::from_nanos((wake - now()).max(0) as u64)
            };
            if !self.control.watched().blocked.is_empty() {
                std::thread::sleep(rest_until(time + jittered(TICK)));
                continue;
            }
            self.control.wait_for_blocked(rest_until(
                counters_due.clamp(time + TICK, time + COUNTERS_EVERY),
            ));
            // Rounds in between would have found nothing to read.
            self.previous_stack_read = self.previous_stack_read.max(now() - TICK);
        }
    }

    fn targets_are_gone(&self) -> bool {
        let lives = |&(pid, started): &(u32, Time)| {
            proc::stat(pid).is_some_and(|stat| stat.started == started && !stat.process_is_gone())
        };
        !self.attached.iter().any(lives)
    }

    /// Gives the number of threads looked at.
    fn read_blocked_stacks(&mut self) -> Time {
        let mut threads = Vec::new();
        self.control.watched().blocked.retain(|&tid, (pid, looks_left)| {
            threads.push((*pid, tid));
            *looks_left -= 1;
            *looks_left > 0
        });
        let previous_read = std::mem::replace(&mut self.previous_stack_read, now());
        let mut earlier_files = std::mem::take(&mut self.call_files);
        for &(pid, tid) in &threads {
            let (read, open) = (now(), || File::open(format!("/proc/{pid}/task/{tid}/syscall")));
            let found = earlier_files.remove(&tid).map_or_else(open, Ok).and_then(|file| {
                let user = read_blocked_thread(&file, tid, self.plan.stack_size())?;
                self.call_files.extend((threads.len() <= MOST_OPEN_FILES).then_some((tid, file)));
                Ok(user)
            });
            match found {
                Ok(user) => {
                    let stack = BlockedStack { user, read, previous_read };
                    self.control.post(pid, tid, Kind::Blocked(stack.into()));
                }
                // The files of a thread that is exiting pass to root.
                Err(error) if error.raw_os_error() == Some(libc::EPERM) && !self.was_refused => {
                    self.was_refused = true;
                    self.control.post(pid, tid, Kind::Trouble(Trouble::BlockedStacksRefused, 1));
                }
                Err(_) => {}
            }
        }
        threads.len() as Time
    }

    /// Gives the number of processes read.
    fn read_counters(&mut self) -> Time {
        let processes = self.control.watched().processes.clone();
        let earlier = std::mem::take(&mut self.cpu_times);
        for &(pid, tid) in &processes {
            let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).ok();
            let (Some(cpu), Some(stat)) = (clock.and_then(read_clock), proc::thread_stat(pid, tid))
            else {
                continue;
            };
            let time = now();
            self.cpu_times.insert(pid, (time, cpu));
            if let Some((since, cpu_before)) = earlier.get(&pid).filter(|_| stat.virtual_bytes > 0)
            {
                let cpu_percent = 100.0 * (cpu - cpu_before).max(0) as f64 / (time - since) as f64;
                let resident_bytes = stat.resident_pages as f64 * proc::page_size() as f64;
                self.control.post(pid, tid, Kind::Usage { cpu_percent, resident_bytes });
            }
        }
        processes.len() as Time
    }
}

/// Without stopping the thread. `None` if it is not blocked, or moved on during the read.
fn read_blocked_thread(file: &File, tid: u32, stack_size: u32) -> io::Result<Option<UserStack>> {
    let read_line = || {
        let mut bytes = [0; 256];
        let len = file.read_at(&mut bytes, 0)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes[..len]).into_owned())
    };
    // Either `running`, or the call and its arguments, then the stack pointer and the pc.
    let line = read_line()?;
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut last_words = line.split_ascii_whitespace().rev().map_while(hex);
    let (Some(pc @ 1..), Some(sp)) = (last_words.next(), last_words.next()) else {
        return Ok(None);
    };
    let bytes = proc::read_stack(tid, sp, stack_size);
    let registers = Registers { pc, sp, fp: None, lr: None };
    Ok((read_line()? == line).then_some(UserStack { registers, bytes }))
}

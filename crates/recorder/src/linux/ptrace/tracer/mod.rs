//! The process that traces. It takes commands on its standard input, and reports there too.
//!
//! At each tick it interrupts the threads that are running, copies their registers and stacks, and
//! lets them go. Blocked threads are left to the recorder's watcher. At the end it only sees its
//! own interrupts through and exits: the kernel then detaches every thread without waking any.

mod calls;
mod child_exits;
mod descriptors;
mod machine;
mod mending;
mod outbox;
mod programs;
mod restart;
mod settings;
mod signals;
mod socket_errors;
mod space;
mod states;
mod stops;
mod threads;
mod ticks;
mod timeouts;
mod transfers;
mod visits;
mod weights;

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use flamewatch_profile::Time;
use hashbrown::{HashMap, HashSet};
use nix::poll::{PollFd, PollFlags, ppoll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

pub(crate) use self::calls::is_callable;
use self::outbox::Outbox;
use self::programs::Programs;
use self::threads::{Process, Thread};
use self::visits::Visits;
use self::weights::Weights;
use super::wire::{Command, Inbox, Report, Settings};
use crate::linux::sampling::OFFER_EVERY;
use crate::linux::{jittered, now};

/// It does not hold the product's name, so that `pkill flamewatch` leaves it to clean up.
pub(super) const NAME: &str = "record-tracer";
/// Set for the tracer alone.
pub(super) const VARIABLE: &str = "FLAMEWATCH_IS_TRACER";

/// A tick that comes later than this is skipped, unless none has come for so many intervals.
const LATENESS: Time = 250_000;
const MOST_SKIPPED: Time = 8;

struct Tracer {
    settings: Settings,
    outbox: Outbox,
    /// By tid and by pid.
    threads: HashMap<u32, Thread>,
    processes: HashMap<u32, Process>,
    /// The threads that ran lately, and are looked at in every tick.
    active: HashSet<u32>,
    /// The threads that have yet to be looked at in this round over all of them.
    round: Vec<u32>,
    /// Threads that stay stopped until the process with the second pid has been let go.
    held: Vec<(u32, u32)>,
    /// Threads whose retry must end at a deadline.
    timed: HashSet<u32>,
    /// None of those deadlines is earlier.
    next_deadline: Time,
    programs: Programs,
    visits: Visits,
    weights: Weights,
    /// How many threads may keep a file open.
    most_files: usize,
    is_sampling: bool,
    is_finishing: bool,
}

/// Never returns in a process that was started as the tracer.
pub(crate) fn serve_if_asked() {
    if std::env::var_os(VARIABLE).is_some() {
        std::process::exit(serve().is_err().into());
    }
}

fn serve() -> io::Result<()> {
    // Its own session keeps the terminal's Ctrl+Z and Ctrl+C away.
    nix::unistd::setsid().ok();
    std::fs::write("/proc/self/comm", NAME).ok();
    // With slack, its timers would fire together with the program's.
    nix::sys::prctl::set_timerslack(1).ok();
    SigSet::all().thread_block()?;
    let heard = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
    let signals = SignalFd::with_flags(&heard, SfdFlags::SFD_NONBLOCK)?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut inbox = Inbox::default();
    let settings = loop {
        match inbox.next() {
            Some((Command::Start(settings), _)) => break settings,
            _ => inbox.fill(&socket)?,
        }
    };
    socket.set_nonblocking(true)?;
    Tracer::new(settings, socket).run(inbox, &signals);
    Ok(())
}

impl Tracer {
    fn new(settings: Settings, socket: UnixStream) -> Self {
        let limit = nix::sys::resource::getrlimit(nix::sys::resource::Resource::RLIMIT_NOFILE);
        Self {
            settings,
            outbox: Outbox::new(socket),
            threads: HashMap::new(),
            processes: HashMap::new(),
            active: HashSet::new(),
            round: Vec::new(),
            held: Vec::new(),
            timed: HashSet::new(),
            next_deadline: Time::MAX,
            programs: Programs::default(),
            visits: Visits::new(),
            weights: Weights::new(settings.interval),
            most_files: limit.map_or(0, |(soft, _)| soft.min(16 << 10).saturating_sub(64) as usize),
            is_sampling: false,
            is_finishing: false,
        }
    }

    fn run(&mut self, mut inbox: Inbox, signals: &SignalFd) {
        let interval = self.settings.interval;
        let (mut tick, mut ticked, mut offer, mut is_flushed) = (now(), now(), now(), true);
        let (mut hint, mut may_have_stops, mut has_timed_out) = (None, false, false);
        loop {
            // Before any stop, since a thread that has just been let go is not at a random place.
            let time = now();
            if std::mem::take(&mut has_timed_out) && self.visits.is_under_way() {
                self.end_visit(time);
            }
            if self.is_sampling && time >= tick {
                // On a busy machine a late wake-up comes at a scheduler's tick or at a system call,
                // which is not a random instant.
                if time - tick < LATENESS || time - ticked > MOST_SKIPPED * interval {
                    self.tick(time);
                    (ticked, tick) = (time, tick + jittered(interval));
                }
                if tick < now() {
                    tick = now() + 2 * jittered(interval) - 3 * interval / 2 + interval / 8;
                }
            }
            if may_have_stops {
                match calls::next_stop(hint) {
                    Some((tid, stop)) => self.handle(tid, stop),
                    None => may_have_stops = hint.is_some(),
                }
                hint = None;
            }
            while let Some((command, _)) = inbox.next() {
                self.obey(command);
                is_flushed = false;
            }
            if time >= self.next_deadline {
                self.end_late_waits(time);
            }
            let is_due = time >= offer;
            if is_due {
                offer = time + OFFER_EVERY;
                self.forget_dead_leaders();
                if !self.is_finishing {
                    self.outbox.report(0, 0, Report::Horizon);
                }
            }
            if is_due || !is_flushed {
                is_flushed = self.outbox.flush();
            }
            if self.outbox.is_closed {
                self.finish();
            }
            if self.is_finishing && is_flushed && !self.threads.values().any(Thread::needs_us) {
                return;
            }
            if may_have_stops && !is_due {
                continue;
            }
            let wake = match self.is_sampling {
                _ if may_have_stops => 0,
                true => self.visits.travel().unwrap_or(tick.min(offer).min(self.next_deadline)),
                false => offer.min(self.next_deadline),
            };
            let [has_signals, has_commands] = self.sleep(wake, signals, is_flushed);
            has_timed_out = !may_have_stops && !has_signals && !has_commands;
            if has_signals && let Ok(Some(signal)) = signals.read_signal() {
                (hint, may_have_stops) = (Some(signal.ssi_pid).filter(|&tid| tid > 0), true);
                if signal.ssi_signo == libc::SIGTERM as u32 {
                    self.outbox.is_closed = true;
                }
            }
            if has_commands && let Err(error) = inbox.fill(&self.outbox.socket) {
                self.outbox.is_closed |= error.kind() != ErrorKind::WouldBlock;
            }
        }
    }

    /// Says whether the signals and the socket have something to read.
    fn sleep(&self, until: Time, signals: &SignalFd, is_flushed: bool) -> [bool; 2] {
        let room = if is_flushed { PollFlags::empty() } else { PollFlags::POLLOUT };
        let mut sources = [
            PollFd::new(signals.as_fd(), PollFlags::POLLIN),
            PollFd::new(self.outbox.socket.as_fd(), PollFlags::POLLIN | room),
        ];
        let count = if self.outbox.is_closed { 1 } else { 2 };
        let limit = Duration::from_nanos((until - now()).max(0) as u64);
        ppoll(&mut sources[..count], Some(limit.into()), None).ok();
        sources.map(|it| it.revents().is_some_and(|seen| !(seen - PollFlags::POLLOUT).is_empty()))
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Start(_) => {}
            Command::Seize { pid, tid } => {
                let errno = self.seize(pid, tid).err().and_then(|error| error.raw_os_error());
                self.outbox.report(pid, tid, Report::Seized { errno });
            }
            Command::Sample(is_sampling) => self.set_sampling(is_sampling),
            Command::WatchLock { pid, address } => {
                let space = self.processes.get_mut(&pid).and_then(|it| it.space.as_mut());
                space.into_iter().for_each(|space| space.watch_lock(address));
            }
            Command::Finish => self.finish(),
        }
    }

    fn finish(&mut self) {
        if std::mem::replace(&mut self.is_finishing, true) {
            return;
        }
        self.set_sampling(false);
        self.outbox.report(0, 0, Report::Finished);
        for (&tid, thread) in self.threads.iter_mut().filter(|(_, it)| !it.is_interrupted) {
            thread.leave_wait_alone(tid);
        }
    }
}

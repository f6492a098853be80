//! The sampler for machines that refuse perf events.
//!
//! A traced thread stops at each signal and fork until its tracer lets it go on. So the [`tracer`]
//! is a process of its own, which works on while the recorder is suspended, and lets go cleanly if
//! the recorder is killed. This end starts it, and turns its reports into events.

mod tracer;
mod wire;

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{self, Stdio};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use flamewatch_assemble::{Event, Kind, Sample, Trouble, UserStack, Weight};
use flamewatch_profile::{State, Time};
use flamewatch_runtimes::Lag;
use nix::poll::{PollFd, PollFlags, poll};

pub(super) use self::tracer::{is_callable, serve_if_asked};
use self::wire::{Command, Inbox, Message, Reason, Report};
use super::attach::attach;
use super::sampling::BatchSender;
use super::{now, spawn};
use crate::control::Control;
use crate::plan::Plan;
use crate::{Ending, Error, Feature};

/// A tracer that takes longer is seeing a blocked transfer through, and is not waited for.
const TIME_TO_LET_GO: Duration = Duration::from_secs(1);
const LONGEST_WAIT_MS: u16 = 100;

/// The recorder's end of a running tracer. Dropping it lets go of the targets.
struct Link {
    socket: UnixStream,
    inbox: Inbox,
    exited: mpsc::Receiver<()>,
    events: Vec<Event>,
    /// No later report is from before this time.
    horizon: Time,
    /// The answer to the last [`Command::Seize`].
    seized: Option<io::Result<()>>,
    is_sampling: bool,
    has_finished: bool,
}

pub(super) fn sample(
    plan: &Plan,
    control: &Control,
    sender: &mut BatchSender,
) -> Result<(), Error> {
    let mut link = Link::start(plan).map_err(|cause| Error::system("start the tracer", cause))?;
    let attached = attach(plan, |pid, tid| link.seize(pid, tid))?;
    link.events.splice(0..0, attached.events);
    if plan.captures() {
        control.captures.notice(&link.events);
    }
    let outcome = link.set_sampling(control.wants_samples(plan));
    sender.announce_start();

    if outcome.and_then(|()| link.relay(plan, control, sender)).is_err() {
        let (time, kind) = (link.horizon, Kind::Trouble(Trouble::TracerKilled, 1));
        link.events.push(Event { time, pid: 0, tid: 0, kind });
        control.end(Ending::Stopped);
    }
    // The threads' last accounts and names are of the time before the end.
    let end = control.ended().map_or(Time::MAX, |(end, _)| end);
    let is_summary = |kind: &Kind| matches!(kind, Kind::Unsampled { .. } | Kind::Rename(_));
    for event in link.events.iter_mut().filter(|it| is_summary(&it.kind)) {
        event.time = event.time.min(end);
    }
    sender.send_last(std::mem::take(&mut link.events), now());
    Ok(())
}

impl Link {
    fn start(plan: &Plan) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        super::launch::keep_exit_statuses();
        let mut tracer = process::Command::new("/proc/self/exe")
            .arg0(tracer::NAME)
            .env(tracer::VARIABLE, "1")
            .current_dir("/")
            .stdin(OwnedFd::from(far_end))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let (is_running, exited) = mpsc::channel();
        let reap = move || {
            tracer.wait().ok();
            drop(is_running);
        };
        spawn("reaper", reap).map_err(io::Error::other)?;
        let mut link = Self {
            socket,
            inbox: Inbox::default(),
            exited,
            events: Vec::new(),
            horizon: 0,
            seized: None,
            is_sampling: false,
            has_finished: false,
        };
        link.send(Command::Start(wire::Settings {
            interval: plan.interval,
            stack_size: plan.stack_size(),
            follows_children: plan.has(Feature::Children),
            captures: plan.captures(),
            is_launch: plan.launched,
        }))?;
        Ok(link)
    }

    fn seize(&mut self, pid: u32, tid: u32) -> io::Result<()> {
        self.send(Command::Seize { pid, tid })?;
        loop {
            if let Some(answer) = self.seized.take() {
                return answer;
            }
            self.receive()?;
        }
    }

    /// Hands reports on until the recording is over. Fails if the tracer has died.
    fn relay(
        &mut self,
        plan: &Plan,
        control: &Control,
        sender: &mut BatchSender,
    ) -> io::Result<()> {
        let mut offered = 0;
        while control.ended().is_none() {
            self.set_sampling(control.wants_samples(plan))?;
            let held_locks = std::mem::take(&mut control.watched().held_locks);
            for (pid, address) in held_locks {
                self.send(Command::WatchLock { pid, address })?;
            }
            if self.horizon > offered {
                offered = self.horizon;
                sender.offer(&mut self.events, offered);
            }
            let mut sources =
                [self.socket.as_fd(), control.bell()].map(|it| PollFd::new(it, PollFlags::POLLIN));
            poll(&mut sources, LONGEST_WAIT_MS).ok();
            let [has_reports, has_rung] = sources.map(|it| it.any() == Some(true));
            if has_rung {
                control.silence_bell();
            }
            if has_reports {
                let known = self.events.len();
                self.receive()?;
                if plan.captures() {
                    control.captures.notice(&self.events[known..]);
                }
            }
        }
        self.send(Command::Finish)?;
        while !self.has_finished {
            self.receive()?;
        }
        Ok(())
    }

    fn set_sampling(&mut self, is_sampling: bool) -> io::Result<()> {
        match std::mem::replace(&mut self.is_sampling, is_sampling) == is_sampling {
            true => Ok(()),
            false => self.send(Command::Sample(is_sampling)),
        }
    }

    fn send(&mut self, command: Command) -> io::Result<()> {
        let mut bytes = Vec::new();
        wire::write(&mut bytes, &command, &[]);
        self.socket.write_all(&bytes)
    }

    /// Blocks until some bytes have come.
    fn receive(&mut self) -> io::Result<()> {
        match self.inbox.fill(&self.socket) {
            Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
            _ => {}
        }
        while let Some((message, stack)) = self.inbox.next() {
            self.take(message, stack);
        }
        Ok(())
    }

    fn take(&mut self, Message { time, pid, tid, report }: Message, stack: Vec<u8>) {
        let kind = match report {
            Report::Seized { errno } => {
                let answer = errno.map_or(Ok(()), |it| Err(io::Error::from_raw_os_error(it)));
                return self.seized = Some(answer);
            }
            Report::Horizon => return self.horizon = time,
            Report::Finished => return self.has_finished = true,
            Report::Fork { parent_pid } => Kind::Fork { parent_pid, parent_tid: parent_pid },
            Report::Exec(name) => Kind::Exec(name),
            Report::Rename(name) => Kind::Rename(name),
            Report::Exit => Kind::Exit,
            Report::Maps(maps) => Kind::Maps(maps.into_iter().map(Into::into).collect()),
            Report::Running { cpu } => Kind::Switch(State::Running { cpu }),
            Report::Blocked => Kind::Switch(State::Blocked),
            Report::Unsampled(cpu) => Kind::Unsampled { cpu },
            Report::Lost(count) => Kind::Trouble(Trouble::LostTaskRecords, count),
            Report::LetGo(Reason::Privileged) => Kind::Trouble(Trouble::PrivilegedProgram, 1),
            Report::LetGo(Reason::Not64Bit) => Kind::Trouble(Trouble::Not64Bit, 1),
            Report::LetGo(Reason::WantedByAnotherTracer) => Kind::Trouble(Trouble::OtherTracer, 1),
            Report::Samples(samples) => {
                let events = each_sample(*samples, stack).map(|sample| Kind::Sample(sample.into()));
                return self.events.extend(events.map(|kind| Event { time, pid, tid, kind }));
            }
        };
        self.events.push(Event { time, pid, tid, kind });
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        // Closing would not do: a launch's child may hold a copy of this end.
        self.socket.shutdown(std::net::Shutdown::Both).ok();
        self.exited.recv_timeout(TIME_TO_LET_GO).ok();
    }
}

/// Shares the weight out exactly.
fn each_sample(samples: wire::Samples, stack: Vec<u8>) -> impl Iterator<Item = Sample> {
    let wire::Samples { registers, chain, capture, held_locks, in_kernel, cpu, weight, count } =
        samples;
    let registers = registers.map(|it| it.unpacked());
    let capture = capture.map(|capture| (Arc::new(capture), Lag::None));
    (0..).zip(std::iter::repeat_n(stack, count as usize)).map(move |(nth, bytes)| Sample {
        user: registers.map(|registers| UserStack { registers, bytes }),
        chain: chain.clone(),
        capture: capture.clone(),
        held_locks: held_locks.clone(),
        in_kernel,
        cpu,
        weight: Weight::CpuTime((weight + nth) / count),
        ..Sample::default()
    })
}

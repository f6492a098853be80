//! Finds the channels of programs that annotate themselves, and reads them on the pump's thread.
//!
//! A program sends its channel to our socket at its first call. An older one is found in `/proc`.
//! Channels are read only when the pump has caught up, and each read has a budget. So a flood
//! fills the program's own rings, and costs annotations but no samples.

mod decode;
mod mapping;
mod preload;
mod reader;
#[cfg(feature = "fuzzing")]
pub(crate) mod replay;

use std::collections::VecDeque;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::IoSliceMut;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::sync::Arc;

use flamewatch_annotate::channel::{FILE_NAME, socket_name};
use flamewatch_assemble::{Event, Kind, Trouble};
use flamewatch_profile::Time;
use hashbrown::HashSet;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, getsockopt, recvmsg, sockopt};

pub(crate) use self::preload::Preload;
use self::reader::{Harvest, Reader};
use super::{MILLISECOND, now, proc};
use crate::plan::Plan;
use crate::{Error, Sampler, Target};

const SEARCH_EVERY: Time = 200 * MILLISECOND;
/// Holds the cost of searching to this share of a CPU.
const REST_PER_SEARCH: Time = 200;
const MOST_CALLERS: usize = 512;
const MOST_CHANNELS: usize = 8192;
/// A process has one for each copy of the library in it, and briefly those of earlier programs.
const CHANNELS_PER_PROCESS: usize = 16;

pub(crate) struct Annotations {
    id: u64,
    listeners: Listeners,
    started: Time,
    /// They have connected, but not yet sent.
    callers: VecDeque<UnixStream>,
    readers: VecDeque<Reader>,
    /// The inodes of the channels that were opened, with their pids.
    seen: HashSet<(u32, u64)>,
    /// The ptrace sampler cannot tell which thread forked, and so which labels a child has.
    forks_are_vague: bool,
    /// Channels for which there was no room, since the last read.
    refused: u64,
    last_read: Option<Time>,
    search_due: Time,
    /// What attached programs said before the recording began.
    early: Vec<Event>,
    _preload: Option<Preload>,
}

/// By id: our own, and then those of the attached pids.
#[derive(Clone, Default)]
pub(crate) struct Listeners(Arc<[(u64, UnixListener)]>);

impl Listeners {
    /// Much cheaper than an `accept` that fails, for which the kernel makes a socket.
    pub fn have_callers(&self) -> bool {
        let files = self.0.iter().map(|(_, it)| PollFd::new(it.as_fd(), PollFlags::POLLIN));
        poll(&mut files.collect::<Vec<_>>(), PollTimeout::ZERO) != Ok(0)
    }
}

impl Annotations {
    pub fn listen(plan: &Plan, target: &mut Target) -> Result<Self, Error> {
        let preload = match target {
            Target::Launch(launch) => Preload::prepare(launch)?,
            _ => None,
        };
        let id = RandomState::new().hash_one(now()) | 1 << 63;
        let started = now();
        let bind = |id| {
            let address = SocketAddr::from_abstract_name(socket_name(id))?;
            let listener = UnixListener::bind_addr(&address)?;
            listener.set_nonblocking(true).map(|()| (id, listener))
        };
        let own = bind(id).map_err(|cause| Error::system("listen for annotations", cause))?;
        let pids = plan.roots.iter().filter_map(|&pid| bind(pid.into()).ok());
        let mut annotations = Self {
            id,
            listeners: Listeners([own].into_iter().chain(pids).collect()),
            started,
            callers: VecDeque::new(),
            readers: VecDeque::new(),
            seen: HashSet::new(),
            forks_are_vague: plan.sampler == Sampler::Ptrace,
            refused: 0,
            last_read: None,
            search_due: 0,
            early: Vec::new(),
            _preload: preload,
        };
        // Before sampling begins, so that what is in force is known for the very first sample.
        let (mut early, roots) = (Vec::new(), plan.roots.iter().map(|&pid| (pid, pid)));
        annotations.read(1, Time::MAX, || roots.collect(), &mut early);
        (annotations.early, annotations.last_read, annotations.search_due) = (early, None, 0);
        Ok(annotations)
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn listeners(&self) -> Listeners {
        self.listeners.clone()
    }

    /// Whether some program's rings may be filling.
    pub fn is_in_use(&self) -> bool {
        !self.readers.is_empty() || !self.callers.is_empty()
    }

    /// Adds to `events` all that programs said up to `horizon`, and perhaps more.
    /// `processes` gives each pid with one of its threads.
    pub fn read(
        &mut self,
        origin: Time,
        horizon: Time,
        processes: impl FnOnce() -> Vec<(u32, u32)>,
        events: &mut Vec<Event>,
    ) {
        if self.last_read.is_some_and(|last| horizon < last) {
            return;
        }
        events.append(&mut self.early);
        let time = now();
        // What the first read finds in force is taken to have been so from the start.
        let found_at = self.last_read.replace(time).map_or(origin, |_| time);
        if !self.callers.is_empty() || self.listeners.have_callers() {
            self.accept(found_at);
        }
        if time >= self.search_due {
            self.search(processes(), found_at);
            self.search_due =
                time + (REST_PER_SEARCH * (now() - time)).clamp(SEARCH_EVERY, 5000 * MILLISECOND);
        }
        let mut harvest = Harvest::new(events, origin);
        self.readers.retain_mut(|reader| reader.read(&mut harvest));
        // When the budget runs out, it is not always on the same process.
        self.readers.rotate_left(self.readers.len().min(1));
        harvest.count(Trouble::TooManyAnnotators, std::mem::take(&mut self.refused));
        harvest.report_trouble();
    }

    /// An `exec` leaves the old program's channel behind.
    pub fn notice(&mut self, events: &[Event]) {
        for exec in events.iter().filter(|event| matches!(event.kind, Kind::Exec(_))) {
            let readers = self.readers.iter_mut().filter(|reader| reader.pid == exec.pid);
            readers.for_each(|reader| reader.retire_if_older(exec.time));
        }
    }

    /// Events up to `horizon` have been applied.
    pub fn forget_ended(&mut self, horizon: Time, is_live: impl Fn(u32) -> bool) {
        self.readers.retain(|reader| reader.opened > horizon || is_live(reader.pid));
        let pids: HashSet<u32> = self.readers.iter().map(|reader| reader.pid).collect();
        self.seen.retain(|(pid, _)| is_live(*pid) || pids.contains(pid));
    }

    fn accept(&mut self, found_at: Time) {
        let new = self.listeners.0.iter().flat_map(|(_, it)| it.incoming().map_while(Result::ok));
        let new = new.take(MOST_CALLERS);
        let callers: Vec<UnixStream> = self.callers.drain(..).chain(new).collect();
        for caller in callers {
            match receive(&caller) {
                Ok(Some((pid, file))) => self.open(pid, &file, found_at),
                Err(Errno::EAGAIN) => self.callers.push_back(caller),
                _ => {}
            }
        }
        self.callers.drain(..self.callers.len().saturating_sub(MOST_CALLERS));
    }

    fn search(&mut self, processes: Vec<(u32, u32)>, found_at: Time) {
        let name = format!("/memfd:{} (deleted)", FILE_NAME.to_string_lossy());
        for (pid, tid) in processes {
            let links =
                std::fs::read_dir(format!("/proc/{tid}/fd")).into_iter().flatten().flatten();
            let paths = links.map(|link| link.path());
            for path in paths.filter(|path| path.read_link().is_ok_and(|to| to == *name)) {
                if let Ok(file) = File::options().read(true).write(true).open(path) {
                    self.open(pid, &file, found_at);
                }
            }
        }
    }

    fn open(&mut self, pid: u32, file: &File, found_at: Time) {
        let Ok(key) = file.metadata().map(|metadata| (pid, metadata.ino())) else { return };
        let siblings = self.readers.iter().filter(|reader| reader.pid == pid).count();
        if self.seen.contains(&key) {
            return;
        }
        if self.readers.len() >= MOST_CHANNELS || siblings >= CHANNELS_PER_PROCESS {
            self.refused += 1;
            return;
        }
        // A child that was just forked still has its parent's file.
        let inner_pid = proc::Status::of(pid).and_then(|status| status.last_number("NStgid"));
        let is_for_us = |id: u64, created: Time| {
            created >= self.started && self.listeners.0.iter().any(|&(known, _)| known == id)
        };
        if let Some(mut reader) = Reader::open(pid, inner_pid, file, self.id, is_for_us, found_at) {
            reader.doubts_labels |= self.forks_are_vague;
            self.seen.insert(key);
            self.readers.push_back(reader);
        }
    }
}

/// The kernel vouches for the pid.
#[allow(unsafe_code)]
fn receive(caller: &UnixStream) -> nix::Result<Option<(u32, File)>> {
    // Room for as many as a message can hold, so that none is left open.
    let (mut byte, mut space) = ([0], nix::cmsg_space!([RawFd; 253]));
    let mut data = [IoSliceMut::new(&mut byte)];
    let flags = MsgFlags::MSG_DONTWAIT | MsgFlags::MSG_CMSG_CLOEXEC;
    let message = recvmsg::<()>(caller.as_raw_fd(), &mut data, Some(&mut space), flags)?;
    let mut files = Vec::new();
    for part in message.cmsgs()? {
        if let ControlMessageOwned::ScmRights(fds) = part {
            // SAFETY: the kernel has just opened these for us.
            files.extend(fds.into_iter().map(|fd| unsafe { File::from_raw_fd(fd) }));
        }
    }
    let pid = getsockopt(caller, sockopt::PeerCredentials)?.pid() as u32;
    Ok(files.pop().map(|file| (pid, file)))
}

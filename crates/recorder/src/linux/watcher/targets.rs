//! Says what a blocked system call waits on.

use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flamewatch_assemble::WaitTarget;
use flamewatch_profile::Time;
use hashbrown::HashMap;
use nix::sys::socket::{SockaddrStorage, getpeername, getsockname, getsockopt, sockopt};
use nix::time::ClockId;

use crate::control::Control;
use crate::linux::blocked_calls::Call;
use crate::linux::stack_copies::top_of_stack;
use crate::linux::{MILLISECOND, memory, now, proc, read_clock};

const TIMER: &str = "a timer";
const SEVERAL: &str = "several descriptors";
/// A slow look-up is repeated once its answer is twice as old, within these times. A young process
/// is about to get another name.
const NAMES_LAST: (Time, Time) = (40 * MILLISECOND, 2000 * MILLISECOND);
const MOST_NAMES: usize = 1024;
const LONGEST_SEARCH: Time = 2 * MILLISECOND;
/// Slow look-ups may take one part in this many of a CPU, and this much at once.
const TIME_PER_WORK: Time = 1000;
const LONGEST_BURST: Time = 20 * MILLISECOND;

#[derive(Default)]
pub(super) struct Targets {
    /// With the time from the first look-up of each until its next.
    names: HashMap<Key, (Range<Time>, Option<String>)>,
    /// When the look-ups so far will have been paid for.
    paid_up: Time,
    links_read: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key {
    /// With its inode, and the call, since a socket has no peer while it connects.
    Socket(u64, i64),
    /// With its inode, and whether it is read.
    Pipe(u64, bool),
    Task(u32),
}

impl Targets {
    pub fn of(&mut self, control: &Control, pid: u32, tid: u32, call: &Call) -> Option<WaitTarget> {
        // A 32-bit program has other numbers for its calls.
        u32::try_from(call.sp).err()?;
        let [first, second, third, ..] = call.arguments;
        let mut descriptor = |fd: u64| self.descriptor(control, (pid, tid), call, fd as i32);
        let name = match kind_of(call.number) {
            _ if call.is_epoll() => "epoll".into(),
            Some(Waiting::Futex) => match joined(pid, first, third).and_then(|it| self.task(it)) {
                Some(name) => format!("the thread {name}"),
                None => return Some(WaitTarget::Futex { address: first, expected: third as u32 }),
            },
            Some(Waiting::Descriptor) => descriptor(first)?,
            Some(Waiting::Path) => path_at(tid, second)?,
            Some(Waiting::Poll) => match second as u32 {
                0 => TIMER.into(),
                1 => {
                    let fd = u32::from_ne_bytes(*memory::read(tid, first, 4).first_chunk()?);
                    descriptor(fd.into())?
                }
                _ => SEVERAL.into(),
            },
            Some(Waiting::Select) => match selected(tid, call)[..] {
                [] => TIMER.into(),
                [fd] => descriptor(fd)?,
                _ => SEVERAL.into(),
            },
            Some(Waiting::Child) => match child(pid, tid, call).and_then(|it| self.task(it)) {
                Some(name) => format!("the child {name}"),
                None => "a child".into(),
            },
            Some(Waiting::Page) if proc::thread_stat(pid, tid)?.state == b'D' => {
                "a page fault".into()
            }
            Some(Waiting::Plain(name)) => name.into(),
            _ => return None,
        };
        Some(if call.waits_for_clients() {
            WaitTarget::Clients(name)
        } else {
            WaitTarget::Named(name)
        })
    }

    pub fn take_links_read(&mut self) -> usize {
        std::mem::take(&mut self.links_read)
    }

    fn descriptor(
        &mut self,
        control: &Control,
        (pid, tid): (u32, u32),
        call: &Call,
        fd: i32,
    ) -> Option<String> {
        let link = format!("/proc/{tid}/fd/{fd}");
        self.links_read += 1;
        let target = std::fs::read_link(&link).ok()?.to_string_lossy().into_owned();
        let Some((kind, rest)) = target.split_once(':') else { return Some(target) };
        Some(match (kind, rest.trim_matches(['[', ']'])) {
            ("socket", inode) => {
                let key = Key::Socket(inode.parse().ok()?, call.number);
                self.look_up(key, || socket(pid, fd)).unwrap_or("a socket".into())
            }
            ("pipe", inode) => {
                let is_read = is_readable(link.as_ref());
                let key = Key::Pipe(inode.parse().ok()?, is_read);
                match self.look_up(key, || other_end(control, pid, &target, is_read)) {
                    Some(name) => format!("a pipe {} {name}", if is_read { "from" } else { "to" }),
                    None => "a pipe".into(),
                }
            }
            ("anon_inode", "timerfd") => TIMER.into(),
            ("anon_inode", kind) => kind.into(),
            _ => target,
        })
    }

    fn task(&mut self, tid: u32) -> Option<String> {
        self.look_up(Key::Task(tid), || Some(proc::thread_stat(tid, tid)?.name))
    }

    /// Gives what was found before, or nothing, while look-ups have had their share of time.
    fn look_up(&mut self, key: Key, find: impl FnOnce() -> Option<String>) -> Option<String> {
        let (time, known) = (now(), self.names.get(&key));
        if time < self.paid_up || known.is_some_and(|known| time < known.0.end) {
            return known?.1.clone();
        }
        let first = known.map_or(time, |known| known.0.start);
        let (before, name) = (cpu_time(), find());
        self.paid_up = self.paid_up.max(time - TIME_PER_WORK * LONGEST_BURST)
            + TIME_PER_WORK * (cpu_time() - before);
        if self.names.len() == MOST_NAMES {
            self.names.clear();
        }
        let next = time + (time - first).clamp(NAMES_LAST.0, NAMES_LAST.1);
        self.names.insert(key, (first..next, name.clone()));
        name
    }
}

fn cpu_time() -> Time {
    read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID).unwrap_or_else(now)
}

enum Waiting {
    Futex,
    /// In its first argument.
    Descriptor,
    /// In its second.
    Path,
    Page,
    Poll,
    Select,
    Child,
    Plain(&'static str),
}

#[allow(non_upper_case_globals)]
fn kind_of(number: i64) -> Option<Waiting> {
    use libc::*;
    Some(match number {
        Call::NONE => Waiting::Page,
        SYS_futex => Waiting::Futex,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write | SYS_writev
        | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
        | SYS_sendto | SYS_sendmsg | SYS_sendmmsg | SYS_accept | SYS_accept4 | SYS_connect
        | SYS_fsync | SYS_fdatasync | SYS_flock | SYS_fcntl | SYS_ioctl | SYS_getdents64
        | SYS_fallocate | SYS_ftruncate | SYS_io_uring_enter => Waiting::Descriptor,
        SYS_openat | SYS_statx | SYS_newfstatat | SYS_unlinkat => Waiting::Path,
        SYS_ppoll => Waiting::Poll,
        SYS_pselect6 => Waiting::Select,
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => Waiting::Child,
        SYS_nanosleep | SYS_clock_nanosleep => Waiting::Plain(TIMER),
        SYS_rt_sigsuspend | SYS_rt_sigtimedwait => Waiting::Plain("a signal"),
        #[cfg(target_arch = "x86_64")]
        SYS_poll => Waiting::Poll,
        #[cfg(target_arch = "x86_64")]
        SYS_select => Waiting::Select,
        #[cfg(target_arch = "x86_64")]
        SYS_vfork => Waiting::Child,
        #[cfg(target_arch = "x86_64")]
        SYS_pause => Waiting::Plain("a signal"),
        _ => return None,
    })
}

/// Joining waits on a word that holds the thread's id, which is kept in the thread's descriptor.
fn joined(pid: u32, address: u64, expected: u64) -> Option<u32> {
    let other = Some(expected as u32).filter(|&other| other > 2 && other != pid)?;
    (top_of_stack(pid, other)?.abs_diff(address) < 1024).then_some(other)
}

fn path_at(tid: u32, address: u64) -> Option<String> {
    let bytes = memory::read(tid, address, 512);
    let path = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_string_lossy();
    (!path.is_empty()).then(|| as_path(&path))
}

/// The slash tells a path, which is private, from a lock's name.
fn as_path(path: &str) -> String {
    if path.contains('/') { path.into() } else { format!("./{path}") }
}

fn selected(tid: u32, call: &Call) -> Vec<u64> {
    let count = u64::from(call.arguments[0] as u32).min(1024);
    let sets = call.arguments[1..4].iter().filter(|&&set| set != 0);
    let sets: Vec<_> = sets.map(|&set| memory::read(tid, set, count.div_ceil(8) as u32)).collect();
    let has =
        |set: &Vec<u8>, fd: u64| set.get(fd as usize / 8).is_some_and(|it| it >> (fd % 8) & 1 == 1);
    (0..count).filter(|&fd| sets.iter().any(|set| has(set, fd))).take(2).collect()
}

fn child(pid: u32, tid: u32, call: &Call) -> Option<u32> {
    let wanted = match call.number {
        libc::SYS_wait4 => call.arguments[0] as i32,
        libc::SYS_waitid if call.arguments[0] == u64::from(libc::P_PID) => call.arguments[1] as i32,
        _ => 0,
    };
    let own = Some(proc::children(pid, tid)).filter(|own| !own.is_empty());
    let children = own.unwrap_or_else(|| proc::children(pid, pid));
    children.iter().copied().find(|&it| it as i32 == wanted || (wanted <= 0 && children.len() == 1))
}

fn socket(pid: u32, fd: i32) -> Option<String> {
    let socket = proc::copy_of_descriptor(pid, fd)?;
    let named = |address: SockaddrStorage| match address.as_unix_addr() {
        Some(unix) if unix.as_abstract().is_some() => Some(unix.to_string()),
        Some(unix) => Some(as_path(&unix.path()?.to_string_lossy())),
        None => (address.as_sockaddr_in().is_some() || address.as_sockaddr_in6().is_some())
            .then(|| address.to_string()),
    };
    let own = || named(getsockname(socket.as_raw_fd()).ok()?);
    match getpeername(socket.as_raw_fd()) {
        Ok(peer) => named(peer).or_else(|| {
            // Both ends of a pair name the process that made it, wherever they are now.
            let peer = own().and(getsockopt(&socket, sockopt::PeerCredentials).ok())?.pid();
            Some(format!("a socket to {}", proc::stat(peer as u32)?.name))
        }),
        Err(_) if getsockopt(&socket, sockopt::AcceptConn) == Ok(true) => {
            Some(format!("clients of {}", own()?))
        }
        Err(_) => None,
    }
}

/// The link of a descriptor has the permissions with which it was opened.
fn is_readable(link: &Path) -> bool {
    link.symlink_metadata().is_ok_and(|it| it.mode() & libc::S_IRUSR != 0)
}

/// Searches the process's relatives and the other recorded processes.
fn other_end(control: &Control, pid: u32, target: &str, is_read: bool) -> Option<String> {
    let parent = proc::stat(pid).map_or(0, |stat| stat.parent);
    let recorded: Vec<u32> = control.watched().processes.iter().map(|it| it.0).collect();
    let others = [proc::children(parent, parent), proc::children(pid, pid), recorded, vec![parent]];
    let (others, end) = (others.concat().into_iter(), cpu_time() + LONGEST_SEARCH);
    let has_other_end = |&other: &u32| {
        let links = std::fs::read_dir(format!("/proc/{other}/fd")).into_iter().flatten().flatten();
        links.take_while(|_| cpu_time() < end).map(|link| link.path()).any(|link| {
            link.read_link().is_ok_and(|to| to == *target) && is_readable(&link) != is_read
        })
    };
    let mut others =
        others.filter(|&other| other != pid).chain([pid]).take_while(|_| cpu_time() < end);
    Some(proc::stat(others.find(has_other_end)?)?.name)
}

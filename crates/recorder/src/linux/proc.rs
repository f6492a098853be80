//! Reads `/proc`. A task can vanish at any moment, so every answer may be empty.
//!
//! `/proc/TID` works for any thread, and still does when the main thread has exited.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use flamewatch_assemble::{FileId, Found, Map};
use flamewatch_profile::{State, Time};
use flamewatch_symbols::{Link, open_regular};
use nix::time::ClockId;
use nix::unistd::{SysconfVar, sysconf};

use super::{MILLISECOND, now, read_clock};

const PF_EXITING: u64 = 0x4;
const PF_KTHREAD: u64 = 0x0020_0000;
/// `USER_HZ` is 100 on every architecture that we run on.
const CLOCK_TICK: Time = 10 * MILLISECOND;

#[derive(Clone, Debug)]
pub(crate) struct Stat {
    pub name: String,
    pub state: u8,
    pub parent: u32,
    pub is_kernel_thread: bool,
    pub is_exiting: bool,
    /// Page faults, minor and major.
    pub faults: u64,
    pub cpu_time: Time,
    /// Of the children that it has waited for, and theirs.
    pub childrens_cpu_time: Time,
    /// The scheduler prefers a lower number. It is negative for a real-time thread.
    pub priority: i64,
    pub threads: u64,
    /// Since boot.
    pub started: Time,
    pub virtual_bytes: u64,
    pub resident_pages: u64,
    pub start_of_stack: u64,
    pub cpu: u16,
}

impl Stat {
    /// A process outlives its main thread.
    pub fn process_is_gone(&self) -> bool {
        self.is_zombie() && self.threads <= 1
    }

    pub fn is_zombie(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }

    fn read(path: &str) -> Option<Self> {
        let mut bytes = [0; 1024];
        let len = File::open(path).ok()?.read(&mut bytes).ok()?;
        let text = String::from_utf8_lossy(&bytes[..len]);
        // The name may hold anything, brackets too.
        let (name, rest) = text.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_ascii_whitespace().collect();
        // Numbered as in proc_pid_stat(5).
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        Some(Self {
            name: name.into(),
            state: *fields.first()?.as_bytes().first()?,
            parent: number(4)? as u32,
            is_kernel_thread: number(9)? & PF_KTHREAD != 0,
            is_exiting: number(9)? & PF_EXITING != 0,
            faults: number(10)? + number(12)?,
            cpu_time: (number(14)? + number(15)?) as Time * CLOCK_TICK,
            childrens_cpu_time: (number(16)? + number(17)?) as Time * CLOCK_TICK,
            priority: fields.get(18 - 3)?.parse().ok()?,
            threads: number(20)?,
            started: number(22)? as Time * CLOCK_TICK,
            virtual_bytes: number(23)?,
            resident_pages: number(24)?,
            start_of_stack: number(28)?,
            cpu: number(39)? as u16,
        })
    }
}

/// Times in it are the whole process's.
pub(crate) fn stat(pid: u32) -> Option<Stat> {
    Stat::read(&format!("/proc/{pid}/stat"))
}

pub(crate) fn thread_stat(pid: u32, tid: u32) -> Option<Stat> {
    Stat::read(&format!("/proc/{pid}/task/{tid}/stat"))
}

/// `None` if the thread has exited.
pub(crate) fn found(pid: u32, tid: u32) -> Option<Found> {
    let thread = thread_stat(pid, tid).filter(|thread| !thread.is_zombie())?;
    let leader = thread_stat(pid, pid)?;
    let age = read_clock(ClockId::CLOCK_BOOTTIME)? - leader.started;
    let running = State::Running { cpu: thread.cpu };
    let state = if thread.state == b'R' { running } else { State::Blocked };
    Some(Found {
        name: thread.name,
        process_name: leader.name,
        state: Some(state),
        born: now() - age,
        parent_pid: Some(leader.parent).filter(|&parent| parent != 0),
        command: if tid == pid { command_line(pid) } else { Vec::new() },
    })
}

pub(crate) struct Status(String);

impl Status {
    pub fn of(tid: u32) -> Option<Self> {
        text(format!("/proc/{tid}/status")).map(Self)
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix(name)?.strip_prefix(':')?.trim()))
    }

    /// Of several pids that is the innermost namespace's, and of several uids the one for files.
    pub fn last_number(&self, name: &str) -> Option<u32> {
        self.field(name)?.split_ascii_whitespace().next_back()?.parse().ok()
    }

    /// A set of signals or capabilities.
    pub fn mask(&self, name: &str) -> Option<u64> {
        u64::from_str_radix(self.field(name)?, 16).ok()
    }
}

/// A short extended attribute of a file.
#[allow(unsafe_code)]
pub(crate) fn attribute(path: &str, name: &std::ffi::CStr) -> Option<Vec<u8>> {
    let (path, mut value) = (std::ffi::CString::new(path).ok()?, [0u8; 64]);
    // SAFETY: both strings end in NUL, and the kernel writes at most the length that it is told.
    let len = unsafe {
        libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len())
    };
    value.get(..usize::try_from(len).ok()?).map(Vec::from)
}

/// It shares the file with the process's own descriptor.
#[allow(unsafe_code)]
pub(crate) fn copy_of_descriptor(pid: u32, fd: i32) -> Option<OwnedFd> {
    // A socket takes on the network class and priority of whoever gets a copy of it.
    static OWN: LazyLock<Vec<String>> = LazyLock::new(|| network_cgroups("self"));
    (OWN.is_empty() || *OWN == network_cgroups(&pid.to_string())).then_some(())?;
    // SAFETY: both calls take numbers, and give a new descriptor that nothing else owns.
    unsafe {
        let owned = |fd: i64| (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32));
        let process = owned(libc::syscall(libc::SYS_pidfd_open, pid, 0))?;
        owned(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0))
    }
}

fn network_cgroups(process: &str) -> Vec<String> {
    let lines = text(format!("/proc/{process}/cgroup")).unwrap_or_default();
    let is_network = |line: &&str| line.split(':').nth(1).is_some_and(|it| it.contains("net_"));
    lines.lines().filter(is_network).map(String::from).collect()
}

pub(crate) fn pids() -> Vec<u32> {
    numbered_entries("/proc")
}

pub(crate) fn tids(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

/// The processes that the thread has made, or has inherited.
pub(crate) fn children(pid: u32, tid: u32) -> Vec<u32> {
    let list = text(format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default();
    list.split_ascii_whitespace().filter_map(|it| it.parse().ok()).collect()
}

fn numbered_entries(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub(crate) fn command_line(pid: u32) -> Vec<String> {
    let words = text(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    words.trim_end_matches('\0').split_terminator('\0').map(String::from).collect()
}

/// The executable mappings.
pub(crate) fn maps(tid: u32) -> Vec<Map> {
    let parse = |line: &str| {
        let hex = |text| u64::from_str_radix(text, 16).ok();
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        fields.next()?.contains('x').then_some(())?;
        let (offset, inode) = (hex(fields.next()?)?, fields.nth(1)?.parse().ok()?);
        let path = fields.next().unwrap_or_default().trim_start().into();
        let file = FileId::Inode { number: inode, generation: 0 };
        Some(Map { start: hex(start)?, end: hex(end)?, offset, path, file })
    };
    text(format!("/proc/{tid}/maps")).unwrap_or_default().lines().filter_map(parse).collect()
}

/// The private mappings that can be read, and that can or cannot be written.
pub(crate) fn data_ranges(tid: u32, is_writable: bool) -> Vec<Range<u64>> {
    let parse = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let [b'r', write, _, b'p', ..] = *rest.as_bytes() else { return None };
        let (start, end) = range.split_once('-')?;
        let range = u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?;
        ((write == b'w') == is_writable).then_some(range)
    };
    text(format!("/proc/{tid}/maps")).unwrap_or_default().lines().filter_map(parse).collect()
}

/// The folder that is `/` to the thread.
pub(crate) fn root(tid: u32) -> PathBuf {
    format!("/proc/{tid}/root").into()
}

/// A file that the thread has open.
pub(crate) fn open_file_named(tid: u32, name: &str) -> Option<File> {
    let mut links = fs::read_dir(format!("/proc/{tid}/fd")).ok()?.flatten().map(|it| it.path());
    open_regular(&links.find(|link| fs::read_link(link).is_ok_and(|to| to == *name))?, Link::Follow)
        .ok()
}

/// Every 64-bit process has the same one.
pub(crate) fn own_vdso() -> Option<Vec<u8>> {
    let map = maps(std::process::id()).into_iter().find(|map| map.path == "[vdso]")?;
    let mut bytes = vec![0; (map.end - map.start) as usize];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, map.start).ok()?;
    Some(bytes)
}

/// As in `kernel/perf_event_paranoid`.
pub(crate) fn sysctl(name: &str) -> Option<i64> {
    text(format!("/proc/sys/{name}"))?.trim().parse().ok()
}

/// How far the clock of our time namespace is ahead of the kernel's.
pub(crate) fn monotonic_offset() -> Time {
    let offsets = text("/proc/self/timens_offsets").unwrap_or_default();
    let line = offsets.lines().find_map(|line| line.strip_prefix("monotonic")).unwrap_or_default();
    let parts = line.split_ascii_whitespace().filter_map(|part| part.parse::<Time>().ok());
    parts.zip([1000 * MILLISECOND, 1]).map(|(part, unit)| part * unit).sum()
}

/// All that a thread may come to run on. A container's `online` list can lack some of them.
pub(crate) fn cpus() -> Vec<u16> {
    let list = text("/sys/devices/system/cpu/present").unwrap_or_default();
    let run = |run: &str| {
        let (first, last) = run.split_once('-').unwrap_or((run, run));
        Some(first.parse::<u16>().ok()?..=last.parse().ok()?)
    };
    let cpus: Vec<u16> = list.trim().split(',').filter_map(run).flatten().collect();
    if !cpus.is_empty() {
        return cpus;
    }
    (0..sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten().unwrap_or(1) as u16).collect()
}

pub(crate) fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(4096) as usize
}

fn text(path: impl AsRef<Path>) -> Option<String> {
    fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into())
}

//! Reads the system call in which a thread is blocked, without stopping it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;

const MOST_OPEN_FILES: usize = 64;

/// As `/proc/PID/task/TID/syscall` gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Call {
    /// [`Self::NONE`] for a thread that is stopped, or waits for a page.
    pub number: i64,
    pub arguments: [u64; 6],
    pub sp: u64,
    pub pc: u64,
}

/// By tid, the `syscall` files in use. Opening one costs more than reading it.
#[derive(Default)]
pub(super) struct CallFiles(HashMap<u32, File>);

impl CallFiles {
    /// `None` if the thread is running, or waits for a CPU.
    pub fn read(&mut self, pid: u32, tid: u32) -> io::Result<Option<Call>> {
        if self.0.len() >= MOST_OPEN_FILES && !self.0.contains_key(&tid) {
            self.0.clear();
        }
        let file = match self.0.entry(tid) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(File::open(format!("/proc/{pid}/task/{tid}/syscall"))?)
            }
        };
        let mut bytes = [0; 256];
        let len = file.read_at(&mut bytes, 0).inspect_err(|_| drop(self.0.remove(&tid)))?;
        Ok(Call::parse(&String::from_utf8_lossy(&bytes[..len])))
    }

    pub fn close_all_but(&mut self, is_kept: impl Fn(&u32) -> bool) {
        self.0.retain(|tid, _| is_kept(tid));
    }
}

impl Call {
    pub const NONE: i64 = -1;

    /// Either `running`, or the call and its arguments, then the stack pointer and the pc.
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_ascii_whitespace();
        let number = words.next()?.parse().ok()?;
        let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let values: Vec<u64> = words.map_while(hex).collect();
        let (arguments, &[sp, pc @ (1..)]) = values.split_last_chunk()? else { return None };
        Some(Self { number, arguments: arguments.try_into().unwrap_or_default(), sp, pc })
    }

    pub fn futex(&self) -> Option<u64> {
        (self.number == libc::SYS_futex).then_some(self.arguments[0])
    }

    pub fn has_futex_timeout(&self) -> bool {
        self.arguments[3] != 0
    }

    /// The thread is idle until a client comes.
    pub fn waits_for_clients(&self) -> bool {
        [libc::SYS_accept, libc::SYS_accept4].contains(&self.number) || self.is_epoll()
    }

    pub fn is_epoll(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.number == libc::SYS_epoll_wait {
            return true;
        }
        [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2].contains(&self.number)
    }
}

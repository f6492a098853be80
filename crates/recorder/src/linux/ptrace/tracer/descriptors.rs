//! What a thread's file descriptor is.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use crate::linux::proc;

/// `/dev/zero`, `/dev/urandom` and their like.
const MEMORY_DEVICES: u32 = 1;

#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    pid: u32,
    tid: u32,
    pub number: i32,
}

impl Descriptor {
    pub fn new((pid, tid): (u32, u32), argument: u64) -> Self {
        Self { pid, tid, number: argument as i32 }
    }

    pub fn may_be_pipe(self) -> bool {
        self.file().is_none_or(|it| it.file_type().is_fifo())
    }

    pub fn is_on_disk(self) -> bool {
        self.file().is_some_and(|it| it.is_file() || it.file_type().is_block_device())
    }

    pub fn is_memory_device(self) -> bool {
        self.device().is_some_and(|device| libc::major(device) == MEMORY_DEVICES)
    }

    pub fn is_socket(self) -> bool {
        self.file().is_some_and(|it| it.file_type().is_socket())
    }

    pub fn is_blocking(self) -> bool {
        let facts = fs::read_to_string(format!("/proc/{}/fdinfo/{}", self.tid, self.number));
        let flags = |line: &str| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok();
        facts
            .is_ok_and(|it| it.lines().find_map(flags).is_some_and(|it| it & libc::O_NONBLOCK == 0))
    }

    pub fn is_tcp(self) -> bool {
        self.protocol().contains("TCP")
    }

    pub fn is_unix_socket(self) -> bool {
        self.protocol().starts_with("UNIX")
    }

    /// On any other kind, `MSG_WAITALL` has no effect, and a second call would join two messages.
    pub fn is_stream_socket(self) -> bool {
        match self.protocol().as_str() {
            "TCP" | "TCPv6" | "MPTCP" | "MPTCPv6" | "UNIX-STREAM" => true,
            // Before Linux 5.15 every kind has this name.
            "UNIX" => self.file().is_some_and(|socket| {
                let table = fs::read(format!("/proc/{}/net/unix", self.tid)).unwrap_or_default();
                let inode = socket.ino().to_string();
                String::from_utf8_lossy(&table).lines().any(|line| {
                    let row: Vec<&str> = line.split_ascii_whitespace().collect();
                    matches!(row[..], [_, _, _, _, "0001", _, found, ..] if found == inode)
                })
            }),
            _ => false,
        }
    }

    pub fn copy(self) -> Option<OwnedFd> {
        proc::copy_of_descriptor(self.pid, self.number)
    }

    pub fn device(self) -> Option<libc::dev_t> {
        self.file().filter(|it| it.file_type().is_char_device()).map(|it| it.rdev())
    }

    fn file(self) -> Option<fs::Metadata> {
        fs::metadata(self.path()).ok()
    }

    /// Empty for what is no socket.
    fn protocol(self) -> String {
        let name = proc::attribute(&self.path(), c"system.sockprotoname");
        String::from_utf8_lossy(&name.unwrap_or_default()).trim_end_matches('\0').into()
    }

    fn path(self) -> String {
        format!("/proc/{}/fd/{}", self.tid, self.number)
    }
}

//! What a thread's file descriptor is, and how it has been told to wait.

use std::fs;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use flamewatch_profile::Time;
use nix::sys::socket::{GetSockOpt, getsockopt, sockopt};
use nix::sys::termios::{LocalFlags, SpecialCharacterIndices, tcgetattr};
use nix::sys::time::TimeValLike;

use super::calls::{PeekOffset, ReceiveLowWater};
use crate::linux::{MILLISECOND, proc};

/// `/dev/zero`, `/dev/urandom` and their like.
const MEMORY_DEVICES: u32 = 1;
/// The master of a pseudo-terminal. It reports its other end's settings, and does not follow them.
const TERMINAL_MASTER: libc::dev_t = libc::makedev(5, 2);

#[derive(Clone, Copy)]
pub(super) struct Descriptor {
    pid: u32,
    tid: u32,
    number: i32,
}

/// How a terminal ends a read when it does not wait for whole lines.
pub(super) struct RawTerminal {
    pub least_bytes: u64,
    /// For the next byte.
    pub timeout: Option<Time>,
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

    pub fn socket_timeout(self, is_sending: bool) -> Option<Time> {
        let timeout = match is_sending {
            true => self.option(sockopt::SendTimeout),
            false => self.option(sockopt::ReceiveTimeout),
        };
        timeout?.num_microseconds().checked_mul(1000).filter(|&timeout| timeout > 0)
    }

    pub fn passes_credentials(self) -> Option<bool> {
        self.option(sockopt::PassCred)
    }

    /// If so, each peek goes on where the last one ended.
    pub fn has_peek_offset(self) -> bool {
        self.option(PeekOffset).is_some_and(|offset| offset >= 0)
    }

    /// How many bytes a read waits for, if that has been set.
    pub fn least_bytes(self) -> Option<u64> {
        match self.option(ReceiveLowWater) {
            Some(mark) => (mark > 1 && self.is_stream_socket()).then_some(mark as u64),
            None => Some(self.raw_terminal()?.least_bytes),
        }
    }

    pub fn raw_terminal(self) -> Option<RawTerminal> {
        self.device().filter(|&device| device != TERMINAL_MASTER)?;
        let settings = tcgetattr(self.copy()?).ok()?;
        let [least, tenths] = [SpecialCharacterIndices::VMIN, SpecialCharacterIndices::VTIME]
            .map(|index| settings.control_chars[index as usize]);
        (!settings.local_flags.contains(LocalFlags::ICANON)).then(|| RawTerminal {
            least_bytes: least.into(),
            timeout: (tenths > 0).then(|| 100 * MILLISECOND * Time::from(tenths)),
        })
    }

    fn option<O: GetSockOpt>(self, option: O) -> Option<O::Val> {
        self.file().filter(|it| it.file_type().is_socket())?;
        getsockopt(&self.copy()?, option).ok()
    }

    fn copy(self) -> Option<OwnedFd> {
        proc::copy_of_descriptor(self.pid, self.number)
    }

    fn device(self) -> Option<libc::dev_t> {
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

//! Hides from a program that tracing cut one of its system calls short.
//!
//! The kernel ends a call early for our interrupt, and for a signal that the program ignores, which
//! only a traced program is ever sent. Most calls it restarts by itself. The others come back:
//! - with `EINTR`. They are restarted, with what is left of their timeout.
//! - with part of their bytes moved. They are made again for the rest, and the program then gets
//!   its registers back, and the sum.

use std::fs;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use flamewatch_profile::Time;

use super::machine::{Call, Machine};
use crate::linux::{MILLISECOND, now, proc};

/// With this result the kernel makes the call again, unless a signal handler runs.
const RESTART: i64 = -514;
/// What a transfer gives that is cut before its first byte.
const RESTART_IF_ALLOWED: i64 = -512;
const INTERRUPTED: i64 = -(libc::EINTR as i64);
/// The kernel moves no more in one call.
const MOST_BYTES: u64 = 0x7fff_f000;
const MOST_PIECES: u64 = 1024;
/// `/dev/zero`, `/dev/urandom` and their like.
const MEMORY_DEVICES: u32 = 1;
const SECOND: Time = 1000 * MILLISECOND;
#[cfg(target_arch = "x86_64")]
const EPOLL_WAIT: i64 = libc::SYS_epoll_wait;
#[cfg(target_arch = "aarch64")]
const EPOLL_WAIT: i64 = libc::SYS_epoll_pwait;
#[cfg(target_arch = "x86_64")]
const SENDFILE: i64 = libc::SYS_sendfile;
#[cfg(target_arch = "aarch64")]
const SENDFILE: i64 = 71;

/// A call that is being made again with other arguments, which must be put back.
pub(super) struct Retry {
    machine: Machine,
    /// As the program would see it now.
    call: Call,
    /// For a wait: when it first began.
    pub began: Option<Time>,
    /// A result that means that the transfer has further pieces.
    piece: Option<i64>,
    pub has_entered: bool,
}

/// For a thread on its way out of a call. A wait is taken to have lasted since `began`.
pub(super) fn mend(tid: u32, machine: Machine, began: Option<Time>) -> Option<Retry> {
    let call = machine.call().filter(may_be_cut)?;
    let restart = |arguments| machine.set_call(tid, &Call { arguments, result: RESTART, ..call });
    let retry = Retry { machine, call, began: None, piece: None, has_entered: false };
    if call.result == INTERRUPTED {
        let shorter = began.and_then(|began| shorter_wait(tid, &machine, call, now() - began));
        restart(shorter.unwrap_or(call.arguments));
        return shorter.map(|_| Retry { began, ..retry });
    }
    let (arguments, piece) = rest_of_transfer(tid, &machine, call)?;
    restart(arguments);
    Some(Retry { piece, ..retry })
}

/// `close` has freed its descriptor even when it fails.
pub(super) fn may_be_cut(call: &Call) -> bool {
    call.result > 0 || (call.result == INTERRUPTED && call.number != libc::SYS_close)
}

impl Retry {
    /// Puts the program's registers back, and gives them.
    pub fn undo(&self, tid: u32) -> Option<Machine> {
        self.machine.set_call(tid, &self.call);
        Machine::of(tid)
    }

    /// At the end of the retry. Says whether the call is still not whole.
    pub fn finish(&mut self, tid: u32, result: i64) -> bool {
        self.call.result = match self.began {
            Some(_) => result,
            // After some bytes have moved, the kernel too keeps an error for the next call.
            None if self.call.number == libc::SYS_io_uring_enter => self.call.result,
            None => self.call.result + result.max(0),
        };
        self.undo(tid);
        [INTERRUPTED, RESTART_IF_ALLOWED].contains(&result) || self.piece == Some(result)
    }
}

/// The arguments for the rest of a wait that has a timeout.
fn shorter_wait(tid: u32, machine: &Machine, call: Call, waited: Time) -> Option<[u64; 6]> {
    let mut arguments = call.arguments;
    let timespec = match call.number {
        number if number == EPOLL_WAIT || number == libc::SYS_epoll_pwait => {
            let milliseconds = u32::try_from(arguments[3] as i32).ok()?;
            arguments[3] = u64::from(milliseconds).saturating_sub((waited / MILLISECOND) as u64);
            return Some(arguments);
        }
        libc::SYS_rt_sigtimedwait => &mut arguments[2],
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => &mut arguments[3],
        libc::SYS_io_getevents => &mut arguments[4],
        _ => return None,
    };
    let [seconds, nanoseconds] = read_words(tid, *timespec, 2)?[..] else { return None };
    let timeout = (seconds as Time).checked_mul(SECOND)?.checked_add(nanoseconds as Time)?;
    let left = timeout.saturating_sub(waited).max(0);
    *timespec = machine.push(tid, 0, &[(left / SECOND) as u64, (left % SECOND) as u64])?;
    Some(arguments)
}

/// The arguments that move the rest, if the call alone would have moved everything. Also the
/// length of the piece that they cover, if more follow it.
fn rest_of_transfer(tid: u32, machine: &Machine, call: Call) -> Option<([u64; 6], Option<i64>)> {
    let (mut arguments, done) = (call.arguments, call.result as u64);
    let [fd, _, _, _, _, _] = arguments;
    let is_whole_alone = |flags: u64| match call.number {
        libc::SYS_recvfrom | libc::SYS_recvmsg => {
            let wanted = libc::MSG_WAITALL | libc::MSG_PEEK | libc::MSG_DONTWAIT | libc::MSG_OOB;
            flags as i32 & wanted == libc::MSG_WAITALL && is_stream_socket(tid, fd)
        }
        libc::SYS_sendto | libc::SYS_sendmsg => {
            flags as i32 & (libc::MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_FASTOPEN) == 0
        }
        libc::SYS_read | libc::SYS_readv | libc::SYS_pread64 | libc::SYS_preadv => file(tid, fd)
            .is_some_and(|it| {
                it.file_type().is_char_device() && libc::major(it.rdev()) == MEMORY_DEVICES
            }),
        // Only a fatal signal cuts a write to a disk.
        libc::SYS_write | libc::SYS_writev => {
            file(tid, fd).is_none_or(|it| !it.is_file() && !it.file_type().is_block_device())
        }
        // Into a pipe it only ever moves what fits.
        SENDFILE => file(tid, fd).is_some_and(|it| !it.file_type().is_fifo()),
        _ => true,
    };
    let rest = |len: u64| len.min(MOST_BYTES).checked_sub(done).filter(|&rest| rest > 0);
    let (mut piece, mut flags) = (None, arguments[3]);
    match call.number {
        libc::SYS_read
        | libc::SYS_pread64
        | libc::SYS_write
        | libc::SYS_recvfrom
        | libc::SYS_sendto => {
            (arguments[1], arguments[2]) = (arguments[1].checked_add(done)?, rest(arguments[2])?);
        }
        libc::SYS_getrandom => {
            (arguments[0], arguments[1]) = (arguments[0].checked_add(done)?, rest(arguments[1])?);
        }
        SENDFILE => arguments[3] = rest(arguments[3])?,
        libc::SYS_copy_file_range => arguments[4] = rest(arguments[4])?,
        libc::SYS_readv | libc::SYS_preadv | libc::SYS_writev => {
            let pieces = rest_of_pieces(tid, machine, arguments[1], arguments[2], done)?;
            (arguments[1], arguments[2], piece) = pieces;
        }
        libc::SYS_sendmsg | libc::SYS_recvmsg => {
            let [_, _, list, count, control] = read_words(tid, arguments[1], 5)?[..] else {
                return None;
            };
            // Control data was sent with the first byte. The room for receiving more is unknown.
            (call.number == libc::SYS_sendmsg || control == 0).then_some(())?;
            let (list, count, first) = rest_of_pieces(tid, machine, list, count, done)?;
            arguments[1] = machine.push(tid, 16, &[0, 0, list, count, 0, 0, 0])?;
            (piece, flags) = (first, arguments[2]);
        }
        // It has submitted everything, and may have been waiting for completions.
        libc::SYS_io_uring_enter if arguments[1] == done && arguments[2] > 0 && flags == 1 => {
            arguments[1] = 0;
        }
        _ => return None,
    }
    is_whole_alone(flags).then_some((arguments, piece))
}

/// The list of `iovec`s that goes on after `done` bytes, and its length. If that is inside a piece,
/// the list has only the rest of this piece, whose length is given too.
fn rest_of_pieces(
    tid: u32,
    machine: &Machine,
    list: u64,
    count: u64,
    mut done: u64,
) -> Option<(u64, u64, Option<i64>)> {
    (count <= MOST_PIECES && done < MOST_BYTES).then_some(())?;
    for (index, &[start, len]) in (0..).zip(read_words(tid, list, 2 * count)?.as_chunks().0) {
        if done >= len {
            done -= len;
        } else if done == 0 {
            return Some((list + 16 * index, count - index, None));
        } else {
            let rest = machine.push(tid, 0, &[start.checked_add(done)?, len - done])?;
            return Some((rest, 1, Some((len - done) as i64)));
        }
    }
    None
}

pub(super) fn read_words(tid: u32, address: u64, count: u64) -> Option<Vec<u64>> {
    let bytes = proc::read_stack(tid, address, 8 * count as u32);
    let words = bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    (words.len() as u64 == count).then(|| words.collect())
}

fn file(tid: u32, fd: u64) -> Option<fs::Metadata> {
    fs::metadata(format!("/proc/{tid}/fd/{}", fd as i32)).ok()
}

/// On any other kind, `MSG_WAITALL` has no effect, and a second call would join two messages.
fn is_stream_socket(tid: u32, fd: u64) -> bool {
    let protocol =
        proc::attribute(&format!("/proc/{tid}/fd/{}", fd as i32), c"system.sockprotoname");
    match protocol.unwrap_or_default().split(|&byte| byte == 0).next() {
        Some(b"TCP" | b"TCPv6" | b"MPTCP" | b"MPTCPv6" | b"UNIX-STREAM") => true,
        // Before Linux 5.15 every kind has this name.
        Some(b"UNIX") => file(tid, fd).is_some_and(|socket| {
            let table = fs::read(format!("/proc/{tid}/net/unix")).unwrap_or_default();
            let inode = socket.ino().to_string();
            String::from_utf8_lossy(&table).lines().any(|line| {
                let row: Vec<&str> = line.split_ascii_whitespace().collect();
                matches!(row[..], [_, _, _, _, "0001", _, found, ..] if found == inode)
            })
        }),
        _ => false,
    }
}

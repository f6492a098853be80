//! Works out the call that moves the rest of a transfer that was cut short.

use super::descriptors::Descriptor;
use super::machine::{Call, Machine, SENDFILE, read_words};
use super::settings::Settings;
use super::timeouts::IORING_ENTER_EXT_ARG;

/// The kernel moves no more in one call.
const MOST_BYTES: u64 = 0x7fff_f000;
const MOST_PIECES: u64 = 1024;
/// The size of an `mmsghdr`. Its last word holds how many of its bytes have moved.
const MESSAGE_SIZE: u64 = 64;
/// The size of a control message with a `ucred`.
const CREDENTIALS_SIZE: u64 = 32;
/// Where a `msghdr` has the length of its control data. Its flags follow.
const CONTROL_LENGTH: u64 = 40;
/// The size of an `io_event`.
const EVENT_SIZE: u64 = 32;
const IORING_ENTER_GETEVENTS: u64 = 1;

pub(super) struct Rest {
    pub number: i64,
    pub arguments: [u64; 6],
    pub sum: Sum,
    /// A result that means that the transfer has further pieces.
    pub piece: Option<i64>,
}

/// Where the result of moving the rest is added.
#[derive(Clone, Copy)]
pub(super) enum Sum {
    Result,
    /// Nowhere, since it counts the first bytes again. It becomes the result.
    Instead,
    /// To the length of one of several messages, at this address.
    Message(u64),
    /// To the result. The `msghdr` at this address tells of control data too.
    WithControl(u64),
    /// Nowhere, since it only counts the bytes that wait. The `msghdr` is at this address.
    Peek(u64),
    Nowhere,
}

/// What has been found out about a call.
#[derive(Default)]
pub(super) struct Known {
    pub settings: Settings,
    /// The thread was running, so the call may have ended by itself.
    pub is_sampled: bool,
    /// A `recvmsg`'s buffer for control data, if that was seen before the call's end overwrote its length.
    pub room: Option<ControlBuffer>,
    /// What a [`Sum::Peek`] has found.
    pub clear: u64,
}

#[derive(Clone, Copy)]
pub(super) struct ControlBuffer {
    start: u64,
    length: u64,
}

/// As the `msghdr` has it now, for a `recvmsg` that waits for all its bytes on a Unix socket.
/// `None` for any other call.
pub(super) fn control_buffer(ids @ (_, tid): (u32, u32), call: Call) -> Option<ControlBuffer> {
    let [fd, message, flags, ..] = call.arguments;
    (call.number == libc::SYS_recvmsg && flags as i32 & libc::MSG_WAITALL != 0).then_some(())?;
    let [.., start, length] = read_words(tid, message, 6)?[..] else { return None };
    (start != 0 && Descriptor::new(ids, fd).is_unix_socket())
        .then_some(ControlBuffer { start, length })
}

/// `None` unless the call alone would have moved more.
pub(super) fn rest_of_transfer(
    ids @ (_, tid): (u32, u32),
    machine: &Machine,
    call: Call,
    known: &Known,
) -> Option<Rest> {
    let (mut arguments, done) = (call.arguments, call.result as u64);
    let [fd, _, _, _, _, _] = arguments;
    let descriptor = Descriptor::new(ids, fd);
    let is_whole_alone = |flags: u64| match call.number {
        libc::SYS_recvmsg => {
            let wanted = libc::MSG_WAITALL | libc::MSG_PEEK | libc::MSG_DONTWAIT | libc::MSG_OOB;
            flags as i32 & wanted == libc::MSG_WAITALL && descriptor.is_stream_socket()
        }
        libc::SYS_recvmmsg => flags as i32 & (libc::MSG_WAITFORONE | libc::MSG_DONTWAIT) == 0,
        libc::SYS_sendto | libc::SYS_sendmsg | libc::SYS_sendmmsg => {
            flags as i32 & (libc::MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_FASTOPEN) == 0
        }
        libc::SYS_readv | libc::SYS_pread64 | libc::SYS_preadv | libc::SYS_preadv2 => {
            descriptor.is_memory_device()
        }
        // Only a fatal signal cuts a write to a disk.
        libc::SYS_write | libc::SYS_writev | libc::SYS_pwritev2 => !descriptor.is_on_disk(),
        // Into a pipe it only ever moves what fits.
        SENDFILE => !descriptor.may_be_pipe(),
        libc::SYS_splice => !Descriptor::new(ids, call.arguments[2]).may_be_pipe(),
        _ => true,
    };
    let rest = |len: u64| len.min(MOST_BYTES).checked_sub(done).filter(|&rest| rest > 0);
    let (mut number, mut sum, mut piece, mut flags) =
        (call.number, Sum::Result, None, arguments[3]);
    match call.number {
        libc::SYS_read | libc::SYS_recvfrom => {
            let flags = if call.number == libc::SYS_read { 0 } else { flags as i32 };
            rest(arguments[2])?;
            let missing =
                rest(awaited_bytes(descriptor, flags, &known.settings)?.min(arguments[2]))?;
            if flags & libc::MSG_PEEK != 0 && !known.settings.has_peek_offset(descriptor) {
                sum = Sum::Instead;
            } else {
                (arguments[1], arguments[2]) = (arguments[1].checked_add(done)?, missing);
            }
        }
        libc::SYS_pread64 | libc::SYS_write | libc::SYS_sendto | libc::SYS_getdents64 => {
            (arguments[1], arguments[2]) = (arguments[1].checked_add(done)?, rest(arguments[2])?);
        }
        libc::SYS_getrandom => {
            (arguments[0], arguments[1]) = (arguments[0].checked_add(done)?, rest(arguments[1])?);
        }
        SENDFILE => arguments[3] = rest(arguments[3])?,
        libc::SYS_copy_file_range => arguments[4] = rest(arguments[4])?,
        // It moves what is in the pipe, and waits for more only before its first byte.
        libc::SYS_splice => {
            arguments[4] = rest(arguments[4])?;
            arguments[5] |= u64::from(libc::SPLICE_F_NONBLOCK);
        }
        libc::SYS_readv
        | libc::SYS_preadv
        | libc::SYS_preadv2
        | libc::SYS_writev
        | libc::SYS_pwritev2 => {
            let pieces = rest_of_pieces(tid, machine, arguments[1], arguments[2], done)?;
            (arguments[1], arguments[2], piece) = pieces;
        }
        libc::SYS_sendmsg | libc::SYS_recvmsg => {
            let [_, _, list, count, control, used, told] = read_words(tid, arguments[1], 7)?[..]
            else {
                return None;
            };
            let (list, count, first) = rest_of_pieces(tid, machine, list, count, done)?;
            (piece, flags) = (first, arguments[2]);
            let mut message = [0, 0, list, count, 0, 0, 0];
            // Control data went with the first byte. Only a Unix socket has more that would be lost.
            if control_buffer(ids, call).is_some() {
                // A descriptor ends the call anyway.
                let has_more = has_only_credentials(tid, control, used)
                    && told as i32 & libc::MSG_CTRUNC == 0
                    && is_whole_alone(flags);
                has_more.then_some(())?;
                let Some(room) = known.room.filter(|room| room.start == control) else {
                    return rest_before_descriptors(ids, machine, fd, [list, control], known);
                };
                (message[4], message[5]) = (control, room.length);
            }
            arguments[1] = machine.push(tid, 16, &message)?;
            if message[4] != 0 {
                sum = Sum::WithControl(arguments[1]);
            }
        }
        libc::SYS_sendmmsg | libc::SYS_recvmmsg => {
            let next = arguments[1].checked_add(done.checked_mul(MESSAGE_SIZE)?)?;
            let [_, _, list, count, _, _, _, moved] = read_words(tid, next - MESSAGE_SIZE, 8)?[..]
            else {
                return None;
            };
            let is_sending = call.number == libc::SYS_sendmmsg;
            let moved = u64::from(moved as u32);
            match is_sending.then(|| rest_of_pieces(tid, machine, list, count, moved)).flatten() {
                // A stream has taken only a part of the last message.
                Some((list, count, _)) => {
                    let message = machine.push(tid, 16, &[0, 0, list, count, 0, 0, 0])?;
                    (number, sum) = (libc::SYS_sendmsg, Sum::Message(next - 8));
                    (arguments[1], arguments[2]) = (message, flags);
                }
                None => {
                    let is_late =
                        !is_sending && read_words(tid, arguments[4], 2) == Some(vec![0, 0]);
                    let messages = u64::from(arguments[2] as u32).min(MOST_PIECES);
                    (arguments[1], arguments[2]) = (next, rest(messages).filter(|_| !is_late)?);
                }
            }
        }
        libc::SYS_io_getevents => {
            (arguments[1], arguments[2]) = (rest(arguments[1])?, rest(arguments[2])?);
            arguments[3] = arguments[3].checked_add(done * EVENT_SIZE)?;
        }
        // It has submitted everything, and may have been waiting for completions.
        libc::SYS_io_uring_enter if flags & IORING_ENTER_GETEVENTS != 0 => {
            // A timeout among the requests ends a wait for several, and would not end a second one.
            let may_hang =
                known.is_sampled && arguments[2] as u32 > 1 && flags & IORING_ENTER_EXT_ARG == 0;
            (arguments[1] as u32 == done as u32 && arguments[2] as u32 > 0 && !may_hang)
                .then_some(())?;
            (arguments[1], sum) = (0, Sum::Nowhere);
        }
        _ => return None,
    }
    is_whole_alone(flags).then_some(Rest { number, arguments, sum, piece })
}

/// How many bytes a read with these flags waits for, if that is more than one.
fn awaited_bytes(descriptor: Descriptor, flags: i32, settings: &Settings) -> Option<u64> {
    match flags {
        _ if flags & (libc::MSG_DONTWAIT | libc::MSG_OOB | libc::MSG_ERRQUEUE) != 0 => None,
        _ if flags & libc::MSG_WAITALL != 0 => descriptor.is_stream_socket().then_some(MOST_BYTES),
        _ if descriptor.is_memory_device() => Some(MOST_BYTES),
        _ => settings.least_bytes(descriptor),
    }
}

/// For a call whose room for descriptors is not known. A receive without room would drop them, so a
/// peek and a receive take turns, and stop where a descriptor waits.
fn rest_before_descriptors(
    ids @ (_, tid): (u32, u32),
    machine: &Machine,
    fd: u64,
    [list, control]: [u64; 2],
    &Known { clear, ref settings, .. }: &Known,
) -> Option<Rest> {
    if clear > 0 {
        let arguments = [fd, *read_words(tid, list, 1)?.first()?, clear, 0, 0, 0];
        let piece = Some(clear as i64);
        return Some(Rest { number: libc::SYS_recvfrom, arguments, sum: Sum::Result, piece });
    }
    // A call that is cut drops the credentials, for which a program that asks for them has room.
    let room =
        if settings.passes_credentials(Descriptor::new(ids, fd))? { CREDENTIALS_SIZE } else { 0 };
    let message = machine.push(tid, 16, &[0, 0, list, 1, control, room, 0])?;
    let arguments = [fd, message, libc::MSG_PEEK as u64, 0, 0, 0];
    Some(Rest { number: libc::SYS_recvmsg, arguments, sum: Sum::Peek(message), piece: None })
}

/// Passes the length of a peek's credentials on to the program's own `msghdr`. `None` if the peek
/// has met descriptors, which set a flag since they do not fit.
pub(super) fn finish_peek(tid: u32, machine: &Machine, peek: u64, own: u64) -> Option<()> {
    let [used, told] = read_words(tid, peek + CONTROL_LENGTH, 2)?[..] else { return None };
    machine.poke(tid, own + CONTROL_LENGTH, used)?;
    (told as i32 & libc::MSG_CTRUNC == 0).then_some(())
}

/// Passes the length of the control data, and the flags, on to the program's own `msghdr`.
pub(super) fn finish_control(tid: u32, machine: &Machine, ours: u64, own: u64) -> Option<()> {
    let [used, told] = read_words(tid, ours + CONTROL_LENGTH, 2)?[..] else { return None };
    machine.poke(tid, own + CONTROL_LENGTH, used)?;
    machine.poke(tid, own + CONTROL_LENGTH + 8, told)
}

fn has_only_credentials(tid: u32, control: u64, used: u64) -> bool {
    let kind = (libc::SCM_CREDENTIALS as u64) << 32 | libc::SOL_SOCKET as u64;
    used == 0
        || (used <= CREDENTIALS_SIZE && read_words(tid, control, 2).is_some_and(|it| it[1] == kind))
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

//! Works out what is left of a timeout, which the kernel starts afresh when a call is made again.

use flamewatch_profile::Time;

use super::descriptors::Descriptor;
use super::machine::{Call, EPOLL_WAIT, Machine, POLL, SENDFILE, read_words};
use super::settings::Settings;
use crate::linux::MILLISECOND;

const SECOND: Time = 1000 * MILLISECOND;
const TIMED_OUT: i64 = -(libc::EAGAIN as i64);
/// With this flag `io_uring_enter` can have a timeout.
pub(super) const IORING_ENTER_EXT_ARG: u64 = 1 << 3;
pub(super) const STILL_CONNECTING: i64 = -(libc::EINPROGRESS as i64);

/// A timeout that is set on the descriptor for which a call waits. No argument can shorten it.
#[derive(Clone, Copy)]
pub(super) struct DescriptorTimeout {
    pub length: Time,
    /// What the call then gives, if it has moved nothing.
    pub result: i64,
    /// It starts afresh whenever some bytes have moved.
    pub is_per_piece: bool,
}

pub(super) fn descriptor_timeout(
    ids: (u32, u32),
    call: Call,
    settings: &Settings,
) -> Option<DescriptorTimeout> {
    let mut descriptor = Descriptor::new(ids, call.arguments[0]);
    let is_spliced_out = call.number == libc::SYS_splice && !descriptor.is_socket();
    if is_spliced_out {
        descriptor = Descriptor::new(ids, call.arguments[2]);
    }
    let of_socket = |is_sending: bool| {
        let (length, is_tcp) =
            (settings.socket_timeout(descriptor, is_sending)?, descriptor.is_tcp());
        let is_connecting = call.number == libc::SYS_connect && is_tcp;
        let is_from_file = matches!(call.number, SENDFILE | libc::SYS_splice);
        let is_of_messages = matches!(call.number, libc::SYS_recvmmsg | libc::SYS_sendmmsg);
        Some(DescriptorTimeout {
            length,
            result: if is_connecting { STILL_CONNECTING } else { TIMED_OUT },
            is_per_piece: is_from_file || is_of_messages || (is_sending && !is_tcp),
        })
    };
    match call.number {
        libc::SYS_read | libc::SYS_readv => of_socket(false).or_else(|| {
            let terminal = settings.raw_terminal(descriptor)?;
            // One that wants some bytes waits for the first of them without end.
            (terminal.least_bytes == 0 || call.result > 0).then_some(())?;
            Some(DescriptorTimeout { length: terminal.timeout?, result: 0, is_per_piece: true })
        }),
        libc::SYS_accept | libc::SYS_accept4 => of_socket(false),
        libc::SYS_connect => of_socket(true),
        libc::SYS_splice => of_socket(is_spliced_out),
        _ if call.sends() || call.receives() => of_socket(call.sends()),
        _ => None,
    }
}

/// The arguments for the rest of a wait that has a timeout among them.
pub(super) fn shorter_wait(
    tid: u32,
    machine: &Machine,
    Call { number, mut arguments, .. }: Call,
    waited: Time,
) -> Option<[u64; 6]> {
    let shorten_milliseconds = |argument: u64| {
        let milliseconds = u32::try_from(argument as i32).ok()?;
        Some(u64::from(milliseconds).saturating_sub((waited / MILLISECOND) as u64))
    };
    let shorten_timespec = |address: u64| {
        let [seconds, nanoseconds] = read_words(tid, address, 2)?[..] else { return None };
        let timeout = (seconds as Time).checked_mul(SECOND)?.checked_add(nanoseconds as Time)?;
        let left = timeout.saturating_sub(waited).max(0);
        machine.push(tid, 0, &[(left / SECOND) as u64, (left % SECOND) as u64])
    };
    // The kernel has written what is left, perhaps over the request itself.
    let shorten_sleep =
        |request, left| if left != 0 { Some(left) } else { shorten_timespec(request) };
    let [first, second, third, fourth, fifth, _] = arguments;
    match number {
        POLL => arguments[2] = shorten_milliseconds(third)?,
        EPOLL_WAIT | libc::SYS_epoll_pwait => {
            arguments[3] = shorten_milliseconds(fourth)?;
        }
        libc::SYS_nanosleep => arguments[0] = shorten_sleep(first, second)?,
        libc::SYS_clock_nanosleep if second as i32 & libc::TIMER_ABSTIME == 0 => {
            arguments[2] = shorten_sleep(third, fourth)?;
        }
        libc::SYS_futex if second as i32 & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT => {
            arguments[3] = shorten_timespec(fourth)?;
        }
        libc::SYS_rt_sigtimedwait => arguments[2] = shorten_timespec(third)?,
        libc::SYS_epoll_pwait2 | libc::SYS_semtimedop => arguments[3] = shorten_timespec(fourth)?,
        libc::SYS_io_getevents => arguments[4] = shorten_timespec(fifth)?,
        libc::SYS_io_uring_enter if has_relative_timeout(fourth) => {
            let [mask, sizes, timeout] = read_words(tid, fifth, 3)?[..] else { return None };
            arguments[4] = machine.push(tid, 16, &[mask, sizes, shorten_timespec(timeout)?])?;
        }
        _ => return None,
    }
    Some(arguments)
}

/// By the flags of `io_uring_enter`: whether it is given an `io_uring_getevents_arg` with such a one.
fn has_relative_timeout(flags: u64) -> bool {
    const ABS_TIMER: u64 = 1 << 5;
    const EXT_ARG_REG: u64 = 1 << 6;
    flags & (IORING_ENTER_EXT_ARG | ABS_TIMER | EXT_ARG_REG) == IORING_ENTER_EXT_ARG
}

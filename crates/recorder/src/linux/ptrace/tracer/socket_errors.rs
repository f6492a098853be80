//! Hides what it does when a connection breaks before a resumed transfer has moved a byte.
//!
//! To the kernel that is a new call. So it takes the socket's error, and raises `SIGPIPE`. The
//! program's own call, which had moved some bytes, would have done neither.

use super::descriptors::Descriptor;
use super::machine::{Call, Machine};

const BROKEN_PIPE: i64 = -(libc::EPIPE as i64);
const KEPT_BY_TCP: [i32; 5] =
    [libc::ECONNRESET, libc::ECONNABORTED, libc::ETIMEDOUT, libc::EHOSTUNREACH, libc::ENETUNREACH];
/// A thread that has not come back to the socket after so many calls is no longer watched.
const MOST_CALLS: u32 = 1000;

#[derive(Default)]
pub(super) struct SocketErrors {
    owed: Option<OwedError>,
    /// The call, as the program sees it, after which a `SIGPIPE` is our doing.
    silent: Option<Call>,
}

struct OwedError {
    descriptor: i32,
    result: i64,
    calls_left: u32,
}

impl SocketErrors {
    /// At the end of a retry of `own`, which has given `result`.
    pub fn note_retry(&mut self, ids: (u32, u32), own: Call, result: i64) {
        if own.result <= 0 || !uses_socket(own) {
            return;
        }
        let socket = Descriptor::new(ids, own.arguments[0]);
        if result == BROKEN_PIPE && socket.is_stream_socket() {
            self.silent = Some(own);
        } else if KEPT_BY_TCP.contains(&(-result as i32)) && socket.is_tcp() {
            let descriptor = own.arguments[0] as i32;
            self.owed = Some(OwedError { descriptor, result, calls_left: MOST_CALLS });
        }
    }

    /// If so, the thread must stop at the end of each call.
    pub fn is_owed(&self) -> bool {
        self.owed.is_some()
    }

    /// At the end of a call of the program's own. Gives it the error if it is the socket's next.
    pub fn settle(&mut self, tid: u32, machine: &Machine, call: Call) -> Option<()> {
        let owed = self.owed.as_mut()?;
        owed.calls_left -= 1;
        let is_same = call.arguments[0] as i32 == owed.descriptor;
        if is_same && uses_socket(call) && [0, BROKEN_PIPE].contains(&call.result) {
            let call = Call { result: self.owed.take()?.result, ..call };
            machine.set_call(tid, &call);
            self.silent = Some(call);
        } else if owed.calls_left == 0 || (is_same && call.number == libc::SYS_close) {
            self.owed = None;
        }
        Some(())
    }

    /// For a `SIGPIPE` on the way out of `call`.
    pub fn has_raised(&mut self, call: Option<Call>) -> bool {
        self.silent.take().is_some_and(|silent| Some(silent) == call)
    }
}

fn uses_socket(call: Call) -> bool {
    call.sends() || call.receives()
}

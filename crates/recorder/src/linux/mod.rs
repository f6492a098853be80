//! Everything that talks to the kernel.

mod access;
mod annotations;
mod attach;
mod blocked_calls;
mod calls;
mod captures;
mod heap;
mod host;
mod launch;
mod memory;
mod mutexes;
mod perf;
mod privilege;
pub(crate) mod proc;
mod processes;
mod ptrace;
mod sampling;
mod stack_copies;
mod watcher;

use std::sync::OnceLock;
use std::thread::{self, JoinHandle};

pub(crate) use flamewatch_assemble::MILLISECOND;
use flamewatch_profile::Time;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::time::ClockId;

pub(crate) use self::access::Access;
pub use self::access::capabilities;
#[cfg(feature = "fuzzing")]
pub use self::annotations::replay::replay_channel;
pub(crate) use self::annotations::{Annotations, Listeners, Preload};
pub(crate) use self::calls::Calls;
pub(crate) use self::captures::Captures;
pub(crate) use self::heap::Heap;
pub(crate) use self::host::LiveHost;
pub use self::launch::{Child, was_ignored_at_start};
pub(crate) use self::launch::{Family, Gate, wants_own_perf_map};
pub(crate) use self::perf::breakpoints::Slots;
pub(crate) use self::perf::{PerfEvent, descriptor_limit};
pub use self::processes::{ProcessInfo, list_processes};
pub(crate) use self::sampling::{Sampling, start_sampler};
pub(crate) use self::stack_copies::Requests as StackRequests;
pub(crate) use self::watcher::{WakeSite, Watcher};
use crate::Error;

/// The soft and hard limit as they were, for launched programs to get back.
static OPEN_FILE_LIMIT: OnceLock<Option<(u64, u64)>> = OnceLock::new();

/// Runs before `main`, in flamewatch and in every test that records.
#[allow(unsafe_code)]
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = {
    extern "C" fn at_start() {
        ptrace::serve_if_asked();
        launch::relay_if_asked();
        launch::remember_signals();
    }
    at_start
};

/// `CLOCK_MONOTONIC`, in nanoseconds.
pub fn now() -> Time {
    read_clock(ClockId::CLOCK_MONOTONIC).unwrap_or_default()
}

fn read_clock(clock: ClockId) -> Option<Time> {
    clock.now().ok().map(|time| time.tv_sec() * 1000 * MILLISECOND + time.tv_nsec())
}

/// Within a quarter of `period`, so that a timer cannot fall in step with the program.
fn jittered(period: Time) -> Time {
    let random = (now() as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 54;
    period * 3 / 4 + period * random as Time / 2048
}

/// Attaching takes several files for each thread on each CPU.
pub(crate) fn raise_open_file_limit() {
    OPEN_FILE_LIMIT.get_or_init(|| {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).ok()?;
        setrlimit(Resource::RLIMIT_NOFILE, hard, hard).ok().map(|()| (soft, hard))
    });
}

pub(crate) fn spawn<T: Send + 'static>(
    name: &str,
    run: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>, Error> {
    let builder = thread::Builder::new().name(format!("record-{name}"));
    builder.spawn(run).map_err(|cause| Error::system("start a thread", cause))
}

pub(crate) fn machine() -> String {
    let Ok(system) = nix::sys::utsname::uname() else { return String::new() };
    let (release, kind) = (system.release().display(), system.machine().display());
    format!("Linux {release} on {kind}, {} CPUs", proc::cpus().len())
}

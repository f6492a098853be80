//! Signals as messages, so that quitting is ordinary code that can finish a file.

use std::io;

use tokio::runtime::Runtime;

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// Ctrl+C.
    Interrupt,
    /// `SIGTERM`, or the terminal has gone.
    Terminate,
    /// `SIGUSR1`.
    Save,
}

/// Calls `deliver` for each signal from now on, for as long as the runtime lasts.
pub fn listen(
    runtime: &Runtime,
    deliver: impl Fn(Signal) + Clone + Send + 'static,
) -> Result<(), Failure> {
    let _context = runtime.enter();
    subscribe(deliver).map_err(|error| Failure::io("listen for signals", &error))
}

#[cfg(unix)]
fn subscribe(deliver: impl Fn(Signal) + Clone + Send + 'static) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let always = [
        (SignalKind::interrupt(), Signal::Interrupt),
        (SignalKind::terminate(), Signal::Terminate),
        (SignalKind::user_defined1(), Signal::Save),
    ];
    // With a handler, passing `ulimit -f` is an error that can be reported, instead of the end.
    #[cfg(target_os = "linux")]
    drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?);
    let hangup = (!is_under_nohup()).then_some((SignalKind::hangup(), Signal::Terminate));
    for (kind, meaning) in always.into_iter().chain(hangup) {
        let (mut arrivals, deliver) = (signal(kind)?, deliver.clone());
        tokio::spawn(async move {
            while arrivals.recv().await.is_some() {
                deliver(meaning);
            }
        });
    }
    Ok(())
}

#[cfg(not(unix))]
fn subscribe(deliver: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            deliver(Signal::Interrupt);
        }
    });
    Ok(())
}

/// A handler would undo `nohup`, which has `SIGHUP`, the mask's lowest bit, ignored.
#[cfg(unix)]
fn is_under_nohup() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    ignored.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).is_some_and(|m| m & 1 == 1)
}

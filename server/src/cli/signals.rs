//! Signals as messages, so that quitting is ordinary code that can finish a file.

use std::io;

use tokio::runtime::Runtime;

use crate::failure::Failure;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    /// The terminal has sent it to its whole foreground group.
    CtrlC,
    /// `SIGINT` from another process.
    Interrupt,
    /// `SIGTERM`.
    Terminate,
    /// `SIGHUP`.
    Hangup,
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

/// Keeps Ctrl+\ from ending flamewatch. A JVM, for one, prints its threads and runs on.
#[cfg(target_os = "linux")]
pub fn leave_quit_to_program(runtime: &Runtime) {
    let _context = runtime.enter();
    tokio::signal::unix::signal(tokio::signal::unix::SignalKind::quit()).ok();
}

#[cfg(unix)]
fn subscribe(deliver: impl Fn(Signal) + Clone + Send + 'static) -> io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    origin::watch()?;
    let always = [
        (SignalKind::interrupt(), Signal::Interrupt),
        (SignalKind::terminate(), Signal::Terminate),
        (SignalKind::user_defined1(), Signal::Save),
    ];
    // With a handler, passing `ulimit -f` is an error that can be reported, instead of the end.
    #[cfg(target_os = "linux")]
    drop(signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?);
    // A handler would undo `nohup`.
    let hangup = (!origin::is_under_nohup()).then_some((SignalKind::hangup(), Signal::Hangup));
    for (kind, meaning) in always.into_iter().chain(hangup) {
        let (mut arrivals, deliver) = (signal(kind)?, deliver.clone());
        tokio::spawn(async move {
            while arrivals.recv().await.is_some() {
                deliver(if meaning == Signal::Interrupt {
                    origin::last_interrupt()
                } else {
                    meaning
                });
            }
        });
    }
    Ok(())
}

#[cfg(not(unix))]
fn subscribe(deliver: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    tokio::spawn(async move {
        while tokio::signal::ctrl_c().await.is_ok() {
            deliver(Signal::CtrlC);
        }
    });
    Ok(())
}

/// Who sent a signal, which tokio does not tell.
#[cfg(target_os = "linux")]
mod origin {
    use std::io;
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use flamewatch_recorder::was_ignored_at_start;
    use nix::libc::{SI_KERNEL, SIGHUP, SIGINT, siginfo_t};

    use super::Signal;

    static IS_WATCHED: AtomicBool = AtomicBool::new(false);
    static IS_FROM_TERMINAL: AtomicBool = AtomicBool::new(false);

    /// Must come before tokio's own handler, which runs in its turn.
    #[allow(unsafe_code)]
    pub fn watch() -> io::Result<()> {
        let note = |info: &siginfo_t| IS_FROM_TERMINAL.store(info.si_code == SI_KERNEL, SeqCst);
        if !IS_WATCHED.swap(true, SeqCst) {
            // SAFETY: the action only stores to an atomic.
            unsafe { signal_hook_registry::register_sigaction(SIGINT, note) }?;
        }
        Ok(())
    }

    pub fn last_interrupt() -> Signal {
        match (IS_FROM_TERMINAL.load(SeqCst), was_ignored_at_start(SIGINT)) {
            (true, _) => Signal::CtrlC,
            (false, false) => Signal::Interrupt,
            // A script's background job: the program ignores it too, so it is meant for us.
            (false, true) => Signal::Terminate,
        }
    }

    pub fn is_under_nohup() -> bool {
        was_ignored_at_start(SIGHUP)
    }
}

/// Where nothing is launched, every interrupt means the same.
#[cfg(all(unix, not(target_os = "linux")))]
mod origin {
    pub fn watch() -> std::io::Result<()> {
        Ok(())
    }

    pub fn last_interrupt() -> super::Signal {
        super::Signal::CtrlC
    }

    pub fn is_under_nohup() -> bool {
        false
    }
}

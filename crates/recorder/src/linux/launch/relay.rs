//! The process that passes a captured program's output on to the recorder.
//!
//! A program that wrote straight to the recorder would block while that is suspended, and lose its
//! terminal once it is killed. The relay reads on in both cases, and drops what nobody takes.

use std::io::{self, PipeReader, Read, pipe};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::SigSet;

use crate::linux::spawn;

/// It does not hold the product's name, so that `pkill flamewatch` spares it.
const NAME: &str = "record-output";
/// Set for the relay alone.
const VARIABLE: &str = "FLAMEWATCH_IS_RELAY";
/// A recorder that takes nothing for this long is suspended.
const PATIENCE_MS: u16 = 500;

/// Gives the end from which the recorder reads. The relay exits when `output` has no writer left.
pub(super) fn start(output: OwnedFd) -> io::Result<PipeReader> {
    let (relayed, far_end) = pipe()?;
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).env(VARIABLE, "1").current_dir("/");
    // Its own session keeps the user's Ctrl+Z and Ctrl+C away. That session takes the terminal, or
    // the program would get it as its controlling one by opening it. A pipe refuses, harmlessly.
    let detach = || {
        nix::unistd::setsid()?;
        // SAFETY: this request takes no pointer.
        unsafe { libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0) };
        Ok(())
    };
    // SAFETY: neither call allocates or locks.
    unsafe { command.pre_exec(detach) };
    let mut relay = command.stdin(output).stdout(far_end).stderr(Stdio::null()).spawn()?;
    spawn("reaper", move || relay.wait()).map_err(io::Error::other)?;
    Ok(relayed)
}

/// Never returns in a process that was started as the relay.
pub(crate) fn relay_if_asked() {
    if std::env::var_os(VARIABLE).is_none() {
        return;
    }
    std::fs::write("/proc/self/comm", NAME).ok();
    SigSet::all().thread_block().ok();
    // A pipe that polls as writable takes this much without blocking.
    let (mut bytes, mut is_taken, recorder) = ([0; libc::PIPE_BUF], true, io::stdout());
    while let Ok(count @ 1..) = io::stdin().read(&mut bytes) {
        let mut writable = [PollFd::new(recorder.as_fd(), PollFlags::POLLOUT)];
        is_taken = poll(&mut writable, if is_taken { PATIENCE_MS } else { 0 }) == Ok(1)
            && nix::unistd::write(&recorder, &bytes[..count]).is_ok();
    }
    std::process::exit(0);
}

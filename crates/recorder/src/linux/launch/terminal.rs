//! The pseudo-terminal to which a captured program writes, so that it flushes each line and uses
//! colours as it does for a person.
//!
//! It is not the program's controlling terminal, and has no keyboard. So nothing that the program
//! leaves behind gets `SIGHUP` when it exits, and a prompt on `/dev/tty` fails instead of waiting.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{OpenOptionsExt, fchown};

use nix::fcntl::OFlag;
use nix::pty::{posix_openpt, ptsname_r, unlockpt};
use nix::sys::termios::{SetArg, SpecialCharacterIndices, cfmakeraw, tcgetattr, tcsetattr};

use crate::{TerminalSize, User};

/// Programs start a pager once their output is a terminal, and it would wait for a key for ever.
const PAGERS: [&str; 5] = ["PAGER", "GIT_PAGER", "MANPAGER", "PSQL_PAGER", "SYSTEMD_PAGER"];

/// They describe this terminal, in place of the one that flamewatch was started in.
pub(super) fn variables(size: TerminalSize) -> impl Iterator<Item = (&'static str, String)> {
    let own = [
        ("TERM", "xterm-256color".into()),
        ("COLUMNS", size.columns.to_string()),
        ("LINES", size.rows.to_string()),
    ];
    own.into_iter().chain(PAGERS.map(|name| (name, "cat".into())))
}

/// Gives the end to read, and the program's end. A container may have no pseudo-terminals, and the
/// program then gets a pipe.
pub(super) fn open(size: TerminalSize, owner: Option<&User>) -> io::Result<(OwnedFd, OwnedFd)> {
    let pipe = |_| io::pipe().map(|(reader, writer)| (reader.into(), writer.into()));
    open_terminal(size, owner).or_else(pipe)
}

fn open_terminal(size: TerminalSize, owner: Option<&User>) -> io::Result<(OwnedFd, OwnedFd)> {
    let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
    unlockpt(&master)?;
    let slave =
        File::options().write(true).custom_flags(libc::O_NOCTTY).open(ptsname_r(&master)?)?;
    // Writing to /dev/stderr opens the terminal anew, which only its owner may do.
    fchown(&slave, owner.map(|user| user.uid), None)?;

    // The output passes unchanged, and whoever opens the terminal to read finds its end at once.
    let mut modes = tcgetattr(&slave)?;
    cfmakeraw(&mut modes);
    modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 0;
    tcsetattr(&slave, SetArg::TCSANOW, &modes)?;

    let size =
        libc::winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the kernel reads one winsize.
    nix::errno::Errno::result(unsafe { libc::ioctl(slave.as_raw_fd(), libc::TIOCSWINSZ, &size) })?;
    Ok((master.into(), slave.into()))
}

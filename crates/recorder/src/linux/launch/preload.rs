//! Names a library in a launch's environment.
//!
//! Programs close their descriptors before they start others, so the path leads through `/proc` to
//! a process of ours that holds the file open.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use flamewatch_symbols::Binary;

use super::{find_program, variables};
use crate::Launch;

/// Holds the file for a program that may not look into our own `/proc` folder, as under sudo. It
/// waits for the end of its input, and so ends with us.
pub(crate) struct Keeper(Child);

pub(crate) fn program_of(launch: &Launch) -> Option<PathBuf> {
    launch.command.first()?;
    find_program(launch, variables(launch).get(OsStr::new("PATH")))
}

/// Static and 32-bit programs cannot. A script is left to its interpreter.
pub(crate) fn can_load(launch: &Launch) -> bool {
    let Some(mut file) = program_of(launch).and_then(|path| File::open(path).ok()) else {
        return true;
    };
    let mut magic = [0; 4];
    if file.read_exact(&mut magic).is_err() || magic != *b"\x7fELF" {
        return true;
    }
    let binary = Binary::from_file(file, Path::new("/"), Path::new(""));
    binary.is_some_and(|binary| binary.section(".interp").is_some())
}

pub(crate) fn add_to(launch: &mut Launch, file: &File) -> io::Result<Option<Keeper>> {
    let is_hidden = launch.run_as.is_some() || nix::sys::prctl::get_dumpable() != Ok(true);
    let keeper = is_hidden.then(|| Keeper::start(launch, file)).transpose()?;
    let path = match &keeper {
        Some(Keeper(child)) => format!("/proc/{}/fd/1", child.id()),
        None => format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()),
    };
    // It comes first, so that the heap hook stands in front of a preloaded allocator.
    // AddressSanitizer aborts unless it is first itself, though ours pass every call on to it.
    let given = variables(launch);
    for (name, first) in [("LD_PRELOAD", &*path), ("ASAN_OPTIONS", "verify_asan_link_order=0")] {
        let mut value = OsString::from(first);
        value.extend(given.get(OsStr::new(name)).into_iter().flat_map(|it| [OsStr::new(":"), it]));
        launch.env.push((name.into(), value));
    }
    Ok(keeper)
}

impl Keeper {
    fn start(launch: &Launch, file: &File) -> io::Result<Self> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "read line", "flamewatch-preload"]).env_clear().current_dir("/");
        command.stdin(Stdio::piped()).stdout(file.try_clone()?).stderr(Stdio::null());
        if let Some(user) = &launch.run_as {
            command.uid(user.uid).gid(user.gid);
        }
        command.process_group(0).spawn().map(Self)
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

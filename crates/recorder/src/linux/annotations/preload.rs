//! Gives the C library to a program that declares its functions but does not link it.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

use flamewatch_symbols::dynamic_names;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::linux::launch::preload::{Keeper, add_to, program_of};
use crate::{Error, Launch};

const CALLS: [&str; 15] = [
    "collector_sample",
    "collector_pause",
    "collector_resume",
    "collector_thread_pause",
    "collector_terminate_expt",
    "collector_func_load",
    "collector_sample_",
    "collector_pause_",
    "collector_resume_",
    "collector_terminate_expt_",
    "flamewatch_label_push",
    "flamewatch_marker",
    "flamewatch_counter",
    "flamewatch_tag",
    "flamewatch_async_slice",
];

/// Keeps the library within reach of the launched programs.
pub(crate) struct Preload {
    _keeper: Option<Keeper>,
}

impl Preload {
    pub const NAME: &str = "libflamewatch.so";

    /// Adds the library to a launch whose program wants it.
    pub fn prepare(launch: &mut Launch) -> Result<Option<Self>, Error> {
        if !launch.preload && !program_of(launch).is_some_and(|it| imports_calls(&it)) {
            return Ok(None);
        }
        let keeper = library().and_then(|file| add_to(launch, file));
        let keeper = keeper.map_err(|cause| Error::system("preload the library", cause))?;
        Ok(Some(Self { _keeper: keeper }))
    }
}

/// It is a memory file, since the temporary folder may be `noexec`. It is never closed, since
/// programs outlive their recording, and their `LD_PRELOAD` must never name another file.
fn library() -> io::Result<&'static File> {
    static LIBRARY: OnceLock<File> = OnceLock::new();
    if let Some(file) = LIBRARY.get() {
        return Ok(file);
    }
    let mut file = File::from(memfd_create(Preload::NAME, MFdFlags::MFD_CLOEXEC)?);
    file.write_all(flamewatch_sdk::PRELOADED_LIBRARY)?;
    Ok(LIBRARY.get_or_init(|| file))
}

fn imports_calls(program: &Path) -> bool {
    let names = dynamic_names(program).unwrap_or_default();
    let has = |name: &str| names.split(|&byte| byte == 0).any(|it| it.ends_with(name.as_bytes()));
    CALLS.into_iter().any(has) && !has(Preload::NAME)
}

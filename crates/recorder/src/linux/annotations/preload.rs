//! Gives the C library to a program that declares its functions but does not link it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;

use flamewatch_symbols::dynamic_names;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::Launch;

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

/// The library in a memory file, since the temporary folder may be `noexec`.
pub(crate) struct Preload(File);

impl Preload {
    pub const NAME: &str = "libflamewatch.so";
    /// Where the program finds it: clear of the numbers that programs and shells pick.
    pub const FD: RawFd = 199;

    /// Sets the variables that load it, if the program wants it.
    pub fn prepare(
        launch: &Launch,
        program: Option<&Path>,
        variables: &mut BTreeMap<OsString, OsString>,
    ) -> io::Result<Option<Self>> {
        if !launch.preload && !program.is_some_and(imports_calls) {
            return Ok(None);
        }
        let mut file = File::from(memfd_create(Self::NAME, MFdFlags::MFD_CLOEXEC)?);
        file.write_all(flamewatch_sdk::SHARED_LIBRARY)?;
        let path = format!("/proc/self/fd/{}", Self::FD);
        // AddressSanitizer aborts unless it is loaded first, though nothing here overrides it.
        for (name, added) in [("LD_PRELOAD", &*path), ("ASAN_OPTIONS", "verify_asan_link_order=0")]
        {
            let value = variables.entry(name.into()).or_default();
            value.extend([if value.is_empty() { "" } else { ":" }, added].map(OsStr::new));
        }
        Ok(Some(Self(file)))
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

fn imports_calls(program: &Path) -> bool {
    let names = dynamic_names(program).unwrap_or_default();
    let has = |name: &str| names.split(|&byte| byte == 0).any(|it| it.ends_with(name.as_bytes()));
    CALLS.into_iter().any(has) && !has(Preload::NAME)
}

//! Finds the programs that would not work as usual under a tracer.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flamewatch_symbols::dynamic_names;
use hashbrown::HashMap;

use super::machine::Call;
use crate::linux::privilege;

const MOST_FILES: usize = 4096;
/// Dynamic names of programs that call `ptrace`. A sanitizer's leak check does so at exit.
const TRACING_NAMES: [&str; 4] = ["ptrace\0", "__asan_init\0", "__lsan_", "liblsan"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Program {
    Ordinary,
    /// A thread has only one tracer, so we watch this one's system calls, to make way in time.
    Tracing,
    /// It makes its system calls without the C library, so its dynamic names say nothing of them.
    /// So many of a new child's calls are watched, in case it asks for a tracer of its own.
    Opaque {
        first_calls: u32,
    },
    Not64Bit,
    /// The kernel has withheld its privileges, because it is traced.
    Privileged,
}

#[derive(Default)]
pub(super) struct Programs {
    /// By device, inode and time of change.
    files: HashMap<(u64, u64, i64, i64), Program>,
}

impl Programs {
    /// What the thread runs. `is_new` means that it has not yet run an instruction of it.
    pub fn of(&mut self, tid: u32, is_new: bool) -> Program {
        let path = format!("/proc/{tid}/exe");
        let file = match fs::metadata(&path) {
            Ok(file) => file,
            // It may be run but not read, and so its memory is closed to us too.
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return Program::Privileged;
            }
            Err(_) => return Program::Ordinary,
        };
        if is_new && privilege::is_withheld(tid, None, Path::new(&path)) {
            return Program::Privileged;
        }
        if self.files.len() == MOST_FILES {
            self.files.clear();
        }
        let key = (file.dev(), file.ino(), file.ctime(), file.ctime_nsec());
        match *self.files.entry(key).or_insert_with(|| in_file(Path::new(&path))) {
            Program::Ordinary | Program::Opaque { .. } if preloads_sanitizer(tid) => {
                Program::Tracing
            }
            program => program,
        }
    }
}

fn in_file(path: &Path) -> Program {
    let mut magic = [0; 5];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).ok();
    if magic == *b"\x7fELF\x01" {
        return Program::Not64Bit;
    }
    let names = dynamic_names(path).unwrap_or_default();
    let names = String::from_utf8_lossy(&names);
    match TRACING_NAMES.iter().any(|name| names.contains(name)) {
        true => Program::Tracing,
        false if !names.contains("libc.") || names.contains("_cgo_") => {
            Program::Opaque { first_calls: calls_before_tracing(path) }
        }
        false => Program::Ordinary,
    }
}

/// Go keeps its functions' names even when stripped. Its child makes some 70 calls before it asks.
fn calls_before_tracing(path: &Path) -> u32 {
    match holds(path, b"runtime.goexit\0") {
        true if holds(path, b".ptrace\0") => 200,
        true => 0,
        false => 4,
    }
}

fn holds(path: &Path, name: &[u8]) -> bool {
    let Ok(mut file) = File::open(path) else { return false };
    let mut piece = Vec::new();
    while (&mut file).take(1 << 20).read_to_end(&mut piece).is_ok_and(|count| count > 0) {
        if memchr::memmem::find(&piece, name).is_some() {
            return true;
        }
        piece.drain(..piece.len().saturating_sub(name.len()));
    }
    false
}

fn preloads_sanitizer(tid: u32) -> bool {
    let variables = fs::read(format!("/proc/{tid}/environ")).unwrap_or_default();
    let variables = String::from_utf8_lossy(&variables);
    let preloads = variables.split('\0').find_map(|it| it.strip_prefix("LD_PRELOAD="));
    preloads.is_some_and(|list| list.contains("asan") || list.contains("lsan"))
}

/// The thread whose process this call needs to be free of us.
pub(super) fn wanted_by(tid: u32, call: Call) -> Option<u32> {
    let [first, second, ..] = call.arguments;
    let is = |request| first == request as u64;
    match call.number {
        _ if call.result != -i64::from(libc::ENOSYS) => None,
        // A leak check makes a task that we cannot see, which then traces its maker's threads.
        libc::SYS_clone if first & libc::CLONE_UNTRACED as u64 != 0 => Some(tid),
        libc::SYS_ptrace if is(libc::PTRACE_TRACEME) => Some(tid),
        libc::SYS_ptrace if is(libc::PTRACE_ATTACH) || is(libc::PTRACE_SEIZE) => {
            Some(second as u32)
        }
        _ => None,
    }
}

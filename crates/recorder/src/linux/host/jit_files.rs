//! Finds and follows the files in which one process names its generated code.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flamewatch_assemble::{JitFile, JitProcess};
use flamewatch_profile::{FunctionKind, Time};
use flamewatch_symbols::{JitFormat, JitReader, JitTable, Link, open_regular};

use crate::linux::{MILLISECOND, proc};
use crate::now;
use crate::plan::{Plan, nanoseconds};

/// A process's start is only known to a clock tick, and a file's time is as coarse.
const AGE_TOLERANCE: Time = 1000 * MILLISECOND;

pub(super) struct JitFiles {
    pid: u32,
    born: Time,
    removes_map: bool,
    /// Known once the process has memory for generated code.
    owner: Option<Owner>,
    perf_map: Option<Followed>,
    dumps: Vec<Followed>,
    last_read: Time,
}

#[derive(Clone, Copy)]
struct Owner {
    /// As the process sees it.
    pid: u32,
    uid: Option<u32>,
}

struct Followed {
    /// `None` once it is removed, or was found through the process's open files.
    path: Option<PathBuf>,
    file: File,
    inode: u64,
    len: u64,
    reader: JitReader,
}

impl JitFiles {
    pub fn new(plan: &Plan, JitProcess { pid, born, .. }: JitProcess) -> Self {
        Self {
            pid,
            born,
            removes_map: plan.removes_perf_maps,
            owner: None,
            perf_map: None,
            dumps: Vec::new(),
            last_read: 0,
        }
    }

    pub fn follow(&mut self, process: JitProcess, file: JitFile<'_>, table: &mut JitTable) {
        let tid = process.tid;
        if let JitFile::Jitdump(path) = file {
            let dump = self.open(places(tid, path), JitFormat::Jitdump);
            let dump = dump.filter(|new| self.dumps.iter().all(|old| old.inode != new.inode));
            return self.dumps.extend(dump);
        }
        let owner = *self.owner.insert(Owner::of(self.pid, tid));
        // An earlier recording of this program removed the file, which it still writes.
        let removed = proc::open_file_named(tid, &format!("{} (deleted)", owner.map_path()));
        self.perf_map = removed.and_then(|file| Followed::new(file, None, JitFormat::PerfMap));
        self.read(process, table);
    }

    pub fn catch_up(&mut self, process: JitProcess, time: Time, table: &mut JitTable) {
        if self.last_read < time {
            self.read(process, table);
        }
    }

    pub fn finish(&mut self, process: JitProcess, table: &mut JitTable) {
        self.read(process, table);
        if let Some(map) = self.perf_map.as_mut().filter(|map| self.removes_map && map.len == 0) {
            map.remove();
        }
    }

    fn read(&mut self, JitProcess { tid, language, .. }: JitProcess, table: &mut JitTable) {
        let since = std::mem::replace(&mut self.last_read, now());
        let path = self.owner.unwrap_or(Owner { pid: self.pid, uid: None }).map_path();
        // A JVM writes the whole file anew each time that it is asked, and `exec` starts a new one.
        let is_rewritten = language == FunctionKind::Java;
        if let Some((new, len)) =
            self.open(places(tid, &path), JitFormat::PerfMap).and_then(|new| {
                let len = new.file.metadata().ok()?.len();
                Some((new, len))
            })
            && self.perf_map.as_ref().is_none_or(|old| {
                old.inode != new.inode || len < old.len || (is_rewritten && len != old.len)
            })
        {
            self.perf_map = Some(new);
        }
        for dump in &mut self.dumps {
            dump.read(since, table);
        }
        if let Some(map) = &mut self.perf_map {
            let bytes = map.read(since, table);
            // Removing it at once leaves no litter even if we are killed. Both ends keep it open.
            if self.removes_map && map.path.is_some() && is_from_node(&bytes) {
                map.remove();
            }
        }
    }

    /// Anyone can write to `/tmp`, and an earlier process with this pid may have.
    fn open(&self, places: [PathBuf; 2], format: JitFormat) -> Option<Followed> {
        places.into_iter().find_map(|path| {
            let file = open_regular(&path, Link::Refuse).ok()?;
            let metadata = file.metadata().ok()?;
            let age = nanoseconds(metadata.modified().ok()?.elapsed().unwrap_or_default());
            let uid = self.owner.and_then(|owner| owner.uid);
            let is_own = uid.is_none_or(|uid| [uid, 0].contains(&metadata.uid()));
            (is_own && age <= now() - self.born + AGE_TOLERANCE).then_some(())?;
            Followed::new(file, Some(path), format)
        })
    }
}

impl Owner {
    fn of(pid: u32, tid: u32) -> Self {
        let status = proc::Status::of(tid);
        let number = |name| status.as_ref()?.last_number(name);
        Self { pid: number("NStgid").unwrap_or(pid), uid: number("Uid") }
    }

    fn map_path(self) -> String {
        format!("/tmp/perf-{}.map", self.pid)
    }
}

impl Followed {
    fn new(file: File, path: Option<PathBuf>, format: JitFormat) -> Option<Self> {
        let inode = file.metadata().ok()?.ino();
        Some(Self { path, file, inode, len: 0, reader: JitReader::new(format) })
    }

    /// Gives what was new.
    fn read(&mut self, since: Time, table: &mut JitTable) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.file.read_to_end(&mut bytes).ok();
        self.len += bytes.len() as u64;
        self.reader.feed(&bytes, since, table);
        bytes
    }

    fn remove(&mut self) {
        self.path.take().and_then(|path| fs::remove_file(path).ok());
    }
}

/// In the process's own root and, since that is gone when the process is, in ours.
fn places(tid: u32, path: &str) -> [PathBuf; 2] {
    [proc::root(tid).join(path.trim_start_matches('/')), Path::new(path).into()]
}

fn is_from_node(lines: &[u8]) -> bool {
    let lines = String::from_utf8_lossy(lines);
    [" JS:", " Builtin:", " LazyCompile:"].iter().any(|mark| lines.contains(mark))
}

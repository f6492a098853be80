//! Finds and follows the files in which one process names its generated code.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use flamewatch_profile::{FunctionKind, Library, Time};
use flamewatch_symbols::{JitFormat, JitReader, JitTable, Link, open_regular};

use crate::event::Map;
use crate::linux::{MILLISECOND, proc};
use crate::plan::{Plan, nanoseconds};
use crate::{Feature, now};

/// A process's start is only known to a clock tick, and a file's time is as coarse.
const AGE_TOLERANCE: Time = 1000 * MILLISECOND;

pub(super) struct JitFiles {
    pub table: JitTable,
    /// Of code whose name does not show it.
    pub language: FunctionKind,
    pid: u32,
    born: Time,
    enabled: bool,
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
    pub fn new(plan: &Plan, pid: u32, born: Time) -> Self {
        Self {
            table: JitTable::default(),
            language: FunctionKind::Script,
            pid,
            born,
            enabled: plan.has(Feature::Jit),
            removes_map: plan.removes_perf_maps,
            owner: None,
            perf_map: None,
            dumps: Vec::new(),
            last_read: 0,
        }
    }

    pub fn inheriting(self, parent: &Self) -> Self {
        let owner = parent.owner.map(|_| Owner::of(self.pid, self.pid));
        Self { table: parent.table.inherited(), language: parent.language, owner, ..self }
    }

    pub fn start_program(&mut self) {
        self.language = FunctionKind::Script;
    }

    /// Stands for this process's generated code where that has no name.
    pub fn library(&self) -> Library {
        Library { name: "[jit]".into(), ..Library::at(&format!("/tmp/perf-{}.map", self.pid)) }
    }

    /// Looks at a new mapping for signs of a JIT compiler.
    pub fn notice(&mut self, tid: u32, map: &Map, is_anonymous: bool) {
        let name = map.path.rsplit('/').next().unwrap_or_default();
        if !self.enabled || map.path == "[vsyscall]" {
            return;
        }
        if name == "libjvm.so" {
            self.language = FunctionKind::Java;
        } else if name.starts_with("jit-") && name.ends_with(".dump") {
            // A runtime maps its jitdump file only to tell profilers of it.
            let dump = self.open(places(tid, &map.path), JitFormat::Jitdump);
            let dump = dump.filter(|new| self.dumps.iter().all(|old| old.inode != new.inode));
            self.dumps.extend(dump);
        } else if is_anonymous && self.owner.is_none() {
            let owner = *self.owner.insert(Owner::of(self.pid, tid));
            // An earlier recording of this program removed the file, which it still writes.
            let removed = proc::open_file_named(tid, &format!("{} (deleted)", owner.map_path()));
            self.perf_map = removed.and_then(|file| Followed::new(file, None, JitFormat::PerfMap));
            self.read(tid);
        }
    }

    /// Makes the table right for `time`. Says whether it has just got its first names.
    pub fn catch_up(&mut self, tid: u32, time: Time) -> bool {
        let is_stale = self.last_read < time && (self.owner.is_some() || !self.dumps.is_empty());
        let has_first_names = is_stale && self.read(tid);
        self.table.advance(time);
        has_first_names
    }

    /// Reads for the last time, and answers as [`Self::catch_up`] does.
    pub fn finish(&mut self, tid: u32) -> bool {
        if !self.enabled {
            return false;
        }
        let has_first_names = self.read(tid);
        if let Some(map) = self.perf_map.as_mut().filter(|map| self.removes_map && map.len == 0) {
            map.remove();
        }
        has_first_names
    }

    fn read(&mut self, tid: u32) -> bool {
        let was_empty = self.table.is_empty();
        let since = std::mem::replace(&mut self.last_read, now());
        let path = self.owner.unwrap_or(Owner { pid: self.pid, uid: None }).map_path();
        // A JVM writes the whole file anew each time that it is asked, and `exec` starts a new one.
        let is_rewritten = self.language == FunctionKind::Java;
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
            dump.read(since, &mut self.table);
        }
        if let Some(map) = &mut self.perf_map {
            let bytes = map.read(since, &mut self.table);
            // Removing it at once leaves no litter even if we are killed. Both ends keep it open.
            if self.removes_map && map.path.is_some() && is_from_node_or_python(&bytes) {
                map.remove();
            }
        }
        was_empty && !self.table.is_empty()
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

fn is_from_node_or_python(lines: &[u8]) -> bool {
    let lines = String::from_utf8_lossy(lines);
    [" py::", " JS:", " Builtin:", " LazyCompile:"].iter().any(|mark| lines.contains(mark))
}

//! The code that one process generates, as its perf map and jitdump files name it.

use std::sync::Arc;

use flamewatch_profile::{Builder, FrameId, FunctionKind, Library, Time};
use flamewatch_symbols::JitTable;
use hashbrown::HashMap;

use crate::frames::placeholder;
use crate::rows::Rows;
use crate::{Host, JitFile, JitProcess, Map};

const GENERATED: &str = "[generated code]";
/// Past this many, further addresses give up on a late name.
const MOST_UNNAMED: usize = 200_000;

pub(crate) struct Generated {
    pub table: JitTable,
    process: JitProcess,
    follows_perf_map: bool,
    follows_any_file: bool,
    /// By symbol.
    named: HashMap<Arc<str>, FrameId>,
    /// By address. A runtime may buffer its map, or write it only on request or at exit.
    unnamed: HashMap<u64, FrameId>,
}

impl Generated {
    pub fn new(pid: u32, born: Time) -> Self {
        Self {
            table: JitTable::default(),
            process: JitProcess { pid, tid: pid, born, language: FunctionKind::Script },
            follows_perf_map: false,
            follows_any_file: false,
            named: HashMap::new(),
            unnamed: HashMap::new(),
        }
    }

    pub fn forked(&self, host: &mut dyn Host, pid: u32, born: Time) -> Self {
        let mut child = Self { table: self.table.inherited(), ..Self::new(pid, born) };
        child.process.language = self.process.language;
        if self.follows_perf_map {
            child.follow(host, JitFile::PerfMap);
        }
        child
    }

    pub fn start_program(&mut self) {
        self.process.language = FunctionKind::Script;
    }

    /// Looks at a new mapping for signs of a JIT compiler.
    pub fn notice(&mut self, host: &mut dyn Host, tid: u32, map: &Map, is_anonymous: bool) {
        self.process.tid = tid;
        let name = map.path.rsplit('/').next().unwrap_or_default();
        if name == "libjvm.so" {
            self.process.language = FunctionKind::Java;
        } else if name.starts_with("jit-") && name.ends_with(".dump") {
            // A runtime maps its jitdump file only to tell profilers of it.
            self.follow(host, JitFile::Jitdump(&map.path));
        } else if (is_anonymous || is_node(name)) && !self.follows_perf_map {
            self.follow(host, JitFile::PerfMap);
        }
    }

    /// Makes the table right for `time`. `tid` is any live thread.
    pub fn catch_up(&mut self, host: &mut dyn Host, tid: u32, time: Time) {
        self.process.tid = tid;
        if self.follows_any_file {
            host.read_jit_files(self.process, time, &mut self.table);
            self.table.advance(time);
        }
    }

    /// With `may_come_late`, an address that has no name keeps a frame of its own.
    pub fn frame(&mut self, builder: &mut Builder, address: u64, may_come_late: bool) -> FrameId {
        if let Some(code) = self.table.at(address) {
            return *self.named.entry(code.symbol.clone()).or_insert_with(|| {
                let frame = code.frame(builder, self.process.language);
                builder.frame(frame)
            });
        }
        let pid = self.process.pid;
        if !may_come_late || self.unnamed.len() == MOST_UNNAMED {
            return unnamed_frame(builder, pid, None);
        }
        *self.unnamed.entry(address).or_insert_with(|| unnamed_frame(builder, pid, Some(address)))
    }

    /// Names the frames whose code ran before its name was written.
    pub fn name_late(&mut self, rows: &mut Rows) {
        if self.table.is_empty() {
            return;
        }
        self.unnamed.retain(|&address, &mut id| {
            let Some(code) = self.table.at(address) else { return true };
            let frame = code.frame(&mut rows.builder, self.process.language);
            // V8 writes each name before the code runs, so this is other code at a reused address.
            if rows.builder.profile()[frame.function].kind != FunctionKind::JavaScript {
                rows.rename_frame(id, frame);
            }
            false
        });
    }

    pub fn finish(&mut self, rows: &mut Rows, host: &mut dyn Host) {
        host.close_jit_files(self.process, &mut self.table);
        self.table.advance(Time::MAX);
        self.name_late(rows);
    }

    /// After a compaction. Equal frames are one row, so adding a placeholder again finds its new id.
    pub fn relocate(&mut self, builder: &mut Builder) {
        self.named = HashMap::new();
        for (&address, id) in &mut self.unnamed {
            *id = unnamed_frame(builder, self.process.pid, Some(address));
        }
    }

    fn follow(&mut self, host: &mut dyn Host, file: JitFile<'_>) {
        self.follows_any_file = true;
        self.follows_perf_map |= matches!(file, JitFile::PerfMap);
        host.follow_jit_file(self.process, file, &mut self.table);
    }
}

/// Its map lists bytecode, long before it generates any machine code.
fn is_node(name: &str) -> bool {
    matches!(name, "node" | "nodejs") || name.starts_with("libnode.so")
}

fn unnamed_frame(builder: &mut Builder, pid: u32, address: Option<u64>) -> FrameId {
    let library = Library { name: "[jit]".into(), ..Library::at(&format!("/tmp/perf-{pid}.map")) };
    placeholder(builder, library, GENERATED, FunctionKind::Script, address)
}

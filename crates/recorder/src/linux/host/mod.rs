//! Answers the assembler's questions from `/proc` and the recorded processes' files.

mod jit_files;
mod names;
mod residency;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flamewatch_assemble::{
    Answer, Found, Gap, HEAP_HOOK, Host, JitFile, JitProcess, Lookup, Map, Residency, Trouble,
};
use flamewatch_profile::{Builder, Time};
use flamewatch_runtimes::Memory;
use flamewatch_symbols::{Arch, Binary, JitTable, LiveProcess, Located, Wanted, locate};
use hashbrown::HashMap;

use self::jit_files::JitFiles;
use self::names::NamesThread;
use super::memory::ProcessMemory;
use super::{Preload, StackRequests, proc};
use crate::Feature;
use crate::plan::Plan;

pub(crate) struct LiveHost {
    plan: Arc<Plan>,
    names: NamesThread,
    stack_requests: Arc<StackRequests>,
    /// By pid.
    jit_files: HashMap<u32, JitFiles>,
}

impl LiveHost {
    pub fn new(plan: &Arc<Plan>, stack_requests: Arc<StackRequests>) -> Self {
        let names = NamesThread::start(plan.settings.symbol_dirs.clone());
        Self { plan: plan.clone(), names, stack_requests, jit_files: HashMap::new() }
    }

    pub fn wait_briefly_for_names(&mut self) {
        self.names.wait_briefly();
    }

    /// `None` if generated code is not to be named.
    fn jit_files_of(&mut self, process: JitProcess) -> Option<&mut JitFiles> {
        let new = || JitFiles::new(&self.plan, process);
        self.plan.has(Feature::Jit).then(|| self.jit_files.entry(process.pid).or_insert_with(new))
    }
}

impl Host for LiveHost {
    fn arch(&self) -> Arch {
        Arch::NATIVE
    }

    fn binary(&self, tid: u32, map: &Map) -> Option<Located> {
        let path = map.file_path();
        let own_copy = |bytes| {
            let binary = Binary::from_bytes(bytes, path)?.into();
            Some(Located { binary, path: path.into(), modified: None })
        };
        if path == "[vdso]" {
            return own_copy(proc::own_vdso()?);
        }
        if path.strip_prefix("/memfd:") == Some(HEAP_HOOK) {
            return own_copy(flamewatch_sdk::HEAP_HOOK.into());
        }
        if path.strip_prefix("/memfd:") == Some(Preload::NAME) {
            return own_copy(flamewatch_sdk::PRELOADED_LIBRARY.into());
        }
        mapped_binary(tid, map, &self.plan.settings.symbol_dirs)
    }

    fn look_up(&mut self, lookup: Lookup) -> Option<Answer> {
        self.names.ask(lookup);
        None
    }

    fn take_answers(&mut self, wait: bool) -> Vec<Answer> {
        self.names.take_answers(wait)
    }

    fn thread(&self, pid: u32, tid: u32) -> Option<Found> {
        proc::found(pid, tid)
    }

    fn maps(&self, tid: u32) -> Vec<Map> {
        proc::maps(tid)
    }

    fn memory(&self, tid: u32) -> Option<Box<dyn Memory>> {
        self.plan.has(Feature::Jit).then(|| Box::new(ProcessMemory { tid }) as _)
    }

    fn now(&self) -> Time {
        super::now()
    }

    fn residency(&self, tid: u32, first_pages: &[u64]) -> Option<Residency> {
        residency::residency(tid, first_pages)
    }

    fn ask_for_stack(&mut self, tid: u32, addresses: Range<u64>) {
        self.stack_requests.add(tid, addresses);
    }

    fn follow_jit_file(&mut self, process: JitProcess, file: JitFile<'_>, table: &mut JitTable) {
        if let Some(files) = self.jit_files_of(process) {
            files.follow(process, file, table);
        }
    }

    fn read_jit_files(&mut self, process: JitProcess, time: Time, table: &mut JitTable) {
        if let Some(files) = self.jit_files_of(process) {
            files.catch_up(process, time, table);
        }
    }

    fn close_jit_files(&mut self, process: JitProcess, table: &mut JitTable) {
        if let Some(files) = self.jit_files_of(process) {
            files.finish(process, table);
        }
        self.jit_files.remove(&process.pid);
    }

    fn warn(&mut self, builder: &mut Builder, gap: Gap<'_>) {
        let trouble = match gap {
            Gap::Binary(_) => Trouble::UnreadableBinaries,
            Gap::KernelSymbols => Trouble::HiddenKernelSymbols,
            Gap::Root => Trouble::TruncatedStacks,
        };
        trouble.report(builder, 1);
    }
}

/// The file that thread `tid` has mapped, if that very build can be found.
pub(super) fn mapped_binary(tid: u32, map: &Map, symbol_dirs: &[PathBuf]) -> Option<Located> {
    let links = ["exe".into(), format!("map_files/{:x}-{:x}", map.start, map.end)];
    let links = links.map(|link| PathBuf::from(format!("/proc/{tid}/{link}")));
    let (path, root) = (Path::new(map.file_path()), proc::root(tid));
    let process = Some(LiveProcess { root: &root, links: &links });
    let wanted = Wanted { path, name: path, id: &map.file, process };
    locate(&wanted, symbol_dirs).ok()
}

//! The binaries that processes have mapped, each opened once for all of them.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use flamewatch_profile::{FrameId, FunctionKind, Library, Time};
use flamewatch_symbols::{Binary, Link, Names, open_regular};
use hashbrown::HashMap;

use crate::event::{FileId, Map};
use crate::linux::{Preload, now, proc};

/// Of the binaries that no process maps any more, this many of the latest stay open.
const MODULES_KEPT: usize = 128;
pub(super) const VDSO: &str = "[vdso]";

pub(super) struct Module {
    pub library: Library,
    pub kind: FunctionKind,
    /// `None` for the kernel, and for a file that could not be opened.
    pub binary: Option<Arc<Binary>>,
    /// Shared, as the binary is, by the copies of one build.
    pub names: Rc<OnceCell<Names>>,
    /// By relative address.
    pub frames: RefCell<HashMap<u64, FrameId>>,
    last_mapped: Cell<Time>,
}

pub(super) struct Modules {
    symbol_dirs: Vec<PathBuf>,
    /// By path and version.
    known: HashMap<(String, Version), Rc<Module>>,
}

#[derive(PartialEq, Eq, Hash)]
enum Version {
    BuildId(String),
    /// Inode numbers are reused, so the time of the last change counts too.
    Inode {
        device: u64,
        inode: u64,
        modified: (i64, i64),
    },
    Unknown,
}

impl Module {
    pub fn new(library: Library, kind: FunctionKind, binary: Option<Binary>) -> Self {
        let (names, frames, last_mapped) = Default::default();
        Self { library, kind, binary: binary.map(Arc::new), names, frames, last_mapped }
    }
}

impl Modules {
    pub fn new(symbol_dirs: &[PathBuf]) -> Self {
        Self { symbol_dirs: symbol_dirs.into(), known: HashMap::new() }
    }

    /// `None` for anonymous memory. The file is opened at once, while it is most likely to exist.
    pub fn open(&mut self, tid: u32, map: &Map) -> Option<Rc<Module>> {
        self.find(tid, map).inspect(|module| module.last_mapped.set(now()))
    }

    fn find(&mut self, tid: u32, map: &Map) -> Option<Rc<Module>> {
        let path = map.path.strip_suffix(" (deleted)").unwrap_or(&map.path);
        if path == VDSO {
            let own_copy = || Binary::from_bytes(proc::own_vdso()?, VDSO);
            return Some(self.remember(path, Version::Unknown, own_copy));
        }
        if path.strip_prefix("/memfd:") == Some(Preload::NAME) {
            let own_copy =
                || Binary::from_bytes(flamewatch_sdk::SHARED_LIBRARY.into(), Preload::NAME);
            return Some(self.remember(Preload::NAME, Version::Unknown, own_copy));
        }
        let anonymous = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV"];
        if !path.starts_with('/') || anonymous.iter().any(|start| path.starts_with(start)) {
            return None;
        }
        if let FileId::BuildId(id) = &map.file
            && let Some(known) = self.known.get(&(path.into(), Version::BuildId(id.clone())))
        {
            return Some(known.clone());
        }
        let root = proc::root(tid);
        let given =
            self.symbol_dirs.iter().filter_map(|dir| Some(dir.join(Path::new(path).file_name()?)));
        let candidates: Vec<PathBuf> = [
            root.join(&path[1..]),
            format!("/proc/{tid}/exe").into(),
            format!("/proc/{tid}/map_files/{:x}-{:x}", map.start, map.end).into(),
            path.into(),
        ]
        .into_iter()
        .chain(given)
        .collect();
        let mut files = candidates.iter().filter_map(|path| open_regular(path, Link::Follow).ok());
        let found = files.find_map(|file| self.take_if_mapped(file, &map.file, &root, path));
        match found.filter(|module| module.binary.is_some()) {
            // Some runtimes keep their generated code in a memory file.
            None if path.starts_with("/memfd:") => None,
            None => Some(self.remember(path, Version::Unknown, || None)),
            found => found,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Rc<Module>> {
        self.known.values()
    }

    pub fn close_unused(&mut self) {
        let is_used = |module: &Rc<Module>| Rc::strong_count(module) > 1;
        let unused = self.all().filter(|module| !is_used(module));
        let mut times: Vec<Time> = unused.map(|module| module.last_mapped.get()).collect();
        if let Some(excess) = times.len().checked_sub(MODULES_KEPT + 1) {
            let (_, &mut last, _) = times.select_nth_unstable(excess);
            self.known.retain(|_, module| is_used(module) || module.last_mapped.get() > last);
        }
    }

    fn take_if_mapped(
        &mut self,
        file: File,
        mapped: &FileId,
        root: &Path,
        path: &str,
    ) -> Option<Rc<Module>> {
        let metadata = file.metadata().ok()?;
        let parse = || Binary::from_file(file, root, Path::new(path));
        match mapped {
            FileId::BuildId(id) => {
                let binary = parse().filter(|binary| binary.build_id() == *id)?;
                Some(self.remember(path, Version::BuildId(id.clone()), || Some(binary)))
            }
            // Overlay file systems report another device, and put a layer in the inode's high bits.
            &FileId::Inode(inode) => (inode as u32 == metadata.ino() as u32).then(|| {
                let modified = (metadata.mtime(), metadata.mtime_nsec());
                self.remember(
                    path,
                    Version::Inode { device: metadata.dev(), inode, modified },
                    parse,
                )
            }),
        }
    }

    fn remember(
        &mut self,
        path: &str,
        version: Version,
        open: impl FnOnce() -> Option<Binary>,
    ) -> Rc<Module> {
        let key = (path.into(), version);
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let binary = open();
        let original = binary.as_ref().and_then(|new| {
            self.all().find(|old| old.binary.as_ref().is_some_and(|old| new.is_copy_of(old)))
        });
        let build_id = binary.as_ref().map(Binary::build_id).unwrap_or_default();
        let library = Library { build_id, ..Library::at(path) };
        let mut module = Module::new(library, FunctionKind::Native, binary);
        if let Some(original) = original {
            (module.binary, module.names) = (original.binary.clone(), original.names.clone());
        }
        self.known.entry(key).or_insert(module.into()).clone()
    }
}

//! The binaries that processes have mapped, each opened once for all of them.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use flamewatch_profile::{FrameId, FunctionKind, Library};
use flamewatch_runtimes::{self as runtimes, Runtimes};
use flamewatch_symbols::{Binary, FileId, Located};
use hashbrown::HashMap;

use crate::lookup::{Build, Image};
use crate::{Host, Map};

/// Of the binaries that no process maps any more, this many of the latest stay open.
const MODULES_KEPT: usize = 128;
const ANONYMOUS: [&str; 7] =
    ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[heap", "[stack", "[anon"];

/// A file at one path, or a part of the kernel.
pub(crate) struct Module {
    library: Library,
    pub origin: Origin,
    /// `None` inside if the file was not found.
    image: OnceCell<Option<Arc<Image>>>,
    /// By file offset, or in the kernel by address, for the tables of one generation.
    pub frames: RefCell<(u64, HashMap<u64, FrameId>)>,
    last_mapped: Cell<u64>,
    /// False once it has been searched for a runtime in vain.
    may_hold_runtime: Cell<bool>,
}

pub(crate) enum Origin {
    /// With the first mapping of it, and the thread that made that.
    File(u32, Map),
    /// With where it starts, if that is known.
    Kernel(Option<u64>),
}

#[derive(Default)]
pub(crate) struct Modules {
    /// Inode numbers are reused, so the time of the last change tells files apart too.
    known: HashMap<(String, FileId, Option<SystemTime>), Rc<Module>>,
    /// By build id. The copies of one build share their names.
    images: RefCell<HashMap<String, Weak<Image>>>,
    mappings: u64,
}

impl Module {
    fn new(library: Library, origin: Origin, image: OnceCell<Option<Arc<Image>>>) -> Rc<Self> {
        let (frames, last_mapped, may_hold_runtime) = (RefCell::default(), 0.into(), true.into());
        Rc::new(Self { library, origin, image, frames, last_mapped, may_hold_runtime })
    }

    pub fn in_kernel(library: Library, start: Option<u64>, image: Arc<Image>) -> Rc<Self> {
        Self::new(library, Origin::Kernel(start), Some(image).into())
    }

    pub fn name(&self) -> &str {
        &self.library.name
    }

    pub fn kind(&self) -> FunctionKind {
        match self.origin {
            Origin::File(..) => FunctionKind::Native,
            Origin::Kernel(_) => FunctionKind::Kernel,
        }
    }

    /// With the binary's build id, once that is open.
    pub fn library(&self) -> Library {
        match self.opened_image().and_then(|image| image.binary()) {
            Some(binary) => Library { build_id: binary.build_id(), ..self.library.clone() },
            None => self.library.clone(),
        }
    }

    /// Adds the runtime that this mapping of it holds, if there is one.
    pub fn find_runtime(&self, map: &Map, is_program: bool, runtimes: &mut Runtimes) {
        if self.may_hold_runtime.get()
            && let Some(binary) = self.opened_image().and_then(|image| image.binary())
            && let place = (map.start..map.end, map.offset)
            && let Some(image) = runtimes::Image::mapped(binary, map.file_path(), place, is_program)
        {
            self.may_hold_runtime.set(runtimes.notice(&image));
        }
    }

    pub fn opened_image(&self) -> Option<&Arc<Image>> {
        self.image.get()?.as_ref()
    }
}

impl Modules {
    /// `None` for anonymous memory. With `at_once` the file is opened now, while it is most likely
    /// to exist, and otherwise when an address falls in it.
    pub fn add(
        &mut self,
        host: &dyn Host,
        tid: u32,
        map: &Map,
        at_once: bool,
    ) -> Option<Rc<Module>> {
        if map.path.is_empty() || ANONYMOUS.iter().any(|start| map.path.starts_with(start)) {
            return None;
        }
        let library = library_of(map);
        let is_in_memory = library.path.starts_with("/memfd:");
        let mut key = (library.path.clone(), map.file.clone(), None);
        let has_build_id = matches!(map.file, FileId::BuildId(_));
        let image = OnceCell::new();
        if (at_once || is_in_memory) && !(has_build_id && self.known.contains_key(&key)) {
            let located = host.binary(tid, map);
            // Some runtimes keep their generated code in a memory file.
            if is_in_memory && located.is_none() {
                return None;
            }
            key.2 = located.as_ref().filter(|_| !has_build_id).and_then(|it| it.modified);
            image.get_or_init(|| located.map(|located| self.share(located)));
        }
        let new = || Module::new(library, Origin::File(tid, map.clone()), image);
        let module = self.known.entry(key).or_insert_with(new);
        self.mappings += 1;
        module.last_mapped.set(self.mappings);
        Some(module.clone())
    }

    pub fn image<'m>(&self, host: &dyn Host, module: &'m Module) -> Option<&'m Arc<Image>> {
        let open = || match &module.origin {
            Origin::File(tid, map) => host.binary(*tid, map).map(|located| self.share(located)),
            Origin::Kernel(_) => None,
        };
        module.image.get_or_init(open).as_ref()
    }

    pub fn binary<'m>(&self, host: &dyn Host, module: &'m Module) -> Option<&'m Arc<Binary>> {
        self.image(host, module)?.binary()
    }

    pub fn of_build(&self, build_id: &str) -> impl Iterator<Item = &Rc<Module>> {
        self.known.values().filter(move |module| module.library().build_id == build_id)
    }

    pub fn close_unused(&mut self) {
        let is_used = |module: &Rc<Module>| Rc::strong_count(module) > 1;
        let unused = self.known.values().filter(|module| !is_used(module));
        let mut ages: Vec<u64> = unused.map(|module| module.last_mapped.get()).collect();
        if let Some(excess) = ages.len().checked_sub(MODULES_KEPT + 1) {
            let (_, &mut last, _) = ages.select_nth_unstable(excess);
            self.known.retain(|_, module| is_used(module) || module.last_mapped.get() > last);
            self.images.get_mut().retain(|_, image| image.strong_count() > 0);
        }
    }

    fn share(&self, Located { binary, .. }: Located) -> Arc<Image> {
        let mut images = self.images.borrow_mut();
        let known = images.entry(binary.build_id()).or_default();
        let is_same = |image: &Arc<Image>| image.binary().is_some_and(|it| binary.is_copy_of(it));
        let image = known.upgrade().filter(is_same);
        let image = image.unwrap_or_else(|| Image::new(Build::Binary(binary)));
        *known = Arc::downgrade(&image);
        image
    }
}

pub(crate) fn library_of(map: &Map) -> Library {
    let mut library = Library::at(map.file_path());
    if let Some(name) = library.path.strip_prefix("/memfd:") {
        library.name = name.into();
    }
    if let FileId::BuildId(id) = &map.file {
        library.build_id.clone_from(id);
    }
    library
}

/// A separate debug file may have lost its offsets. Most linkers make them equal to addresses.
pub(crate) fn relative(binary: &Binary, offset: u64) -> u64 {
    binary.relative_start(offset..offset.saturating_add(1)).unwrap_or(offset)
}

//! Frames for formats that hold bare addresses and the mappings that they lie in.

mod kernel;
mod process;
mod source;

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use flamewatch_profile::{Builder, FrameId, FunctionKind, Library};
use flamewatch_symbols::{Binary, Code, Names, Place, Site};
use hashbrown::HashMap;

pub(crate) use self::kernel::Kernel;
pub(crate) use self::process::ProcessCode;
pub(crate) use self::source::NoCode;
pub use self::source::{CodeSource, Evidence, Machine};
use crate::build::names::{self, UNKNOWN};

/// The binaries of all processes. Each is looked for only once an address falls in it.
pub(crate) struct Modules<'a> {
    source: &'a dyn CodeSource,
    modules: Vec<Module>,
    ids: HashMap<(Library, Evidence), ModuleId>,
    /// By build id, since a file may list one build under any number of paths.
    names: HashMap<String, Rc<Names>>,
    /// By file offset.
    frames: HashMap<(ModuleId, u64), FrameId>,
    generated: HashMap<Arc<str>, FrameId>,
    missing: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ModuleId(usize);

struct Module {
    library: Library,
    evidence: Evidence,
    binary: OnceCell<Option<Arc<Binary>>>,
}

impl<'a> Modules<'a> {
    pub fn new(source: &'a dyn CodeSource) -> Self {
        Self {
            source,
            modules: Vec::new(),
            ids: HashMap::new(),
            names: HashMap::new(),
            frames: HashMap::new(),
            generated: HashMap::new(),
            missing: BTreeSet::new(),
        }
    }

    pub fn add(&mut self, library: Library, evidence: Evidence) -> ModuleId {
        *self.ids.entry((library, evidence)).or_insert_with_key(|key| {
            let (library, evidence) = key.clone();
            self.modules.push(Module { library, evidence, binary: OnceCell::new() });
            ModuleId(self.modules.len() - 1)
        })
    }

    /// What the unwinder needs to know of an address.
    pub fn code_at(&self, process: &ProcessCode, address: u64) -> Option<Code<'_>> {
        match process.file_at(address) {
            Some((module, offset)) => Some(match self.binary(module) {
                Some(binary) => Code::In(binary, relative(binary, offset)),
                None => Code::Opaque,
            }),
            None => match process.generated.at(address) {
                Some(code) if code.is_python() => Some(Code::PythonTrampoline),
                code => (code.is_some() || process.is_mapped(address)).then_some(Code::Opaque),
            },
        }
    }

    /// A caller's address must lie inside its call instruction.
    pub fn frame(&mut self, builder: &mut Builder, process: &ProcessCode, address: u64) -> FrameId {
        if let Some(place) = process.file_at(address) {
            return self.frames.get(&place).copied().unwrap_or_else(|| {
                let frame = self.describe(builder, place);
                *self.frames.entry(place).or_insert(frame)
            });
        }
        match process.generated.at(address) {
            Some(code) => *self.generated.entry(code.symbol.clone()).or_insert_with(|| {
                let frame = code.frame(builder, process.language);
                builder.frame(frame)
            }),
            None if process.is_mapped(address) => {
                builder.named_frame("[generated code]", FunctionKind::Script, None)
            }
            None => builder.named_frame(UNKNOWN, FunctionKind::Native, None),
        }
    }

    pub fn warn_of_missing(&self, builder: &mut Builder) {
        builder.warn("missing_binaries", self.missing.len() as u64, || {
            format!(
                "Code is shown by library and offset, because the build that was recorded is not \
                 here: {}. --symbol-dir can name a folder of copies.",
                names::listed(self.missing.iter(), ", ")
            )
        });
    }

    fn binary(&self, id: ModuleId) -> Option<&Arc<Binary>> {
        let Module { library, evidence, binary } = &self.modules[id.0];
        binary.get_or_init(|| self.source.binary(library, evidence)).as_ref()
    }

    fn describe(&mut self, builder: &mut Builder, (id, offset): (ModuleId, u64)) -> FrameId {
        let library = self.modules[id.0].library.clone();
        let Some(binary) = self.binary(id).cloned() else {
            // Nothing can be installed to name the vDSO.
            if !library.name.starts_with('[') {
                self.missing.insert(library.name.clone());
            }
            // The frame gets no address: only the binary can turn an offset into one.
            let places = vec![by_offset(&library, offset)];
            return add_frames(builder, library, FunctionKind::Native, None, places);
        };
        let (address, build_id) = (relative(&binary, offset), binary.build_id());
        let key = if build_id.is_empty() { &library.path } else { &build_id };
        let names = self.names.entry_ref(key).or_insert_with(|| self.source.names(binary).into());
        let places = names.places(address, &library.name);
        let library = Library { build_id, ..library };
        add_frames(builder, library, FunctionKind::Native, Some(address), places)
    }
}

/// A separate debug file may have lost its offsets. Most linkers make them equal to addresses.
fn relative(binary: &Binary, offset: u64) -> u64 {
    binary.relative_start(offset..offset.saturating_add(1)).unwrap_or(offset)
}

fn by_offset(library: &Library, offset: u64) -> Place {
    Place { name: format!("{}+{offset:#x}", library.name), unnamed: true, ..Place::default() }
}

/// Gives the innermost. `places` is outermost first, and never empty.
fn add_frames(
    builder: &mut Builder,
    library: Library,
    kind: FunctionKind,
    address: Option<u64>,
    places: Vec<Place>,
) -> FrameId {
    let site = Site { library: builder.library(library), kind, address, category: None };
    let frame = site.frame(builder, places);
    builder.frame(frame)
}

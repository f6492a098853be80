//! The executable mappings of one process.

use std::rc::Rc;

use flamewatch_profile::Library;
use rangemap::RangeMap;

use crate::Map;
use crate::modules::{Module, Origin};

/// The kernel reports no unmapping, so a mapping lasts until another covers it.
#[derive(Clone, Default)]
pub(crate) struct AddressSpace {
    /// Forked children share them until they change them.
    mappings: Rc<RangeMap<u64, Mapping>>,
    /// The first file that was mapped, which is the program's own and is never unloaded.
    program: Option<Mapping>,
}

#[derive(Clone)]
pub(crate) struct Mapping {
    /// An address minus this is an offset in the file.
    base: u64,
    /// `None` for anonymous memory.
    pub module: Option<Rc<Module>>,
}

/// The executable part of a file that a recorded process has mapped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LoadedLibrary {
    pub pid: u32,
    pub name: String,
    pub path: String,
    pub start: u64,
    pub end: u64,
    /// Lower-case hex; empty if the file has none.
    pub build_id: String,
}

impl Mapping {
    pub fn offset(&self, address: u64) -> u64 {
        address.wrapping_sub(self.base)
    }
}

impl PartialEq for Mapping {
    fn eq(&self, other: &Self) -> bool {
        let module = |mapping: &Self| mapping.module.as_ref().map(Rc::as_ptr);
        (self.base, module(self)) == (other.base, module(other))
    }
}

impl Eq for Mapping {}

impl AddressSpace {
    pub fn insert(&mut self, map: &Map, module: Option<Rc<Module>>) {
        let mapping = Mapping { base: map.start.wrapping_sub(map.offset), module };
        if self.program.is_none() && mapping.module.is_some() {
            self.program = Some(mapping.clone());
        }
        if map.start < map.end {
            Rc::make_mut(&mut self.mappings).insert(map.start..map.end, mapping);
        }
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        self.mappings.get(&address)
    }

    pub fn program(&self) -> Option<&Mapping> {
        self.program.as_ref()
    }

    /// The module, if this very mapping is here already. Its file may be gone by now.
    pub fn module_of(&self, map: &Map) -> Option<Rc<Module>> {
        let is_same = |module: &&Rc<Module>| match &module.origin {
            Origin::File(_, first) => {
                first.file == map.file && first.file_path() == map.file_path()
            }
            Origin::Kernel(_) => false,
        };
        self.at(map.start)?.module.as_ref().filter(is_same).cloned()
    }

    /// The name of a static variable. A binary's variables lie above its code.
    pub fn variable_at(&self, address: u64) -> Option<String> {
        let mut below = self.mappings.overlapping(0..address).rev();
        let (code, mapping) = below.find(|(_, mapping)| mapping.module.is_some())?;
        let binary = mapping.module.as_ref()?.opened_image()?.binary()?;
        let start = binary.relative_start(mapping.offset(code.start)..mapping.offset(code.end))?;
        binary.variable_at(start.wrapping_add(address - code.start))
    }

    pub fn libraries(&self, pid: u32) -> Vec<LoadedLibrary> {
        let describe = |(addresses, mapping): (&std::ops::Range<u64>, &Mapping)| {
            let Library { name, path, build_id } = mapping.module.as_ref()?.library();
            let (start, end) = (addresses.start, addresses.end);
            Some(LoadedLibrary { pid, name, path, start, end, build_id })
        };
        self.mappings.iter().filter_map(describe).collect()
    }
}

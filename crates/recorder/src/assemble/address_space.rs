//! The executable mappings of one process.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::modules::Module;
use crate::LoadedLibrary;
use crate::event::{FileId, Map};

/// The kernel reports no unmapping, so a mapping lasts until another covers it.
#[derive(Clone, Default)]
pub(super) struct AddressSpace {
    /// By start; never overlapping.
    mappings: BTreeMap<u64, Mapping>,
}

#[derive(Clone)]
pub(super) struct Mapping {
    end: u64,
    /// An address minus this is relative to the module.
    base: u64,
    file: FileId,
    /// `None` for anonymous memory.
    pub module: Option<Rc<Module>>,
}

impl Mapping {
    pub fn relative(&self, address: u64) -> u64 {
        address.wrapping_sub(self.base)
    }
}

impl AddressSpace {
    pub fn insert(&mut self, map: &Map, module: Option<Rc<Module>>) {
        while let Some((&start, old)) = self.mappings.range(..map.end).next_back()
            && old.end > map.start
        {
            let old = old.clone();
            self.mappings.remove(&start);
            if start < map.start {
                self.mappings.insert(start, Mapping { end: map.start, ..old.clone() });
            }
            if old.end > map.end {
                self.mappings.insert(map.end, old);
            }
        }
        let offsets = map.offset..map.offset.saturating_add(map.end - map.start);
        let binary = module.as_ref().and_then(|module| module.binary.as_ref());
        let relative = binary.and_then(|binary| binary.relative_start(offsets));
        let base = map.start.wrapping_sub(relative.unwrap_or(map.offset));
        self.mappings
            .insert(map.start, Mapping { end: map.end, base, file: map.file.clone(), module });
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let (_, mapping) = self.mappings.range(..=address).next_back()?;
        (address < mapping.end).then_some(mapping)
    }

    /// The module, if this very mapping is here already. Its file may be gone by now.
    pub fn module_of(&self, map: &Map) -> Option<Rc<Module>> {
        self.mappings.get(&map.start).filter(|known| known.file == map.file)?.module.clone()
    }

    pub fn libraries(&self, pid: u32) -> Vec<LoadedLibrary> {
        let describe = |(&start, mapping): (&u64, &Mapping)| {
            let flamewatch_profile::Library { name, path, build_id } =
                mapping.module.as_ref()?.library.clone();
            Some(LoadedLibrary { pid, name, path, start, end: mapping.end, build_id })
        };
        self.mappings.iter().filter_map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_splits_the_one_that_it_covers() {
        let mut space = AddressSpace::default();
        for (start, end, offset) in [(0x1000, 0x5000, 0), (0x2000, 0x3000, 0x9000)] {
            let map = Map { start, end, offset, path: String::new(), file: FileId::Inode(0) };
            space.insert(&map, None);
        }
        let relative = |address| space.at(address).map(|mapping| mapping.relative(address));
        let expected = [None, Some(0xfff), Some(0x9000), Some(0x2000), None];
        assert_eq!([0xfff, 0x1fff, 0x2000, 0x3000, 0x5000].map(relative), expected);
    }
}

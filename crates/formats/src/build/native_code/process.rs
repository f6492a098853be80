//! The code that one process can run.

use std::ops::Range;
use std::rc::Rc;

use flamewatch_profile::FunctionKind;
use flamewatch_symbols::JitTable;
use rangemap::RangeMap;

use super::ModuleId;

/// No unmapping is recorded, so a mapping lasts until another covers it.
pub(crate) struct ProcessCode {
    /// Each file's module, and what to take from an address to get its offset in the file.
    /// `None` is anonymous memory.
    mappings: Rc<RangeMap<u64, Option<(ModuleId, u64)>>>,
    pub generated: JitTable,
    /// Of generated code whose name does not show it.
    pub language: FunctionKind,
}

impl ProcessCode {
    pub fn new(language: FunctionKind) -> Self {
        Self { mappings: Rc::default(), generated: JitTable::default(), language }
    }

    /// Without the names of generated code, which each process writes for itself.
    pub fn forked(&self) -> Self {
        Self { mappings: self.mappings.clone(), ..Self::new(self.language) }
    }

    pub fn map(&mut self, addresses: Range<u64>, offset: u64, module: Option<ModuleId>) {
        let file = module.map(|module| (module, addresses.start.wrapping_sub(offset)));
        if !addresses.is_empty() {
            Rc::make_mut(&mut self.mappings).insert(addresses, file);
        }
    }

    pub fn is_mapped(&self, address: u64) -> bool {
        self.mappings.contains_key(&address)
    }

    /// With the offset in the file.
    pub(super) fn file_at(&self, address: u64) -> Option<(ModuleId, u64)> {
        let (module, base) = (*self.mappings.get(&address)?)?;
        Some((module, address.wrapping_sub(base)))
    }
}

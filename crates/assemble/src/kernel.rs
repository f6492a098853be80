//! Where the kernel and its modules lie.

use std::rc::Rc;

use flamewatch_profile::Library;

use crate::Map;
use crate::address_space::AddressSpace;
use crate::lookup::{Build, Image};
use crate::modules::{Module, library_of};

/// The path of the kernel's own mapping starts with this, and ends with a symbol whose address is
/// the mapping's offset.
pub const KERNEL_IMAGE: &str = "[kernel.kallsyms]";

pub(crate) struct Kernel {
    image: Rc<Module>,
    modules: AddressSpace,
}

impl Kernel {
    pub fn new() -> Self {
        let image = Image::new(Build::Kernel { build_id: String::new(), anchor: None });
        let image = Module::in_kernel(Library::at("[kernel]"), None, image);
        Self { image, modules: AddressSpace::default() }
    }

    pub fn map(&mut self, map: &Map) {
        let library = library_of(map);
        if let Some(symbol) = map.path.strip_prefix(KERNEL_IMAGE) {
            let anchor = (map.offset != 0).then(|| (symbol.into(), map.offset));
            let build_id = library.build_id;
            let image = Image::new(Build::Kernel { build_id: build_id.clone(), anchor });
            let library = Library { build_id, ..Library::at(KERNEL_IMAGE) };
            self.image = Module::in_kernel(library, Some(map.offset), image);
        } else if let Some(image) = self.image.opened_image() {
            self.modules
                .insert(map, Some(Module::in_kernel(library, Some(map.start), image.clone())));
        }
    }

    pub fn module_at(&self, address: u64) -> &Rc<Module> {
        self.modules.at(address).and_then(|it| it.module.as_ref()).unwrap_or(&self.image)
    }
}

//! Frames in the kernel and its modules.

use std::ops::Range;

use flamewatch_profile::{Builder, FrameId, FunctionKind, Library};
use flamewatch_symbols::Names;
use hashbrown::HashMap;
use rangemap::RangeMap;

use super::{CodeSource, Machine, add_frames, by_offset};

#[derive(Default)]
pub(crate) struct Kernel {
    build_id: String,
    /// A symbol and its address when recorded. The kernel lies elsewhere after each boot.
    anchor: Option<(String, u64)>,
    /// With where each starts.
    modules: RangeMap<u64, (Library, u64)>,
    /// Once looked for: the names, and what to add to an address to look it up.
    names: Option<(Names, u64)>,
    frames: HashMap<u64, FrameId>,
}

impl Kernel {
    pub const NAME: &str = "[kernel.kallsyms]";

    /// The kernel's own mapping has a symbol after its name, and that symbol's address as `offset`.
    pub fn map(&mut self, addresses: Range<u64>, offset: u64, library: Library) {
        if let Some(symbol) = library.path.strip_prefix(Self::NAME) {
            self.anchor = (offset != 0).then(|| (symbol.into(), offset));
            self.build_id = library.build_id;
        } else if !addresses.is_empty() {
            self.modules.insert(addresses.clone(), (library, addresses.start));
        }
    }

    pub fn frame(
        &mut self,
        builder: &mut Builder,
        source: &dyn CodeSource,
        machine: &Machine,
        address: u64,
    ) -> FrameId {
        if let Some(&frame) = self.frames.get(&address) {
            return frame;
        }
        let (names, shift) = self.names.get_or_insert_with(|| {
            let kallsyms = source.kallsyms(machine, &self.build_id);
            kallsyms.and_then(|text| load(&text, self.anchor.as_ref())).unwrap_or_else(|| {
                builder.warn("missing_kernel_symbols", 1, || MISSING.into());
                Default::default()
            })
        });
        let module = self.modules.get(&address).cloned();
        // Modules do not move with the kernel, so only names from the same boot fit them.
        let is_nameable = module.is_none() || *shift == 0;
        let (library, start) = module.unwrap_or_else(|| {
            let library = Library { build_id: self.build_id.clone(), ..Library::at(Self::NAME) };
            (library, self.anchor.as_ref().map_or(0, |anchor| anchor.1))
        });
        let mut places = names.places(address.wrapping_add(*shift), "");
        if !is_nameable || places.iter().all(|place| place.unnamed) {
            places = vec![by_offset(&library, address.wrapping_sub(start))];
        }
        let frame = add_frames(builder, library, FunctionKind::Kernel, Some(address), places);
        *self.frames.entry(address).or_insert(frame)
    }
}

const MISSING: &str = "Kernel code is shown by offset. Its names need the kernel that was \
                       recorded, and the right to read the addresses in /proc/kallsyms.";

/// `None` if the addresses are hidden, which makes them all zero.
fn load(kallsyms: &str, anchor: Option<&(String, u64)>) -> Option<(Names, u64)> {
    let (symbol, recorded) = anchor.map_or(("_stext", None), |(name, at)| (name, Some(*at)));
    let line = kallsyms.lines().find(|line| line.split(' ').nth(2) == Some(symbol))?;
    let listed = u64::from_str_radix(line.split(' ').next()?, 16).ok().filter(|&at| at != 0)?;
    Some((Names::of_kernel(kallsyms), listed.wrapping_sub(recorded.unwrap_or(listed))))
}

//! From the places at an address to a profile's frames.

use flamewatch_profile::{Address, Builder, Frame, Function, FunctionKind, LibraryId, PairId};

use crate::Place;

/// What the frames at one address have in common.
#[derive(Clone, Copy, Debug)]
pub struct Site {
    pub library: LibraryId,
    pub kind: FunctionKind,
    /// Relative to the library.
    pub address: Option<u64>,
    pub category: Option<PairId>,
}

impl Site {
    /// Gives the innermost frame, and adds those around it to the builder.
    /// `places` is outermost first, and never empty.
    pub fn frame(self, builder: &mut Builder, places: Vec<Place>) -> Frame {
        let (Self { kind, address, category, .. }, library) = (self, Some(self.library));
        let address = address.map(Address::relative);
        let inner =
            |outer: Option<Frame>,
             (inline_depth, Place { name, file, line, first_line, unnamed })| {
                let outer = outer.map(|outer| builder.frame(outer));
                let (name, file) = (builder.string(&name), builder.string(&file));
                let function =
                    Function { name, library, file, line: first_line, column: 0, kind, unnamed };
                let function = builder.function(function);
                Some(Frame { function, line, address, category, inline_depth, outer })
            };
        (0..=u16::MAX).zip(places).fold(None, inner).expect("an address always has a place")
    }
}

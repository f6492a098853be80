//! Gives each address in a binary or in the kernel its frame.
//!
//! A host may answer a look-up later, so that slow debug information delays names and never
//! samples. Until then the frame has a placeholder for a function.

use std::rc::Rc;
use std::sync::Arc;

use flamewatch_profile::{Address, Builder, Frame, FrameId, Function, FunctionKind, Library};
use flamewatch_symbols::{Place, Site};
use hashbrown::HashMap;

use crate::lookup::Image;
use crate::modules::{Module, Modules, Origin, relative};
use crate::rows::Rows;
use crate::{Answer, Gap, Host, KERNEL_IMAGE, Lookup};

const LOADING: &str = "[loading names]";

#[derive(Default)]
pub(crate) struct Frames {
    /// By ticket.
    waiting: HashMap<u64, Waiting>,
    tickets: u64,
    /// Counts compactions, each of which ends the ids that modules remember.
    generation: u64,
    has_missed_kernel_symbols: bool,
}

struct Waiting {
    module: Rc<Module>,
    /// The key of the module's frames.
    offset: u64,
    /// As it was looked up.
    address: u64,
    frame: FrameId,
}

impl Frames {
    /// `offset` is in the module's file. In the kernel it is the address itself.
    pub fn frame(
        &mut self,
        builder: &mut Builder,
        (host, modules): (&mut dyn Host, &Modules),
        module: &Rc<Module>,
        offset: u64,
    ) -> FrameId {
        let mut known = self.known_frames(module);
        if let Some(&frame) = known.get(&offset) {
            return frame;
        }
        let Some(image) = modules.image(host, module).cloned() else {
            // Nothing can be installed to name the kernel's own pages, such as `[vdso]`.
            if known.is_empty() && !module.name().starts_with('[') {
                host.warn(builder, Gap::Binary(&module.library()));
            }
            let frame = without_binary(builder, module, offset);
            return *known.entry(offset).or_insert(builder.frame(frame));
        };
        let address = image.binary().map_or(offset, |binary| relative(binary, offset));
        let (ticket, answer) = self.look_up(host, module, image, address);
        let frame = match answer {
            Some(answer) => {
                let frame = self.describe(builder, host, module, address, answer);
                builder.frame(frame)
            }
            None => {
                let frame =
                    placeholder(builder, module.library(), LOADING, module.kind(), Some(address));
                self.waiting
                    .insert(ticket, Waiting { module: module.clone(), offset, address, frame });
                frame
            }
        };
        *known.entry(offset).or_insert(frame)
    }

    /// Its frames keep their present names until the answers come.
    pub fn name_again(&mut self, rows: &mut Rows, host: &mut dyn Host, module: &Rc<Module>) {
        let Some(image) = module.opened_image() else { return };
        image.forget_names();
        for (&offset, &frame) in self.known_frames(module).iter() {
            let address = image.binary().map_or(offset, |binary| relative(binary, offset));
            let waiting = Waiting { module: module.clone(), offset, address, frame };
            match self.look_up(host, module, image.clone(), address) {
                (_, Some(answer)) => self.name(rows, host, waiting, answer),
                (ticket, None) => _ = self.waiting.insert(ticket, waiting),
            }
        }
    }

    pub fn is_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Names the frames whose answers have come, or, with `wait`, all of them.
    pub fn take_answers(&mut self, rows: &mut Rows, host: &mut dyn Host, wait: bool) {
        for answer in host.take_answers(wait) {
            if let Some(waiting) = self.waiting.remove(&answer.ticket) {
                self.name(rows, host, waiting, answer);
            }
        }
    }

    /// Also gives the ticket by which a later answer is known.
    fn look_up(
        &mut self,
        host: &mut dyn Host,
        module: &Module,
        image: Arc<Image>,
        address: u64,
    ) -> (u64, Option<Answer>) {
        let needs_same_boot =
            module.kind() == FunctionKind::Kernel && module.name() != KERNEL_IMAGE;
        self.tickets += 1;
        let (ticket, library) = (self.tickets, module.name().into());
        (ticket, host.look_up(Lookup { ticket, image, address, library, needs_same_boot }))
    }

    fn name(&mut self, rows: &mut Rows, host: &mut dyn Host, waiting: Waiting, answer: Answer) {
        let named =
            self.describe(&mut rows.builder, host, &waiting.module, waiting.address, answer);
        rows.rename_frame(waiting.frame, named);
    }

    /// After a compaction. Equal frames are one row, so adding a placeholder again finds its new id.
    pub fn relocate(&mut self, builder: &mut Builder) {
        self.generation += 1;
        let mut waiting = std::mem::take(&mut self.waiting);
        for Waiting { module, offset, address, frame } in waiting.values_mut() {
            *frame = placeholder(builder, module.library(), LOADING, module.kind(), Some(*address));
            self.known_frames(module).insert(*offset, *frame);
        }
        self.waiting = waiting;
    }

    fn known_frames<'m>(&self, module: &'m Module) -> std::cell::RefMut<'m, HashMap<u64, FrameId>> {
        let mut frames = module.frames.borrow_mut();
        if frames.0 != self.generation {
            *frames = (self.generation, HashMap::new());
        }
        std::cell::RefMut::map(frames, |frames| &mut frames.1)
    }

    /// The innermost frame at an address. Those around it are added to the builder.
    fn describe(
        &mut self,
        builder: &mut Builder,
        host: &mut dyn Host,
        module: &Module,
        address: u64,
        Answer { places, .. }: Answer,
    ) -> Frame {
        if places.is_none() && !std::mem::replace(&mut self.has_missed_kernel_symbols, true) {
            host.warn(builder, Gap::KernelSymbols);
        }
        let mut places = places.unwrap_or_default();
        if let Origin::Kernel(start) = module.origin
            && places.first().is_none_or(|place| place.unnamed)
        {
            let name = match start {
                Some(start) => by_offset(module, address.wrapping_sub(start)),
                None => module.name().into(),
            };
            places = vec![Place { name, unnamed: true, ..Place::default() }];
        }
        let library = builder.library(module.library());
        Site { library, kind: module.kind(), address: Some(address), category: None }
            .frame(builder, places)
    }
}

/// The offset is kept, so that the saved profile can be named where the binary is.
fn without_binary(builder: &mut Builder, module: &Module, offset: u64) -> Frame {
    let name = builder.string(&by_offset(module, offset));
    let library = Some(builder.library(module.library()));
    let function =
        builder.function(Function { name, library, unnamed: true, ..Function::default() });
    Frame { address: Some(Address::file_offset(offset)), ..Frame::of(function) }
}

fn by_offset(module: &Module, offset: u64) -> String {
    format!("{}+{offset:#x}", module.name())
}

/// A frame that may get its name later. Its address keeps it apart from others meanwhile.
pub(crate) fn placeholder(
    builder: &mut Builder,
    library: Library,
    name: &str,
    kind: FunctionKind,
    address: Option<u64>,
) -> FrameId {
    let (name, library) = (builder.string(name), Some(builder.library(library)));
    let function = Function { name, library, kind, unnamed: true, ..Function::default() };
    let function = builder.function(function);
    builder.frame(Frame { address: address.map(Address::relative), ..Frame::of(function) })
}

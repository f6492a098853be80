//! Gives each code address its frame. Debug files load on another thread, so that a slow one
//! delays names and never samples: until then frames have a placeholder for a function.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use flamewatch_profile::{
    Address, Builder, Frame, FrameId, Function, FunctionId, FunctionKind, Library, Time,
};
use flamewatch_symbols::{Binary, Names, Site};
use hashbrown::HashMap;

use super::jit_files::JitFiles;
use super::modules::{Module, Modules, VDSO};
use crate::linux::spawn;
use crate::trouble::Trouble;

const LOADING: &str = "[loading names]";
const GENERATED: &str = "[generated code]";

pub(super) struct Frames {
    kernel: Rc<Module>,
    /// `None` asks for the kernel's names.
    requests: Sender<Option<Arc<Binary>>>,
    answers: Receiver<Names>,
    /// For each request, in order, the copies of one build that wait for it.
    loading: VecDeque<Vec<Rc<Module>>>,
    generated: HashMap<Arc<str>, FrameId>,
}

impl Frames {
    pub fn new(symbol_dirs: Vec<PathBuf>) -> Self {
        let ((requests, asked), (answer, answers)) = (channel(), channel());
        let load = move |binary: Option<Arc<Binary>>| match binary {
            Some(binary) => Names::load(binary, &symbol_dirs),
            None => {
                Names::of_kernel(&std::fs::read_to_string("/proc/kallsyms").unwrap_or_default())
            }
        };
        // Without the thread, requests fail and frames are named after their libraries.
        spawn("names", move || asked.iter().try_for_each(|binary| answer.send(load(binary)).ok()))
            .ok();
        let kernel = Module::new(Library::at("[kernel]"), FunctionKind::Kernel, None).into();
        Self { kernel, requests, answers, loading: VecDeque::new(), generated: HashMap::new() }
    }

    pub fn in_kernel(&mut self, builder: &mut Builder, address: u64) -> FrameId {
        self.in_module(builder, &self.kernel.clone(), address)
    }

    pub fn in_module(
        &mut self,
        builder: &mut Builder,
        module: &Rc<Module>,
        relative: u64,
    ) -> FrameId {
        if let Some(&frame) = module.frames.borrow().get(&relative) {
            return frame;
        }
        if module.names.get().is_none() {
            self.request(builder, module);
        }
        let frame = match module.names.get() {
            Some(names) => describe(builder, module, names, relative),
            None => {
                let function = placeholder(builder, &module.library, LOADING, module.kind);
                Frame { address: Some(Address::relative(relative)), ..Frame::of(function) }
            }
        };
        let frame = builder.frame(frame);
        module.frames.borrow_mut().insert(relative, frame);
        frame
    }

    pub fn in_generated_code(
        &mut self,
        builder: &mut Builder,
        jit: &JitFiles,
        address: u64,
    ) -> FrameId {
        let Some(code) = jit.table.at(address) else {
            let function = placeholder(builder, &jit.library(), GENERATED, FunctionKind::Script);
            // The address is only of use if a first map may still come.
            let address = jit.table.is_empty().then_some(Address::relative(address));
            return builder.frame(Frame { address, ..Frame::of(function) });
        };
        *self.generated.entry(code.symbol.clone()).or_insert_with(|| {
            let frame = code.frame(builder, jit.language);
            builder.frame(frame)
        })
    }

    /// For a runtime that wrote its map after the samples, as a JVM does on request or at exit.
    pub fn name_generated_code(&mut self, builder: &mut Builder, jit: &mut JitFiles) {
        let library = jit.library();
        if !builder.profile().libraries.iter().any(|known| **known == library) {
            return;
        }
        jit.table.advance(Time::MAX);
        let function = placeholder(builder, &library, GENERATED, FunctionKind::Script);
        for (id, address) in frames_of(builder, function) {
            if let Some(code) = jit.table.at(address) {
                let frame = code.frame(builder, jit.language);
                builder.rename_frame(id, frame);
            }
        }
    }

    pub fn is_loading(&self) -> bool {
        !self.loading.is_empty()
    }

    /// Names the frames of each module whose names have arrived, or, with `wait`, of all.
    pub fn take_loaded(&mut self, builder: &mut Builder, wait: bool) {
        while self.is_loading() {
            let answer = match wait {
                true => Some(self.answers.recv().unwrap_or_default()),
                false => self.answers.try_recv().ok(),
            };
            let Some((names, copies)) = answer.and_then(|it| Some((it, self.loading.pop_front()?)))
            else {
                return;
            };
            let names = copies[0].names.get_or_init(|| names);
            for module in &copies {
                let function = placeholder(builder, &module.library, LOADING, module.kind);
                for (id, relative) in frames_of(builder, function) {
                    let frame = describe(builder, module, names, relative);
                    builder.rename_frame(id, frame);
                }
            }
        }
    }

    /// The builder has been replaced, and its ids with it.
    pub fn forget(&mut self, modules: &Modules) {
        self.generated = HashMap::new();
        for module in modules.all().chain([&self.kernel]) {
            module.frames.take();
        }
    }

    fn request(&mut self, builder: &mut Builder, module: &Rc<Module>) {
        let is_readable = module.binary.is_some() || module.kind == FunctionKind::Kernel;
        let mut loading = self.loading.iter_mut();
        if let Some(copies) = loading.find(|it| Rc::ptr_eq(&it[0].names, &module.names)) {
            if !copies.iter().any(|copy| Rc::ptr_eq(copy, module)) {
                copies.push(module.clone());
            }
        } else if is_readable && self.requests.send(module.binary.clone()).is_ok() {
            self.loading.push_back(vec![module.clone()]);
        } else {
            module.names.get_or_init(Names::default);
            Trouble::UnreadableBinaries.report(builder, 1);
        }
    }
}

/// The innermost frame at an address. Those around it are added to the builder.
fn describe(builder: &mut Builder, module: &Module, names: &Names, relative: u64) -> Frame {
    let places = names.places(relative, &module.library.name);
    // Nothing can be installed to name the vDSO's inner functions.
    let is_unnamed = places[0].unnamed && module.library.name != VDSO;
    Trouble::UnnamedFrames.report(builder, is_unnamed.into());
    let library = builder.library(module.library.clone());
    Site { library, kind: module.kind, address: Some(relative), category: None }
        .frame(builder, places)
}

fn placeholder(
    builder: &mut Builder,
    library: &Library,
    name: &str,
    kind: FunctionKind,
) -> FunctionId {
    let (name, library) = (builder.string(name), Some(builder.library(library.clone())));
    builder.function(Function { name, library, kind, unnamed: true, ..Function::default() })
}

/// Found by search, not remembered, so that a compaction in between does no harm.
fn frames_of(builder: &Builder, function: FunctionId) -> Vec<(FrameId, u64)> {
    let frames = builder.profile().frames.iter().enumerate();
    let frames = frames.filter(|(_, frame)| frame.function == function);
    frames.filter_map(|(id, frame)| Some((FrameId::new(id), frame.address?.value))).collect()
}

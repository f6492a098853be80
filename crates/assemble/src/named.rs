//! Gives each frame that a runtime has named its row.

use std::sync::Arc;

use flamewatch_profile::{Builder, Frame, FrameId, Function, FunctionId};
use flamewatch_runtimes::{self as runtimes, NamedFrame};
use hashbrown::HashMap;

const MOST_REMEMBERED: usize = 1 << 15;

#[derive(Default)]
pub(crate) struct NamedFrames {
    /// By the address of the allocation, which the entry keeps from being reused.
    functions: HashMap<usize, (Arc<runtimes::Function>, FunctionId)>,
}

impl NamedFrames {
    pub fn frame(&mut self, builder: &mut Builder, named: &NamedFrame) -> FrameId {
        if self.functions.len() == MOST_REMEMBERED {
            self.functions.clear();
        }
        let add = || {
            let runtimes::Function { name, file, first_line, kind } = &*named.function;
            let (name, file) = (builder.string(name), builder.string(file));
            let row = Function { name, file, line: *first_line, kind: *kind, ..Default::default() };
            (named.function.clone(), builder.function(row))
        };
        let function =
            self.functions.entry(Arc::as_ptr(&named.function).addr()).or_insert_with(add).1;
        let NamedFrame { line, inline_depth, .. } = *named;
        builder.frame(Frame { line, inline_depth, ..Frame::of(function) })
    }
}

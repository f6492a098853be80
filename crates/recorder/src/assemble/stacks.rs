//! From a copy of a thread's stack to a row of the stack table.

use flamewatch_profile::{FrameId, FunctionKind, StackId};
use flamewatch_symbols::{Arch, Code, Unwinder};

use super::frames::Frames;
use super::rows::Rows;
use super::tasks::Process;
use crate::Feature;
use crate::event::UserStack;
use crate::plan::Plan;
use crate::trouble::Trouble;

pub(super) struct Stacks {
    pub frames: Frames,
    /// `None` if only the running function is wanted.
    unwinder: Option<Unwinder>,
    /// Leaf first. Kept for its allocation.
    addresses: Vec<u64>,
}

impl Stacks {
    pub fn new(plan: &Plan) -> Self {
        Self {
            frames: Frames::new(plan.settings.symbol_dirs.clone()),
            unwinder: plan.has(Feature::Stackwalk).then(|| Unwinder::new(Arch::NATIVE)),
            addresses: Vec::new(),
        }
    }

    /// `root` holds the thread's labels. `kernel` is leaf first.
    pub fn intern(
        &mut self,
        rows: &mut Rows,
        process: &mut Process,
        root: StackId,
        user: Option<&UserStack>,
        kernel: &[u64],
    ) -> StackId {
        let now = rows.now();
        let builder = &mut rows.builder;
        if process.tids.first().is_some_and(|&tid| process.jit.catch_up(tid, now)) {
            self.frames.name_generated_code(builder, &mut process.jit);
        }
        let is_whole = self.unwind(process, user, !kernel.is_empty());

        let mut stack = root;
        if !is_whole {
            Trouble::TruncatedStacks.report(builder, 1);
            let root = builder.named_frame("[truncated]", FunctionKind::Label, None);
            stack = builder.stack(stack, root);
        }
        for &address in self.addresses.iter().rev() {
            let frame = frame_at(&mut self.frames, builder, process, address);
            stack = builder.stack(stack, frame);
        }
        let depth = if self.unwinder.is_some() { kernel.len() } else { 1 };
        for (depth, &address) in kernel.iter().enumerate().take(depth).rev() {
            let frame = self.frames.in_kernel(builder, address.wrapping_sub((depth > 0).into()));
            stack = builder.stack(stack, frame);
        }
        stack
    }

    /// Fills `addresses`, and says whether they are all that there is.
    fn unwind(&mut self, process: &Process, user: Option<&UserStack>, in_kernel: bool) -> bool {
        self.addresses.clear();
        let Some(UserStack { registers, bytes }) = user else { return in_kernel };
        let code_at = |address| code_at(process, address);
        match &mut self.unwinder {
            // In `exec` and `exit` the registers outlive the memory that they point to.
            _ if in_kernel && (bytes.is_empty() || code_at(registers.pc).is_none()) => true,
            Some(unwinder) => unwinder.unwind(*registers, bytes, &code_at, &mut self.addresses),
            None => {
                self.addresses.push(registers.pc);
                true
            }
        }
    }
}

fn code_at(process: &Process, address: u64) -> Option<Code<'_>> {
    let mapping = process.space.at(address);
    if let Some(mapping) = mapping
        && let Some(binary) = mapping.module.as_ref().and_then(|module| module.binary.as_ref())
    {
        return Some(Code::In(binary, mapping.relative(address)));
    }
    match process.jit.table.at(address) {
        Some(code) if code.is_python() => Some(Code::PythonTrampoline),
        Some(_) => Some(Code::Opaque),
        None if process.said.code.at(address).is_some() => Some(Code::Opaque),
        None => mapping.map(|_| Code::Opaque),
    }
}

fn frame_at(
    frames: &mut Frames,
    builder: &mut flamewatch_profile::Builder,
    process: &Process,
    address: u64,
) -> FrameId {
    if let Some(code) = process.said.code.at(address) {
        return code.frame(builder, address);
    }
    match process.space.at(address).map(|mapping| (mapping, &mapping.module)) {
        Some((mapping, Some(module))) => {
            frames.in_module(builder, module, mapping.relative(address))
        }
        None if process.jit.table.at(address).is_none() => {
            builder.named_frame("[unknown code]", FunctionKind::Label, None)
        }
        _ => frames.in_generated_code(builder, &process.jit, address),
    }
}

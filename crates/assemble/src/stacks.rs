//! From what a sample saw of a thread's stack to a row of the stack table.

use std::rc::Rc;

use flamewatch_profile::{Builder, FrameId, Function, FunctionKind, StackId};
use flamewatch_symbols::{Code, Unwinder};

use crate::address_space::AddressSpace;
use crate::frames::Frames;
use crate::kernel::Kernel;
use crate::modules::{Module, Modules, relative};
use crate::rows::Rows;
use crate::tasks::Process;
use crate::{Gap, Host, Options, Sample, UserStack};

pub(crate) struct Stacks {
    pub frames: Frames,
    pub modules: Modules,
    pub kernel: Kernel,
    walks_stacks: bool,
    is_live: bool,
    /// Made for the first copy of a stack.
    unwinder: Option<Unwinder>,
    /// Leaf first, with each caller inside its call instruction. Kept for its allocation.
    addresses: Vec<u64>,
}

impl Stacks {
    pub fn new(options: &Options) -> Self {
        Self {
            frames: Frames::default(),
            modules: Modules::default(),
            kernel: Kernel::new(),
            walks_stacks: options.walks_stacks,
            is_live: options.is_live(),
            unwinder: None,
            addresses: Vec::new(),
        }
    }

    /// `root` holds the thread's labels.
    pub fn intern(
        &mut self,
        rows: &mut Rows,
        host: &mut dyn Host,
        process: &mut Process,
        root: StackId,
        sample: &Sample,
    ) -> StackId {
        let is_whole = self.unwind(host, process, sample);
        let (builder, mut stack) = (&mut rows.builder, root);
        if !is_whole {
            host.warn(builder, Gap::Root);
            let root = builder.named_frame("[truncated]", FunctionKind::Label, None);
            stack = builder.stack(stack, root);
        }
        for index in (0..self.addresses.len()).rev() {
            let frame = self.frame_at(builder, host, process, self.addresses[index]);
            stack = builder.stack(stack, frame);
        }
        let depth = if self.walks_stacks { sample.kernel.len() } else { 1 };
        for address in into_calls(&sample.kernel).take(depth).rev() {
            let module = self.kernel.module_at(address);
            let frame = self.frames.frame(builder, (host, &self.modules), module, address);
            stack = builder.stack(stack, frame);
        }
        if sample.in_kernel && sample.kernel.is_empty() {
            let frame = builder.named_frame("[kernel]", FunctionKind::Kernel, None);
            stack = builder.stack(stack, frame);
        }
        if stack == root {
            let frame = unknown_frame(builder);
            stack = builder.stack(stack, frame);
        }
        stack
    }

    /// Fills `addresses`, and says whether they are all that there is.
    fn unwind(&mut self, host: &dyn Host, process: &Process, sample: &Sample) -> bool {
        self.addresses.clear();
        let Some(UserStack { registers, bytes }) = &sample.user else {
            self.addresses.extend(into_calls(&sample.chain));
            return !sample.is_chain_cut;
        };
        let code_at = |address| code_at(&self.modules, host, process, address);
        // In `exec` and `exit` the registers outlive the memory that they point to.
        if !sample.kernel.is_empty() && (bytes.is_empty() || code_at(registers.pc).is_none()) {
            return true;
        }
        if !self.walks_stacks {
            self.addresses.push(registers.pc);
            return true;
        }
        let unwinder = self.unwinder.get_or_insert_with(|| Unwinder::new(host.arch()));
        unwinder.unwind(*registers, bytes, &code_at, &mut self.addresses)
    }

    fn frame_at(
        &mut self,
        builder: &mut Builder,
        host: &mut dyn Host,
        process: &mut Process,
        address: u64,
    ) -> FrameId {
        if let Some(code) = process.annotations.code.at(address) {
            return code.frame(builder, address);
        }
        if let Some((module, offset)) = file_at(&self.modules, host, &process.space, address) {
            return self.frames.frame(builder, (host, &self.modules), module, offset);
        }
        if process.space.at(address).is_none() && process.generated.table.at(address).is_none() {
            return unknown_frame(builder);
        }
        process.generated.frame(builder, address, self.is_live)
    }
}

/// A return address may belong to the next line, or to the next function.
fn into_calls(chain: &[u64]) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator {
    chain.iter().enumerate().map(|(depth, address)| address.wrapping_sub((depth > 0).into()))
}

/// The module whose code is at an address, and the offset in its file.
fn file_at<'s>(
    modules: &Modules,
    host: &dyn Host,
    space: &'s AddressSpace,
    address: u64,
) -> Option<(&'s Rc<Module>, u64)> {
    let mapping = space.at(address)?;
    if let Some(module) = &mapping.module {
        return Some((module, mapping.offset(address)));
    }
    // A program may move its own code to anonymous memory at the same address, to get huge pages.
    let program = space.program()?;
    let (module, offset) = (program.module.as_ref()?, program.offset(address));
    modules.binary(host, module)?.has_code_at(offset).then_some((module, offset))
}

/// What the unwinder needs to know of an address.
fn code_at<'p>(
    modules: &Modules,
    host: &dyn Host,
    process: &'p Process,
    address: u64,
) -> Option<Code<'p>> {
    if let Some((module, offset)) = file_at(modules, host, &process.space, address)
        && let Some(binary) = modules.binary(host, module)
    {
        return Some(Code::In(binary, relative(binary, offset)));
    }
    match process.generated.table.at(address) {
        Some(code) if code.is_python() => Some(Code::PythonTrampoline),
        Some(_) => Some(Code::Opaque),
        None if process.annotations.code.at(address).is_some() => Some(Code::Opaque),
        None => process.space.at(address).map(|_| Code::Opaque),
    }
}

fn unknown_frame(builder: &mut Builder) -> FrameId {
    let name = builder.string("[unknown]");
    let function = builder.function(Function { name, unnamed: true, ..Function::default() });
    builder.frame(flamewatch_profile::Frame::of(function))
}

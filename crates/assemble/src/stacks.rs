//! From what a sample saw of a thread's stack to a row of the stack table.

use std::rc::Rc;

use flamewatch_profile::{Builder, FrameId, Function, FunctionKind, StackId, Time};
use flamewatch_runtimes::{Managed, Merged};
use flamewatch_symbols::{Chain, Code, Memory, StackFrame, Unwinder, WalkEnd};
use hashbrown::HashMap;

use crate::address_space::AddressSpace;
use crate::captured;
use crate::deep_stacks::{Interned, OuterStack, Unfinished};
use crate::frames::Frames;
use crate::kernel::Kernel;
use crate::managed::borrow_machine;
use crate::modules::{Module, Modules, relative};
use crate::named::NamedFrames;
use crate::rows::Rows;
use crate::tasks::Process;
use crate::{Gap, Host, MILLISECOND, Options, Sample, StackCopy, UserStack};

/// Generated code can change its name, so the rows of a deep stack are only reused for this long.
const ROWS_LAST: Time = 50 * MILLISECOND;

pub(crate) struct Stacks {
    pub frames: Frames,
    pub modules: Modules,
    pub kernel: Kernel,
    named: NamedFrames,
    walks_stacks: bool,
    is_live: bool,
    /// Made for the first copy of a stack.
    unwinder: Option<Unwinder>,
    /// Leaf first. Kept for its allocation.
    walked: Vec<StackFrame>,
    /// By tid, for the threads whose stacks lately went beyond their samples.
    outer: HashMap<u32, OuterStack>,
}

impl Stacks {
    pub fn new(options: &Options) -> Self {
        Self {
            frames: Frames::default(),
            modules: Modules::default(),
            kernel: Kernel::new(),
            named: NamedFrames::default(),
            walks_stacks: options.walks_stacks,
            is_live: options.is_live(),
            unwinder: None,
            walked: Vec::new(),
            outer: HashMap::new(),
        }
    }

    pub fn add_copy(&mut self, tid: u32, copy: StackCopy, now: Time) {
        self.outer.entry(tid).or_default().add(copy, now);
    }

    pub fn forget_old_copies(&mut self, now: Time) {
        self.outer.retain(|_, outer| outer.forget_before(now));
    }

    /// The builder has been replaced, and its ids with it.
    pub fn relocate(&mut self, builder: &mut Builder) {
        self.frames.relocate(builder);
        self.named = NamedFrames::default();
        self.outer.values_mut().for_each(|outer| outer.interned.rows.clear());
    }

    /// `root` holds the thread's labels.
    pub fn intern(
        &mut self,
        rows: &mut Rows,
        host: &mut dyn Host,
        process: &mut Process,
        (tid, root): (u32, StackId),
        sample: &Sample,
    ) -> StackId {
        let now = rows.now();
        let managed = borrow_machine(host, process, tid, now);
        let is_whole = self.unwind(host, (process, managed.as_ref()), (tid, now), sample);
        let (builder, mut stack) = (&mut rows.builder, root);
        let native = (&self.walked[..], is_whole);
        let merged = self.walks_stacks.then(|| captured::merge(process, native, sample)).flatten();
        if !is_whole {
            host.warn(builder, Gap::Root);
        }
        if !is_whole && merged.is_none() {
            let root = builder.named_frame("[truncated]", FunctionKind::Label, None);
            stack = builder.stack(stack, root);
        }
        if let Some(merged) = merged {
            self.walked.clear();
            for frame in merged {
                let frame = match frame {
                    Merged::Native(address) => self.frame_at(builder, host, process, address),
                    Merged::Named(named) => self.named.frame(builder, named),
                };
                stack = builder.stack(stack, frame);
            }
        }
        // A virtual machine gives a method's address to another at any time.
        let outer = self.outer.get_mut(&tid).filter(|_| managed.is_none());
        let mut last = outer.map(|outer| std::mem::take(&mut outer.interned));
        let mut new = self.walked.len();
        if let Some(last) = &mut last {
            if last.root != stack || now - last.since > ROWS_LAST {
                *last = Interned { root: stack, since: now, rows: Vec::new() };
            }
            let pairs = last.rows.iter().zip(self.walked.iter().rev());
            last.rows.truncate(pairs.take_while(|(row, frame)| row.0 == frame.address).count());
            (new, stack) = (new - last.rows.len(), last.rows.last().map_or(stack, |row| row.1));
        }
        for index in (0..new).rev() {
            let address = self.walked[index].address;
            match managed.as_ref().and_then(|managed| managed.frames_at(address)) {
                Some(frames) => {
                    for frame in &frames {
                        let frame = self.named.frame(builder, frame);
                        stack = builder.stack(stack, frame);
                    }
                }
                None => {
                    let frame = self.frame_at(builder, host, process, address);
                    stack = builder.stack(stack, frame);
                }
            }
            last.iter_mut().for_each(|last| last.rows.push((address, stack)));
        }
        process.runtimes.give_back(managed);
        for warning in process.runtimes.iter_mut().filter_map(|runtime| runtime.take_warning()) {
            builder.warn(warning.kind, warning.count, || warning.message);
        }
        if let Some((outer, last)) = self.outer.get_mut(&tid).zip(last) {
            outer.interned = last;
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

    /// Fills `walked`, and says whether that is all that there is.
    fn unwind(
        &mut self,
        host: &mut dyn Host,
        (process, managed): (&Process, Option<&Managed>),
        (tid, time): (u32, Time),
        sample: &Sample,
    ) -> bool {
        let (walked, given) = (&mut self.walked, |address| StackFrame { address, slot: None });
        walked.clear();
        let Some(UserStack { registers, bytes }) = &sample.user else {
            walked.extend(into_calls(&sample.chain).map(given));
            return !sample.is_chain_cut;
        };
        let code_at = |address| {
            let managed = managed.and_then(|managed| managed.code_at(address));
            managed.or_else(|| code_at(&self.modules, host, process, address))
        };
        // In `exec` and `exit` the registers outlive the memory that they point to.
        if !sample.kernel.is_empty() && (bytes.is_empty() || code_at(registers.pc).is_none()) {
            return true;
        }
        if !self.walks_stacks {
            walked.push(given(registers.pc));
            return true;
        }
        let unwinder = self.unwinder.get_or_insert_with(|| Unwinder::new(host.arch()));
        let own = Memory { start: registers.sp, bytes };
        let edge = match unwinder.walk(registers, &[own], &code_at, walked) {
            WalkEnd::Outside(edge) => edge,
            end => return matches!(end, WalkEnd::Root),
        };
        let chain = (registers, sample.chain.get(1..).unwrap_or_default());
        let copied = walked.len();
        let chained = match unwinder.follow_chain(&edge, chain, &[own], &code_at, walked) {
            Some(Chain::Named) => return true,
            Some(Chain::Interpreted) => Some(walked.split_off(copied)),
            None => None,
        };

        let sample = Unfinished { time, own, frames: walked, wanted: edge.address };
        let (mut callers, mut wanted) = (None, edge.address);
        if let Some(outer) = self.outer.get_mut(&tid) {
            let found = outer.candidates(&sample, &mut |copy, needs_direct_call, callers| {
                unwinder.resume(&edge, needs_direct_call, &[own, copy], &code_at, callers)
            });
            wanted = found.beyond.as_ref().map_or(wanted, |beyond| beyond.address);
            callers = outer.choose(&sample, found);
        }
        host.ask_for_stack(tid, sample.range_for(wanted));
        callers.or(chained).map(|callers| walked.extend(callers)).is_some()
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
        Some(code) if code.is_bytecode() => Some(Code::Bytecode(code.addresses.start)),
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

//! A compiled method: which Java methods each of its instructions belongs to, and its frame there.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashMap;

use super::Vm;
use super::layout::Place;
use super::methods::{Method, Methods};
use super::streams::scopes;
use super::x86::{self, Depth};
use crate::NamedFrame;

const LARGEST_TABLE: u64 = 16 << 20;

/// It is copied whole, so that it still serves once the JVM has exited.
pub struct Nmethod {
    /// The address of its first instruction.
    pub start: u64,
    code: Vec<u8>,
    method: u64,
    /// The instructions that build its frame. Those before them check the receiver's class.
    prologue: Range<u64>,
    /// From here on, its code only jumps elsewhere.
    pub stubs: u64,
    /// A frame that must go on in the interpreter has one of these for its return address.
    pub deopt_handlers: [u64; 2],
    /// Where such a frame keeps the true one, counted from its stack pointer.
    pub original_pc: u64,
    /// Each address that has a scope, and that scope's offset. In order.
    pcs: Vec<(u64, u32)>,
    scopes: Vec<u8>,
    metadata: Vec<u8>,
    /// By the offset of the innermost scope.
    frames: HashMap<u32, Vec<NamedFrame>>,
    /// By return address.
    depths: HashMap<u64, Depth>,
}

impl Nmethod {
    pub fn read(vm: Vm<'_>, blob: u64, header: &[u8], code: Range<u64>) -> Option<Self> {
        let (layout, start) = (&vm.layout.nmethod, code.start);
        let place = |place: &Place| place.of(header, blob);
        let table = |[start, end]: &[Place; 2]| match place(end).checked_sub(place(start))? {
            0 => Some(Vec::new()),
            length @ ..=LARGEST_TABLE => vm.memory.bytes(place(start), length as usize),
            _ => None,
        };
        let pc_of = |entry: &[u8]| {
            let (offset, scope) = (layout.pc_offset.of(entry), layout.pc_scope.of(entry));
            (scope != 0).then_some((start.wrapping_add(offset), scope as u32))
        };
        let complete = vm.layout.blob.frame_complete.signed_of(header);
        Some(Self {
            start,
            code: vm.memory.bytes(start, (code.end - start) as usize)?,
            method: layout.method.of(header),
            prologue: place(&layout.entry)..start.wrapping_add_signed(complete),
            stubs: place(&layout.stubs),
            deopt_handlers: layout.deopt_handlers.each_ref().map(place),
            original_pc: layout.original_pc.of(header),
            pcs: table(&layout.pcs)?
                .chunks_exact(layout.pc_size as usize)
                .filter_map(pc_of)
                .collect(),
            scopes: table(&layout.scopes)?,
            metadata: table(&layout.metadata)?,
            frames: HashMap::new(),
            depths: HashMap::new(),
        })
    }

    /// Every call to Java code or into the VM, and every safepoint, has a scope.
    pub fn has_scope_at(&self, pc: u64) -> bool {
        self.pcs.binary_search_by_key(&pc, |entry| entry.0).is_ok()
    }

    /// The only wrapper that calls Java code is the one through which a virtual thread runs.
    pub fn enters_continuation(&self, vm: Vm<'_>, methods: &mut Methods) -> bool {
        let is_it =
            |method: Arc<Method>| method.function.name.ends_with("Continuation.enterSpecial");
        !self.has_scopes() && methods.at(vm, self.method).is_some_and(is_it)
    }

    /// The wrapper of a native method has none.
    pub fn has_scopes(&self) -> bool {
        !self.pcs.is_empty()
    }

    pub fn follows_call(&self, pc: u64) -> bool {
        self.code.get(..pc.wrapping_sub(self.start) as usize).is_some_and(x86::ends_with_call)
    }

    pub fn is_in_prologue(&self, pc: u64) -> bool {
        pc < self.prologue.end
    }

    /// `frame_size` includes the return address.
    pub fn depth_at(&mut self, pc: u64, frame_size: u64, is_call: bool) -> Option<Depth> {
        let (offset, whole) = (pc.wrapping_sub(self.start) as usize, frame_size.checked_sub(8)?);
        match self.depths.get(&pc) {
            Some(&depth) => Some(depth),
            None if pc <= self.prologue.start => Some(Depth::NONE),
            None if self.is_in_prologue(pc) => {
                let end = self.prologue.end.wrapping_sub(self.start) as usize;
                x86::depth_in_prologue(self.code.get(offset..end)?, whole)
            }
            None => {
                let depth = x86::depth_in_body(&self.code, offset, whole);
                self.depths.extend(is_call.then_some((pc, depth)));
                Some(depth)
            }
        }
    }

    /// Outermost first. A scope is noted at the end of the code that it covers, so the next one
    /// counts. That is exact at a call. Elsewhere the compiler may have left some out.
    pub fn frames_at(
        &mut self,
        vm: Vm<'_>,
        methods: &mut Methods,
        address: u64,
    ) -> Option<&[NamedFrame]> {
        if address >= self.stubs && self.has_scopes() {
            return Some(&[]);
        }
        let next = self.pcs.get(self.pcs.partition_point(|entry| entry.0 <= address));
        let scope = next.filter(|_| !self.is_in_prologue(address)).map_or(0, |entry| entry.1);
        if !self.frames.contains_key(&scope) {
            let frames = self.read_frames(vm, methods, scope)?;
            self.frames.insert(scope, frames);
        }
        self.frames.get(&scope).map(Vec::as_slice)
    }

    fn read_frames(
        &self,
        vm: Vm<'_>,
        methods: &mut Methods,
        scope: u32,
    ) -> Option<Vec<NamedFrame>> {
        let mut frames = Vec::new();
        for (depth, scope) in (0..).zip(scopes(&self.scopes, scope, vm.layout.coding)?) {
            let method = *self.metadata.as_chunks().0.get(scope.method)?;
            frames.push(methods.at(vm, u64::from_le_bytes(method))?.frame(Some(scope.bci), depth));
        }
        if frames.is_empty() {
            frames.push(methods.at(vm, self.method)?.frame(None, 0));
        }
        Some(frames)
    }
}

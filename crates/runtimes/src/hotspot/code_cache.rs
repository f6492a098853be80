//! Finds the *blob* at an address of the code cache: a compiled method, a stub or the interpreter.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::FunctionKind;

use super::Vm;
use super::interpreter::Interpreter;
use super::nmethod::Nmethod;
use super::sighting::Sighting;
use super::tables::c_string;
use crate::Function;

/// With more bytes of blobs, all are forgotten.
const MOST_BYTES: u64 = 64 << 20;
const LARGEST_BLOB: u64 = 16 << 20;
const MOST_HEAPS: u64 = 8;
/// Each hop in the segment map passes up to 254 segments of 64 bytes or more.
const MOST_HOPS: usize = 1024;
const FREE_SEGMENT: u8 = 255;

pub struct Blob {
    pub code: Range<u64>,
    /// In bytes, with the return address. 0 if it has no frame of a fixed size.
    pub frame_size: u64,
    pub kind: Kind,
    /// The VM's own name for it.
    pub function: Arc<Function>,
    addresses: Range<u64>,
    identity: Identity,
    seen: Sighting,
}

pub enum Kind {
    Compiled(Box<Nmethod>),
    Interpreter(Interpreter),
    Stub(Role),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It moves arguments between interpreted and compiled code.
    Adapter,
    /// It replaces its caller's frame with interpreted ones.
    Deoptimizes,
    /// Native code calls Java through it, without JNI.
    Upcall,
    Other,
}

/// The address of its name, its size, and the number of its compilation if it has one.
type Identity = (u64, u64, u64);

#[derive(Default)]
pub struct CodeCache {
    /// By start. None overlap.
    blobs: BTreeMap<u64, Blob>,
    bytes: u64,
}

impl CodeCache {
    pub fn at(&mut self, vm: Vm<'_>, pc: u64) -> Option<&mut Blob> {
        let known = self.blobs.range_mut(..=pc).next_back().map(|(_, blob)| blob);
        let known = known.filter(|blob| blob.addresses.contains(&pc));
        let start = match known.and_then(|blob| blob.is_current(vm).then_some(blob)) {
            Some(blob) => blob.addresses.start,
            None => {
                let blob = Blob::read(vm, start_of_blob(vm, pc)?);
                self.add(vm, blob.filter(|blob| blob.addresses.contains(&pc))?)
            }
        };
        self.blobs.get_mut(&start).filter(|blob| blob.code.contains(&pc) && blob.seen.holds(vm))
    }

    fn add(&mut self, vm: Vm<'_>, mut blob: Blob) -> u64 {
        let Range { start, end } = blob.addresses;
        while let Some((&old, other)) = self.blobs.range(..end).next_back()
            && other.addresses.end > start
        {
            if other.seen.is_recent(vm) {
                blob.seen = Sighting::of_successor(vm);
            }
            self.bytes -= other.addresses.end - old;
            self.blobs.remove(&old);
        }
        if self.bytes > MOST_BYTES {
            *self = Self::default();
        }
        self.bytes += end - start;
        self.blobs.insert(start, blob);
        start
    }
}

impl Blob {
    fn read(vm: Vm<'_>, start: u64) -> Option<Self> {
        let (layout, header) = (&vm.layout.blob, header_of(vm, start)?);
        let name = c_string(vm.memory, layout.name.of(&header))?;
        let size =
            Some(layout.size.of(&header)).filter(|size| (1..=LARGEST_BLOB).contains(size))?;
        let addresses = start..start.checked_add(size)?;
        let code = layout.code.of(&header, start)..layout.code_end.of(&header, start);
        if code.is_empty() || code.start <= start || code.end > addresses.end {
            return None;
        }
        let kind = match name.as_str() {
            "nmethod" | "native nmethod" => {
                Kind::Compiled(Box::new(Nmethod::read(vm, start, &header, code.clone())?))
            }
            "Interpreter" => Kind::Interpreter(Interpreter::read(vm)?),
            "I2C/C2I adapters" => Kind::Stub(Role::Adapter),
            "DeoptimizationBlob" | "UncommonTrapBlob" => Kind::Stub(Role::Deoptimizes),
            name if name.contains("upcall_stub") => Kind::Stub(Role::Upcall),
            _ => Kind::Stub(Role::Other),
        };
        let frame_size = 8 * layout.frame_size.signed_of(&header).clamp(0, i32::MAX.into()) as u64;
        let (file, identity) = (String::new(), identity(vm, &header, &kind));
        let function = Arc::new(Function { name, file, first_line: 0, kind: FunctionKind::Native });
        let seen = Sighting::new(vm);
        let blob = Self { code, frame_size, kind, function, addresses, identity, seen };
        // Its parts were read one after another.
        blob.is_unchanged(vm).then_some(blob)
    }

    fn is_current(&mut self, vm: Vm<'_>) -> bool {
        if self.seen.wants_read(vm) && self.is_unchanged(vm) {
            self.seen = self.seen.renewed(vm);
        }
        !self.seen.needs_read(vm) || self.seen.is_last_word(vm)
    }

    fn is_unchanged(&self, vm: Vm<'_>) -> bool {
        let header = header_of(vm, self.addresses.start);
        header.is_some_and(|header| identity(vm, &header, &self.kind) == self.identity)
    }
}

fn identity(vm: Vm<'_>, header: &[u8], kind: &Kind) -> Identity {
    let compile_id = match kind {
        Kind::Compiled(_) => vm.layout.nmethod.compile_id.of(header),
        _ => 0,
    };
    (vm.layout.blob.name.of(header), vm.layout.blob.size.of(header), compile_id)
}

/// `None` if the blob has been freed, which leaves its header as it was.
fn header_of(vm: Vm<'_>, blob: u64) -> Option<Vec<u8>> {
    let block_size = vm.layout.cache.block_size;
    let mut bytes = vec![0; (block_size + vm.layout.nmethod.size) as usize];
    // A small blob may end with its heap.
    vm.memory.read(blob.wrapping_sub(block_size), &mut bytes);
    (vm.layout.cache.block_is_used.of(&bytes) == 1).then(|| bytes.split_off(block_size as usize))
}

/// A heap is cut into segments, and its map has a byte for each: how many segments to go back
/// towards the start of the block.
fn start_of_blob(vm: Vm<'_>, pc: u64) -> Option<u64> {
    let (layout, memory) = (&vm.layout.cache, vm.memory);
    let heaps = layout.heaps.value(memory)?;
    let list = layout.heap_list.at(memory, heaps)?;
    let count = layout.heap_count.at(memory, heaps)?.min(MOST_HEAPS);
    let (heap, start) = (0..count).find_map(|index| {
        let heap = memory.u64(list.wrapping_add(8 * index))?;
        let start = layout.heap_start.at(memory, heap).filter(|&start| start <= pc)?;
        (pc < layout.heap_end.at(memory, heap)?).then_some((heap, start))
    })?;
    let shift = layout.segment_shift.at(memory, heap).filter(|&shift| shift < 32)?;
    let (map, mut segment) = (layout.segment_map.at(memory, heap)?, (pc - start) >> shift);
    for _ in 0..MOST_HOPS {
        match memory.array(map.wrapping_add(segment))? {
            [0] => return (start + (segment << shift)).checked_add(layout.block_size),
            [FREE_SEGMENT] => break,
            [hop] => segment = segment.checked_sub(hop.into())?,
        }
    }
    None
}

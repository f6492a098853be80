//! The interpreter's frames, and the few stretches of its code that run without one.
//!
//! ```text
//! fp + 8   return address       fp - 24  Method           fp - 64  bytecode pointer
//! fp       caller's fp          fp - 48  pool cache       fp - 72  top of the monitors
//! fp - 8   caller's sp
//! ```

use std::ops::Range;

use super::Vm;
use super::tables::c_string;
use super::x86;

pub const CALLER_SP: u64 = 8;
pub const METHOD: u64 = 24;
pub const POOL_CACHE: u64 = 48;
pub const BYTECODE: u64 = 64;
/// The last word of the part that every frame has.
pub const MONITORS: u64 = 72;

const LARGEST_INTERPRETER: u64 = 4 << 20;

pub struct Interpreter {
    /// In order.
    edges: Vec<(Range<u64>, Edge)>,
}

/// Code in which the frame pointer is the caller's.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edge {
    /// Before a method has its frame. A few, such as `Math.sqrt`, never get one.
    Entry,
    /// After it has removed the frame.
    Exit,
}

impl Interpreter {
    /// It consists of *codelets*, each with a header, for one bytecode or one kind of entry.
    pub fn read(vm: Vm<'_>) -> Option<Self> {
        let layout = &vm.layout.interpreter;
        let queue = layout.queue.value(vm.memory)?;
        let mut address = layout.queue_start.at(vm.memory, queue)?;
        let length = layout.queue_length.at(vm.memory, queue)?.min(LARGEST_INTERPRETER);
        address.checked_add(length)?;
        let all = vm.memory.bytes(address, length as usize)?;
        let (mut rest, mut edges) = (all.as_slice(), Vec::new());
        while !rest.is_empty() {
            let codelet = rest.split_off(..layout.codelet_size.of(rest) as usize)?;
            let padded = codelet.get(layout.codelet_header as usize..)?;
            let code = &padded[padded.iter().take_while(|&&byte| byte == 0).count()..];
            address += codelet.len() as u64;
            let start = address - code.len() as u64;
            let description = c_string(vm.memory, layout.codelet_description.of(codelet))?;
            if description.contains("method entry point") {
                edges.push((start..x86::end_of_entry(code, start), Edge::Entry));
            }
            edges.extend(x86::exits(code, start).into_iter().map(|exit| (exit, Edge::Exit)));
        }
        Some(Self { edges })
    }

    pub fn edge_at(&self, pc: u64) -> Option<Edge> {
        let last = self.edges[..self.edges.partition_point(|edge| edge.0.start <= pc)].last();
        last.filter(|edge| edge.0.contains(&pc)).map(|edge| edge.1)
    }
}

/// Whether a frame at `fp` can have this word for the top of its monitors, which take 16 bytes each.
/// Later versions count it in words from `fp`.
pub fn is_top_of_monitors(word: u64, fp: u64) -> bool {
    let depths = [fp.wrapping_sub(word), word.wrapping_neg().wrapping_mul(8)];
    depths.iter().any(|depth| (MONITORS..MONITORS + 1024).contains(depth) && depth % 16 == 8)
}

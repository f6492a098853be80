//! Works out the frames of x86-64 code that has no unwind entries, such as musl, Go and assembly.
//!
//! From the start of each function it follows every branch, and notes where the stack pointer is
//! at each instruction. A function counts only if its paths agree where they meet, and return with
//! nothing left on the stack. Code that no branch reaches is tried as a case of the last `switch`,
//! and then as the start of a function.

mod state;
#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests;

use std::collections::VecDeque;
use std::ops::Range;

use hashbrown::HashSet;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind};

use self::state::State;
use super::rule::Rule;

/// Damaged or hostile code must not be followed again and again.
const VISITS_PER_INSTRUCTION: usize = 20;

#[derive(Clone, Copy)]
pub(super) enum Bounds<'a> {
    OneFunction,
    /// Any number of functions. Some are known to start at these addresses, which are in order.
    Symbols(&'a [u64]),
}

pub(super) struct Frames {
    /// Each holds from its address up to the next one's. The last is the end.
    rows: Vec<(u64, Option<Known>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Known {
    state: State,
    /// Its start.
    function: u64,
}

#[derive(Clone, Copy, Default)]
struct Marks {
    is_called: bool,
    /// It is called, has a symbol, or has its address taken. No code runs on into it after a call.
    is_boundary: bool,
    is_jumped_to: bool,
    /// It belongs to a function that made no sense.
    is_spoilt: bool,
}

struct Inference {
    instructions: Vec<Instruction>,
    marks: Vec<Marks>,
    known: Vec<Option<Known>>,
    /// The targets of calls that never return.
    endless: HashSet<u64>,
    is_one_function: bool,
    visits_left: usize,
}

/// The instructions that a flow changed, with what was known of each before.
type Changes = Vec<(usize, Option<Known>)>;

impl Frames {
    pub fn infer(code: &[u8], start: u64, bounds: Bounds<'_>) -> Self {
        let mut inference = Inference::new(code, start, bounds);
        inference.follow_called_functions();
        inference.follow_the_rest();
        let starts = inference.instructions.iter().map(Instruction::ip);
        let mut rows: Vec<_> = starts.zip(inference.known).collect();
        rows.dedup_by_key(|row| row.1);
        rows.push((start.saturating_add(code.len() as u64), None));
        rows.shrink_to_fit();
        Self { rows }
    }

    pub fn rule_at(&self, address: u64) -> Rule {
        self.row_at(address).map_or(Rule::Unknown, |(_, known)| known.state.rule())
    }

    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let (row, Known { function, .. }) = self.row_at(address)?;
        let is_another = |known: Option<Known>| known.is_some_and(|it| it.function != function);
        let end = self.rows[row..].iter().find(|row| is_another(row.1)).or(self.rows.last())?.0;
        Some(function.min(address)..end)
    }

    fn row_at(&self, address: u64) -> Option<(usize, Known)> {
        let row = self.rows.partition_point(|row| row.0 <= address).checked_sub(1)?;
        Some((row, self.rows[row].1?))
    }
}

impl Inference {
    fn new(code: &[u8], start: u64, bounds: Bounds<'_>) -> Self {
        let symbols = match bounds {
            Bounds::OneFunction => &[][..],
            Bounds::Symbols(symbols) => symbols,
        };
        let instructions = decode(code, start, symbols);
        let mut inference = Self {
            marks: vec![Marks::default(); instructions.len()],
            known: vec![None; instructions.len()],
            endless: HashSet::new(),
            is_one_function: matches!(bounds, Bounds::OneFunction),
            visits_left: VISITS_PER_INSTRUCTION * instructions.len(),
            instructions,
        };
        match inference.marks.first_mut() {
            Some(first) if inference.is_one_function => first.is_called = true,
            _ => inference.find_functions(symbols),
        }
        inference
    }

    fn find_functions(&mut self, symbols: &[u64]) {
        for (index, instruction) in self.instructions.iter().enumerate() {
            self.marks[index].is_boundary |= symbols.binary_search(&instruction.ip()).is_ok();
            let is_call = instruction.mnemonic() == Mnemonic::Call;
            if let Some(target) = self.target_of(instruction) {
                let marks = &mut self.marks[target];
                marks.is_called |= is_call;
                marks.is_boundary |= is_call;
                marks.is_jumped_to |= !is_call;
            } else if instruction.mnemonic() == Mnemonic::Lea
                && instruction.is_ip_rel_memory_operand()
                && let Some(taken) = self.index_of(instruction.ip_rel_memory_address())
            {
                self.marks[taken].is_boundary = true;
            }
        }
        for (index, instruction) in self.instructions.iter().enumerate() {
            if instruction.mnemonic() == Mnemonic::Call
                && instruction.op0_kind() == OpKind::NearBranch64
                && self.after_padding(index + 1).is_some_and(|next| self.marks[next].is_boundary)
            {
                self.endless.insert(instruction.near_branch_target());
            }
        }
    }

    fn follow_called_functions(&mut self) {
        for index in 0..self.instructions.len() {
            if self.marks[index].is_called && self.is_open(index) {
                let known = Known { state: State::ENTRY, function: self.instructions[index].ip() };
                for (changed, _) in self.try_flow(index, known, false).err().unwrap_or_default() {
                    self.marks[changed].is_spoilt = true;
                }
            }
        }
    }

    fn follow_the_rest(&mut self) {
        let (mut switch, mut starts_block) = (None, true);
        for index in 0..self.instructions.len() {
            let instruction = self.instructions[index];
            if self.marks[index].is_boundary {
                (switch, starts_block) = (None, true);
            }
            if is_padding(&instruction) {
                continue;
            }
            if starts_block && self.is_open(index) {
                let is_doubtful = !self.is_one_function;
                let is_case =
                    switch.is_some_and(|it| self.try_flow(index, it, is_doubtful).is_ok());
                if !is_case && !self.is_one_function {
                    let entry = Known { state: State::ENTRY, function: instruction.ip() };
                    self.try_flow(index, entry, !self.marks[index].is_boundary).ok();
                }
            }
            // A jump through a table is in the middle of its function, where a tail call is not.
            if instruction.mnemonic() == Mnemonic::Jmp
                && instruction.op0_kind() != OpKind::NearBranch64
                && let Some(known) = self.known[index]
                && (known.state.has_frame() || switch.is_none())
            {
                switch = Some(known);
            }
            starts_block = ends_flow(&instruction)
                || (instruction.mnemonic() == Mnemonic::Call && self.known[index].is_some());
        }
    }

    /// Keeps what it finds only if all of it makes sense. A doubtful start must also keep the
    /// stack aligned at each call, which compilers neglect only for callees that they can see.
    fn try_flow(&mut self, start: usize, known: Known, is_doubtful: bool) -> Result<(), Changes> {
        let mut changes = Changes::new();
        if self.flow(start, known, is_doubtful, &mut changes).is_some() {
            return Ok(());
        }
        changes.iter().rev().for_each(|&(index, before)| self.known[index] = before);
        Err(changes)
    }

    fn flow(
        &mut self,
        start: usize,
        known: Known,
        is_doubtful: bool,
        changes: &mut Changes,
    ) -> Option<()> {
        // What follows a call comes last, since the call may never return.
        let mut pending = VecDeque::from([(start, known.state, false)]);
        while let Some((index, state, follows_call)) = pending.pop_front() {
            self.visits_left = self.visits_left.checked_sub(1)?;
            let Some(&instruction) = self.instructions.get(index) else { continue };
            let before = self.known[index];
            let state = match before.map(|before| (before.state, before.state.join(&state))) {
                None => state,
                Some((before, Some(joined))) if joined != before => joined,
                Some((_, None)) if !follows_call => return None,
                Some(_) => continue,
            };
            changes.push((index, before));
            self.known[index] = Some(Known { state, ..before.unwrap_or(known) });

            let (mnemonic, after) = (instruction.mnemonic(), state.after(&instruction));
            if self.marks[index].is_spoilt
                || instruction.is_invalid()
                || after.has_popped_return_address()
                || (mnemonic == Mnemonic::Ret && state.has_frame())
                || (mnemonic == Mnemonic::Call && is_doubtful && state.is_misaligned())
            {
                return None;
            }
            if mnemonic == Mnemonic::Call {
                pending.extend(self.returns_from(index).then_some((index + 1, after, true)));
                continue;
            }
            if let Some(target) = self.target_of(&instruction) {
                match self.marks[target] {
                    Marks { is_called: true, .. } if after.has_frame() => return None,
                    // A tail call.
                    Marks { is_called: true, .. } => {}
                    Marks { is_boundary: true, .. } if !after.has_frame() => {}
                    _ => pending.push_front((target, after, false)),
                }
            }
            if !ends_flow(&instruction) {
                pending.push_front((index + 1, after, follows_call && is_padding(&instruction)));
            }
        }
        Some(())
    }

    fn returns_from(&self, call: usize) -> bool {
        let Some(next) = self.after_padding(call + 1) else { return false };
        // Compilers pad only before a function or the target of a jump. Go marks inlined calls so.
        let is_aligned = next > call + 1 && !self.marks[next].is_jumped_to && !self.is_one_function;
        !is_aligned
            && !self.marks[next].is_boundary
            && !self.endless.contains(&self.instructions[call].near_branch_target())
    }

    fn is_open(&self, index: usize) -> bool {
        self.known[index].is_none() && !self.marks[index].is_spoilt
    }

    fn after_padding(&self, from: usize) -> Option<usize> {
        const LONGEST_PADDING: usize = 64;
        let mut rest = self.instructions.get(from..)?.iter().take(LONGEST_PADDING);
        Some(from + rest.position(|it| !is_padding(it))?)
    }

    fn target_of(&self, instruction: &Instruction) -> Option<usize> {
        let is_direct = instruction.op0_kind() == OpKind::NearBranch64;
        self.index_of(is_direct.then(|| instruction.near_branch_target())?)
    }

    fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }
}

/// Starts afresh at each symbol, so that data between functions cannot shift what follows.
fn decode(code: &[u8], start: u64, symbols: &[u64]) -> Vec<Instruction> {
    let later = &symbols[symbols.partition_point(|&symbol| symbol <= start)..];
    let inside = later.iter().map(|symbol| symbol - start).take_while(|&at| at < code.len() as u64);
    let (mut instructions, mut from) = (Vec::new(), 0);
    for to in inside.chain([code.len() as u64]) {
        let piece = &code[from as usize..to as usize];
        instructions.extend(Decoder::with_ip(64, piece, start + from, DecoderOptions::NONE));
        from = to;
    }
    instructions
}

fn is_padding(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
}

fn ends_flow(instruction: &Instruction) -> bool {
    use Mnemonic::{Hlt, Int3, Jmp, Ret, Ud2};
    matches!(instruction.mnemonic(), Hlt | Int3 | Jmp | Ret | Ud2)
}

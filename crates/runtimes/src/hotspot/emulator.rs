//! Finds the caller of hand-written code by running it ahead, on paper, until it leaves.
//!
//! Stubs have no tables, and many keep their return address in a register for a while. Only moves,
//! pushes and simple sums are followed. Any other result is unknown, and both ways of a branch are
//! tried, since each must leave the stack in order.

use std::ops::Range;

use flamewatch_symbols::{Arch, Memory as Copy, Registers, Slot, Stop, word_in};
use hashbrown::HashSet;
use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::x86::{is_dead_end, sets_frame_pointer};
use crate::Memory;

/// The longest stubs are unrolled rounds of ciphers.
const MOST_STEPS: usize = 8000;
const MOST_WRITES: usize = 512;
const WINDOW: usize = 1024;
const LONGEST_INSTRUCTION: usize = 15;
/// DWARF's number for each register, in the processor's order.
const IN_DWARF: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const RSP: usize = 4;
const RBP: usize = 5;
const LOST_IN_CALLS: [usize; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Return,
    /// With its register, if it jumps through one.
    Jump(Option<Register>),
    /// It has pushed `rbp`, and is about to make it point there.
    NewFrame,
}

#[derive(Clone)]
pub struct Machine<'a> {
    pc: u64,
    registers: [Option<u64>; 16],
    stack: &'a [Copy<'a>],
    /// Oldest first.
    written: Vec<(u64, Option<u64>)>,
}

/// The instructions of one blob, read a piece at a time.
pub struct Code<'a> {
    memory: &'a dyn Memory,
    addresses: Range<u64>,
    window: (u64, Vec<u8>),
}

impl<'a> Code<'a> {
    pub fn new(memory: &'a dyn Memory, addresses: Range<u64>) -> Self {
        Self { memory, addresses, window: (0, Vec::new()) }
    }

    fn at(&mut self, pc: u64) -> Option<Instruction> {
        let (start, bytes) = &mut self.window;
        let offset = pc.wrapping_sub(*start) as usize;
        if bytes.get(offset..).is_none_or(|rest| rest.len() < LONGEST_INSTRUCTION) {
            (*start, *bytes) = (pc, vec![0; WINDOW]);
            let count = self.memory.read(pc, bytes);
            bytes.truncate(count);
        }
        let rest = &bytes[(pc - *start) as usize..];
        let instruction = Decoder::with_ip(64, rest, pc, DecoderOptions::NONE).decode();
        (self.addresses.contains(&pc) && !is_dead_end(&instruction)).then_some(instruction)
    }
}

impl<'a> Machine<'a> {
    pub fn new(registers: &Registers, stack: &'a [Copy<'a>]) -> Self {
        let values = IN_DWARF.map(|number| registers.get(Arch::X86_64, number));
        Self { pc: registers.pc, registers: values, stack, written: Vec::new() }
    }

    /// Gives the state just before the code leaves. A jump may be one through a table, so it only
    /// counts if no path ends otherwise.
    pub fn run(self, code: &mut Code<'_>, ends_at_new_frame: bool) -> Option<(Ending, Self)> {
        let (mut paths, mut seen, mut jump) = (vec![self], HashSet::new(), None);
        for _ in 0..MOST_STEPS {
            let Some(mut path) = paths.pop() else { break };
            let Some(instruction) = code.at(path.pc) else { continue };
            let target = instruction.near_branch_target();
            let is_local = code.addresses.contains(&target);
            path.pc = instruction.next_ip();
            match instruction.mnemonic() {
                Mnemonic::Ret => return Some((Ending::Return, path)),
                _ if ends_at_new_frame && sets_frame_pointer(&instruction) => {
                    return Some((Ending::NewFrame, path));
                }
                Mnemonic::Jmp if !is_local => {
                    let through =
                        Some(instruction.op0_register()).filter(|&it| it != Register::None);
                    jump.get_or_insert((Ending::Jump(through), path));
                }
                Mnemonic::Jmp => {
                    paths.extend(seen.insert(target).then_some(Self { pc: target, ..path }))
                }
                Mnemonic::Call => {
                    LOST_IN_CALLS.iter().for_each(|&lost| path.registers[lost] = None);
                    paths.push(path);
                }
                _ if is_local && seen.insert(target) => {
                    paths.extend([Self { pc: target, ..path.clone() }, path]);
                }
                _ => {
                    path.execute(&instruction);
                    paths.extend((path.written.len() < MOST_WRITES).then_some(path));
                }
            }
        }
        jump
    }

    /// Of a 64-bit register.
    pub fn get(&self, register: Register) -> Option<u64> {
        *self.registers.get((register as usize).checked_sub(Register::RAX as usize)?)?
    }

    /// Takes a word off the stack. It has a slot if the sample holds it there.
    pub fn pop(&mut self) -> Result<(u64, Option<Slot>), Stop> {
        let address = self.registers[RSP].ok_or(Stop::Lost)?;
        self.registers[RSP] = Some(address.wrapping_add(8));
        match self.written.iter().rfind(|write| write.0 == address) {
            Some(&(_, word)) => Ok((word.ok_or(Stop::Lost)?, None)),
            None => {
                let word = word_in(self.stack, address).ok_or(Stop::Outside(address))?;
                Ok((word, Some(Slot { address, word })))
            }
        }
    }

    fn execute(&mut self, instruction: &Instruction) {
        use Mnemonic::{Add, And, Cmp, Lea, Leave, Mov, Pop, Popfq, Push, Pushfq, Sub, Test};
        let operands = || self.operand(instruction, 0).zip(self.operand(instruction, 1));
        let result = match instruction.mnemonic() {
            Cmp | Test => return,
            Push | Pushfq => {
                let word = self.operand(instruction, 0);
                self.registers[RSP] = self.registers[RSP].map(|sp| sp.wrapping_sub(8));
                return self.written.extend(self.registers[RSP].map(|sp| (sp, word)));
            }
            Leave => {
                self.registers[RSP] = self.registers[RBP];
                self.registers[RBP] = self.pop().ok().map(|popped| popped.0);
                return;
            }
            Pop | Popfq => self.pop().ok().map(|popped| popped.0),
            Mov => self.operand(instruction, 1),
            Lea => self.address(instruction),
            Add => operands().map(|(own, other)| own.wrapping_add(other)),
            Sub => operands().map(|(own, other)| own.wrapping_sub(other)),
            And => operands().map(|(own, other)| own & other),
            _ => None,
        };
        let register = instruction.op0_register();
        if let Some(index) = index_of(register) {
            self.registers[index] = result.filter(|_| register >= Register::RAX);
        } else if instruction.mnemonic() == Mov
            && matches!(instruction.memory_base(), Register::RSP | Register::RBP)
        {
            self.written.extend(self.address(instruction).map(|address| (address, result)));
        }
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> Option<u64> {
        match instruction.op_kind(index) {
            _ if index >= instruction.op_count() => None,
            OpKind::Register => self.get(instruction.op_register(index)),
            OpKind::Memory => {
                let address = self.address(instruction)?;
                let write = self.written.iter().rfind(|write| write.0 == address);
                write.map_or_else(|| word_in(self.stack, address), |write| write.1)
            }
            _ => instruction.try_immediate(index).ok(),
        }
    }

    fn address(&self, instruction: &Instruction) -> Option<u64> {
        let index = match instruction.memory_index() {
            Register::None => 0,
            index => self.get(index)?.wrapping_mul(instruction.memory_index_scale().into()),
        };
        let base = self.get(instruction.memory_base())?;
        Some(base.wrapping_add(index).wrapping_add(instruction.memory_displacement64()))
    }
}

/// The general register that holds this one. They are listed by width, and the bytes include the
/// second ones of the first four registers.
fn index_of(register: Register) -> Option<usize> {
    match (register as usize).checked_sub(Register::AL as usize)? {
        byte @ ..4 => Some(byte),
        other @ ..68 => Some((other - 4) % 16),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CODE: u64 = 0x1000;
    const SP: u64 = 0x7000;

    /// The stack holds 100, 101 and so on, and `rbp` points at 102. Gives the return address, and
    /// the caller's `sp` in words and its `rbp`.
    fn caller(bytes: &[u8]) -> Option<(u64, u64, Option<u64>)> {
        let words: Vec<u8> = (100..108u64).flat_map(u64::to_le_bytes).collect();
        let (stack, code) = ([Copy { start: SP, bytes: &words }], Copy { start: CODE, bytes });
        let registers = Registers::with_general(CODE, SP, &[77, 0, 0, 0, 0, 0, SP + 16]);
        let mut code = Code::new(&code, CODE..code.end());
        let (_, mut machine) = Machine::new(&registers, &stack).run(&mut code, false)?;
        let pc = machine.pop().ok()?.0;
        Some((pc, (machine.get(Register::RSP)? - SP) / 8, machine.get(Register::RBP)))
    }

    #[test]
    fn a_stub_is_followed_to_its_end() {
        // push rbp; mov rbp, rsp; and rsp, -64; leave; ret
        assert_eq!(
            caller(b"\x55\x48\x89\xe5\x48\x83\xe4\xc0\xc9\xc3"),
            Some((100, 1, Some(SP + 16)))
        );
        // A loop whose way out is a branch: je out; jmp to the start; out: leave; ret
        assert_eq!(caller(b"\x74\x02\xeb\xfc\xc9\xc3"), Some((103, 4, Some(102))));
        // The return address is in a register: push rax; jmp r11
        assert_eq!(caller(b"\x50\x41\xff\xe3"), Some((77, 0, Some(SP + 16))));
    }

    #[test]
    fn what_cannot_be_known_gives_no_caller() {
        // call r10; mov rsp, rax; ret
        assert_eq!(caller(b"\x41\xff\xd2\x48\x89\xc4\xc3"), None);
        // push rax; jmp to the start
        assert_eq!(caller(b"\x50\xeb\xfd"), None);
    }
}

//! What the machine code ahead of an instruction says about the frame there.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

/// Enough to restore every register after a call.
const LOOK_AHEAD: usize = 96;
const POP_RBP: u8 = 0x5d;

/// How far the return address of a compiled method is from its stack pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Depth {
    pub bytes: u64,
    /// The caller's `rbp` is just below the return address, and not in the register.
    pub has_saved_fp: bool,
}

impl Depth {
    pub const NONE: Self = Self { bytes: 0, has_saved_fp: false };
}

/// `rest` is the part of a prologue that is still to run, and `whole` the depth after it.
pub fn depth_in_prologue(rest: &[u8], whole: u64) -> Option<Depth> {
    let (mut bytes, mut will_save_fp) = (whole, false);
    for instruction in Decoder::new(64, rest, DecoderOptions::NONE) {
        bytes = bytes.checked_add_signed(popped_by(&instruction)?)?;
        will_save_fp |=
            instruction.op0_kind() == OpKind::Memory && instruction.op1_register() == Register::RBP;
    }
    Some(Depth { bytes, has_saved_fp: bytes > 0 && !will_save_fp })
}

/// The depth is `whole`, except in an epilogue and where something has been pushed for a moment.
/// Either way, the next instructions take off what there is.
pub fn depth_in_body(code: &[u8], offset: usize, whole: u64) -> Depth {
    let mut decoder = Decoder::new(64, code, DecoderOptions::NONE);
    let (mut next, mut popped, mut extra) = (offset as u64, 0i64, 0i64);
    for count in 0..LOOK_AHEAD {
        if decoder.set_position(next as usize).is_err() {
            break;
        }
        decoder.set_ip(next);
        let (instruction, bytes) = (decoder.decode(), popped.max(0) as u64);
        next = instruction.next_ip();
        match instruction.mnemonic() {
            Mnemonic::Ret => return Depth { bytes, has_saved_fp: false },
            Mnemonic::Pop if instruction.op0_register() == Register::RBP => {
                return Depth { bytes: bytes + 8, has_saved_fp: true };
            }
            Mnemonic::Jmp if instruction.op0_kind() == OpKind::NearBranch64 => {
                next = instruction.near_branch_target();
                // A method that passes an exception on leaves by a jump.
                if count == 0 && next >= code.len() as u64 && code[..offset].ends_with(&[POP_RBP]) {
                    return Depth::NONE;
                }
            }
            Mnemonic::Jmp => break,
            _ => {}
        }
        match popped_by(&instruction) {
            Some(0) => extra = extra.max(popped),
            Some(change) => popped += change,
            None => break,
        }
    }
    Depth { bytes: whole + extra as u64, has_saved_fp: true }
}

/// How much an instruction takes off the stack. `None` if that is unknown, or if nothing follows it.
fn popped_by(instruction: &Instruction) -> Option<i64> {
    use Mnemonic::{Add, Cmp, Leave, Pop, Popfq, Push, Pushfq, Sub, Test};
    let amount = || Some(i64::from(instruction.try_immediate(1).ok()? as i32));
    match (instruction.mnemonic(), instruction.op0_register()) {
        _ if is_dead_end(instruction) => None,
        (Push | Pushfq, _) => Some(-8),
        (Pop | Popfq, _) => Some(8),
        (Cmp | Test, _) => Some(0),
        (Add, Register::RSP) => amount(),
        (Sub, Register::RSP) => amount().map(|amount| -amount),
        (Leave, _) | (_, Register::RSP) => None,
        _ => Some(0),
    }
}

pub fn is_dead_end(instruction: &Instruction) -> bool {
    use Mnemonic::{Hlt, INVALID, Int3, Ud2};
    matches!(instruction.mnemonic(), INVALID | Hlt | Int3 | Ud2)
}

/// `mov rbp, rsp`
pub fn sets_frame_pointer(instruction: &Instruction) -> bool {
    let operands = (instruction.op0_register(), instruction.op1_register());
    instruction.mnemonic() == Mnemonic::Mov && operands == (Register::RBP, Register::RSP)
}

/// The compilers call a fixed address, a register, or a pointer beside the code.
pub fn ends_with_call(code: &[u8]) -> bool {
    matches!(code, [.., 0xe8, _, _, _, _] | [.., 0xff, 0xd0..=0xd7] | [.., 0xff, 0x15, _, _, _, _])
}

/// Where an entry to the interpreter has its own frame pointer.
pub fn end_of_entry(code: &[u8], start: u64) -> u64 {
    let mut instructions = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter();
    instructions.find(sets_frame_pointer).map_or(start + code.len() as u64, |it| it.next_ip())
}

/// The stretches from each `leave` to the jump or return by which it hands over.
pub fn exits(code: &[u8], start: u64) -> Vec<Range<u64>> {
    let (mut exits, mut left) = (Vec::new(), None);
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        let (end, is_direct) =
            (instruction.next_ip(), instruction.op0_kind() == OpKind::NearBranch64);
        match instruction.mnemonic() {
            Mnemonic::Leave => left = Some(end),
            Mnemonic::Ret => exits.extend(left.take().map(|left| left..end)),
            Mnemonic::Jmp if !is_direct => exits.extend(left.take().map(|left| left..end)),
            _ => {}
        }
    }
    exits
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The depth before each instruction, with a `*` where the caller's `rbp` is on the stack.
    fn depths(code: &[u8], depth_at: impl Fn(usize) -> Depth) -> String {
        let describe = |instruction: Instruction| {
            let Depth { bytes, has_saved_fp } = depth_at(instruction.ip() as usize);
            format!("{bytes}{}", if has_saved_fp { "*" } else { "" })
        };
        let all = Decoder::new(64, code, DecoderOptions::NONE).into_iter().map(describe);
        all.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_prologue_saves_the_frame_pointer_first_or_last() {
        let check = |code: &[u8]| depths(code, |at| depth_in_prologue(&code[at..], 40).unwrap());
        // mov [rsp-0x14000], eax; push rbp; sub rsp, 32; nop
        assert_eq!(check(b"\x89\x84\x24\x00\xc0\xfe\xff\x55\x48\x83\xec\x20\x90"), "0 0 8* 40*");
        // sub rsp, 40; mov [rsp+32], rbp; nop
        assert_eq!(check(b"\x48\x81\xec\x28\0\0\0\x48\x89\x6c\x24\x20\x90"), "0 40 40*");
    }

    #[test]
    fn pushes_and_epilogues_change_the_depth() {
        let check = |code: &[u8]| depths(code, |at| depth_in_body(code, at, 40));
        // add rsp, 32; pop rbp; cmp rsp, [r15+40]; ja; ret
        assert_eq!(check(b"\x48\x83\xc4\x20\x5d\x49\x3b\x67\x28\x77\x10\xc3"), "40* 8* 0 0 0");
        // push rax; call r10; pop rax; jmp to itself
        assert_eq!(check(b"\x50\x41\xff\xd2\x58\xeb\xfe"), "40* 48* 48* 40*");
        // add rsp, 32; pop rbp; jmp elsewhere
        assert_eq!(check(b"\x48\x83\xc4\x20\x5d\xe9\0\x10\0\0"), "40* 8* 0");
    }
}

//! Tells a return address from any other word, by the machine code around it.

use iced_x86::{Decoder, DecoderOptions, Mnemonic, OpKind};

use super::tables::code_segments;
use crate::binary::elf::u32_at;
use crate::binary::instructions::{branch, displaced};
use crate::{Arch, Binary};

/// How control comes to be at a return address. Addresses are linked ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    CallTo(u64),
    /// Through a register, memory or a PLT stub.
    IndirectCall,
    /// The kernel makes a signal handler return here.
    Signal,
    /// `makecontext` makes a coroutine's function return here.
    Context,
}

/// After this many functions, a search through tail calls gives the caller the benefit of the doubt.
const MOST_TAIL_CALLS: usize = 12;
const LARGEST_FUNCTION: u64 = 256 << 10;

/// `None` if nothing can return to `pc`.
pub(super) fn origin_of(binary: &Binary, pc: u64) -> Option<Origin> {
    let Some(code) = binary.elf.bytes_at(pc.checked_sub(8)?..pc.checked_add(16)?) else {
        // The file was overwritten after its tables were read, so nothing can be checked.
        return binary.tables().cfi.entry_at(pc - 1).map(|_| Origin::IndirectCall);
    };
    let (before, after) = code.split_first_chunk()?;
    let (sigreturn, context_start): (&[u8], &[u8]) = match binary.arch {
        // `mov $15, %rax; syscall`, and `mov %rbx, %rsp`.
        Arch::X86_64 => (b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", b"\x48\x89\xdc"),
        // `mov x8, #139; svc #0`, and `mov x0, x19`.
        Arch::Aarch64 => (b"\x68\x11\x80\xd2\x01\0\0\xd4", b"\xe0\x03\x13\xaa"),
    };
    if after.starts_with(sigreturn) {
        return Some(Origin::Signal);
    }
    // `endbr64` and `bti c` may come first.
    let landing_pads = [b"\xf3\x0f\x1e\xfa", b"\x5f\x24\x03\xd5"];
    let after = landing_pads.iter().find_map(|pad| after.strip_prefix(*pad)).unwrap_or(after);
    let starts_function =
        || binary.tables().cfi.entry_at(pc).is_some_and(|entry| pc - entry.addresses.start <= 1);
    if after.starts_with(context_start) && starts_function() {
        return Some(Origin::Context);
    }
    call_in(binary, before, pc)
}

/// The call that ends with `code`, at `end`.
fn call_in(binary: &Binary, code: &[u8; 8], end: u64) -> Option<Origin> {
    let last_word = u32_at(code, 4)?;
    let (target, may_be_indirect) = match binary.arch {
        Arch::X86_64 => {
            let is_call = |len: &usize| {
                let tail = &code[8 - len..];
                tail[0] == 0xff && tail[1] >> 3 & 7 == 2 && {
                    Decoder::new(64, tail, DecoderOptions::NONE).decode().len() == *len
                }
            };
            let target = (code[3] == 0xe8).then(|| displaced(end, last_word));
            (target, [2, 3, 4, 6, 7].iter().any(is_call))
        }
        Arch::Aarch64 => {
            let target = (last_word >> 26 == 0b100101).then(|| branch(end - 4, last_word));
            (target, last_word & 0xfeff_f000 == 0xd63f_0000)
        }
    };
    let target = target.filter(|it| code_segments(&binary.elf).any(|code| code.contains(it)));
    match target {
        Some(target) if !may_be_indirect && !is_stub(binary, target) => {
            Some(Origin::CallTo(target))
        }
        _ => (may_be_indirect || target.is_some()).then_some(Origin::IndirectCall),
    }
}

pub(super) fn is_stub(binary: &Binary, address: u64) -> bool {
    let mut sections = binary.elf.sections.iter();
    sections.any(|it| it.addresses.contains(&address) && it.name.starts_with(".plt"))
}

/// Whether a call to `target` can have led, by jumps alone, to the function that starts at `callee`.
/// `None` stands for any code outside this binary.
pub(super) fn may_lead_to(binary: &Binary, target: u64, callee: Option<u64>) -> bool {
    let (mut pending, mut seen) = (vec![target], Vec::<std::ops::Range<u64>>::new());
    while let Some(address) = pending.pop() {
        if seen.iter().any(|function| function.contains(&address)) {
            continue;
        }
        let Some(function) = binary.tables().extent_at(binary, address) else { return true };
        if callee == Some(function.start)
            || seen.len() == MOST_TAIL_CALLS
            || function.end - function.start > LARGEST_FUNCTION
        {
            return true;
        }
        let code = binary.elf.bytes_at(function.clone());
        let Some(exits) = code.and_then(|code| jumps(binary.arch, &code, function.start)) else {
            return true;
        };
        pending.extend(exits.into_iter().filter(|exit| !function.contains(exit)));
        seen.push(function);
    }
    false
}

/// Where the code can go on without a call. `None` if it has a jump that can go anywhere.
fn jumps(arch: Arch, code: &[u8], start: u64) -> Option<Vec<u64>> {
    let (mut targets, mut runs_on) = (Vec::new(), false);
    if arch == Arch::Aarch64 {
        for offset in (0..code.len()).step_by(4) {
            let word = u32_at(code, offset).filter(|word| word & 0xfeff_f000 != 0xd61f_0000)?;
            let address = start.wrapping_add(offset as u64);
            targets.extend((word >> 26 == 0b101).then(|| branch(address, word)));
        }
        return Some(targets);
    }
    for instruction in Decoder::with_ip(64, code, start, DecoderOptions::NONE) {
        use Mnemonic::{Call, Hlt, Int3, Jmp, Nop, Ret, Ud2};
        match (instruction.mnemonic(), instruction.op0_kind()) {
            (Nop | Int3, _) => continue,
            (Call, _) => {}
            (_, OpKind::NearBranch64) => targets.push(instruction.near_branch_target()),
            (Jmp, _) => return None,
            _ => {}
        }
        runs_on = !matches!(instruction.mnemonic(), Call | Jmp | Ret | Ud2 | Hlt);
    }
    // Assembly may run on into the next function, after padding that belongs to neither.
    let end = start.wrapping_add(code.len() as u64);
    targets.extend([end, end.wrapping_add(15) & !15].into_iter().filter(|_| runs_on));
    Some(targets)
}

/// How many bytes run before the first jump, or the first call that nothing follows.
pub(super) fn straight_length(arch: Arch, code: &[u8]) -> usize {
    if arch == Arch::Aarch64 {
        return code.len();
    }
    let mut instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    use Mnemonic::{Hlt, Int3, Jmp, Nop, Ret, Ud2};
    let last = instructions.find(|it| matches!(it.mnemonic(), Hlt | Int3 | Jmp | Nop | Ret | Ud2));
    last.map_or(code.len(), |last| last.next_ip() as usize)
}

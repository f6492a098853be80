//! Machine code as text.

use iced_x86::{Decoder, DecoderOptions, FastFormatter};
use yaxpeax_arch::{Decoder as _, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

use crate::Arch;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub address: u64,
    pub size: u8,
    pub text: String,
    /// Where a direct call or jump leads.
    pub target: Option<u64>,
}

/// `start` is the address of the first byte. x86-64 comes in Intel's syntax.
pub(crate) fn decode(arch: Arch, code: &[u8], start: u64) -> Vec<Decoded> {
    match arch {
        Arch::X86_64 => decode_x86_64(code, start),
        Arch::Aarch64 => {
            let words = (0..).step_by(4).zip(code.chunks_exact(4));
            words.map(|(offset, word)| decode_aarch64(word, start.wrapping_add(offset))).collect()
        }
    }
}

fn decode_x86_64(code: &[u8], start: u64) -> Vec<Decoded> {
    let mut formatter = FastFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_use_hex_prefix(true);
    options.set_uppercase_hex(false);
    options.set_use_pseudo_ops(true);
    let decoded = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter().map(|it| {
        let mut text = String::new();
        formatter.format(&it, &mut text);
        let target = Some(it.near_branch_target()).filter(|&target| target != 0);
        Decoded { address: it.ip(), size: it.len() as u8, text, target }
    });
    decoded.collect()
}

fn decode_aarch64(word: &[u8], address: u64) -> Decoded {
    let mut decoded = Decoded { address, size: 4, text: "(bad)".into(), target: None };
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        return decoded;
    };
    decoded.text = instruction.to_string();
    for operand in instruction.operands {
        if let Operand::PCOffset(offset) = operand {
            let is_page = instruction.opcode == Opcode::ADRP;
            let target = (address & if is_page { !0xfff } else { !0 }).wrapping_add_signed(offset);
            decoded.text = decoded.text.replace(&operand.to_string(), &format!("{target:#x}"));
            decoded.target = (!is_page).then_some(target);
        }
    }
    decoded
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listing(arch: Arch, code: &[u8]) -> Vec<String> {
        let line = |it: Decoded| format!("{:x} {} {:x?}", it.address, it.text, it.target);
        decode(arch, code, 0x1100).into_iter().map(line).collect()
    }

    #[test]
    fn x86_64_jumps_show_their_targets() {
        let code = [0x48, 0x0f, 0xaf, 0xc1, 0x75, 0xfa, 0xc3];
        let expected = ["1100 imul rax, rcx None", "1104 jne 0x1100 Some(1100)", "1106 ret None"];
        assert_eq!(listing(Arch::X86_64, &code), expected);
    }

    #[test]
    fn aarch64_jumps_show_their_targets() {
        let code = [0x9b02_7c20u32, 0x54ff_ffe1, 0xb000_0000, 0xd65f_03c0].map(u32::to_le_bytes);
        let expected = [
            "1100 mul x0, x1, x2 None",
            "1104 b.ne 0x1100 Some(1100)",
            "1108 adrp x0, 0x2000 None",
            "110c ret None",
        ];
        assert_eq!(listing(Arch::Aarch64, code.as_flattened()), expected);
    }
}

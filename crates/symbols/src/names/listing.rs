//! What a listing of a function needs: its instructions, and the checksum of its source.

use super::Names;
use crate::binary::disassembly::{Decoded, decode};

/// A function of more bytes is not listed.
const LARGEST_FUNCTION: u64 = 512 << 10;

impl Names {
    /// The function around a relative address, or why it cannot be listed. Addresses are relative.
    pub fn instructions(&self, relative: u64) -> Result<Vec<Decoded>, &'static str> {
        const UNKNOWN: &str = "no symbol or unwind table says where this function starts";
        let binary = self.binary.as_ref().ok_or(UNKNOWN)?;
        let address = binary.linked(relative);
        let extent = self.symbols.at(address).map(|symbol| symbol.addresses);
        let extent = extent
            .or_else(|| Some(binary.tables().function_at(address)?.addresses.clone()))
            .ok_or(UNKNOWN)?;
        if extent.end - extent.start > LARGEST_FUNCTION {
            return Err("this function is larger than 512 KiB");
        }
        let code = binary.elf.bytes_at(extent.clone()).ok_or("its file does not hold the code")?;
        let mut instructions = decode(binary.arch, &code, extent.start.wrapping_sub(binary.base));
        for Decoded { text, target, .. } in &mut instructions {
            let outside = target.map(|it| binary.linked(it)).filter(|it| !extent.contains(it));
            if let Some(symbol) = outside.and_then(|target| self.symbols.at(target)) {
                *text = format!("{text} <{}>", self.symbols.function_name(symbol.name));
            }
        }
        Ok(instructions)
    }

    /// The MD5 that a DWARF 5 compiler noted for a source file of the code at a relative address.
    pub fn source_digest(&self, relative: u64, file: &str) -> Option<[u8; 16]> {
        self.dwarf.as_ref()?.source_digest(self.binary.as_ref()?.linked(relative), file)
    }
}

//! The outer layout. Numbers are little-endian.
//!
//! ```text
//! file:   magic (12 bytes) | version (u32) | block…
//! block:  packed length (u32) | unpacked length (u32) | CRC-32 (u32) | LZ4 block
//! ```
//!
//! The checksum covers both lengths and the packed bytes. Unpacked, a block holds whole records.

use std::io::{self, Read, Write};

use crate::Error;

pub const MAGIC: &[u8; 12] = b"\x89FLAMEWATCH\0";
pub const VERSION: u32 = 1;
/// LZ4 spends a byte on each 255 that it repeats, so a longer block cannot be true.
const MAX_RATIO: u64 = 255;

pub fn write_header(out: &mut impl Write) -> io::Result<()> {
    out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())
}

pub fn write_block(out: &mut impl Write, records: &[u8]) -> io::Result<()> {
    let packed = lz4_flex::block::compress(records);
    let length = |bytes: &[u8]| u32::try_from(bytes.len()).map(u32::to_le_bytes);
    let (Ok(packed_length), Ok(unpacked_length)) = (length(&packed), length(records)) else {
        return Err(io::Error::other("a row is over the limit of 4 GiB"));
    };
    let lengths = [packed_length, unpacked_length].concat();
    let checksum = checksum(&lengths, &packed).to_le_bytes();
    out.write_all(&[&lengths[..], &checksum, &packed].concat())
}

fn checksum(lengths: &[u8], packed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(packed);
    hasher.finalize()
}

pub struct BlockReader<R> {
    input: R,
    /// Where the next block starts.
    pub offset: u64,
}

pub enum Block {
    Whole(Vec<u8>),
    /// The file ends before this block, or within it.
    Missing,
    Damaged,
}

impl<R: Read> BlockReader<R> {
    pub fn new(input: R) -> Result<Self, Error> {
        let mut reader = Self { input, offset: 0 };
        let header = reader.up_to(MAGIC.len() as u32 + 4)?;
        let other_format = Error::Damaged { offset: 0, cause: "the magic number is wrong" };
        let version = header.strip_prefix(MAGIC).ok_or(other_format)?;
        match version.try_into().map(u32::from_le_bytes) {
            Ok(VERSION) => Ok(reader),
            Ok(0) => Err(Error::Damaged { offset: MAGIC.len() as u64, cause: "its version is 0" }),
            Ok(newer) => Err(Error::NewerVersion(newer)),
            Err(_) => Err(Error::CutOff),
        }
    }

    pub fn next(&mut self) -> io::Result<Block> {
        let header = self.up_to(12)?;
        let &[packed_length, unpacked_length, expected] = header.as_chunks().0 else {
            return Ok(Block::Missing);
        };
        let [packed_length, unpacked_length, expected] =
            [packed_length, unpacked_length, expected].map(u32::from_le_bytes);
        let packed = self.up_to(packed_length)?;
        if packed.len() < packed_length as usize {
            return Ok(Block::Missing);
        }
        if checksum(&header[..8], &packed) != expected
            || u64::from(unpacked_length) > u64::from(packed_length) * MAX_RATIO
        {
            return Ok(Block::Damaged);
        }
        let records = lz4_flex::block::decompress(&packed, unpacked_length as usize);
        Ok(records.map_or(Block::Damaged, Block::Whole))
    }

    /// Memory follows the bytes that are really there, not `length`.
    fn up_to(&mut self, length: u32) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.offset += self.input.by_ref().take(length.into()).read_to_end(&mut bytes)? as u64;
        Ok(bytes)
    }
}

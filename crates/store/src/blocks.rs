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
pub const VERSION: u32 = 2;
/// At the end of each block, the records so far are at most this many times the file so far, plus
/// [`FREE_BYTES`]. So a small file cannot claim much memory.
pub const MAX_RATIO: u64 = 32;
const FREE_BYTES: u64 = 16 << 20;
const BLOCK_HEADER_BYTES: usize = 12;

fn is_within_limit(unpacked: u64, offset: u64) -> bool {
    unpacked <= FREE_BYTES + offset * MAX_RATIO
}

pub struct BlockWriter<W> {
    pub out: W,
    offset: u64,
    unpacked: u64,
}

impl<W: Write> BlockWriter<W> {
    pub fn new(mut out: W) -> io::Result<Self> {
        let header = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        out.write_all(&header)?;
        Ok(Self { out, offset: header.len() as u64, unpacked: 0 })
    }

    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        let mut packed = lz4_flex::block::compress(records);
        self.unpacked += records.len() as u64;
        self.offset += BLOCK_HEADER_BYTES as u64;
        // Whatever is written must open again, however regular it is.
        if !is_within_limit(self.unpacked, self.offset + packed.len() as u64) {
            packed = as_literals(records);
        }
        self.offset += packed.len() as u64;
        let length = |bytes: &[u8]| u32::try_from(bytes.len()).map(u32::to_le_bytes);
        let (Ok(packed_length), Ok(unpacked_length)) = (length(&packed), length(records)) else {
            return Err(io::Error::other("a row is over the limit of 4 GiB"));
        };
        let lengths = [packed_length, unpacked_length].concat();
        let checksum = checksum(&lengths, &packed).to_le_bytes();
        self.out.write_all(&[&lengths[..], &checksum, &packed].concat())?;
        self.out.flush()
    }

    pub fn write_pages(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.offset += bytes.len() as u64;
        self.out.write_all(bytes)
    }
}

/// An LZ4 block that repeats nothing: a token, the length past the token's 15 in steps of 255, and
/// the bytes. There must be at least 15.
fn as_literals(bytes: &[u8]) -> Vec<u8> {
    let rest = bytes.len() - 15;
    [&[0xf0][..], &vec![255; rest / 255], &[(rest % 255) as u8], bytes].concat()
}

fn checksum(lengths: &[u8], packed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(lengths);
    hasher.update(packed);
    hasher.finalize()
}

pub struct BlockReader<R> {
    pub input: R,
    pub version: u32,
    /// Where the next block starts.
    pub offset: u64,
    unpacked: u64,
    /// Both are kept from block to block, so that neither is grown and zeroed again.
    bytes: Vec<u8>,
    records: Vec<u8>,
}

pub enum Block<'a> {
    Whole(&'a [u8]),
    /// The file ends before this block, or within it.
    Missing,
    Damaged,
}

impl<R: Read> BlockReader<R> {
    pub fn new(input: R) -> Result<Self, Error> {
        let mut reader =
            Self { input, version: 0, offset: 0, unpacked: 0, bytes: vec![], records: vec![] };
        let header = reader.up_to(MAGIC.len() as u32 + 4)?;
        let other_format = Error::Damaged { offset: 0, cause: "the magic number is wrong" };
        let version = header.strip_prefix(MAGIC).ok_or(other_format)?;
        match version.try_into().map(u32::from_le_bytes) {
            Ok(version @ 1..=VERSION) => Ok(Self { version, ..reader }),
            Ok(0) => Err(Error::Damaged { offset: MAGIC.len() as u64, cause: "its version is 0" }),
            Ok(newer) => Err(Error::NewerVersion(newer)),
            Err(_) => Err(Error::CutOff),
        }
    }

    pub fn next(&mut self) -> Result<Block<'_>, Error> {
        let offset = self.offset;
        let header = self.up_to(BLOCK_HEADER_BYTES as u32)?;
        let &[packed_length, unpacked_length, expected] = header.as_chunks().0 else {
            return Ok(Block::Missing);
        };
        let lengths = [packed_length, unpacked_length];
        let [packed_length, unpacked_length, expected] =
            [packed_length, unpacked_length, expected].map(u32::from_le_bytes);
        let packed = self.up_to(packed_length)?;
        if packed.len() < packed_length as usize {
            return Ok(Block::Missing);
        }
        if checksum(lengths.as_flattened(), packed) != expected {
            return Ok(Block::Damaged);
        }
        self.unpacked += u64::from(unpacked_length);
        if !is_within_limit(self.unpacked, self.offset) {
            let cause = "its unpacked size is over the limit of 16 MiB plus 32 times its own";
            return Err(Error::Damaged { offset, cause });
        }
        self.records.resize(unpacked_length as usize, 0);
        let length = lz4_flex::block::decompress_into(&self.bytes, &mut self.records);
        Ok(length.map_or(Block::Damaged, |length| Block::Whole(&self.records[..length])))
    }

    /// Memory follows the bytes that are really there, not `length`.
    fn up_to(&mut self, length: u32) -> io::Result<&[u8]> {
        self.bytes.clear();
        self.offset += self.input.by_ref().take(length.into()).read_to_end(&mut self.bytes)? as u64;
        Ok(&self.bytes)
    }
}

//! Decompresses debug data, and refuses what expands far more than real data does.

use std::io::Read;

use flate2::bufread::ZlibDecoder;
use object::elf::{self, CompressionHeader64};
use object::{LittleEndian as LE, pod};

use super::elf::LARGEST_SECTION;

/// The most bytes that `packed` may expand to. Large real sections shrink to about a fifth.
fn limit(packed: &[u8]) -> u64 {
    ((32 << 20) + 100 * packed.len() as u64).min(LARGEST_SECTION)
}

/// A section with the flag `SHF_COMPRESSED`.
pub(super) fn section(bytes: &[u8]) -> Option<Vec<u8>> {
    let (header, packed) = pod::from_bytes::<CompressionHeader64<LE>>(bytes).ok()?;
    let size = Some(header.ch_size.get(LE)).filter(|&size| size <= limit(packed))?;
    match header.ch_type.get(LE) {
        elf::ELFCOMPRESS_ZLIB => read(ZlibDecoder::new(packed), size, size),
        elf::ELFCOMPRESS_ZSTD => read(zstd::Decoder::with_buffer(packed).ok()?, size, size),
        _ => None,
    }
}

/// A `.zdebug` section: `ZLIB`, a big-endian size, and the stream.
pub(super) fn gnu_section(bytes: &[u8]) -> Option<Vec<u8>> {
    let (size, packed) = bytes.strip_prefix(b"ZLIB")?.split_first_chunk()?;
    let size = Some(u64::from_be_bytes(*size)).filter(|&size| size <= limit(packed))?;
    read(ZlibDecoder::new(packed), size, size)
}

/// The contents of `.gnu_debugdata`.
pub(crate) fn xz(packed: &[u8]) -> Option<Vec<u8>> {
    // Twice the dictionary of `xz -9`.
    const DECODER_KIB: u32 = 128 << 10;
    read(lzma_rust2::XzReader::new_mem_limit(packed, true, DECODER_KIB), 0, limit(packed))
}

fn read(decoder: impl Read, expected: u64, most: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(expected.try_into().ok()?).ok()?;
    (decoder.take(most + 1).read_to_end(&mut bytes).ok()? as u64 <= most).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn zstd_section(claimed: u64, bytes: &[u8]) -> Vec<u8> {
        let header = [elf::ELFCOMPRESS_ZSTD.into(), claimed, 1].map(u64::to_le_bytes).concat();
        [header, zstd::encode_all(bytes, 1).unwrap()].concat()
    }

    #[test]
    fn a_section_expands_no_further_than_it_says_or_the_limit_allows() {
        let (few, many) = (vec![0; 1 << 20], vec![0; 40 << 20]);
        assert!(section(&zstd_section(1 << 20, &few)).is_some_and(|bytes| bytes == few));
        assert!(section(&zstd_section(1000, &few)).is_none());
        assert!(section(&zstd_section(40 << 20, &many)).is_none());
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn so_does_xz() {
        let zeros = |size: &str| {
            let script = format!("head -c {size} /dev/zero | xz -0");
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert!(output.status.success());
            xz(&output.stdout).map(|bytes| bytes.len())
        };
        assert_eq!((zeros("1M"), zeros("40M")), (Some(1 << 20), None));
    }
}

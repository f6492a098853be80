//! Between a `.flamewatch` file and the records in it. `docs/file-format.md` has the layout.

use flamewatch_profile::Profile;
use flamewatch_store::{MAGIC, VERSION};

pub fn to_file(records: &[u8]) -> Vec<u8> {
    let packed = lz4_flex::compress(records);
    let lengths = [packed.len(), records.len()].map(|it| (it as u32).to_le_bytes()).concat();
    let checksum = crc32fast::hash(&[&lengths[..], &packed].concat()).to_le_bytes();
    [&MAGIC[..], &VERSION.to_le_bytes(), &lengths, &checksum, &packed].concat()
}

pub fn of(profile: &Profile) -> Vec<u8> {
    let (mut file, mut records) = (Vec::new(), Vec::new());
    flamewatch_store::write(profile, &mut file).unwrap();
    let mut rest = &file[MAGIC.len() + 4..];
    while let Some((header, body)) = rest.split_first_chunk::<12>() {
        let length = |n: usize| u32::from_le_bytes(header.as_chunks().0[n]) as usize;
        records.extend(lz4_flex::decompress(&body[..length(0)], length(1)).unwrap());
        rest = &body[length(0)..];
    }
    records
}

//! Perf maps and jitdump files, read in pieces as they grow.

use std::hint::black_box;

use flamewatch_profile::{Builder, FunctionKind, Time};
use flamewatch_symbols::{JitFormat, JitReader, JitTable};

const ADDRESS: u64 = 0x1000;

/// True if it names any code.
pub fn read(format: JitFormat, input: &[u8]) -> bool {
    let (mut reader, mut table) = (JitReader::new(format), JitTable::default());
    for (time, piece) in (0..).zip(input.chunks(input.len() % 61 + 1)) {
        reader.feed(piece, time, &mut table);
        table.advance(time);
    }
    table.advance(Time::MAX);
    let mut builder = Builder::default();
    for address in (ADDRESS..ADDRESS * 2).step_by(0x80).chain([0, u64::MAX]) {
        if let Some(code) = table.at(address) {
            assert!(code.addresses.contains(&address));
            black_box(code.frame(&mut builder, FunctionKind::Script));
        }
    }
    !table.is_empty()
}

pub fn seed(format: JitFormat) -> Vec<u8> {
    if format == JitFormat::PerfMap {
        return b"1000 80 JS:*spin /app/a.js:3:14\n0x1080 0x100 py::area:/srv/a.py\n".into();
    }
    let header = [0x1_4a69_5444, 40, 0, 0, 0];
    let load = [64 << 32, 10, 0, ADDRESS, ADDRESS, 0x80, 0, u64::from_le_bytes(*b"JS:f a\0\0")];
    let moved = [64 << 32 | 1, 20, 0, 0, ADDRESS, ADDRESS + 0x100, 0x80, 0];
    [&header[..], &load, &moved].concat().into_iter().flat_map(u64::to_le_bytes).collect()
}

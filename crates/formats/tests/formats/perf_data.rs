//! What perf cannot be made to write on demand. The binary's tests read real recordings.

use expect_test::expect;

use crate::check::check_bytes;

const KERNEL: u64 = -128i64 as u64;
const USER: u64 = -512i64 as u64;
const TASK: u64 = 7 << 32 | 7;

fn record(kind: u32, misc: u16, words: &[u64]) -> Vec<u8> {
    let header = u64::from(kind) | u64::from(misc) << 32 | (words.len() as u64 * 8 + 8) << 48;
    [header].iter().chain(words).flat_map(|word| word.to_le_bytes()).collect()
}

fn map(time: u64, path: &[u8; 8]) -> Vec<u8> {
    record(1, 2, &[TASK, 0x1000, 0x1000, 0, u64::from_le_bytes(*path), TASK, time])
}

fn sample(time: u64, chain: &[u64], calls: &[u64]) -> Vec<u8> {
    let branches = Vec::from_iter(calls.iter().flat_map(|&from| [from, 0, 0]));
    let parts = [&[0, TASK, time, chain.len() as u64], chain, &[calls.len() as u64], &branches];
    record(9, 2, &parts.concat())
}

/// In pipe mode: cycles at a period of 100, with call chains and a stack of branches.
pub fn recording() -> Vec<u8> {
    let (fields, has_trailer, branches_are_calls) = (0b1000_0010_0111, 1 << 18, 1 << 11);
    let attribute = [80 << 32, 0, 100, fields, 0, has_trailer, 0, 0, 0, branches_are_calls];
    let late = sample(3_000_000, &[KERNEL, 0xf000, USER, 0x1010], &[0x1020]);
    let packed = [late, record(2, 0, &[0, 5, TASK, 3_000_000])].concat();
    let packed = zstd::encode_all(&packed[..], 1).unwrap();
    let compressed = |part: &[u8]| {
        [&[81, 0, 0, 0, 0, 0][..], &(part.len() as u16 + 8).to_le_bytes(), part].concat()
    };
    [
        b"PERFILE2\x10\0\0\0\0\0\0\0".to_vec(),
        record(64, 0, &attribute),
        // Tracing data, which follows its record.
        record(66, 0, &[8]),
        vec![0xff; 8],
        map(0, b"/old.so\0"),
        compressed(&packed[..20]),
        compressed(&packed[20..]),
        record(68, 0, &[]),
        // Another CPU's buffer, emptied a round later.
        sample(1_000_000, &[USER, 0x1010], &[0x1020, 0x1030]),
        map(2_000_000, b"/new.so\0"),
    ]
    .concat()
}

#[test]
fn each_sample_sees_the_mappings_of_its_own_time() {
    check_bytes(
        &recording(),
        expect![[r#"
        perf-data: samples (samples), cycles (events)
        by samples, from Some(1000000)
        thread 7/7 "" in ""
          0 [1.0, 100.0] old.so+0x30 {old.so, unnamed} > old.so+0x20 {old.so, unnamed} > old.so+0x10 {old.so, unnamed}
          2000 [1.0, 100.0] new.so+0x20 {new.so, unnamed} > new.so+0x10 {new.so, unnamed} > [kernel.kallsyms]+0xf000 {[kernel.kallsyms], Kernel, unnamed}
        warning missing_kernel_symbols 1
        warning missing_binaries 2
        warning lost_events 5
    "#]],
    );
}

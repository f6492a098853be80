//! What perf cannot be made to write on demand. The binary's tests read real recordings.

use expect_test::expect;

use crate::check::{check_bytes, outcome};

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
            by cycles, from Some(1000000)
            thread 7/7 "" in ""
              0 [1.0, 100.0] old.so+0x30 {old.so, unnamed} > old.so+0x20 {old.so, unnamed} > old.so+0x10 {old.so, unnamed}
              2000 [1.0, 100.0] new.so+0x20 {new.so, unnamed} > new.so+0x10 {new.so, unnamed} > [kernel.kallsyms]+0xf000 {[kernel.kallsyms], Kernel, unnamed}
            warning missing_kernel_symbols 1
            warning missing_binaries 2
            warning lost_events 5
        "#]],
    );
}

const DEFERRED: u64 = -640i64 as u64;
const CPU_CLOCK: [u64; 2] = [1, 0];
/// The bits of `sample_type` for the id, the task, the time, the period and the call chain.
const FIELDS: u64 = 1 << 16 | 0b1_0010_0110;

/// `more` holds further words of the attribute, by index.
fn attribute(id: u64, [kind, config]: [u64; 2], more: &[(usize, u64)]) -> Vec<u8> {
    let mut words = [128 << 32 | kind, config, 0, FIELDS, 0, 1 << 18].to_vec();
    words.resize(16, 0);
    more.iter().for_each(|&(index, word)| words[index] = word);
    record(64, 0, &[words, vec![id]].concat())
}

fn pipe(attributes: &[Vec<u8>], records: &[Vec<u8>]) -> Vec<u8> {
    let path = u64::from_le_bytes(*b"/app\0\0\0\0");
    let map = record(1, 2, &[TASK, 0x1000, 0x1000, 0, path, TASK, 0, 1]);
    [b"PERFILE2\x10\0\0\0\0\0\0\0".to_vec(), attributes.concat(), map, records.concat()].concat()
}

fn weighed(id: u64, time: u64, period: u64, chain: &[u64]) -> Vec<u8> {
    record(9, 2, &[&[id, TASK, time, period, chain.len() as u64], chain].concat())
}

#[test]
fn deferred_user_frames_join_their_samples() {
    let in_kernel = |time, cookie| weighed(1, time, 1, &[KERNEL, 0xf000, DEFERRED, cookie]);
    let records = [
        in_kernel(1000, 5),
        in_kernel(2000, 5),
        record(22, 2, &[5, 2, 0x1010, 0x1021, TASK, 3000, 1]),
        in_kernel(4000, 5),
        // The user frames of this one were lost.
        in_kernel(5000, 6),
        record(5, 0, &[6000, 1, 1, TASK, 6000, 1]),
    ];
    check_bytes(
        &pipe(&[attribute(1, CPU_CLOCK, &[])], &records),
        expect![[r#"
        perf-data: samples (samples), cpu-clock (nanoseconds)
        by samples, from Some(1000)
        thread 7/7 "" in ""
          0 [1.0, 1.0] app+0x20 {app, unnamed} > app+0x10 {app, unnamed} > [kernel.kallsyms]+0xf000 {[kernel.kallsyms], Kernel, unnamed}
          1 [1.0, 1.0] app+0x20 {app, unnamed} > app+0x10 {app, unnamed} > [kernel.kallsyms]+0xf000 {[kernel.kallsyms], Kernel, unnamed}
          3 [1.0, 1.0] app+0x20 {app, unnamed} > app+0x10 {app, unnamed} > [kernel.kallsyms]+0xf000 {[kernel.kallsyms], Kernel, unnamed}
          4 [1.0, 1.0] [truncated] {Label} > [kernel.kallsyms]+0xf000 {[kernel.kallsyms], Kernel, unnamed}
        warning missing_kernel_symbols 1
        warning throttled 1
        warning truncated_stacks 1
        warning missing_binaries 1
    "#]],
    );
}

#[test]
fn each_thread_has_its_own_total_of_an_inherited_counter() {
    let (has_reads, group_with_ids, inherited) = (0b1_0110, 0b1100, 1 << 18 | 1 << 1);
    let layout = [(3, has_reads | 1 << 16 | 1), (4, group_with_ids), (5, inherited)];
    let read =
        |tid: u64, time, total| record(9, 2, &[1, 0x1000 + tid, tid << 32 | 7, time, 1, total, 1]);
    let records = [read(7, 1000, 10), read(8, 2000, 4), read(7, 3000, 30), read(8, 4000, 9)];
    check_bytes(
        &pipe(&[attribute(1, CPU_CLOCK, &layout)], &records),
        expect![[r#"
        perf-data: samples (samples), cpu-clock (nanoseconds)
        by samples, from Some(1000)
        thread 7/7 "" in ""
          0 [1.0, 10.0] app+0x7 {app, unnamed}
          2 [1.0, 20.0] app+0x7 {app, unnamed}
        thread 7/8 "" in ""
          1 [1.0, 4.0] app+0x8 {app, unnamed}
          3 [1.0, 5.0] app+0x8 {app, unnamed}
        warning missing_binaries 1
        warning no_call_graphs 1
    "#]],
    );
}

#[test]
fn both_kinds_of_core_count_one_event() {
    let events = [attribute(1, [0, 4 << 32], &[]), attribute(2, [0, 8 << 32], &[])];
    let records = [weighed(1, 1000, 100, &[USER, 0x1010]), weighed(2, 2000, 900, &[USER, 0x1020])];
    check_bytes(
        &pipe(&events, &records),
        expect![[r#"
        perf-data: samples (samples), cycles (events)
        by cycles, from Some(1000)
        thread 7/7 "" in ""
          0 [1.0, 100.0] app+0x10 {app, unnamed}
          1 [1.0, 900.0] app+0x20 {app, unnamed}
        warning missing_binaries 1
    "#]],
    );
}

#[test]
fn time_asleep_in_both_of_perfs_layouts() {
    let (no_time, bpf_output) = (u64::MAX << 32, [1, 10]);
    let running = weighed(1, 1000, 5, &[USER, 0x1010]);
    let older = pipe(
        &[attribute(1, CPU_CLOCK, &[]), attribute(2, bpf_output, &[])],
        &[running.clone(), weighed(2, no_time, 700, &[USER, 0x1020])],
    );
    let expected = check_bytes(
        &older,
        expect![[r#"
        perf-data: samples (samples), cpu-clock (nanoseconds), off-cpu (nanoseconds)
        by samples, from Some(1000)
        thread 7/7 "" in ""
          0 [1.0, 5.0] app+0x10 {app, unnamed}
          0 [700.0] app+0x20 {app, unnamed}
        warning missing_binaries 1
    "#]],
    );

    // The thread, the period and the chain are raw data, which lies four bytes off the words.
    let bytes = |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_le_bytes()));
    let raw =
        [&52u32.to_le_bytes()[..], &bytes(&[TASK, 700, 2, USER, 0x1020, 0]), &[0; 4]].concat();
    let raw = raw.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let asleep = record(9, 2, &Vec::from_iter([2, 99, no_time, 1].into_iter().chain(raw)));
    // Each event's name: an attribute of no size, no ids, and the text.
    let name = |text: &[u8; 16]| [&[0, 0, 0, 0, 16, 0, 0, 0][..], text].concat();
    let names = [name(b"cpu-clock\0\0\0\0\0\0\0"), name(b"offcpu-time\0\0\0\0\0")].concat();
    let names = names.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
    let header = [
        attribute(1, CPU_CLOCK, &[]),
        attribute(2, bpf_output, &[(3, FIELDS & !(1 << 5) | 1 << 10)]),
        record(80, 0, &Vec::from_iter([12, 2].into_iter().chain(names))),
    ];
    assert_eq!(outcome(&pipe(&header, &[running, asleep])[..]), expected);
}

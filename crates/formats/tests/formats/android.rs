//! simpleperf reports and ART method traces.

use expect_test::expect;
use prost::encoding::{bytes, uint64};

use crate::check::check_bytes;

/// A protobuf message of numbers and then of strings or messages, each with its tag.
fn message(numbers: &[(u32, u64)], parts: &[(u32, &[u8])]) -> Vec<u8> {
    let mut out = Vec::new();
    numbers.iter().for_each(|(tag, number)| uint64::encode(*tag, number, &mut out));
    parts.iter().for_each(|(tag, part)| bytes::encode(*tag, &part.to_vec(), &mut out));
    out
}

pub fn simpleperf() -> Vec<u8> {
    let main = message(&[(1, 0x10), (2, 0), (3, 0), (4, 1)], &[]);
    let unnamed = message(&[(1, 0x2a0), (2, 1), (3, u64::MAX)], &[]);
    let sample = |time, count, event| {
        message(&[(1, time), (2, 8), (4, count), (5, event)], &[(3, &unnamed), (3, &main)])
    };
    let records = [
        (5, message(&[], &[(1, b"task-clock"), (1, b"sched:sched_switch"), (2, b"com.example")])),
        (1, sample(1000, 250_000, 0)),
        (1, sample(2000, 1, 1)),
        (6, message(&[(1, 0), (2, 2100), (3, 8)], &[])),
        (6, message(&[(1, 1), (2, 9000), (3, 8)], &[])),
        (2, message(&[(1, 2), (2, 5)], &[])),
        (3, message(&[(1, 0)], &[(2, b"/data/app/base.apk"), (3, b"com.example.Main.run")])),
        (3, message(&[(1, 1)], &[(2, b"[kernel.kallsyms]")])),
        (4, message(&[(1, 8), (2, 7)], &[(3, b"RenderThread")])),
    ];
    let mut file = b"SIMPLEPERF\x01\0".to_vec();
    for (tag, body) in records {
        let record = message(&[], &[(tag, &body)]);
        file.extend((record.len() as u32).to_le_bytes().into_iter().chain(record));
    }
    [file, vec![0; 4]].concat()
}

const SUMMARY: &str = "*version\n3\nclock=dual\npid=70000\n*threads\n70000\tmain\n*methods\n";
const METHODS: [&str; 2] =
    ["0\tcom.example.Main\trun\t()V\tMain.java\n", "0x4\tjava/util/List\tadd\t(I)Z\tList.java\n"];

fn header(version: u8) -> Vec<u8> {
    [&b"SLOW"[..], &[version, 0, 32, 0], &5u64.to_le_bytes(), &[14], &[0; 15]].concat()
}

/// `add` returns once and throws once, and `run` never ends. The tid is cut to 16 bits.
fn records() -> Vec<u8> {
    let record = |(method, wall): (u32, u32)| {
        [&70000u32.to_le_bytes()[..2], &method.to_le_bytes(), &[1, 0, 0, 0], &wall.to_le_bytes()]
            .concat()
    };
    [(0, 10), (4, 10), (5, 30), (4, 40), (6, 45)].map(record).concat()
}

pub fn regular_trace() -> Vec<u8> {
    let summary =
        SUMMARY.replace("pid=", "num-method-calls=5\npid=") + &METHODS.concat() + "*end\n";
    [summary.into_bytes(), header(3), records()].concat()
}

pub fn streaming_trace() -> Vec<u8> {
    let method = |line: &str| [&[0, 0, 1, line.len() as u8, 0], line.as_bytes()].concat();
    let thread = b"\0\0\x02\x70\x11\x04\0main".to_vec();
    let summary = [&[0, 0, 3, SUMMARY.len() as u8, 0, 0, 0], SUMMARY.as_bytes()].concat();
    [header(0xf3), thread, METHODS.map(method).concat(), records(), summary].concat()
}

#[test]
fn simpleperf_names_frames_from_later_tables() {
    let file = simpleperf();
    check_bytes(
        &file,
        expect![[r#"
        simpleperf: samples (samples), task-clock (nanoseconds), sched:sched_switch (count), off-cpu (nanoseconds)
        by samples, from Some(1000)
        Product: com.example
        thread 7/8 "RenderThread" in ""
          0 [1.0, 250000.0] com.example.Main.run {base.apk, Java} > 0x2a0 {[kernel.kallsyms], Kernel, unnamed}
          1 [1.0, 1.0, 7000.0] com.example.Main.run {base.apk, Java} > 0x2a0 {[kernel.kallsyms], Kernel, unnamed}
        warning lost_events 5
    "#]],
    );
    check_bytes(
        &file[..file.len() - 40],
        expect![[r#"
        simpleperf: samples (samples), task-clock (nanoseconds), sched:sched_switch (count), off-cpu (nanoseconds)
        by samples, from Some(1000)
        Product: com.example
        thread -/8 "" in ""
          0 [1.0, 250000.0] com.example.Main.run {base.apk, Java} > [unknown] {unnamed}
          1 [1.0, 1.0, 7000.0] com.example.Main.run {base.apk, Java} > [unknown] {unnamed}
        warning lost_events 5
        warning cut_off 1
        warning missing_nodes 1
    "#]],
    );
}

#[test]
fn method_traces_are_slices_on_the_wall_clock() {
    let regular = check_bytes(
        &regular_trace(),
        expect![[r#"
        art-trace: slices (nanoseconds)
        by slices, from Some(15000)
        Clock: dual
        thread 70000/70000 "main" in "main"
          User 0..35+ com.example.Main.run
          User 0..20 com.example.Main.run > java.util.List.add
          User 30..35 com.example.Main.run > java.util.List.add
        warning unfinished_slices 1
    "#]],
    );
    assert_eq!(crate::check::outcome(&streaming_trace()[..]), regular);
}

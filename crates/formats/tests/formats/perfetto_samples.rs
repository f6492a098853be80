//! The samples of Perfetto's profilers, built from field numbers.

use expect_test::expect;

use crate::check::check_bytes;
use crate::perfetto::{bytes, message, number, packet};

fn named(field: u64, iid: u64, text: &str) -> Vec<u8> {
    message(field, [number(1, iid), bytes(2, text)])
}

/// Stack 1 is `main > 0x20`, stack 2 is `main > read_zero`, and stack 3 was not unwound to its root.
fn tables() -> Vec<u8> {
    let frame = |iid, name, mapping, address| {
        message(6, [number(1, iid), number(2, name), number(3, mapping), number(4, address)])
    };
    let stack = |iid, frames: [u8; 2]| message(7, [number(1, iid), bytes(2, frames)]);
    let tables = [
        stack(1, [1, 2]),
        stack(2, [1, 3]),
        stack(3, [4, 2]),
        frame(1, 1, 1, 0x10),
        frame(2, 0, 1, 0x20),
        frame(3, 2, 2, 0),
        frame(4, 3, 0, 0),
        named(5, 1, "main"),
        named(5, 2, "read_zero"),
        named(5, 3, "ERROR INVALID_MAP"),
        named(16, 1, "\x01\x02"),
        named(17, 1, "system"),
        named(17, 2, "libapp.so"),
        named(17, 3, "kernel"),
        message(19, [number(1, 1), number(2, 1), bytes(7, [1, 2])]),
        message(19, [number(1, 2), bytes(7, [3])]),
    ];
    message(12, tables)
}

pub fn perf_samples() -> Vec<u8> {
    let timebase = message(1, [number(1, 500), number(4, 2)]);
    let sample = |time, content: Vec<u8>| {
        packet([number(8, time), number(13, 2), message(66, [number(2, 4), number(3, 5), content])])
    };
    let line = |name: &str, line| message(2, [bytes(1, name), bytes(2, "a.c"), number(3, line)]);
    let address = message(3, [number(1, 0x20), line("mix", 3), line("_Z4fillv", 9)]);
    [
        packet([number(13, 1), message(59, [message(12, [timebase])]), tables()]),
        sample(1000, number(4, 1)),
        sample(2000, number(4, 2)),
        sample(3000, number(4, 3)),
        sample(4000, number(18, 3)),
        sample(5000, number(18, 4)),
        packet([message(66, [number(17, 7)])]),
        packet([message(61, [bytes(1, "/system/libapp.so"), bytes(2, "\x01\x02"), address])]),
    ]
    .concat()
}

#[test]
fn traced_perf_with_symbols_that_were_added_later() {
    check_bytes(
        &perf_samples(),
        expect![[r#"
        perfetto: samples (samples), page-faults (events)
        by page-faults, from Some(1000)
        thread 4/5 "" in ""
          0 [1.0, 500.0] main {libapp.so} > fill {libapp.so, a.c:0, line 9} > mix {libapp.so, a.c:0, line 3, inlined}
          1 [1.0, 500.0] main {libapp.so} > read_zero {[kernel.kallsyms], Kernel}
          2 [1.0, 500.0] [truncated] {Label} > fill {libapp.so, a.c:0, line 9} > mix {libapp.so, a.c:0, line 3, inlined}
        warning truncated_stacks 1
        warning skipped_samples 1
        warning lost_events 7
    "#]],
    );
}

#[test]
fn chromes_sampler_counts_in_steps_of_the_monotonic_clock() {
    let clock = |id, time| message(1, [number(1, id), number(2, time)]);
    let thread = message(44, [number(1, 4), number(2, 5), number(6, 10)]);
    let trace = [
        packet([message(6, [clock(6, 1_000_000), clock(3, 0)])]),
        packet([number(13, 1), thread, tables()]),
        packet([number(13, 2), message(54, [bytes(1, [1, 2]), bytes(2, [1, 2])])]),
        packet([number(13, 2), message(54, [bytes(1, [9]), bytes(2, [4])])]),
    ];
    check_bytes(
        &trace.concat(),
        expect![[r#"
        perfetto: samples (samples)
        by samples, from Some(1011000)
        thread 4/5 "" in ""
          0 [1.0] main {libapp.so} > 0x20 {libapp.so, unnamed}
          2 [1.0] main {libapp.so} > read_zero {[kernel.kallsyms], Kernel}
          6 [1.0] [unknown] {unnamed}
        warning missing_nodes 1
    "#]],
    );
}

#[test]
fn stack_samples_weigh_what_their_counters_say() {
    let wall = message(2, [bytes(2, "wall"), number(3, 1), number(5, 1000)]);
    let faults = message(12, [bytes(2, "faults"), number(3, 5)]);
    let frame = |name: &str| message(1, [bytes(1, name), bytes(2, "job.py"), number(3, 2)]);
    let task = message(48, [number(1, 1), number(2, 4), number(3, 5)]);
    let inline = [number(2, 1), message(5, [frame("run"), frame("step")]), number(11, 7)];
    let interned =
        [message(1, [number(3, 5)]), number(6, 2), number(11, 1), faults, bytes(14, [3])];
    let trace = [
        packet([number(13, 1), message(59, [message(100, [wall])]), tables()]),
        packet([number(8, 1000), message(12, [task]), message(135, inline)]),
        packet([number(8, 2000), message(135, interned)]),
    ];
    check_bytes(
        &trace.concat(),
        expect![[r#"
        perfetto: samples (samples), wall (nanoseconds), faults (events)
        by wall, from Some(1000)
        thread 4/5 "" in ""
          0 [1.0, 7000.0] run {job.py:0, line 2, Python} > step {job.py:0, line 2, Python}
          1 [1.0, 1000.0, 3.0] main {libapp.so} > read_zero {[kernel.kallsyms], Kernel}
    "#]],
    );
}

/// Two dumps of running totals. The first comes before its call stacks.
pub fn heap_dumps() -> Vec<u8> {
    let totals = |stack, allocated, freed, count| {
        message(2, [number(1, stack), number(2, allocated), number(3, freed), number(5, count)])
    };
    let dump = |time, heap: &str, samples: &[Vec<u8>]| {
        message(5, [number(1, 4), number(9, time), bytes(11, heap), samples.concat()])
    };
    let first = dump(1000, "libc.malloc", &[totals(1, 100, 0, 2), totals(2, 50, 50, 1)]);
    let second = dump(2000, "libc.malloc", &[totals(1, 160, 130, 3), totals(2, 50, 50, 1)]);
    let java = dump(2000, "com.android.art", &[totals(1, 8, 0, 1)]);
    [
        packet([number(13, 1), message(37, [first, number(6, 1)])]),
        packet([tables(), message(37, [])]),
        packet([message(37, [second, java])]),
    ]
    .concat()
}

#[test]
fn heap_dumps_count_each_byte_once() {
    check_bytes(
        &heap_dumps(),
        expect![[r#"
        perfetto: allocated (bytes), allocations (objects), leaked (bytes)
        by leaked, from Some(1000)
        thread 4/- "com.android.art" in ""
          1 [8.0, 1.0] main {libapp.so} > 0x20 {libapp.so, unnamed}
        thread 4/- "libc.malloc" in ""
          0 [100.0, 2.0] main {libapp.so} > 0x20 {libapp.so, unnamed}
          0 [50.0, 1.0] main {libapp.so} > read_zero {[kernel.kallsyms], Kernel}
          1 [60.0, 1.0] main {libapp.so} > 0x20 {libapp.so, unnamed}
          1 [30.0] main {libapp.so} > 0x20 {libapp.so, unnamed}
    "#]],
    );
}

#[test]
fn a_dump_at_the_peak_with_tables_of_its_own() {
    let sample = message(2, [number(1, 1), number(8, 64)]);
    let profile = [
        message(5, [number(1, 4), number(9, 1000), number(7, 1), sample]),
        named(1, 1, "grow"),
        message(2, [number(1, 1), number(2, 1)]),
        message(3, [number(1, 1), number(2, 1)]),
    ];
    check_bytes(
        &packet([message(37, profile)]),
        expect![[r#"
        perfetto: peak (bytes)
        by peak, from Some(1000)
        thread 4/- "malloc" in ""
          0 [64.0] grow
        warning profiler_stopped 1
    "#]],
    );
}

//! Traces are built from field numbers, apart from the importer's own schema.

use std::io::Write;

use expect_test::expect;
use flamewatch_formats::import;

use crate::check::check_bytes;

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn fixed(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3 | 1), value.to_le_bytes().into()].concat()
}

pub fn bytes(field: u64, content: impl AsRef<[u8]>) -> Vec<u8> {
    let content = content.as_ref();
    [varint(field << 3 | 2), varint(content.len() as u64), content.into()].concat()
}

pub fn message<const N: usize>(field: u64, fields: [Vec<u8>; N]) -> Vec<u8> {
    bytes(field, fields.concat())
}

pub fn packet<const N: usize>(fields: [Vec<u8>; N]) -> Vec<u8> {
    bytes(1, [number(10, 2), fields.concat()].concat())
}

fn event<const N: usize>(step: u64, kind: u64, fields: [Vec<u8>; N]) -> Vec<u8> {
    packet([number(8, step), message(11, [number(9, kind), fields.concat()])])
}

/// Times are steps in microseconds, on a clock that reads 7 when the boot clock reads 1 ms.
pub fn track_events() -> Vec<u8> {
    let (begin, end, instant, counter) = (1, 2, 3, 4);
    let boot_clock = message(1, [number(1, 6), number(2, 1_000_000)]);
    let own_clock = message(1, [number(1, 64), number(2, 7), number(3, 1), number(4, 1000)]);
    let defaults = message(59, [number(58, 64), message(11, [number(11, 20)])]);
    let name = |field, text: &str| message(field, [number(1, 1), bytes(2, text)]);
    let annotation = message(4, [number(1, 1), message(11, [bytes(10, "width"), number(4, 3)])]);
    let profile = |name: &str, data: &str| {
        let data = message(4, [bytes(10, "data"), bytes(9, data)]);
        event(
            0,
            0,
            [
                bytes(23, name),
                number(11, 0),
                message(6, [number(2, b'P'.into()), number(6, 1)]),
                data,
            ],
        )
    };
    let chunk = r#"{"cpuProfile": {"nodes": [{"id": 1, "callFrame": {"functionName": "tick"}}], "samples": [1]}, "timeDeltas": [2]}"#;
    [
        packet([number(13, 1), message(6, [boot_clock, own_clock]), defaults]),
        packet([message(
            60,
            [number(1, 10), message(3, [number(1, 4), bytes(6, "/opt/app --flag --type=gpu")])],
        )]),
        packet([message(
            60,
            [number(1, 20), message(4, [number(1, 4), number(2, 5), bytes(5, "main")])],
        )]),
        packet([message(
            60,
            [
                number(1, 40),
                number(5, 10),
                bytes(2, "heap"),
                message(8, [number(3, 3), number(5, 1)]),
            ],
        )]),
        packet([message(12, [name(1, "gfx"), name(2, "draw"), name(3, "size")])]),
        event(0, begin, [number(3, 1), number(10, 1), annotation, fixed(47, 9)]),
        event(1, begin, [number(11, 30), bytes(23, "upload")]),
        event(1, counter, [number(11, 40), number(30, 100)]),
        event(1, end, []),
        event(1, instant, [bytes(23, "shown"), fixed(48, 9)]),
        event(1, counter, [number(11, 40), number(30, 20)]),
        event(1, end, [number(11, 30)]),
        profile("Profile", r#"{"startTime": 1001}"#),
        profile("ProfileChunk", chunk),
        packet([message(60, [number(1, 30), number(5, 10), bytes(2, "GPU queue")])]),
    ]
    .concat()
}

#[test]
fn track_events_with_interning_and_clocks() {
    check_bytes(
        &track_events(),
        expect![[r#"
            perfetto: samples (samples), slices (nanoseconds)
            by samples, from Some(1000000)
            thread 4/- "GPU queue" in "app gpu"
              Async 1..6 upload
            thread 4/5 "main" in "app gpu"
              3 [1.0] tick {JavaScript}
              User 0..3 draw #gfx {"size":{"width":3}}
              Marker 4 shown
            counter "heap" "bytes" [(2.0, 100.0), (5.0, 120.0)]
            flow draw from main at 0 to main at 4
        "#]],
    );
}

pub fn kernel_events() -> Vec<u8> {
    let kernel = |time, content| message(2, [number(1, time), number(2, 5), content]);
    let print = |time, text: &str| kernel(time, message(3, [bytes(2, text)]));
    let compact = message(
        4,
        [
            bytes(5, "reader"),
            bytes(5, "swapper"),
            bytes(1, [varint(1000), varint(4000)].concat()),
            bytes(2, [0, 2]),
            bytes(3, [5, 0]),
            bytes(6, [0, 1]),
            bytes(7, varint(6000)),
            bytes(8, [5]),
            bytes(11, [0]),
        ],
    );
    let switch = message(4, [number(2, 0), bytes(5, "reader"), number(6, 5)]);
    let later =
        [kernel(7000, switch), kernel(8000, message(330, [number(2, 16)])), print(9000, "E|4\n")];
    let earlier = [print(2000, "B|4|load\n"), kernel(3000, message(329, [number(1, 0)])), compact];
    let tree = message(
        2,
        [
            message(1, [number(1, 4), bytes(3, "/opt/app")]),
            message(2, [number(1, 5), number(3, 4)]),
        ],
    );
    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::default());
    deflated.write_all(&packet([message(1, [number(1, 0), earlier.concat()])])).unwrap();
    [
        packet([message(1, [number(1, 1), later.concat()])]),
        packet([bytes(50, deflated.finish().unwrap())]),
        packet([tree]),
    ]
    .concat()
}

#[test]
fn ftrace_bundles_out_of_order_and_compressed() {
    check_bytes(
        &kernel_events(),
        expect![[r#"
            perfetto: slices (nanoseconds)
            by slices, from Some(1000)
            thread 4/5 "reader" in "app"
              User 1..8 load
              Kernel 2..7 syscall 0 {"result":"16"}
              Running { cpu: 0 } 0..4
              Uninterruptible 4..5
              Runnable 5..6
              Running { cpu: 1 } 6..8
        "#]],
    );
}

#[test]
fn a_cut_keeps_the_whole_packets() {
    let trace = kernel_events();
    check_bytes(
        &trace[..trace.len() - 3],
        expect![[r#"
            perfetto: slices (nanoseconds)
            by slices, from Some(1000)
            thread 4/5 "reader" in ""
              User 1..8 load
              Kernel 2..7 syscall 0 {"result":"16"}
              Running { cpu: 0 } 0..4
              Uninterruptible 4..5
              Runnable 5..6
              Running { cpu: 1 } 6..8
            warning cut_off 1
        "#]],
    );
}

/// A writer's first packets, with times in steps of a microsecond from `start`.
fn fresh_state(start: u64, flags: Vec<u8>) -> Vec<u8> {
    let boot_clock = message(1, [number(1, 6), number(2, start * 1000)]);
    let own_clock = message(1, [number(1, 64), number(2, 0), number(3, 1), number(4, 1000)]);
    let defaults = message(59, [number(58, 64), message(11, [number(11, 20)])]);
    let thread = message(4, [number(1, 4), number(2, 5)]);
    [
        packet([flags, number(13, 1), message(6, [boot_clock, own_clock]), defaults]),
        packet([message(60, [number(1, 20), thread])]),
    ]
    .concat()
}

#[test]
fn what_needs_lost_packets_is_left_out() {
    let (follows_loss, needs_state) = (|| number(42, 1), || number(13, 2));
    let begin = |flags: Vec<u8>, name: &str| {
        packet([flags, number(8, 1), message(11, [number(9, 1), bytes(23, name)])])
    };
    let end = || packet([needs_state(), number(8, 1), message(11, [number(9, 2)])]);
    let trace = [
        begin([follows_loss(), needs_state()].concat(), "before the ring's start"),
        fresh_state(100, Vec::new()),
        begin(needs_state(), "its end is lost"),
        begin(needs_state(), "whole"),
        end(),
        begin([follows_loss(), needs_state()].concat(), "after the gap"),
        begin(Vec::new(), "unflagged, with a step from a lost time"),
        fresh_state(200, Vec::new()),
        begin(needs_state(), "later"),
        end(),
    ];
    check_bytes(
        &trace.concat(),
        expect![[r#"
        perfetto: slices (nanoseconds)
        by slices, from Some(101000)
        thread 4/5 "" in ""
          User 0..2 its end is lost
          User 100..101 later
          User 1..2 its end is lost > whole
        warning skipped_events 3
        warning lost_events 1
    "#]],
    );
}

#[test]
fn the_flag_on_a_first_packet_is_no_loss_but_a_full_buffer_is() {
    let trace = [fresh_state(1, number(42, 1)), event(0, 3, [bytes(23, "tick")])].concat();
    assert_eq!(import(&trace[..]).unwrap().warnings, []);
    let statistics = packet([message(35, [message(1, [number(18, 3)])])]);
    let full = import(&[trace, statistics].concat()[..]).unwrap();
    assert_eq!(full.warnings[0].kind, "lost_events");
}

#[test]
fn the_date_and_each_process_with_its_parent_and_command() {
    let clock = |id, time| message(1, [number(1, id), number(2, time)]);
    let process = message(1, [number(1, 4), number(2, 3), bytes(3, "app"), bytes(3, "-v")]);
    let trace = [
        packet([message(6, [clock(6, 500), clock(1, 1_700_000_000_000_000_000)])]),
        packet([message(2, [process])]),
        fresh_state(1, Vec::new()),
        event(0, 3, [bytes(23, "tick")]),
    ];
    let profile = import(&trace.concat()[..]).unwrap();
    assert_eq!(profile.meta.wall_clock_start(), Some(1_700_000_000_000_000_500));
    let process = &profile.processes[0];
    assert_eq!((process.parent_pid, process.command.join(" ")), (Some(3), "app -v".into()));
}

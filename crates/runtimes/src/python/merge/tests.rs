use flamewatch_symbols::{Registers, Slot};

use super::*;
use crate::capture::CapturedStack;

const TOP: u64 = 0x8000;
const FRAME: u64 = 0x80;
/// A native function's address is its place in this list. Those before `deflate` are Python's.
const NATIVE: [&str; 7] = ["", "main", "loop", "sorted", "max", "deflate", "read"];

fn bytecode(name: &str) -> Range<u64> {
    let start = u64::from(name.as_bytes()[0]) << 20;
    start..start + 100
}

/// The frames, leaf first, and the memory of a stack that is written root first. `loop:f` is the
/// evaluation loop with a pointer into `f` among its variables.
fn thread(stack: &str) -> (Vec<StackFrame>, Vec<u8>) {
    let (mut frames, mut words) = (Vec::new(), vec![0; TOP as usize / 8]);
    for (depth, frame) in (1..).zip(stack.split(' ')) {
        let mut parts = frame.split(':');
        let name = parts.next().unwrap();
        let address = NATIVE.iter().position(|&known| known == name).unwrap() as u64;
        let slot = Slot { address: TOP - depth * FRAME, word: address };
        words[slot.address as usize / 8] = address;
        for (index, function) in (1..).zip(parts) {
            words[slot.address as usize / 8 + index] = bytecode(function).start;
        }
        frames.insert(0, StackFrame { address, slot: Some(slot) });
    }
    (frames, words.into_iter().flat_map(u64::to_le_bytes).collect())
}

/// `later` is the native stack at the capture, and `python` has a `|` between runs. It is merged
/// both by order and by anchors, which must agree.
#[track_caller]
fn check(sample: &str, capture: (&str, &str, Lag), expected: &str) {
    check_cut(sample, 0, capture, expected);
}

/// The sample lacks `cut` outer frames, which the one before it had.
#[track_caller]
fn check_cut(sample: &str, cut: usize, (later, python, lag): (&str, &str, Lag), expected: &str) {
    let ((frames, bytes), (later_frames, later_stack)) = (thread(sample), thread(later));
    for has_anchors in [false, true] {
        let loops = later_frames.iter().rev().filter(|frame| frame.address == 2);
        let runs = python.split(" | ").zip(loops).flat_map(|(run, native)| {
            run.split(' ').enumerate().map(move |(index, name)| CapturedFrame {
                named: label(name),
                address: 0,
                bytecode: bytecode(name),
                is_first: index == 0,
                anchor: native.slot.filter(|_| has_anchors && index == 0).map(|it| it.address + 32),
            })
        });
        let stack = CapturedStack { frames: runs.collect(), ..CapturedStack::default() };
        let capture = Capture { stack, later_stack: later_stack.clone(), ..Capture::default() };
        let (copy, registers) = (Memory { start: 0, bytes: &bytes }, &Registers::new(0, 0));
        let whole = NativeStack { frames: &frames, is_whole: true, registers, copy };
        let native =
            NativeStack { frames: &frames[..frames.len() - cut], is_whole: cut == 0, ..whole };
        let (evaluation, leaves) =
            ([2].map(|at| at..at + 1).into(), ["f", "g"].map(bytecode).into());
        let mut interpreter = Interpreter { code: 1..5, evaluation, leaves, ..Default::default() };
        if cut > 0 {
            interpreter.merge(&whole, Some((&capture, lag)));
        }
        let merged = interpreter.merge(&native, Some((&capture, lag)));
        let names = merged.unwrap().into_iter().map(|frame| match frame {
            Merged::Native(address) => NATIVE[address as usize],
            Merged::Named(named) => &named.function.name,
        });
        assert_eq!(names.collect::<Vec<_>>().join(" "), expected);
    }
}

#[test]
fn python_frames_take_the_place_of_each_loop() {
    let stack = "main loop sorted loop:g deflate";
    for lag in [Lag::None, Lag::Ran, Lag::Waited] {
        check(stack, (stack, "top f | key g", lag), "main top f sorted key g deflate");
    }
}

#[test]
fn native_callees_stay_under_a_function_that_has_only_moved_to_another_call() {
    check("main loop:f deflate", ("main loop:top:f read", "top f", Lag::Ran), "main top f deflate");
}

#[test]
fn native_callees_of_another_function_are_marked() {
    let later = ("main loop:g:g deflate", "top g", Lag::Ran);
    check("main loop:f deflate", later, "main top g [a moment earlier] deflate");
    // An old pointer into `g` proves nothing beside one into `f`.
    check("main loop:f:g deflate", later, "main top g [a moment earlier] deflate");
    check("main loop:f max", later, "main top g [interpreter, a moment earlier] max");
}

#[test]
fn a_native_caller_that_has_returned_gets_no_python_callees() {
    let later = ("main loop max loop:g", "top | g", Lag::Ran);
    check("main loop sorted loop:f", later, "main top g [interpreter, a moment earlier] sorted");
}

#[test]
fn the_place_of_a_wait_gets_no_running_time() {
    let later = ("main loop:top:g read", "top g", Lag::Waited);
    check("main loop:top:f deflate", later, "main top [Python, not read] deflate");
    // An earlier wait has left a pointer into `g`.
    check("main loop:top:f:g deflate", later, "main top [Python, not read] deflate");
}

#[test]
fn a_truncated_stack_stays_under_its_python_callers() {
    let stack = "main loop sorted loop:g deflate";
    let capture = (stack, "top f | key g", Lag::None);
    check_cut(stack, 2, capture, "main top f [truncated] sorted key g deflate");
    check_cut(stack, 4, capture, "main top f key g [truncated] deflate");
}

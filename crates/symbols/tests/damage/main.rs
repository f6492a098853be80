//! A recorded program chooses its own binary and stack, so no bytes may crash or hang the recorder.

#![cfg(target_os = "linux")]

use std::process::Command;
use std::sync::Arc;

use flamewatch_symbols::{Arch, Binary, Code, Memory, Names, Registers, Unwinder};

const SOURCE: &str = "
    #include <stdio.h>
    static inline int twice(int x) { return puts(\"\") * x; }
    __attribute__((noinline)) int callee(int x) { return twice(x) + 1; }
    int main(int count) { char room[count]; return callee(puts(room)) + 1; }";
const STACK: u64 = 0x7000_0000;

struct Random(u64);

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) % end
    }
}

fn compile() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.c"), SOURCE).unwrap();
    // Without padding between segments, damage falls on bytes that matter.
    let flags = ["-O2", "-g", "-w", "-fPIE", "-pie", "-Wl,-z,noseparate-code,-z,norelro", "a.c"];
    assert!(Command::new("cc").args(flags).current_dir(&folder).status().unwrap().success());
    std::fs::read(folder.path().join("a.out")).unwrap()
}

/// Unwinds from, and names, addresses all over the file. Gives the names.
fn exercise(bytes: Vec<u8>, random: &mut Random) -> Vec<String> {
    let Some(binary) = Binary::from_bytes(bytes, "/a.out").map(Arc::new) else { return Vec::new() };
    let names = Names::load(binary.clone(), &[]);
    let mut word =
        || [0, STACK, u64::MAX - 0x1000][random.below(3) as usize] + random.below(0x1000);
    let stack: Vec<u8> = (0..64).flat_map(|_| word().to_le_bytes()).collect();
    let code_at = |address| (address < 0x1000).then_some(Code::In(&binary, address));
    let (mut unwinder, mut frames, mut found) =
        (Unwinder::new(Arch::NATIVE), Vec::new(), Vec::new());
    for pc in (0x400..0xa00).step_by(7) {
        let general: Vec<u64> = (0..pc % 2 * 31).map(|_| word()).collect();
        let registers = Registers::with_general(pc, STACK, &general);
        frames.clear();
        unwinder.walk(&registers, &[Memory { start: STACK, bytes: &stack }], &code_at, &mut frames);
        assert!(frames[0].address == pc && frames.len() <= 66);
        found.extend(names.places(pc, "a.out").into_iter().map(|place| place.name));
    }
    found
}

#[test]
fn damaged_binaries_and_stacks_are_survived() {
    let (whole, mut random) = (compile(), Random(1));
    let names = exercise(whole.clone(), &mut random);
    for expected in ["main", "callee", "twice", "puts@plt"] {
        assert!(names.iter().any(|name| name == expected), "{expected}");
    }
    for round in 0..1000 {
        let mut bytes = whole.clone();
        for _ in 0..1 + round % 20 {
            let (at, len) = (random.below(bytes.len() as u64) as usize, 1 << random.below(4));
            let value = [0, 0xff, random.below(256) as u8][random.below(3) as usize];
            bytes.iter_mut().skip(at).take(len).for_each(|byte| *byte = value);
        }
        if round % 50 == 0 {
            bytes.truncate(random.below(bytes.len() as u64) as usize);
        }
        exercise(bytes, &mut random);
    }
}

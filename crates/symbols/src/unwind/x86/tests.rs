//! The C library has unwind entries, so what its code alone says can be held against them.

use std::fs::File;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::Binary;
use crate::unwind::rule::{Cfa, Saved};

fn c_library() -> Binary {
    let output = Command::new("cc").arg("-print-file-name=libc.so.6").output().unwrap();
    let path = String::from_utf8(output.stdout).unwrap();
    let path = Path::new(path.trim());
    Binary::from_file(File::open(path).unwrap(), Path::new("/"), path).unwrap()
}

#[test]
fn inferred_frames_are_those_of_the_compilers_tables() {
    const PIECE: u64 = 128 << 10;
    let (library, mut context) = (c_library(), gimli::UnwindContext::new());
    let (cfi, text) = (&library.tables().cfi, &library.elf.section(".text").unwrap().addresses);
    let (mut right, mut wrong, mut unknown) = (0, 0, 0);
    for start in (text.start..text.end - PIECE).step_by(PIECE as usize) {
        let code = library.elf.bytes_at(start..start + PIECE).unwrap();
        let frames = Frames::infer(&code, start, Bounds::Symbols(&[]));
        // As in use, the piece's margins only serve to find where functions start.
        let middle = start + PIECE / 4..start + PIECE * 3 / 4;
        let instructions = decode(&code, start, &[]).into_iter().filter(|it| !is_padding(it));
        for address in instructions.map(|it| it.ip()).filter(|it| middle.contains(it)).step_by(3) {
            let listed = cfi.entry_at(address).map(|entry| cfi.rule(entry, address, &mut context));
            let Some(Rule::Frame(listed)) = listed else { continue };
            let saves = |saved: &(u16, Saved)| matches!(saved.1, Saved::At(_));
            match frames.rule_at(address) {
                Rule::Frame(found) => {
                    let has_same_cfa = found.cfa == listed.cfa
                        || (found.has_frame_record && listed.cfa == Cfa::Register(6, 16));
                    let mut saved = found.registers.iter().filter(|it| saves(it));
                    let is_right = has_same_cfa && saved.all(|it| listed.registers.contains(it));
                    *(if is_right { &mut right } else { &mut wrong }) += 1;
                }
                Rule::Root => panic!("a false root at {address:#x}"),
                _ => unknown += 1,
            }
        }
    }
    eprintln!("{right} right, {wrong} wrong, {unknown} unknown");
    // The cold part of a function starts in mid-frame, which nothing near it shows.
    assert!(right > 20_000 && wrong * 200 < right && unknown * 10 < right);
}

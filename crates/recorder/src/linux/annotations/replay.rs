//! For the fuzzer: plays a program that writes anything to its channel, and records it.

use std::fs::File;
use std::mem::offset_of;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, LazyLock};

use flamewatch_annotate::channel::{Channel, FILE_NAME, MAGIC, RING_WORDS, Slot};
use flamewatch_assemble::{Assembler, Event, Found, Kind};
use flamewatch_profile::{Profile, State};
use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

use super::reader::{Harvest, Reader};
use crate::linux::{LiveHost, now};
use crate::plan::Plan;
use crate::{Launch, Settings, Target};

const RECORDER: u64 = 7;
const SLOTS: usize = 2;

static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
    let target = Target::Launch(Launch { command: vec!["program".into()], ..Launch::default() });
    Arc::new(Plan::new(&target, Settings::default()).expect("this machine cannot record"))
});

/// `script` is a run of steps: an action, a place and a count of words, a byte each, then the words.
/// The program is this process, and its thread has the tid 0 in the channel.
pub fn replay_channel(mut script: &[u8]) -> Profile {
    let file = File::from(memfd_create(FILE_NAME, MFdFlags::MFD_ALLOW_SEALING).unwrap());
    file.set_len(size_of::<Channel>() as u64).unwrap();
    fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK)).unwrap();
    let write = |offset: usize, bytes: &[u8]| file.write_all_at(bytes, offset as u64).unwrap();
    write(offset_of!(Channel, magic), &MAGIC.to_ne_bytes());
    write(offset_of!(Channel, slots_used), &(SLOTS as u32).to_ne_bytes());

    let (pid, origin) = (std::process::id(), now());
    let is_late = script.len() % 2 == 1;
    let mut reader = Reader::open(pid, None, &file, RECORDER, |_, _| !is_late, origin).unwrap();
    let (name, process_name, state) = ("thread".into(), "program".into(), Some(State::Runnable));
    let kind =
        Kind::Found(Found { name, process_name, state, born: origin, ..Found::default() }.into());
    let mut events = vec![Event { time: origin, pid, tid: pid, kind }];
    let mut read = || {
        let mut harvest = Harvest::new(&mut events, origin);
        reader.read(&mut harvest);
        harvest.report_trouble();
    };
    let (mut heads, mut log_end) = ([0; SLOTS], 0);
    while let Some((&[action, place, count], rest)) = script.split_first_chunk() {
        let bytes;
        (bytes, script) = rest.split_at((usize::from(count) * 8).min(rest.len() / 8 * 8));
        let (slot, field) = (usize::from(action / 8) % SLOTS, usize::from(place) * 8);
        let in_slot = |offset| offset_of!(Channel, slots) + slot * size_of::<Slot>() + offset;
        match action % 8 {
            0..=2 => {
                write(in_slot(offset_of!(Slot, ring) + heads[slot] % RING_WORDS * 8), bytes);
                heads[slot] += bytes.len() / 8;
                write(in_slot(offset_of!(Slot, head)), &heads[slot].to_ne_bytes());
            }
            3 => {
                write(offset_of!(Channel, log) + log_end * 8, bytes);
                log_end += bytes.len() / 8;
                write(offset_of!(Channel, log_end), &log_end.to_ne_bytes());
            }
            // Reading all 512 slots would bring in pages for each, and slow every run.
            4 => {
                write(field, bytes);
                write(offset_of!(Channel, slots_used), &(SLOTS as u32).to_ne_bytes());
            }
            5 => write(in_slot(field), bytes),
            // Each read lists this process's threads, which is slow.
            _ if place % 16 == 0 => read(),
            _ => {}
        }
    }
    read();

    let mut assembler =
        Assembler::new(PLAN.options(origin), LiveHost::new(&PLAN, Default::default()));
    events.sort_by_key(|event| event.time);
    events.into_iter().for_each(|event| assembler.apply(event));
    assembler.finish(now());
    assembler.snapshot()
}

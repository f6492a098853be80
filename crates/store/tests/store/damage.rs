//! Files that are cut off, damaged, too new or made to mislead.

use std::sync::Arc;

use flamewatch_profile::*;
use flamewatch_store::{Error, MAGIC, Writer, read};
use proptest::prelude::*;

use crate::profiles::{Growing, fixed_steps};
use crate::{saved, seeded};

const HEADER: usize = MAGIC.len() + 4;

/// Ten blocks of five samples, and a last one with the end.
fn file_of_many_blocks() -> Vec<u8> {
    let (mut writer, mut growing) = (Writer::new(Vec::new()).unwrap(), Growing::new());
    for steps in fixed_steps(50).chunks(5) {
        steps.iter().for_each(|&(_, n)| growing.step((0, n)));
        writer.append(&growing.builder.snapshot()).unwrap();
    }
    writer.finish(&growing.builder.snapshot()).unwrap()
}

#[test]
fn a_cut_anywhere_keeps_the_whole_blocks_with_a_warning() {
    let file = file_of_many_blocks();
    let mut counts: Vec<Option<usize>> = (MAGIC.len()..file.len())
        .map(|length| match read(&file[..length]) {
            Ok(profile) => {
                assert_eq!(profile.warnings[0].kind, "cut_off");
                Some(profile.threads[0].samples.len())
            }
            Err(Error::CutOff) => None,
            Err(other) => panic!("{other} at {length}"),
        })
        .collect();
    counts.dedup();
    let expected: Vec<_> = [None].into_iter().chain((1..=10).map(|n| Some(5 * n))).collect();
    assert_eq!(counts, expected);
}

#[test]
fn a_flipped_bit_never_passes_unnoticed() {
    let file = file_of_many_blocks();
    for at in 0..file.len() {
        let mut damaged = file.clone();
        damaged[at] ^= 1 << (at % 8);
        assert!(read(&damaged[..]).map_or(true, |profile| !profile.warnings.is_empty()), "{at}");
    }
}

#[test]
fn a_newer_version_is_refused() {
    let mut file = file_of_many_blocks();
    file[MAGIC.len()] = 3;
    let message = read(&file[..]).unwrap_err().to_string();
    assert!(message.contains("version 3") && message.contains("Update flamewatch"), "{message}");
}

#[test]
fn broken_invariants_are_refused() {
    fn thread(profile: &mut Profile) -> &mut Thread {
        Arc::make_mut(&mut profile.threads[0])
    }
    fn add_row(profile: &mut Profile, spans: &[(Time, Time)], stack: StackId) {
        let args = StringId::EMPTY;
        let slice = |&(start, end)| Slice { start, end, stack, args, unfinished: false };
        thread(profile).lanes[0].push(spans.iter().map(slice).collect());
    }
    let check = |expected: &str, spoil: fn(&mut Profile)| {
        let mut profile = Growing::finished(&fixed_steps(24));
        spoil(&mut profile);
        let message = read(&saved(&profile)[..]).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    };
    check("before its parent", |p| p.stacks.set(1, Stack { parent: StackId(1), ..p.stacks[1] }));
    check("has no end", |p| p.frames.set(0, Frame { outer: Some(FrameId(0)), ..p.frames[0] }));
    check("does not exist", |p| thread(p).samples.push(0, StackId(999), &[], TagsId::NONE));
    check("does not exist", |p| thread(p).process = ProcessId(99));
    check("default metric", |p| p.meta.default_metric = MetricId(99));
    check("decimals", |p| p.metrics[0].decimals = 200);
    check("overlap", |p| add_row(p, &[(0, 5), (4, 9)], StackId(1)));
    check("ends before", |p| add_row(p, &[(5, 0)], StackId(1)));
    check("no name", |p| add_row(p, &[(0, 5)], StackId::ROOT));
    check("292 years", |p| p.meta.origin = Time::MIN);
}

#[test]
fn arguments_that_are_not_an_object_are_dropped() {
    let mut profile = Growing::finished(&fixed_steps(1));
    let args = profile.strings.push("{}, \"injected\": {}");
    Arc::make_mut(&mut profile.threads[0]).markers.push(Marker {
        time: 0,
        frame: FrameId(0),
        args,
    });
    let reopened = read(&saved(&profile)[..]).unwrap();
    assert_eq!(reopened.threads[0].markers[0].args, StringId::EMPTY);
    assert_eq!(reopened.warnings[0].kind, "bad_arguments");
}

/// Changes the records of a one-block file, and makes its checksum right again.
fn forged(file: &[u8], change: impl FnOnce(&mut [u8])) -> Vec<u8> {
    let size = u32::from_le_bytes(file[HEADER + 4..HEADER + 8].try_into().unwrap()) as usize;
    let mut records = lz4_flex::decompress(&file[HEADER + 12..], size).unwrap();
    change(&mut records);
    let packed = lz4_flex::compress(&records);
    with_block(file, &packed, size)
}

fn with_block(file: &[u8], packed: &[u8], unpacked_length: usize) -> Vec<u8> {
    let lengths = [packed.len(), unpacked_length].map(|it| (it as u32).to_le_bytes()).concat();
    let checksum = crc32fast::hash(&[&lengths[..], packed].concat()).to_le_bytes();
    [&file[..HEADER], &lengths, &checksum, packed].concat()
}

#[test]
fn a_block_that_claims_too_much_is_refused_unread() {
    let file = with_block(&file_of_many_blocks(), &[0; 200_000], 40 << 20);
    let message = read(&file[..]).unwrap_err().to_string();
    assert!(message.contains("over the limit of 16 MiB plus 32 times"), "{message}");
}

#[test]
fn a_profile_that_packs_too_well_still_opens() {
    let mut profile = Growing::finished(&fixed_steps(1));
    let text = "x".repeat(20 << 20);
    let id = profile.strings.push(&text);
    assert!(read(&saved(&profile)[..]).unwrap()[id] == text);
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_forged_file_is_refused_or_safe_to_use(at: prop::sample::Index, byte in prop_oneof![0..8u8, any::<u8>()]) {
        let file = include_bytes!("version-1.flamewatch");
        let file = forged(file, |records| *at.get_mut(records) = byte);
        if let Ok(profile) = read(&file[..]) {
            // Copying follows every id, and would panic or hang on a wrong one.
            let copy = Profile::merge(&[(&profile, 0)]);
            prop_assert_eq!(copy.listed_threads().len(), profile.listed_threads().len());
            profile.stack_weights(profile.meta.default_metric, &profile.listed_threads(), None);
        }
    }
}

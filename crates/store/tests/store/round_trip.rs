use flamewatch_profile::ThreadId;
use flamewatch_store::read;
use proptest::prelude::*;

use crate::profiles::{Growing, KINDS_OF_STEP, contents, fixed_steps, steps};
use crate::{saved, seeded};

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn every_part_survives(steps in steps()) {
        let profile = Growing::finished(&steps);
        prop_assert_eq!(contents(&read(&saved(&profile)[..]).unwrap()), contents(&profile));
    }
}

#[test]
fn tables_longer_than_a_record_or_a_block_survive() {
    let samples = fixed_steps(9000).into_iter().map(|(_, n)| (0, n));
    let profile = Growing::finished(&samples.chain(fixed_steps(100)).collect::<Vec<_>>());
    let file = saved(&profile);
    assert!(file.len() > 128 << 10);
    assert!(contents(&read(&file[..]).unwrap()) == contents(&profile));
}

/// Never write this file anew: it stands for those that people have saved.
#[test]
fn a_file_of_version_1_still_opens() {
    let profile = read(&include_bytes!("version-1.flamewatch")[..]).unwrap();
    assert_eq!(contents(&profile), contents(&Growing::finished(&fixed_steps(96))));
}

/// Never write this file anew either.
#[test]
fn a_file_of_version_2_still_opens() {
    let step = |n: u32| ((n % u32::from(KINDS_OF_STEP)) as u8, n.wrapping_mul(2_654_435_761) >> 3);
    let profile = Growing::finished(&Vec::from_iter((0..300).map(step)));
    assert_eq!(
        contents(&read(&include_bytes!("version-2.flamewatch")[..]).unwrap()),
        contents(&profile)
    );
}

/// Written bit by bit, with a restart, replaced rows and dropped states. Never write it anew.
#[test]
fn a_file_of_version_1_that_followed_a_recording_still_opens() {
    let mut growing = Growing::new();
    for (round, steps) in fixed_steps(120).chunks(24).enumerate() {
        steps.iter().for_each(|&step| growing.step(step));
        (0..3).for_each(|n| growing.step((5, n * 720_720)));
        growing.builder.thread(ThreadId(0)).states.drop_front(round % 2);
    }
    let profile = read(&include_bytes!("version-1-grown.flamewatch")[..]).unwrap();
    assert_eq!(contents(&profile), contents(&growing.builder.snapshot()));
}

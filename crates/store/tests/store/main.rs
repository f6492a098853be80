//! The file as its users see it: bytes in, profile out.

mod damage;
mod growing;
mod pages;
mod profiles;
mod round_trip;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

fn saved(profile: &flamewatch_profile::Profile) -> Vec<u8> {
    let mut file = Vec::new();
    flamewatch_store::write(profile, &mut file).unwrap();
    file
}

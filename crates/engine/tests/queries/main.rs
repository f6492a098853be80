mod calls;
mod code;
mod comparing;
mod drawn;
mod durations;
mod findings;
mod folding;
mod following;
mod memory;
mod noise;
mod panels;
mod saving;
mod selection;
mod timeline;
mod transforms;
mod waits;
mod warnings;

use flamewatch_engine::Engine;
use flamewatch_profile::Profile;
use flamewatch_protocol::{Answer, Query};

fn ask<T: TryFrom<Answer, Error = Answer>>(profile: &Profile, query: Query) -> T {
    Engine::default().answer(profile, &query).try_into().unwrap()
}

/// The same cases on every run.
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases: 64,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

//! One libFuzzer program for all targets, so that they are built once. `FUZZ_TARGET` picks one.

#![no_main]

use std::sync::LazyLock;

use flamewatch_fuzz::Target;
use libfuzzer_sys::{Corpus, fuzz_target};

static TARGET: LazyLock<&Target> = LazyLock::new(Target::from_environment);

fuzz_target!(init: TARGET.start(), |input: &[u8]| -> Corpus {
    if TARGET.run(input) { Corpus::Keep } else { Corpus::Reject }
});

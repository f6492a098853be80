//! What no input may exceed. Each is well above what real files need.

use std::io::Read;

use flamewatch_profile::Profile;

use crate::error::{ImportError, Result};

pub(crate) struct Limit {
    pub most: u64,
    what: &'static str,
    shown: &'static str,
}

macro_rules! limits {
    ($($(#[$doc:meta])* $name:ident = $most:expr, $shown:literal, $what:literal;)*) => {
        $($(#[$doc])* pub(crate) const $name: Limit = Limit { most: $most, what: $what, shown: $shown };)*
        #[cfg(test)]
        const ALL: &[Limit] = &[$($name),*];
    };
}

limits! {
    FILE = 256 << 30, "256 GiB", "the size of the file";
    LINE = 512 << 20, "512 MiB", "one line or JSON value";
    PART = 4 << 30, "4 GiB", "one pprof profile, JFR chunk or gprofng file";
    PACKET = 32 << 20, "32 MiB", "one Perfetto packet";
    PERF_HEADER = 256 << 20, "256 MiB", "the header of perf.data";
    PERF_EVENTS = 4096, "4,096", "the number of events in perf.data";
    /// Every sample has a place in every metric.
    METRICS = 128, "128", "the number of metrics";
    WEIGHT = i64::MAX as u64, "2^63", "the sum of a metric";
    STACK_DEPTH = 1_000_000, "1,000,000 frames", "the depth of a stack";
    /// These frames are walked for each stack that holds them.
    INLINE_DEPTH = 1024, "1,024 frames", "the depth of inlining";
    /// serde_json's own.
    JSON_DEPTH = 127, "127 levels", "the nesting in one JSON value";
    PROCESS_DEPTH = 16, "16 levels", "the nesting of Firefox's processes";
    COMPRESSION_DEPTH = 4, "4 layers", "the nesting of compression";
    MEMBERS = 100_000, "100,000", "the number of files in an archive";
    PROFILES = 1000, "1,000", "the number of profiles in an archive";
}

impl Limit {
    #[inline]
    pub fn check(&self, amount: impl TryInto<u64>) -> Result<()> {
        let is_within = amount.try_into().is_ok_and(|amount| amount <= self.most);
        if is_within { Ok(()) } else { Err(self.exceeded()) }
    }

    #[cold]
    pub fn exceeded(&self) -> ImportError {
        ImportError::OverLimit { what: self.what, limit: self.shown }
    }

    /// Memory grows with the bytes that arrive.
    pub fn read_all(&self, input: impl Read) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.check(input.take(self.most + 1).read_to_end(&mut bytes)?)?;
        Ok(bytes)
    }
}

/// The limits that hold for every format, and that the engine relies on.
pub(crate) fn check_profile(profile: &Profile) -> Result<()> {
    let inlined = profile.frames.iter().filter(|frame| frame.outer.is_some());
    INLINE_DEPTH.check(inlined.map(|frame| frame.inline_depth).max().unwrap_or(0))?;
    if STACK_DEPTH.check(profile.stacks.len()).is_err() {
        let mut depths = vec![0u32; profile.stacks.len()];
        for (row, stack) in profile.stacks.iter().enumerate().skip(1) {
            depths[row] = depths[stack.parent.index()] + 1;
            STACK_DEPTH.check(depths[row])?;
        }
    }
    WEIGHT.check(profile.heaviest_sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_manual_states_each() {
        let manual = include_str!("../../../docs/formats.md").to_lowercase();
        for Limit { what, shown, .. } in ALL {
            let row = format!("| {what} | {shown} |");
            assert!(manual.contains(&row.to_lowercase()), "{row}");
        }
    }
}

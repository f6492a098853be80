//! What no input may exceed. Each is well above what real files need.

use std::io::Read;

use flamewatch_profile::growth::{self, Growth};
use flamewatch_profile::{Lane, Profile, StackId};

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
    /// Decoded, these take up to 16 times their bytes.
    PPROF_MESSAGE = 16 << 20, "16 MiB", "one pprof sample, location or list of comments";
    PPROF_STRINGS = 20_000_000, "20,000,000", "the number of strings in a pprof profile";
    PACKET = 32 << 20, "32 MiB", "one Perfetto packet";
    PERF_HEADER = 256 << 20, "256 MiB", "the header of perf.data";
    PERF_EVENTS = 4096, "4,096", "the number of events in perf.data";
    /// Every sample has a place in every metric.
    METRICS = 128, "128", "the number of metrics";
    WEIGHT = i64::MAX as u64, "2^63", "the sum of a metric";
    STACK_DEPTH = 1_000_000, "1,000,000 frames", "the depth of a stack";
    /// These frames are walked for each stack that holds them.
    INLINE_DEPTH = 1024, "1,024 frames", "the depth of inlining";
    /// Each inline frame counts, since the engine makes a call node of it.
    STACK_ROWS = 25_000_000, "25,000,000", "the number of stack rows";
    /// A tree with a root for each thread has this many nodes, and so has a Chrome trace.
    THREAD_ROWS = 100_000_000, "100,000,000", "the sum of each thread's stack rows";
    NAME = 16 << 20, "16 MiB", "one function's name";
    NAMES = 512 << 20, "512 MiB", "the size of all functions' names and source paths";
    HUGE_SYMBOLS = 2000, "2,000", "the number of symbols that demangle to over 64 KiB";
    TRACKS = 1_000_000, "1,000,000", "the number of processes, threads and counters";
    /// serde_json's own.
    JSON_DEPTH = 127, "127 levels", "the nesting in one JSON value";
    PROCESS_DEPTH = 16, "16 levels", "the nesting of Firefox's processes";
    COMPRESSION_DEPTH = 4, "4 layers", "the nesting of compression";
    MEMBERS = 100_000, "100,000", "the number of files in an archive";
    PROFILES = 1000, "1,000", "the number of profiles in an archive";
}

/// How many more stack rows a `.flamewatch` file may have for each of its bytes.
const ROWS_PER_BYTE: u64 = 8;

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

/// Runs an import, and stops it as soon as its tables outgrow the limits.
pub(crate) fn while_growing<T>(import: impl FnOnce() -> Result<T>) -> Result<T> {
    let limit = |growth| match growth {
        Growth::StackRows => STACK_ROWS,
        Growth::NameBytes => NAMES,
        Growth::Tracks => TRACKS,
        Growth::HugeSymbols => HUGE_SYMBOLS,
        Growth::Depth => STACK_DEPTH,
    };
    growth::limited(|it| limit(it).most, import).map_err(|it| limit(it).exceeded())?
}

/// The limits that hold for every format, and that the engine relies on. They are on all the
/// profiles of one input together, which had `input_bytes`.
pub(crate) fn check_profiles(profiles: &[&Profile], input_bytes: u64) -> Result<()> {
    // A long recording must open again, however many rows it has.
    let is_own = profiles.iter().all(|profile| profile.meta.format == "flamewatch");
    let earned = if is_own { input_bytes.saturating_mul(ROWS_PER_BYTE) } else { 0 };
    let (mut rows, mut thread_rows, mut name_bytes) = (0, 0, 0);
    for profile in profiles {
        check_profile(profile)?;
        let chain_lengths = chain_lengths(profile);
        let lengths = profile.stacks.iter().skip(1).map(|it| chain_lengths[it.frame.index()]);
        let own_rows = lengths.map(u64::from).sum::<u64>();
        rows += own_rows;
        STACK_ROWS.check(rows.saturating_sub(earned))?;
        let room = THREAD_ROWS.most.saturating_add(earned);
        // Counting takes a pass over the samples, which few profiles need.
        if profiles.len() > 1 || own_rows.saturating_mul(profile.threads.len() as u64) > room {
            thread_rows += rows_by_thread(profile, &chain_lengths, room);
        }
        THREAD_ROWS.check(thread_rows.saturating_sub(earned))?;
        for function in profile.functions.iter() {
            NAME.check(profile[function.name].len())?;
            name_bytes += profile[function.name].len() + profile[function.file].len();
        }
        NAMES.check(name_bytes)?;
    }
    Ok(())
}

/// By frame, how many frames its inline chain has.
fn chain_lengths(profile: &Profile) -> Vec<u32> {
    let mut lengths: Vec<u32> = Vec::with_capacity(profile.frames.len());
    for frame in profile.frames.iter() {
        let outer = frame.outer.map_or(0, |outer| {
            let known = lengths.get(outer.index()).copied();
            known.unwrap_or_else(|| profile.inline_chain(outer).count() as u32)
        });
        lengths.push(outer + 1);
    }
    lengths
}

/// Stops counting once past `most`.
fn rows_by_thread(profile: &Profile, chain_lengths: &[u32], most: u64) -> u64 {
    let (mut last_user, mut rows) = (vec![u32::MAX; profile.stacks.len()], 0);
    for (user, thread) in (0..).zip(&profile.threads) {
        let slices = Lane::ALL.into_iter().flat_map(|lane| thread.slices(lane));
        let (samples, _) = thread.samples.summed(0..thread.samples.len());
        for mut stack in samples.stacks().iter().chain(slices.map(|it| it.stack)) {
            while stack != StackId::ROOT && last_user[stack.index()] != user {
                last_user[stack.index()] = user;
                rows += u64::from(chain_lengths[profile[stack].frame.index()]);
                stack = profile[stack].parent;
            }
        }
        if rows > most {
            break;
        }
    }
    rows
}

fn check_profile(profile: &Profile) -> Result<()> {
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

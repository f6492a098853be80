//! Refuses an export that would be too large, before its first byte is written.
//!
//! Some formats spell out each stack or name wherever it is used, so they can grow with the square
//! of the profile: 50,000 nested slices are over a billion frames.

use std::io;

use flamewatch_profile::{Lane, Profile, StackId};

use crate::limits;

pub(super) const MOST_BYTES: u64 = 4 << 30;
/// An SVG is drawn from folded stacks that are all in memory.
pub(super) const MOST_SVG_INPUT_BYTES: u64 = 1 << 30;
/// What a frame counts as in a format that lists each stack's frames by number.
const BYTES_PER_FRAME: u64 = 4;

pub(super) fn check(bytes: u64, most: u64) -> io::Result<()> {
    if bytes <= most {
        return Ok(());
    }
    let message = format!(
        "in this format its stacks and names would take {:.1} GiB, which is over the limit of {} \
         GiB. Select a range or fewer threads, or save it as .flamewatch or html",
        bytes as f64 / f64::from(1 << 30),
        most >> 30
    );
    Err(io::Error::new(io::ErrorKind::InvalidInput, message))
}

/// A line is held in memory, and no longer one would open again.
pub(super) fn check_line(bytes: u64) -> io::Result<()> {
    let refusal = |error| io::Error::new(io::ErrorKind::InvalidInput, error);
    limits::LINE.check(bytes).map_err(refusal)
}

/// For a format that lists the frames of each stack.
pub(super) struct FrameCount {
    /// By stack.
    depths: Vec<u32>,
    frames: u64,
}

impl FrameCount {
    pub fn new(profile: &Profile, lists_inline_frames: bool) -> Self {
        let mut depths = vec![0u32; profile.stacks.len()];
        for (row, stack) in profile.stacks.iter().enumerate().skip(1) {
            let own =
                if lists_inline_frames { profile.inline_chain(stack.frame).count() } else { 1 };
            depths[row] = depths[stack.parent.index()].saturating_add(own as u32);
        }
        Self { depths, frames: 0 }
    }

    pub fn add(&mut self, stack: StackId) {
        self.frames += u64::from(self.depths[stack.index()]);
    }

    pub fn check(&self) -> io::Result<()> {
        check(self.frames.saturating_mul(BYTES_PER_FRAME), MOST_BYTES)
    }
}

/// For a format that writes the arguments of each slice and marker in place, and perhaps its name.
pub(super) fn check_events(profile: &Profile, has_names_in_place: bool) -> io::Result<()> {
    let mut bytes = 0;
    for thread in &profile.threads {
        let slices = Lane::ALL.into_iter().flat_map(|lane| thread.slices(lane));
        let slices = slices.map(|slice| (profile[slice.stack].frame, slice.args));
        for (frame, args) in slices.chain(thread.markers.iter().map(|it| (it.frame, it.args))) {
            let name = if has_names_in_place { profile.frame_name(frame).len() } else { 0 };
            bytes += (name + profile[args].len()) as u64;
        }
    }
    check(bytes, MOST_BYTES)
}

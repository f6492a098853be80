//! Merges several profiles into one.

use flamewatch_profile::Profile;

use super::nanoseconds;
use crate::failure::Failure;

/// Each keeps its own clock or, with `align_starts`, starts at zero. A missing offset is 0.
pub fn merge(
    profiles: &[&Profile],
    offsets_ms: &[f64],
    align_starts: bool,
) -> Result<Profile, Failure> {
    const LIMIT_MS: f64 = 4e12;
    if offsets_ms.len() > profiles.len() {
        return Err(Failure::Usage(
            "There are more offsets than profiles. Give one for each.".into(),
        ));
    }
    if offsets_ms.iter().any(|offset| offset.abs() > LIMIT_MS) {
        return Err(Failure::Usage(format!("An offset must be within {LIMIT_MS:e} ms of zero.")));
    }
    let offsets = offsets_ms.iter().copied().map(nanoseconds).chain(std::iter::repeat(0));
    let shifted = profiles.iter().zip(offsets).map(|(&profile, offset)| {
        (profile, offset.saturating_sub(if align_starts { profile.meta.origin } else { 0 }))
    });
    Ok(Profile::merge(&shifted.collect::<Vec<_>>()))
}

//! Keeps what is whole of a file that ends early, and says so.

use flamewatch_profile::{Builder, Profile, Warning};

use crate::error::{ImportError, Result};

const CUT_OFF: &str = "cut_off";

/// Passes on `result`, unless it says that the file ends early and something of it is whole.
pub(crate) fn keep_if_cut_off(
    builder: &mut Builder,
    result: Result<()>,
    has_data: bool,
) -> Result<()> {
    match result {
        Err(ImportError::CutOff { .. }) if has_data => {
            builder.warnings().push(cut_off_warning());
            Ok(())
        }
        result => result,
    }
}

/// For a profile with a timeline. `what` says what it lacks, unless a cut is the reason.
pub(crate) fn unless_empty(profile: Profile, what: &'static str) -> Result<Profile> {
    match profile.bounds() {
        Some(_) => Ok(profile),
        None if profile.warnings.iter().any(|warning| warning.kind == CUT_OFF) => {
            Err(ImportError::CutOff { place: "ahead of its events".into() })
        }
        None => Err(ImportError::NoData { what }),
    }
}

pub(crate) fn warn_of_cut(profile: &mut Profile) {
    profile.warnings.retain(|warning| warning.kind != CUT_OFF);
    profile.warnings.push(cut_off_warning());
}

fn cut_off_warning() -> Warning {
    let message = "The file ends early, so it may have been cut off. All that is whole was kept.";
    Warning { kind: CUT_OFF.into(), count: 1, message: message.into() }
}

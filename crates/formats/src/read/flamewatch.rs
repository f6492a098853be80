//! flamewatch's own file, whose layout is the store's business.

use std::io::Read;

use flamewatch_profile::Profile;
use flamewatch_store::{Error, MAGIC, MAX_RATIO};

use crate::error::{ImportError, Result};
use crate::input::Budget;

pub const NAME: &str = "flamewatch";

pub fn recognise(head: &[u8]) -> bool {
    head.starts_with(MAGIC)
}

pub fn read(content: &mut dyn Read, budget: &Budget) -> Result<Profile> {
    // Inside other compression, the store's own limit would multiply with that one's.
    let content = budget.charging(MAX_RATIO, content);
    let mut profile = flamewatch_store::read(content).map_err(|error| match error {
        Error::CutOff => ImportError::CutOff { place: "in its first block".into() },
        Error::NewerVersion(version) => ImportError::NewerVersion { version },
        Error::Damaged { offset, cause } => {
            ImportError::Damaged { place: format!("at byte {offset}"), cause: cause.into() }
        }
        Error::Read(error) => error.into(),
    })?;
    profile.meta.format = NAME.into();
    Ok(profile)
}

//! Stands in for the recorder off Linux, where flamewatch only opens files.

use std::path::Path;
use std::sync::Arc;

use flamewatch_profile::Profile;
use flamewatch_protocol::control::{Capabilities, Command, Limit, RunningProcess, Status};

use crate::failure::Failure;
use crate::files::kept_recordings::KeptRecordings;
use crate::state::broadcast::Broadcast;
use crate::state::open_profiles::OpenProfiles;

const CAUSE: &str = "Recording needs Linux. Record there, and open the file here.";

pub struct Recorder;

impl Recorder {
    pub fn new(
        _: Arc<Broadcast>,
        _: Arc<OpenProfiles>,
        _: Arc<KeptRecordings>,
        _: crate::code::Folders,
    ) -> Self {
        Self
    }

    pub fn reload_names(&self, _: &str) {}

    pub fn status(&self) -> Status {
        Status::default()
    }

    pub fn capabilities(&self) -> Capabilities {
        let limits = vec![Limit { cause: CAUSE.into(), command: None, severe: true }];
        Capabilities { limits, ..Capabilities::default() }
    }

    pub fn execute(&self, _: Command) -> Result<Status, Failure> {
        refuse()
    }

    pub fn profile_since(&self, _: Option<f64>) -> Result<Profile, Failure> {
        refuse()
    }

    pub fn libraries(&self) -> Result<Vec<serde_json::Value>, Failure> {
        refuse()
    }

    pub fn dump(&self, _: &Path) -> Result<(), Failure> {
        refuse()
    }

    pub fn shut_down(&self, _: bool, _: impl FnMut() -> bool) {}
}

pub fn processes() -> Vec<RunningProcess> {
    Vec::new()
}

pub fn refuse<T>() -> Result<T, Failure> {
    Err(Failure::Conflict(CAUSE.into()))
}

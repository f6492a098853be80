//! The state of one run of flamewatch, which the terminal and every client share.

pub mod broadcast;
pub mod open_profiles;

use std::sync::Arc;

use crate::code::{CodeFinder, Folders};
use crate::failure::Failure;
use crate::files::kept_recordings::KeptRecordings;
use crate::live::Recorder;
use broadcast::Broadcast;
use open_profiles::OpenProfiles;

#[derive(Clone)]
pub struct App {
    pub code: Arc<CodeFinder>,
    pub broadcast: Arc<Broadcast>,
    pub profiles: Arc<OpenProfiles>,
    pub kept: Arc<KeptRecordings>,
    pub recorder: Arc<Recorder>,
}

impl App {
    pub fn new(folders: Folders) -> Result<Self, Failure> {
        let symbol_dirs = folders.symbol_dirs.clone();
        let broadcast = Arc::new(Broadcast::default());
        let profiles = Arc::new(OpenProfiles::new(broadcast.clone()));
        let kept = Arc::new(KeptRecordings::from_environment(broadcast.clone())?);
        let recorder =
            Recorder::new(broadcast.clone(), profiles.clone(), kept.clone(), symbol_dirs);
        let (code, recorder) = (CodeFinder::new(folders).into(), recorder.into());
        Ok(Self { code, broadcast, profiles, kept, recorder })
    }
}

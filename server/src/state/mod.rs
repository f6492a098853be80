//! The state of one run of flamewatch, which the terminal and every client share.

pub mod broadcast;
mod debug_files;
pub mod open_profiles;
pub mod transcripts;

use std::sync::Arc;

use crate::code::debuginfod::CLIENT;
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
        if folders.debuginfod {
            CLIENT.check_servers()?;
        }
        let broadcast = Arc::new(Broadcast::default());
        let profiles = Arc::new(OpenProfiles::new(broadcast.clone()));
        let kept = Arc::new(KeptRecordings::from_environment(broadcast.clone())?);
        let recorder =
            Recorder::new(broadcast.clone(), profiles.clone(), kept.clone(), folders.clone());
        let (code, recorder) = (CodeFinder::new(folders).into(), recorder.into());
        let app = Self { code, broadcast, profiles, kept, recorder };
        if app.code.fetches_all {
            app.follow_debug_files();
        }
        Ok(app)
    }
}

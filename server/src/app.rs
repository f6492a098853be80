//! The state of one run of flamewatch, which the terminal and every client share.

use std::sync::Arc;

use crate::code::{Code, Folders};
use crate::failure::Failure;
use crate::feed::Feed;
use crate::live::Recorder;
use crate::profiles::Profiles;
use crate::recent::Recent;

#[derive(Clone)]
pub struct App {
    pub code: Arc<Code>,
    pub feed: Arc<Feed>,
    pub profiles: Arc<Profiles>,
    pub recent: Arc<Recent>,
    pub recorder: Arc<Recorder>,
}

impl App {
    pub fn new(folders: Folders) -> Result<Self, Failure> {
        let symbol_dirs = folders.symbol_dirs.clone();
        let feed = Arc::new(Feed::default());
        let profiles = Arc::new(Profiles::new(feed.clone()));
        let recent = Arc::new(Recent::from_environment()?);
        let recorder = Recorder::new(feed.clone(), profiles.clone(), recent.clone(), symbol_dirs);
        let (code, recorder) = (Code::new(folders).into(), recorder.into());
        Ok(Self { code, feed, profiles, recent, recorder })
    }
}

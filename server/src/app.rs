//! The state of one run of flamewatch, which the terminal and every client share.

use std::sync::Arc;

use crate::code::{Code, Folders};
use crate::feed::Feed;
use crate::live::Recorder;
use crate::profiles::Profiles;

#[derive(Clone)]
pub struct App {
    pub code: Arc<Code>,
    pub feed: Arc<Feed>,
    pub profiles: Arc<Profiles>,
    pub recorder: Arc<Recorder>,
}

impl App {
    pub fn new(folders: Folders) -> Self {
        let symbol_dirs = folders.symbol_dirs.clone();
        let feed = Arc::new(Feed::default());
        let profiles = Arc::new(Profiles::new(feed.clone()));
        let recorder = Arc::new(Recorder::new(feed.clone(), profiles.clone(), symbol_dirs));
        Self { code: Code::new(folders).into(), feed, profiles, recorder }
    }
}

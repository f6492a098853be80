//! The state of one run of flamewatch, which the terminal and every client share.

use std::path::PathBuf;
use std::sync::Arc;

use crate::feed::Feed;
use crate::live::Recorder;
use crate::profiles::Profiles;

#[derive(Clone)]
pub struct App {
    pub feed: Arc<Feed>,
    pub profiles: Arc<Profiles>,
    pub recorder: Arc<Recorder>,
}

impl App {
    /// Recordings look for debug files in `symbol_dirs` too.
    pub fn new(symbol_dirs: Vec<PathBuf>) -> Self {
        let feed = Arc::new(Feed::default());
        let profiles = Arc::new(Profiles::new(feed.clone()));
        let recorder = Arc::new(Recorder::new(feed.clone(), profiles.clone(), symbol_dirs));
        Self { feed, profiles, recorder }
    }
}

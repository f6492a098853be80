//! Renames the frames of open profiles as their debug files arrive.

use std::collections::{HashMap, HashSet};
use std::sync::Once;
use std::thread;
use std::time::Duration;

use flamewatch_protocol::FetchState;
use flamewatch_protocol::control::ProfileId;

use super::App;
use super::open_profiles::Open;
use crate::code::debuginfod::{CLIENT, libraries_without_lines};

const INTERVAL: Duration = Duration::from_millis(300);

/// What has been done for one profile. A recording that has ended starts afresh, since the files
/// that came at its very end, or for rows that a ring has moved, may have been missed.
#[derive(Default)]
struct Progress {
    /// The profile's generation, and how many builds had debug files, at the last look.
    looked_at: Option<(u64, usize)>,
    renamed: HashSet<String>,
}

impl App {
    /// Under `--debuginfod` this also asks for the files. Otherwise only the page's button does.
    pub fn follow_debug_files(&self) {
        static THREAD: Once = Once::new();
        let app = self.clone();
        THREAD.call_once(|| _ = thread::spawn(move || app.keep_following()));
    }

    fn keep_following(&self) {
        let mut progress = HashMap::<(ProfileId, bool), Progress>::new();
        loop {
            let fetches = CLIENT.status().fetches.into_iter();
            let here =
                fetches.filter(|it| matches!(it.state, FetchState::Fetched | FetchState::Present));
            let here: HashSet<String> = here.map(|fetch| fetch.build_id).collect();
            for open in self.profiles.list().iter().filter_map(|it| self.profiles.get(it.id).ok()) {
                let progress = progress.entry((open.listing.id, open.listing.live)).or_default();
                let now = Some((open.listing.generation, here.len()));
                if std::mem::replace(&mut progress.looked_at, now) != now {
                    self.catch_up(&open, &here, &mut progress.renamed);
                }
            }
            thread::sleep(INTERVAL);
        }
    }

    fn catch_up(&self, open: &Open, here: &HashSet<String>, renamed: &mut HashSet<String>) {
        let (folders, lacking) = (&self.code.folders, libraries_without_lines(&open.profile));
        if self.code.fetches_all {
            CLIENT.request(&lacking, folders);
        }
        let builds = lacking.into_iter().map(|library| library.build_id);
        let fresh: Vec<String> =
            builds.filter(|id| here.contains(id) && renamed.insert(id.clone())).collect();
        if open.listing.live {
            fresh.iter().for_each(|build_id| self.recorder.reload_names(build_id));
        } else if !fresh.is_empty()
            && let Ok(profile) = folders.name_frames((*open.profile).clone(), &fresh)
        {
            self.profiles.update(open.listing.id, profile.into(), false);
        }
    }
}

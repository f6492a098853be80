//! Waits for a profile's debug files, and shows how that goes.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;
use std::time::Duration;

use flamewatch_profile::Library;
use flamewatch_protocol::{DebugFetch, FetchState};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::{note, printable};
use crate::code::Folders;
use crate::code::debuginfod::CLIENT;

const INTERVAL: Duration = Duration::from_millis(50);

/// The builds whose outcome has been printed. The runs of a comparison share most of theirs.
static TOLD: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Says whether any file came. It returns early once `gives_up` says so.
pub fn fetch(libraries: &[Library], folders: &Folders, mut gives_up: impl FnMut() -> bool) -> bool {
    let told = TOLD.lock().clone();
    let is_ours = |fetch: &DebugFetch| {
        !told.contains(&fetch.build_id) && libraries.iter().any(|it| it.build_id == fetch.build_id)
    };
    CLIENT.request(libraries, folders);
    let style = ProgressStyle::with_template("{spinner} {pos}/{len} {wide_msg}");
    let line = ProgressBar::no_length().with_style(style.expect("the template is valid"));
    let fetches = loop {
        let fetches: Vec<DebugFetch> =
            CLIENT.status().fetches.into_iter().filter(is_ours).collect();
        let open = || fetches.iter().filter(|fetch| !fetch.state.is_over());
        let shown = open().min_by_key(|fetch| fetch.state == FetchState::Waiting);
        let Some(DebugFetch { name, state, .. }) = shown.filter(|_| !gives_up()) else {
            break fetches;
        };
        line.set_length(fetches.len() as u64);
        line.set_position((fetches.len() - open().count()) as u64);
        line.set_message(printable(&format!("Debug file of {name}: {}", state.label())));
        thread::sleep(INTERVAL);
    };
    line.finish_and_clear();
    TOLD.lock().extend(fetches.iter().map(|fetch| fetch.build_id.clone()));

    let (mut fetched, mut failed) = (Vec::new(), BTreeMap::<&str, Vec<&str>>::new());
    for DebugFetch { name, state, .. } in &fetches {
        match state {
            FetchState::Fetched => fetched.push(name.as_str()),
            FetchState::Failed { reason } => failed.entry(reason).or_default().push(name),
            _ => {}
        }
    }
    if !fetched.is_empty() {
        note(format_args!("Fetched the debug files of {}.", fetched.join(", ")));
    }
    for (reason, names) in failed {
        note(format_args!("No debug file for {}: {reason}", names.join(", ")));
    }
    !fetched.is_empty()
}

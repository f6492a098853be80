//! Which threads saving counts as hidden.

use std::collections::HashSet;

use flamewatch_protocol::Summary;

use super::{Keys, Layout, Preferences};

/// Those of the hidden tracks, and those that the user hid in a group that is now folded.
pub fn hidden_threads(summary: &Summary, layout: &Layout, preferences: &Preferences) -> Vec<u32> {
    let of_tracks: HashSet<u32> =
        layout.hidden.iter().flat_map(|track| &track.threads).copied().collect();
    let (keys, mut hidden) = (Keys::of(summary), Vec::new());
    for process in &summary.processes {
        for thread in &process.threads {
            let [own, outer] = [&keys.threads[&thread.id], &keys.processes[&process.id]]
                .map(|key| preferences.get(key).copied().unwrap_or_default());
            let is_inside_hidden = of_tracks.contains(&thread.id) || outer.hidden == Some(true);
            if own.hidden == Some(true) || is_inside_hidden && !own.pinned {
                hidden.push(thread.id);
            }
        }
    }
    hidden
}

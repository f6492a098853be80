//! Carries a selection of threads and time over from one run to another.

use flamewatch_profile::{Profile, ThreadId};
use flamewatch_protocol::ComparedPart;
use hashbrown::HashSet;

/// The threads of the same names, and the same time from the start.
pub fn carried(part: &ComparedPart, from: &Profile, to: &Profile) -> Result<ComparedPart, String> {
    if std::ptr::eq(from, to) {
        return Ok(part.clone());
    }
    let selected = part.threads.iter().filter_map(|&thread| from.threads.get(thread as usize));
    let names: HashSet<&str> = selected.map(|thread| thread.name.as_str()).collect();
    let has_name = |thread: &u32| names.contains(to[ThreadId(*thread)].name.as_str());
    let threads: Vec<u32> = (0..to.threads.len() as u32).filter(has_name).collect();
    let cure = "Select all threads again, or turn off “Same selection”.";
    if let Some(name) = names.iter().min().filter(|_| threads.is_empty()) {
        return Err(format!("The other profile has no thread named “{name}”. {cure}"));
    }
    if part.range.is_some() && from.meta.timed && !to.meta.timed {
        let cure = "Clear the range, or turn off “Same selection”.";
        return Err(format!("The other profile has no time axis. {cure}"));
    }
    let moved = |time: i64| time.saturating_sub(from.meta.origin).saturating_add(to.meta.origin);
    let range = part.range.as_ref().map(|range| moved(range.start)..moved(range.end));
    Ok(ComparedPart { threads, range })
}

//! Carries a selection of threads and time over from one run to another.

use flamewatch_profile::{Profile, ThreadId};
use flamewatch_protocol::ComparedPart;
use hashbrown::{HashMap, HashSet};

/// The threads of the same names, and the same time from the start.
pub fn carried(part: &ComparedPart, from: &Profile, to: &Profile) -> Result<ComparedPart, String> {
    if std::ptr::eq(from, to) {
        return Ok(part.clone());
    }
    let selected = Vec::from_iter(part.threads.iter().map(|&id| ThreadId(id)));
    let threads = Vec::from_iter(counterparts(&selected, from, to).into_iter().map(|id| id.0));
    let names = selected.iter().filter_map(|id| from.threads.get(id.index())).map(|it| &it.name);
    if let Some(name) = names.min().filter(|_| threads.is_empty()) {
        let cure = "Select all threads again, or turn off “Same selection”.";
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

/// The threads of `to` that stand for these of `from`. Where only some of several namesakes are
/// given, they are paired in order.
pub fn counterparts(threads: &[ThreadId], from: &Profile, to: &Profile) -> Vec<ThreadId> {
    let (given, others): (HashSet<_>, _) = (threads.iter().collect(), namesakes(to, from));
    let mut found = Vec::new();
    for (name, own) in namesakes(from, to) {
        let others = others.get(&name).into_iter().flatten();
        match own.iter().all(|id| given.contains(id)) {
            true => found.extend(others),
            false => found
                .extend(own.iter().zip(others).filter(|it| given.contains(it.0)).map(|it| it.1)),
        }
    }
    found.sort_unstable();
    found
}

/// A process's name and a thread's.
type Name<'a> = (Option<&'a str>, Option<&'a str>);

/// The threads of `profile` by name. A binary may be renamed, so its name counts only if `other`
/// has it too. That holds for the process, and for the threads that are named after it.
fn namesakes<'a>(profile: &'a Profile, other: &Profile) -> HashMap<Name<'a>, Vec<ThreadId>> {
    let processes: HashSet<&str> = other.processes.iter().map(|it| it.name.as_str()).collect();
    let threads: HashSet<&str> = other.threads.iter().map(|it| it.name.as_str()).collect();
    let mut groups: HashMap<Name, Vec<ThreadId>> = HashMap::new();
    for id in profile.listed_threads() {
        let (process, thread) =
            (profile[profile[id].process].name.as_str(), profile[id].name.as_str());
        let name = (
            processes.contains(process).then_some(process),
            (thread != process || threads.contains(thread)).then_some(thread),
        );
        groups.entry(name).or_default().push(id);
    }
    groups
}

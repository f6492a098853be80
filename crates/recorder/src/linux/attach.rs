//! Finds every thread of the targets without stopping them.

use std::io;
use std::time::Duration;

use flamewatch_assemble::{Event, Found, Kind};
use flamewatch_profile::State;
use hashbrown::{HashMap, HashSet};

use super::access::privilege_cure;
use super::proc;
use crate::plan::Plan;
use crate::{Error, Feature};

/// A program that keeps making threads never shows a stable list, but its new threads are
/// followed anyway once their parents are.
const MOST_SCANS: usize = 8;
/// Longer than the parts of a fork before and after it copies the mappings.
const FORK_MARGIN: Duration = Duration::from_micros(500);

pub(super) struct Attached {
    /// The threads and their mappings, timed before everything else.
    pub events: Vec<Event>,
    /// A thread appeared meanwhile, so it may be followed both through its parent and by itself.
    pub overlaps: bool,
}

/// Calls `follow` with each pid and tid, and scans again until no new thread turns up.
pub(super) fn attach(
    plan: &Plan,
    mut follow: impl FnMut(u32, u32) -> io::Result<()>,
) -> Result<Attached, Error> {
    let (mut seen, mut followed, mut overlaps) = (HashSet::new(), Vec::new(), false);
    for scan in 0..MOST_SCANS {
        let mut threads = threads_under(&plan.roots, plan.has(Feature::Children) && !plan.launched);
        threads.retain(|&(_, tid)| seen.insert(tid));
        if threads.is_empty() {
            break;
        }
        overlaps = scan > 0;
        let pids = HashSet::from_iter(threads.iter().map(|&(pid, _)| pid));
        for (pid, tid) in threads {
            let Err(error) = follow(pid, tid) else {
                followed.push((pid, tid));
                continue;
            };
            let is_refused = error.kind() == io::ErrorKind::PermissionDenied;
            if is_refused
                && scan == 0
                && plan.roots.contains(&pid)
                && proc::found(pid, tid).is_some()
            {
                let problem = format!("The kernel does not let this user record process {pid}.");
                return Err(Error::NotAllowed(format!("{problem} {}", privilege_cure())));
            }
            if !is_refused && error.raw_os_error() != Some(libc::ESRCH) {
                return Err(Error::system(&format!("record process {pid}"), error));
            }
        }
        if !plan.launched {
            wait_for_forks(&pids);
        }
    }

    let (mut events, mut mapped) = (Vec::new(), HashSet::new());
    for (pid, tid) in followed {
        let Some(found) = proc::found(pid, tid) else { continue };
        let mut report = |kind| events.push(Event { time: 0, pid, tid, kind });
        if plan.launched {
            // It is still a copy of flamewatch, whose name and memory mean nothing.
            let (name, state, command) =
                (String::new(), Some(State::Runnable), plan.command.clone());
            report(Kind::Found(Found { name, state, command, ..found }.into()));
            continue;
        }
        report(Kind::Found(found.into()));
        if mapped.insert(pid) {
            report(Kind::Maps(proc::maps(tid)));
        }
    }
    if events.is_empty() {
        let pid = plan.roots[0];
        return Err(Error::Target(format!("Process {pid} exited before it could be recorded.")));
    }
    Ok(Attached { events, overlaps })
}

/// The child of a fork that began before its parent was followed inherits nothing, so it must be
/// there for the next scan. A command line cannot be read while a fork copies its process's mappings.
fn wait_for_forks(pids: &HashSet<u32>) {
    std::thread::sleep(FORK_MARGIN);
    pids.iter().for_each(|&pid| drop(proc::command_line(pid)));
    std::thread::sleep(FORK_MARGIN);
}

/// Each pid and tid.
pub(super) fn threads_under(roots: &[u32], with_descendants: bool) -> Vec<(u32, u32)> {
    let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
    if with_descendants {
        // We may be a target's descendant ourselves.
        for pid in proc::pids().into_iter().filter(|&pid| pid != std::process::id()) {
            proc::stat(pid).inspect(|stat| children.entry(stat.parent).or_default().push(pid));
        }
    }
    let (mut pids, mut next) = (roots.to_vec(), 0);
    while let Some(pid) = pids.get(next) {
        pids.extend(children.remove(pid).unwrap_or_default());
        next += 1;
    }
    pids.into_iter()
        .flat_map(|pid| proc::tids(pid).into_iter().map(move |tid| (pid, tid)))
        .collect()
}

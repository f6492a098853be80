//! The processes that a user can pick from.

use std::time::Duration;

use hashbrown::HashMap;
use nix::unistd::{Uid, User};

use super::{Access, now, proc};
use crate::Sampler;

const MEASURED_FOR: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq)]
pub struct ProcessInfo {
    pub pid: u32,
    pub name: String,
    /// May be empty.
    pub command: Vec<String>,
    /// The user's name, else the uid.
    pub owner: String,
    /// 100 is one busy core.
    pub cpu_percent: f64,
    /// Why it cannot be recorded, with the cure.
    pub obstacle: Option<String>,
}

/// User-space processes, busiest first. Blocks for 200 ms, over which it measures CPU use.
pub fn list_processes() -> Vec<ProcessInfo> {
    let cpu_time = |pid| Some((pid, (now(), proc::stat(pid)?.cpu_time)));
    let before: HashMap<_, _> = proc::pids().into_iter().filter_map(cpu_time).collect();
    let start = now();
    std::thread::sleep(MEASURED_FOR);

    let access = Access::probe();
    let sampler = access.best_sampler().unwrap_or(Sampler::Perf);
    let mut owners = HashMap::new();
    let describe = |pid| {
        let stat = proc::stat(pid).filter(|it| !it.is_kernel_thread && !it.process_is_gone())?;
        let (since, cpu_before) = before.get(&pid).copied().unwrap_or((start, 0));
        let uid = proc::Status::of(pid)?.last_number("Uid")?;
        let check = access.check_sampler(sampler).and_then(|()| access.check_process(pid, sampler));
        Some(ProcessInfo {
            pid,
            command: proc::command_line(pid),
            owner: owners.entry(uid).or_insert_with(|| user_name(uid)).clone(),
            cpu_percent: 100.0 * (stat.cpu_time - cpu_before).max(0) as f64
                / (now() - since) as f64,
            obstacle: check.err().map(|error| error.to_string()),
            name: stat.name,
        })
    };
    let mut processes: Vec<ProcessInfo> = proc::pids().into_iter().filter_map(describe).collect();
    processes.sort_by(|a, b| b.cpu_percent.total_cmp(&a.cpu_percent).then(b.pid.cmp(&a.pid)));
    processes
}

pub(super) fn user_name(uid: u32) -> String {
    User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or_else(|| uid.to_string(), |it| it.name)
}

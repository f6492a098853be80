//! Reads each process's CPU use and resident memory.

use flamewatch_assemble::Kind;
use flamewatch_profile::Time;
use hashbrown::HashMap;
use nix::time::ClockId;
use nix::unistd::Pid;

use crate::control::Control;
use crate::linux::{now, proc, read_clock};
use crate::plan::Plan;
use crate::{Feature, Sampler};

#[derive(Default)]
pub(super) struct Usage {
    /// By pid: when it was last read, and its CPU time then.
    cpu_times: HashMap<u32, (Time, Time)>,
}

impl Usage {
    /// Gives the number of processes read.
    pub fn read(&mut self, plan: &Plan, control: &Control) -> Time {
        let processes = control.watched().processes.clone();
        let earlier = std::mem::take(&mut self.cpu_times);
        for &(pid, tid) in &processes {
            let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).ok();
            let (Some(cpu), Some(stat)) = (clock.and_then(read_clock), proc::thread_stat(pid, tid))
            else {
                continue;
            };
            let time = now();
            self.cpu_times.insert(pid, (time, cpu));
            // The ptrace sampler weighs its samples by these clocks in the first place.
            if plan.sampler == Sampler::Perf {
                control.post_reading(pid, tid, Kind::ProcessClock(cpu));
                if plan.roots == [pid] {
                    control.post_reading(
                        pid,
                        tid,
                        Kind::FamilyClock(cpu + stat.childrens_cpu_time),
                    );
                }
            }
            if let Some(&(since, cpu_before)) = earlier.get(&pid)
                && stat.virtual_bytes > 0
                && plan.has(Feature::Counters)
            {
                let cpu_percent = 100.0 * (cpu - cpu_before).max(0) as f64 / (time - since) as f64;
                let resident_bytes = stat.resident_pages as f64 * proc::page_size() as f64;
                control.post_reading(pid, tid, Kind::Usage { since, cpu_percent, resident_bytes });
            }
        }
        processes.len() as Time
    }
}

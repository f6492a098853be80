//! What `--header` and `--show-task-events` print beside the samples.

use flamewatch_profile::{Meta, Time};

use crate::input::time;

/// From lines such as `# hostname : vm`.
pub(super) fn describe(meta: &mut Meta, remark: &str) {
    let Some((key, value)) = remark.split_once(':') else { return };
    let label = match key.trim() {
        "cmdline" => "Command",
        "captured on" => "Recorded",
        "hostname" => "Host",
        "os release" => "Kernel",
        "cpudesc" => "CPU",
        "perf version" => "perf",
        "reference time" => return meta.wall_clock_offset = wall_clock_offset(value),
        _ => return,
    };
    meta.facts.retain(|(known, _)| known != label);
    meta.facts.push((label.into(), value.trim().into()));
}

/// From `DATE = 1700000000.5 (TOD) = 633.4 (monotonic)`, which `perf record -k` gives.
fn wall_clock_offset(reference: &str) -> Option<Time> {
    let mut readings = reference.split(" = ").skip(1);
    let mut next = || time::from_seconds(readings.next()?.split(' ').next()?);
    time::add(next()?, -next()?)
}

/// From an event's description or its name, as in `cycles/max-stack=20/`.
pub(super) fn max_frames(event: &str) -> Option<usize> {
    let (_, rest) = event.split_once("sample_max_stack = ").or(event.split_once("max-stack="))?;
    rest.split([',', '/']).next()?.parse().ok()
}

/// The pids of the child and the parent, from `FORK(pid:tid):(pid:tid)`.
pub(super) fn fork(record: &str) -> Option<(i64, i64)> {
    let (child, parent) = record.strip_prefix("FORK(")?.split_once("):(")?;
    let pid = |ids: &str| ids.split_once(':')?.0.parse().ok();
    pid(child).zip(pid(parent)).filter(|(child, parent)| child != parent)
}

//! What this machine offers to record, in the page's terms.

use flamewatch_protocol::control::{Capabilities, Limit, RunningProcess};
use flamewatch_recorder::{Feature, ProcessInfo, Sampler};

pub fn capabilities() -> Capabilities {
    let found = flamewatch_recorder::capabilities();
    let limit = |(index, flamewatch_recorder::Limit { effect, cause, command })| Limit {
        cause: format!("{effect} {cause}"),
        command,
        // Where perf events are refused, that limit comes first.
        severe: index == 0 && found.sampler != Some(Sampler::Perf),
    };
    Capabilities {
        sampler: found.sampler.map(|sampler| sampler.name().into()),
        features: found.features.iter().map(ToString::to_string).collect(),
        all_features: Feature::ALL.map(|it| (it.name().into(), it.description().into())).into(),
        limits: found.limits.into_iter().enumerate().map(limit).collect(),
        ..Capabilities::default()
    }
}

pub fn processes() -> Vec<RunningProcess> {
    let describe = |process: ProcessInfo| RunningProcess {
        pid: process.pid,
        name: process.name,
        command: process.command.join(" "),
        user: process.owner,
        cpu_percent: process.cpu_percent,
        refusal: process.obstacle,
    };
    flamewatch_recorder::list_processes().into_iter().map(describe).collect()
}

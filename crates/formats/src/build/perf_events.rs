//! What perf.data and perf script have in common: a metric for each event, and perf's troubles.

use flamewatch_profile::Builder;

use crate::limits;

/// Whether one more kind of event can have a metric. If not, it warns.
pub(crate) fn has_room(builder: &mut Builder, kinds: usize) -> bool {
    let most = limits::METRICS.most;
    let has_room = (kinds as u64) < most;
    builder.warn("too_many_events", (!has_room).into(), || {
        format!("Events after the first {most} kinds count only as `samples`.")
    });
    has_room
}

pub(crate) fn warn_of_several(builder: &mut Builder, kinds: usize) {
    builder.warn("several_events", if kinds > 1 { kinds as u64 } else { 0 }, || {
        "`samples` counts several kinds of event together. Each is also a metric.".into()
    });
}

pub(crate) fn warn_of_lost(builder: &mut Builder, count: u64) {
    builder.warn("lost_events", count, || {
        "perf lost events while recording. Lower its rate (-F) or raise -m.".into()
    });
}

/// `cycles:ppp` and `cycles/period=20/` are `cycles`. `sched:sched_switch` and `cpu/cycles/` stay.
pub(crate) fn without_modifiers(event: &str) -> &str {
    match (event.split_once('/'), event.rsplit_once(':')) {
        (Some((name, terms)), _) if !name.starts_with("cpu_") && name != "cpu" => {
            if terms.contains('=') && !terms.contains("event=") { name } else { event }
        }
        (None, Some((name, flags))) if flags.chars().all(|c| "ukhIGHpPSDWebR".contains(c)) => name,
        _ => event,
    }
}

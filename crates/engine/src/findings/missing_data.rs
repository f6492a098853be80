//! A warning that touches so much of the profile that the rest may mislead.

use flamewatch_protocol::{FindingPanel, FindingView, WarningInfo};

use super::evidence::Evidence;
use super::{Found, percent};

const LEAST_SHARE: f64 = 0.2;
/// These leave out a part of the run whose size is not known.
const UNMEASURED: [&str; 5] =
    ["cut_off", "lost_events", "unread_members", "privileged_program", "tracer_killed"];

pub fn find(evidence: &Evidence) -> Option<Found> {
    let ranked = evidence.warnings.iter().filter_map(|it| Some((importance(it)?, it)));
    let (importance, warning) = ranked.max_by(|a, b| a.0.total_cmp(&b.0))?;
    let subject = match warning.share {
        Some(share) => format!("{} of the profile lacks data", percent(share)),
        None => "The profile is not whole".into(),
    };
    let place = warning.libraries.first().filter(|it| Some(2.0 * it.share) > warning.share);
    let place = place.map(|library| format!(", mostly in {}", library.name)).unwrap_or_default();
    Some(Found {
        kind: "missing-data",
        importance,
        text: format!("{subject}{place}. {}", warning.message.trim_end_matches('.')),
        subject,
        view: FindingView { panel: FindingPanel::Warnings, ..FindingView::default() },
    })
}

fn importance(warning: &WarningInfo) -> Option<f64> {
    let Some(share) = warning.share else {
        return UNMEASURED.contains(&warning.kind.as_str()).then_some(0.5);
    };
    match warning.kind.as_str() {
        // The finding about the kernel gives this one's cure.
        "hidden_kernel_callers" => None,
        _ if share < LEAST_SHARE => None,
        // Without a runtime's names, the hottest function is only that of the runtime.
        _ if warning.runtime.is_some() => Some(0.5 + share),
        _ => Some(0.5 * share),
    }
}

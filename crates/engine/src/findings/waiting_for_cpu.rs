//! Threads that could run are kept off the CPUs.

use flamewatch_profile::State;
use flamewatch_protocol::{FindingPanel, FindingView};

use super::evidence::{Evidence, LEAST_TIME, length};
use super::{Found, percent};

const LEAST_SHARE: f64 = 1.0 / 3.0;

pub fn find(evidence: &Evidence) -> Option<Found> {
    let (profile, span) = (evidence.profile, evidence.span.as_ref()?);
    let (mut running, mut runnable) = (0.0, 0.0);
    for state in evidence.scope.threads.iter().flat_map(|&id| profile[id].states.iter()) {
        let time = length(&(state.start.max(span.start)..state.end.min(span.end))).max(0.0);
        match state.state {
            State::Running { .. } => running += time,
            State::Runnable => runnable += time,
            State::Blocked | State::Uninterruptible => {}
        }
    }
    let share = runnable / (running + runnable);
    if runnable < 4.0 * LEAST_TIME as f64 || share < LEAST_SHARE {
        return None;
    }
    let subject = "wait for a CPU";
    Some(Found {
        kind: "waiting-for-cpu",
        // The cause is mostly outside the program.
        importance: 0.3 * share,
        text: format!("Threads that are ready {subject} {} of the time", percent(share)),
        subject: subject.into(),
        view: FindingView {
            panel: FindingPanel::Timeline,
            metric: profile.metric_named("wall").map_or("", |_| "wall").into(),
            ..FindingView::default()
        },
    })
}

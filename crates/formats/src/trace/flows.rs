//! Links flow events into arrows.

use flamewatch_profile::{Builder, Flow, FlowEnd, Lane, Profile, StringId, ThreadId, Time};
use hashbrown::HashMap;

use super::Key;

#[derive(Default)]
pub(crate) struct Flows(Vec<(Key, StringId, FlowEnd, FlowStep)>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FlowStep {
    Start,
    /// Ends the arrow so far, if there is one, and starts the next.
    Pass,
    /// At the slice that is open at its time.
    Finish,
    /// At the next slice to begin.
    FinishAtNextSlice,
}

impl Flows {
    pub fn add(&mut self, key: Key, name: StringId, place: FlowEnd, step: FlowStep) {
        self.0.push((key, name, place, step));
    }

    pub(super) fn link(mut self, builder: &mut Builder) -> Vec<(Flow, FlowStep)> {
        self.0.sort_by_key(|&(_, _, place, _)| place.time);
        let (mut flows, mut open, mut stray) = (Vec::new(), HashMap::new(), 0);
        for (key, name, to, step) in self.0 {
            let goes_on = matches!(step, FlowStep::Start | FlowStep::Pass);
            match if goes_on { open.insert(key, (name, to)) } else { open.remove(&key) } {
                Some((name, from)) if step != FlowStep::Start => {
                    flows.push((Flow { name, from, to }, step));
                }
                _ => stray += u64::from(!goes_on),
            }
        }
        builder.warn("stray_flow_ends", stray, || {
            "Flow arrows that started before the trace did were left out.".into()
        });
        flows
    }
}

/// Needs the profile's slices, so it comes after they are nested.
pub(super) fn add_to(profile: &mut Profile, flows: Vec<(Flow, FlowStep)>) {
    let mut starts: HashMap<ThreadId, Vec<Time>> = HashMap::new();
    for (mut flow, step) in flows {
        if step == FlowStep::FinishAtNextSlice {
            let starts = starts.entry(flow.to.thread).or_insert_with_key(|&thread| {
                let mut starts: Vec<Time> =
                    profile[thread].slices(Lane::User).map(|slice| slice.start).collect();
                starts.sort_unstable();
                starts
            });
            let next = starts.get(starts.partition_point(|&start| start < flow.to.time));
            flow.to.time = next.copied().unwrap_or(flow.to.time);
        }
        profile.flows.push(flow);
    }
}

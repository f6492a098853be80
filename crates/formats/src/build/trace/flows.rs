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
        // Some writers reuse an id before its flow has finished.
        let mut open: HashMap<Key, Vec<(StringId, FlowEnd)>> = HashMap::new();
        let (mut flows, mut stray) = (Vec::new(), 0);
        for (key, name, to, step) in self.0 {
            let open = open.entry(key).or_default();
            let goes_on = matches!(step, FlowStep::Start | FlowStep::Pass);
            match open.pop_if(|_| step != FlowStep::Start) {
                Some((name, from)) => flows.push((Flow { name, from, to }, step)),
                None => stray += u64::from(!goes_on),
            }
            open.extend(goes_on.then_some((name, to)));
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

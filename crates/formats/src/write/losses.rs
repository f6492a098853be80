//! What a format cannot hold of one profile.

use flamewatch_profile::{Lane, Profile, StringId, Thread};

use super::ExportFormat;

/// Something that a profile may have, and a format may have no place for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Time,
    /// The time between samples, in a format that keeps their order.
    Gaps,
    Threads,
    OtherMetrics,
    Tags,
    Categories,
    Libraries,
    Files,
    Lines,
    Addresses,
    /// But for their self time, which is a metric.
    Slices,
    Markers,
    Counters,
    States,
    Flows,
}

impl Content {
    pub fn label(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Gaps => "gaps between samples",
            Self::Threads => "separate threads",
            Self::OtherMetrics => "other metrics",
            Self::Tags => "tags",
            Self::Categories => "categories",
            Self::Libraries => "libraries",
            Self::Files => "source files",
            Self::Lines => "lines within functions",
            Self::Addresses => "addresses",
            Self::Slices => "slices",
            Self::Markers => "markers",
            Self::Counters => "counters",
            Self::States => "scheduler states",
            Self::Flows => "flow arrows",
        }
    }

    fn is_in(self, profile: &Profile) -> bool {
        let any_thread = |has: fn(&Thread) -> bool| profile.threads.iter().any(|t| has(t));
        let (mut functions, mut frames) = (profile.functions.iter(), profile.frames.iter());
        match self {
            Self::Time => profile.meta.timed,
            Self::Gaps => profile.meta.timed && any_thread(|thread| thread.samples.len() > 1),
            Self::Threads => profile.listed_threads().len() > 1,
            Self::OtherMetrics => profile.metrics.len() > 1,
            Self::Tags => profile.tag_sets.len() > 1,
            // Those that the rules give come back when the file is opened.
            Self::Categories => frames.any(|frame| frame.category.is_some()),
            Self::Libraries => functions.any(|function| function.library.is_some()),
            Self::Files => functions.any(|function| function.file != StringId::EMPTY),
            Self::Lines => frames.any(|frame| frame.line > 0),
            Self::Addresses => frames.any(|frame| frame.address.is_some()),
            Self::Slices => any_thread(|t| Lane::ALL.iter().any(|&lane| t.slice_count(lane) > 0)),
            Self::Markers => any_thread(|thread| !thread.markers.is_empty()),
            Self::Counters => profile.counters.iter().any(|counter| !counter.points.is_empty()),
            Self::States => any_thread(|thread| !thread.states.is_empty()),
            Self::Flows => !profile.flows.is_empty(),
        }
    }
}

impl ExportFormat {
    /// A name for each thing that the profile has and the file would not.
    pub fn losses(&self, profile: &Profile) -> Vec<String> {
        let name = |content: &Content| match content {
            Content::OtherMetrics => {
                format!("metrics other than “{}”", profile[profile.meta.default_metric].name)
            }
            other => other.label().into(),
        };
        self.leaves_out.iter().filter(|content| content.is_in(profile)).map(name).collect()
    }
}

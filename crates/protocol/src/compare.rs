//! Comparisons. The profile that a query is about, with its filter, is the side called "after".

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::control::ProfileId;
use crate::{Filter, MetricInfo, NodeLabel, NodePath};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    /// A profile for each run. It may be the asked profile itself.
    pub before: Vec<ProfileId>,
    /// Further runs like the asked profile.
    pub more_after: Vec<ProfileId>,
    /// What counts of the first profile in `before`. With `None` the filter's threads and range do.
    /// Other runs take the threads of the same names, and the same time from their start.
    pub part: Option<ComparedPart>,
    /// Compare shares of each run's weight, in percent.
    pub normalize: bool,
    /// Whatever the unit says, the weights are not sample counts.
    pub are_weights: bool,
    /// The side before takes the slices that are shorter than those of the filter's
    /// [`crate::Transform::WithinSlicesLasting`], and each side's weights are means for one slice.
    pub with_faster_slices: bool,
}

impl Comparison {
    /// Those that an answer needs beside the asked one.
    pub fn profiles(&self) -> impl Iterator<Item = ProfileId> {
        self.before.iter().chain(&self.more_after).copied()
    }
}

/// As in a [`crate::Filter`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ComparedPart {
    pub threads: Vec<u32>,
    pub range: Option<Range<i64>>,
}

/// The same comparison the other way round, in the ids of the profile that is then shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Swapped {
    /// `None` if there is no comparison to turn.
    pub profile: Option<ProfileId>,
    pub filter: Filter,
    pub paths: Vec<NodePath>,
}

/// One weight on both sides, as the mean of each side's runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub before: f64,
    pub after: f64,
    /// The standard deviation across the runs before, and across those after; 0 for one run.
    pub spread: [f64; 2],
    /// It is more than noise. `None` where no test applies.
    pub significant: Option<bool>,
}

impl Change {
    pub fn amount(&self) -> f64 {
        self.after - self.before
    }

    /// It changed, and no test calls that noise.
    pub fn stands_out(&self) -> bool {
        self.significant != Some(false) && self.amount() != 0.0
    }
}

/// Of a box or a row. Its own weights are then halfway between before and after.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Changes {
    pub total: Change,
    pub own: Change,
}

/// How changes are told from noise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoiseTest {
    /// One run a side, whose weights are not sample counts.
    #[default]
    None,
    SampleCounts,
    Welch,
}

/// A comparison as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// Why there is no comparison. Other queries are then answered as if none had been asked for.
    pub refusal: Option<String>,
    /// The asked profile's metric that is compared.
    pub metric: MetricInfo,
    /// Of every change: the metric's, or `percent`.
    pub unit: String,
    pub test: NoiseTest,
    pub total: Change,
    /// How many functions' self weight stands out as larger, and as smaller.
    pub grown: u32,
    pub shrunk: u32,
    /// The few of them that changed most.
    pub largest: Vec<(NodeLabel, Change)>,
    /// What may mislead.
    pub notes: Vec<String>,
}

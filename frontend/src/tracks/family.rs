//! Processes as a tree, and which siblings share a track.

use std::ops::Range;

use flamewatch_protocol::{ProcessInfo, Summary, ThreadInfo};

use super::activity::{Activity, samples_of};
use super::{Bar, groups};
use crate::axis;

/// This many siblings of one name always have a track each, and so may three times as many that
/// ran side by side.
const FEW_ALIKE: usize = 4;
/// Among no more siblings than this, such as the stages of a pipeline, the sleeping ones show too.
const FEW_SIBLINGS: usize = 6;
/// A process with this part of all samples, and twice its usual sibling's, has its own track.
const STRAGGLER_PART: f64 = 0.05;
/// A straggler's children take tracks too, so only this many of those with children stand alone.
const MOST_BRANCHES: usize = 2;
/// Processes are short if none lived for more than this part of the profile, and together they have
/// no more of its samples.
const SHORT_PART: f64 = 0.03;
/// Where more processes ran at once, their track is one summed graph.
const MOST_LANES: usize = 8;

/// A process is known by its place in the summary.
pub(super) struct Family<'a> {
    pub processes: &'a [ProcessInfo],
    pub roots: Vec<usize>,
    children: Vec<Vec<usize>>,
    has_parent: Vec<bool>,
    /// Those of its descendants too.
    samples: Vec<u64>,
    /// Of the profile, in nanoseconds.
    length: f64,
}

/// What one track stands for.
pub(super) enum Siblings {
    One(usize),
    Alike(Vec<usize>),
    /// Of several programs, as a script runs them.
    Short(Vec<usize>),
    Sleeping(Vec<usize>),
}

impl<'a> Family<'a> {
    /// With `is_flat`, every process is a root.
    pub fn of(summary: &'a Summary, is_flat: bool) -> Self {
        let processes = &summary.processes[..];
        let mut by_id: Vec<usize> = (0..processes.len()).collect();
        by_id.sort_by_key(|&place| processes[place].id);
        let parent_of = |place: usize| {
            let parent = processes[place].parent.filter(|_| !is_flat)?;
            Some(by_id[by_id.binary_search_by_key(&parent, |&it| processes[it].id).ok()?])
        };
        let parents: Vec<Option<usize>> = (0..processes.len()).map(parent_of).collect();
        let mut children = vec![Vec::new(); processes.len()];
        let mut samples: Vec<u64> =
            processes.iter().map(|it| samples_of(&Vec::from_iter(&it.threads))).collect();
        // A parent's id is lower than its child's.
        for &place in by_id.iter().rev() {
            if let Some(parent) = parents[place] {
                samples[parent] = samples[parent].saturating_add(samples[place]);
                children[parent].push(place);
            }
        }
        children.iter_mut().for_each(|children| children.reverse());
        Self {
            processes,
            roots: (0..processes.len()).filter(|&place| parents[place].is_none()).collect(),
            has_parent: parents.iter().map(Option::is_some).collect(),
            children,
            samples,
            length: summary.bounds.as_ref().map_or(0.0, |bounds| axis::length(bounds) as f64),
        }
    }

    pub fn has_relatives(&self, place: usize) -> bool {
        self.has_parent[place] || !self.children[place].is_empty()
    }

    pub fn children_of(&self, places: &[usize]) -> Vec<usize> {
        places.iter().flat_map(|&place| &self.children[place]).copied().collect()
    }

    pub fn threads_of(&self, places: &[usize]) -> Vec<&'a ThreadInfo> {
        places.iter().flat_map(|&place| &self.processes[place].threads).collect()
    }

    /// Top to bottom. `is_chosen` says that the user wants a process on a track of its own.
    pub fn tracks_of(
        &self,
        siblings: &[usize],
        activity: &Activity,
        is_chosen: impl Fn(usize) -> bool,
    ) -> Vec<Siblings> {
        let can_share = |place: usize| {
            let ProcessInfo { name, threads, .. } = &self.processes[place];
            !name.is_empty() && threads.iter().all(|it| it.events == 0) && !is_chosen(place)
        };
        let sleeps = |&place: &usize| {
            let threads = self.threads_of(&[place]);
            let is_leaf = self.children[place].is_empty() && !threads.is_empty();
            is_leaf && can_share(place) && activity.sleep(&threads)
        };
        let (mut sleeping, mut others): (Vec<usize>, Vec<usize>) =
            siblings.iter().copied().partition(sleeps);
        if siblings.len() <= FEW_SIBLINGS || sleeping.len() < 2 {
            (sleeping, others) = (Vec::new(), siblings.to_vec());
        }
        let mut tracks = Vec::new();
        let name = |&place: &usize| can_share(place).then_some(self.processes[place].name.as_str());
        let kinds = groups(others, name);
        let is_short = |alike: &Vec<usize>| can_share(alike[0]) && self.are_short(alike, activity);
        let has_many_short =
            siblings.len() > FEW_SIBLINGS && kinds.iter().filter(|it| is_short(it)).count() > 2;
        let (short, kinds): (Vec<_>, Vec<_>) =
            kinds.into_iter().partition(|alike| has_many_short && is_short(alike));
        for alike in kinds {
            let (stragglers, rest) = self.split_off_stragglers(alike, activity);
            tracks.extend(stragglers.into_iter().map(Siblings::One));
            let saves_rows = || self.lanes(&rest).is_some_and(|it| 2 * it.len() <= rest.len());
            if rest.len() > 3 * FEW_ALIKE || rest.len() > FEW_ALIKE && saves_rows() {
                tracks.push(Siblings::Alike(rest));
            } else {
                tracks.extend(rest.into_iter().map(Siblings::One));
            }
        }
        tracks.extend(has_many_short.then(|| Siblings::Short(short.concat())));
        tracks.extend((!sleeping.is_empty()).then_some(Siblings::Sleeping(sleeping)));
        tracks
    }

    /// Their bars, in as few rows as hold them with no overlap. `None` if that is too many.
    pub fn lanes(&self, places: &[usize]) -> Option<Vec<Vec<Bar>>> {
        let mut bars: Vec<Bar> = places.iter().map(|&place| self.bar(place)).collect();
        bars.sort_by_key(|bar| bar.time.start);
        let mut lanes: Vec<Vec<Bar>> = Vec::new();
        for bar in bars {
            let has_room =
                |lane: &Vec<Bar>| lane.last().is_none_or(|it| it.time.end <= bar.time.start);
            match lanes.iter().position(has_room) {
                Some(lane) => lanes[lane].push(bar),
                None if lanes.len() < MOST_LANES => lanes.push(vec![bar]),
                None => return None,
            }
        }
        Some(lanes)
    }

    pub fn bar(&self, process: usize) -> Bar {
        let lives = self.processes[process].threads.iter().map(|thread| thread.bounds.clone());
        let hull = |a: Range<i64>, b: Range<i64>| a.start.min(b.start)..a.end.max(b.end);
        Bar { process, time: lives.reduce(hull).unwrap_or_default() }
    }

    fn are_short(&self, places: &[usize], activity: &Activity) -> bool {
        let samples = places.iter().map(|&place| self.samples[place]).fold(0, u64::saturating_add);
        let life = |place: usize| axis::length(&self.bar(place).time) as f64;
        activity.part_of_samples(samples) <= SHORT_PART
            && places.iter().all(|&place| life(place) <= SHORT_PART * self.length)
    }

    fn split_off_stragglers(
        &self,
        alike: Vec<usize>,
        activity: &Activity,
    ) -> (Vec<usize>, Vec<usize>) {
        let mut samples: Vec<u64> = alike.iter().map(|&place| self.samples[place]).collect();
        samples.sort_unstable();
        let usual = samples[(samples.len() - 1) / 2];
        let least_of_a_branch = samples[samples.len().saturating_sub(MOST_BRANCHES)];
        alike.into_iter().partition(|&place| {
            let own = self.samples[place];
            own / 2 >= usual
                && activity.part_of_samples(own) >= STRAGGLER_PART
                && (self.children[place].is_empty() || own >= least_of_a_branch)
        })
    }
}

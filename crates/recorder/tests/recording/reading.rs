//! Asks questions of a profile in the plainest way.

use std::collections::BTreeMap;

use flamewatch_profile::{Category, Classifier, Lane, Profile, StackId, Thread};

/// The weight of each stack, written root first as `;main;parse;`.
pub struct Stacks(BTreeMap<String, i64>);

impl Stacks {
    pub fn of(profile: &Profile, metric: &str) -> Self {
        Self::of_threads(profile, metric, "")
    }

    /// Of the threads whose name starts with `prefix`.
    pub fn of_threads(profile: &Profile, metric: &str, prefix: &str) -> Self {
        let mut by_id = BTreeMap::new();
        for thread in profile.threads.iter().filter(|thread| thread.name.starts_with(prefix)) {
            for (stack, weight) in weights(profile, thread, metric) {
                *by_id.entry(stack).or_insert(0) += weight;
            }
        }
        let mut stacks = BTreeMap::new();
        for (stack, weight) in by_id {
            let mut names: Vec<&str> =
                profile.frames_of(stack).map(|it| profile.frame_name(it)).collect();
            names.reverse();
            *stacks.entry(format!(";{};", names.join(";"))).or_insert(0) += weight;
        }
        Self(stacks)
    }

    pub fn total(&self) -> i64 {
        self.0.values().sum()
    }

    /// Of the stacks that hold these runs of functions in order, as in `main;parse … lex`.
    pub fn under(&self, path: &str) -> i64 {
        let holds = |stack: &str| {
            let find = |rest: usize, run: &str| {
                Some(rest + stack[rest..].find(&format!(";{run};"))? + run.len() + 1)
            };
            path.split(" … ").try_fold(0, find).is_some()
        };
        self.0.iter().filter(|(stack, _)| holds(stack)).map(|(_, weight)| weight).sum()
    }

    #[track_caller]
    pub fn assert_share(&self, path: &str, percent: std::ops::RangeInclusive<f64>) {
        let share = 100.0 * self.under(path) as f64 / self.total() as f64;
        eprintln!("{path}: {share:.1}% of {}, for {percent:?}", self.total());
        let mut heaviest: Vec<_> = self.0.iter().map(|(stack, &weight)| (-weight, stack)).collect();
        heaviest.sort();
        let lines =
            heaviest.iter().take(15).map(|(weight, stack)| format!("\n{} {stack:.600}", -weight));
        assert!(percent.contains(&share), "{path} has {share:.1}%:{}", lines.collect::<String>());
    }

    #[track_caller]
    pub fn assert_mostly(&self, path: &str, percent: f64) {
        self.assert_share(path, percent..=100.0);
    }
}

/// By `samples`, with the time that gave no sample.
pub fn all_samples(profile: &Profile) -> Vec<(StackId, i64)> {
    profile.threads.iter().flat_map(|thread| all_weights(profile, thread, "samples")).collect()
}

/// Those that are not zero. By `samples`, only the samples that were really taken: a busy machine
/// adds time in interrupts, which says nothing of the stacks and names under test.
pub fn weights<'a>(
    profile: &'a Profile,
    thread: &'a Thread,
    metric: &str,
) -> impl Iterator<Item = (StackId, i64)> + use<'a> {
    let is_time = metric != "samples";
    all_weights(profile, thread, metric)
        .filter(move |&(stack, _)| is_time || is_taken(profile, stack))
}

pub fn is_taken(profile: &Profile, stack: StackId) -> bool {
    const NO_STACK: [&str; 3] =
        ["[kernel, no stack]", "[kernel, switches and exits]", "[running, no stack]"];
    !NO_STACK.contains(&profile.frame_name(profile[stack].frame))
}

fn all_weights<'a>(
    profile: &Profile,
    thread: &'a Thread,
    metric: &str,
) -> impl Iterator<Item = (StackId, i64)> + use<'a> {
    let column = thread.samples.weights(profile.metric_named(metric).unwrap());
    let rows = thread.samples.stacks().iter().enumerate();
    rows.map(|(row, stack)| (stack, column.get(row))).filter(|&(_, weight)| weight != 0)
}

pub fn sample_count(profile: &Profile) -> usize {
    profile.threads.iter().map(|thread| weights(profile, thread, "samples").count()).sum()
}

pub fn category_percent(profile: &Profile, category: Category) -> usize {
    let classifier = Classifier::new(profile);
    let samples = profile.threads.iter().flat_map(|thread| weights(profile, thread, "samples"));
    let categories =
        samples.map(|(stack, _)| profile.categories.category(classifier.of_stack(stack)));
    100 * categories.filter(|&id| id == category.into()).count() / sample_count(profile)
}

pub fn warning_count(profile: &Profile, kind: &str) -> u64 {
    profile.warnings.iter().find(|warning| warning.kind == kind).map_or(0, |warning| warning.count)
}

pub fn thread_names(profile: &Profile) -> Vec<&str> {
    profile.listed_threads().into_iter().map(|id| profile[id].name.as_str()).collect()
}

pub fn marker_names(profile: &Profile) -> Vec<&str> {
    let markers = profile.threads.iter().flat_map(|thread| thread.markers.iter());
    markers.map(|marker| profile.frame_name(marker.frame)).collect()
}

/// Row by row.
pub fn slice_names(profile: &Profile, lane: Lane) -> Vec<&str> {
    let slices = profile.threads.iter().flat_map(|thread| thread.slices(lane));
    slices.map(|slice| profile.frame_name(profile[slice.stack].frame)).collect()
}

/// What must hold of every snapshot.
pub fn check_order(profile: &Profile) {
    let span = profile.meta.origin..=profile.meta.end.unwrap();
    for thread in &profile.threads {
        assert!(thread.samples.times().iter().is_sorted());
        assert!(thread.markers.iter().is_sorted_by_key(|marker| marker.time));
        assert!(thread.states.iter().flat_map(|slice| [slice.start, slice.end]).is_sorted());
        for row in thread.lanes.iter().flatten() {
            assert!(row.iter().flat_map(|slice| [slice.start, slice.end]).is_sorted());
        }
        for time in thread.samples.times().iter() {
            assert!(span.contains(&time));
            assert!(
                !profile.paused.iter().any(|paused| paused.contains(&time)),
                "sampled while paused"
            );
        }
    }
}

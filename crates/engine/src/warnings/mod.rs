//! A profile's warnings, each with how much of the profile it touches.
//!
//! A profile only counts the trouble met while it was made. Shares are measured here, from its
//! stacks and by its default metric, so they follow a ring, a selection and names that come late.

mod gaps;
mod runtimes;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use flamewatch_profile::*;
use flamewatch_protocol::{LibraryShare, WarningInfo};

use self::gaps::{Gaps, StackGaps};
use self::runtimes::RUNTIMES;

/// A runtime is named once it has more than this share.
const RUNTIME_SHARE: f64 = 0.05;
const LIBRARIES_LISTED: usize = 5;
const UNNAMED_FRAMES: &str = "unnamed_frames";
const WITHOUT_BINARY: [&str; 2] = ["missing_binaries", "unreadable_binaries"];

/// Those with no share come first, and then the largest.
pub fn warnings(profile: &Profile) -> Vec<WarningInfo> {
    Cache::default().warnings(profile)
}

/// For the snapshots of one revision.
#[derive(Default)]
pub(crate) struct Cache(StackGaps);

/// The weight of a profile's stacks, by process and by what they lack.
struct Weights<'a> {
    profile: &'a Profile,
    processes: Vec<Vec<(Gaps, i64)>>,
    total: i64,
}

impl Cache {
    pub fn warnings(&mut self, profile: &Profile) -> Vec<WarningInfo> {
        self.0.update(profile);
        let weights = Weights::new(profile, &self.0);
        // Older recordings counted their unnamed frames, which may have been named since.
        let counted = profile.warnings.iter().filter(|warning| warning.kind != UNNAMED_FRAMES);
        let mut all: Vec<WarningInfo> = counted.map(|warning| weights.measure(warning)).collect();
        all.extend(weights.unnamed_frames());
        all.extend(weights.minified_scripts());
        weights.add_runtimes(&mut all);
        let rank = |warning: &WarningInfo| warning.share.unwrap_or(f64::INFINITY);
        all.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        all
    }
}

impl<'a> Weights<'a> {
    fn new(profile: &'a Profile, gaps: &StackGaps) -> Self {
        let (metric, mut total) = (profile.meta.default_metric, 0i64);
        let mut sums = BTreeMap::<(ProcessId, u32), i64>::new();
        let is_weighed = !gaps.of_stack.is_empty()
            && profile
                .metrics
                .get(metric.index())
                .is_some_and(|it| it.source == MetricSource::Samples);
        let (mut of_thread, mut seen) = (vec![0i64; gaps.distinct.len()], Vec::new());
        for (id, thread) in profile.threads.iter().enumerate().filter(|_| is_weighed) {
            profile.each_weight(metric, ThreadId::new(id), None, |stack, weight| {
                let position = gaps.of_stack[stack.index()];
                let sum = &mut of_thread[position as usize];
                if *sum == 0 && weight != 0 {
                    seen.push(position);
                }
                *sum = sum.saturating_add(weight.saturating_abs());
            });
            for position in seen.drain(..) {
                let weight = std::mem::take(&mut of_thread[position as usize]);
                let sum = sums.entry((thread.process, position)).or_default();
                (*sum, total) = (sum.saturating_add(weight), total.saturating_add(weight));
            }
        }
        let mut processes = vec![Vec::new(); profile.processes.len()];
        for ((process, position), weight) in sums {
            processes[process.index()].push((gaps.distinct[position as usize], weight));
        }
        Self { profile, processes, total }
    }

    fn measure(&self, Warning { kind, count, message }: &Warning) -> WarningInfo {
        let (share, libraries) = match kind.as_str() {
            "truncated_stacks" => {
                (Some(self.share(|it| it.is_truncated)), self.libraries(|it| it.truncated_in))
            }
            kind if WITHOUT_BINARY.contains(&kind) => (
                Some(self.share(|it| it.without_binary.is_some())),
                self.libraries(|it| it.without_binary),
            ),
            "hidden_kernel_callers" => {
                (Some(self.share(|it| it.has_hidden_kernel_callers)), vec![])
            }
            "missing_kernel_symbols" => {
                (Some(self.share(|it| it.ends_in_unnamed_kernel_code)), vec![])
            }
            "lost_samples" => (self.share_lost(*count), vec![]),
            _ => (None, vec![]),
        };
        let (kind, message) = (kind.clone(), message.clone());
        WarningInfo { kind, count: *count, message, share, runtime: None, libraries }
    }

    fn unnamed_frames(&self) -> Option<WarningInfo> {
        let profile = self.profile;
        let has_other = profile.warnings.iter().any(|it| WITHOUT_BINARY.contains(&&*it.kind));
        let library =
            |it: &Gaps| it.unnamed.filter(|_| !has_other || it.unnamed != it.without_binary);
        let share = self.share(|it| library(it).is_some());
        let is_unnamed = |it: &&Function| it.unnamed && it.kind == FunctionKind::Native;
        (share >= WarningInfo::MINOR_SHARE).then(|| WarningInfo {
            kind: UNNAMED_FRAMES.into(),
            count: profile.functions.iter().filter(is_unnamed).count() as u64,
            message: "Functions with no symbol are shown by library and offset. Install the debug \
                      symbols, name their folder with --symbol-dir, or fetch them with --debuginfod."
                .into(),
            share: Some(share),
            runtime: None,
            libraries: self.libraries(library),
        })
    }

    fn minified_scripts(&self) -> Option<WarningInfo> {
        let mut sums = BTreeMap::<&str, f64>::new();
        for (gaps, weight) in self.processes.iter().flatten() {
            if let Some(file) = gaps.minified {
                *sums.entry(&self.profile[file]).or_default() += *weight as f64;
            }
        }
        let share = self.part(sums.values().sum());
        let (heaviest, _) = sums.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let name = heaviest.split('?').next()?.rsplit(['/', '\\']).next()?;
        let others = if sums.len() > 1 { " and other scripts" } else { "" };
        (share > RUNTIME_SHARE).then(|| WarningInfo {
            kind: "minified_scripts".into(),
            count: sums.len() as u64,
            message: format!(
                "The functions of {name}{others} have minified names. For the original ones, build \
                 with source maps, and give their folder with --source-dir."
            ),
            share: Some(share),
            ..WarningInfo::default()
        })
    }

    fn add_runtimes(&self, all: &mut Vec<WarningInfo>) {
        // For each runtime, its processes and their unnamed weight.
        let mut found = [(0u64, 0.0); RUNTIMES.len()];
        for (runtime, weight) in self.processes.iter().filter_map(|it| unnamed_runtime(it)) {
            found[runtime] = (found[runtime].0 + 1, found[runtime].1 + weight);
        }
        for (runtime, (count, weight)) in RUNTIMES.iter().zip(found) {
            let (share, name) = (self.part(weight), runtime.name);
            if share <= RUNTIME_SHARE {
                continue;
            }
            match all.iter_mut().find(|it| runtime.causes.contains(&&*it.kind)) {
                Some(cause) => (cause.share, cause.runtime) = (Some(share), Some(name.into())),
                None => all.push(WarningInfo {
                    kind: "unnamed_runtime".into(),
                    count,
                    message: format!("{name} functions have no names. {}", runtime.cure),
                    share: Some(share),
                    runtime: Some(name.into()),
                    libraries: Vec::new(),
                }),
            }
        }
    }

    fn part(&self, weight: f64) -> f64 {
        weight / self.total.max(1) as f64
    }

    fn share(&self, counts: impl Fn(&Gaps) -> bool) -> f64 {
        self.part(self.processes.iter().map(|process| weight_of(process, &counts)).sum())
    }

    fn share_lost(&self, lost: u64) -> Option<f64> {
        let (profile, mut kept) = (self.profile, 0.0);
        let metric = profile.metric_named(Metric::SAMPLES)?;
        for thread in (0..profile.threads.len()).map(ThreadId::new) {
            profile.each_weight(metric, thread, None, |_, weight| kept += weight.max(0) as f64);
        }
        Some(lost as f64 / (lost as f64 + kept * profile[metric].value(1)).max(1.0))
    }

    fn libraries(&self, library: impl Fn(&Gaps) -> Option<LibraryId>) -> Vec<LibraryShare> {
        let mut sums = BTreeMap::<(&str, &str), i64>::new();
        for (gaps, weight) in self.processes.iter().flatten() {
            if let Some(Library { name, build_id, .. }) = library(gaps).map(|id| &self.profile[id])
            {
                let sum = sums.entry((name, build_id)).or_default();
                *sum = sum.saturating_add(*weight);
            }
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|&(_, weight)| Reverse(weight));
        let shares = sums.into_iter().map(|((name, build_id), weight)| LibraryShare {
            name: name.into(),
            build_id: build_id.into(),
            share: self.part(weight as f64),
        });
        shares.filter(|it| it.share >= WarningInfo::MINOR_SHARE).take(LIBRARIES_LISTED).collect()
    }
}

/// The runtime that has the most weight without names in one process, and that weight.
fn unnamed_runtime(process: &[(Gaps, i64)]) -> Option<(usize, f64)> {
    let present = process.iter().fold(0, |bits, (gaps, _)| bits | gaps.runtimes);
    let generator = (present.trailing_zeros() as usize).min(RUNTIMES.len() - 1);
    // An interpreter whose functions have names still starts and ends outside of them.
    let has_names = process.iter().any(|(gaps, _)| gaps.has_named_script);
    let weights = RUNTIMES.iter().enumerate().map(|(bit, runtime)| {
        let runs_its_code = |gaps: &Gaps| {
            let frames = match (runtime.is_interpreter, has_names) {
                (true, false) => gaps.runtimes,
                _ => gaps.interpreting,
            };
            frames >> bit & 1 == 1 || bit == generator && gaps.has_unnamed_generated_code
        };
        (bit, weight_of(process, &|gaps| !gaps.has_named_script && runs_its_code(gaps)))
    });
    weights.filter(|&(_, weight)| weight > 0.0).reduce(|a, b| if b.1 > a.1 { b } else { a })
}

fn weight_of(process: &[(Gaps, i64)], counts: &impl Fn(&Gaps) -> bool) -> f64 {
    process
        .iter()
        .filter(|(gaps, _)| counts(gaps))
        .fold(0.0, |sum, &(_, weight)| sum + weight as f64)
}

//! Finds what stands out in a profile. Each kind of finding is one file, and one row of [`KINDS`].

mod category_share;
mod contended_lock;
mod deadlock;
pub(crate) mod evidence;
mod hot_function;
mod kernel_time;
mod load;
mod memory_growth;
mod missing_data;
mod mostly_waiting;
pub(crate) mod sites;
mod spike;
mod straggler;
mod waiting_for_cpu;

use flamewatch_profile::{Classifier, FoldRules};
use flamewatch_protocol::{Finding, FindingView, Findings, WarningInfo};

use crate::scope::Scope;
use evidence::Evidence;

const MOST: usize = 5;

const KINDS: &[fn(&Evidence) -> Option<Found>] = &[
    // Each says more exactly than the next why threads wait.
    |evidence| {
        [deadlock::find, contended_lock::find, mostly_waiting::find]
            .iter()
            .find_map(|it| it(evidence))
    },
    straggler::find,
    spike::find,
    memory_growth::find,
    kernel_time::find,
    category_share::allocation,
    category_share::garbage_collection,
    category_share::compilation,
    category_share::locking,
    waiting_for_cpu::find,
    missing_data::find,
];

struct Found {
    kind: &'static str,
    /// Roughly the share of the run that it explains. Past 1, it explains why the rest matters less.
    importance: f64,
    text: String,
    subject: String,
    view: FindingView,
}

/// `weights` are the scope's, by stack.
pub fn findings(
    scope: &Scope,
    classifier: &Classifier,
    rules: &FoldRules,
    warnings: &[WarningInfo],
    weights: &[i64],
) -> Findings {
    let evidence = Evidence::new(scope, classifier, rules, warnings, weights);
    let by_importance = |a: &Found, b: &Found| b.importance.total_cmp(&a.importance);
    let kinds = KINDS.iter().take_while(|_| !scope.is_cancelled());
    let mut all: Vec<Found> = kinds.filter_map(|find| find(&evidence)).collect();
    all.sort_by(by_importance);
    // The hottest function always has a place.
    all.truncate(MOST - 1);
    all.extend(hot_function::find(&evidence));
    all.sort_by(by_importance);
    let finding = |Found { kind, text, subject, view, .. }| Finding {
        kind: kind.into(),
        text,
        subject,
        view,
    };
    Findings { findings: all.into_iter().map(finding).collect() }
}

/// In whole percent, since a share is an estimate from samples.
fn percent(share: f64) -> String {
    match 100.0 * share {
        ..0.95 => "under 1%".into(),
        percent => format!("{percent:.0}%"),
    }
}

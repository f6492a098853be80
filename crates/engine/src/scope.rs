//! A query's filter, resolved against a profile.

use flamewatch_profile::{CategoryId, MetricId, PairId, Profile, ThreadId};
use flamewatch_protocol::Filter;

use crate::search::Search;

/// A filter may come from an old link, so what it names and the profile lacks is ignored.
pub struct Scope<'a> {
    pub profile: &'a Profile,
    pub filter: &'a Filter,
    pub search: &'a Search,
    pub threads: Vec<ThreadId>,
    /// `None` only while a profile has no metric at all.
    pub metric: Option<MetricId>,
    hidden: Vec<bool>,
}

impl<'a> Scope<'a> {
    pub fn new(profile: &'a Profile, filter: &'a Filter, search: &'a Search) -> Self {
        let mut threads: Vec<ThreadId> = filter.threads.iter().map(|&id| ThreadId(id)).collect();
        threads.retain(|id| id.index() < profile.threads.len());
        threads.sort_unstable();
        threads.dedup();
        if threads.is_empty() {
            let all = (0..profile.threads.len()).map(ThreadId::new);
            threads.extend(all.filter(|&id| filter.show_idle || !profile[id].per_cpu));
        }
        let mut hidden = vec![false; profile.categories.count()];
        for &category in &filter.hidden_categories {
            if let Some(flag) = hidden.get_mut(usize::from(category)) {
                *flag = true;
            }
        }
        let metric = profile.metric_named(&filter.metric).or_else(|| default_metric(profile));
        Self { profile, filter, search, threads, metric, hidden }
    }

    pub fn category(&self, pair: PairId) -> CategoryId {
        self.profile.categories.category(pair)
    }

    pub fn hides(&self, category: CategoryId) -> bool {
        self.hidden[usize::from(category.0)]
    }

    pub fn hides_as_idle(&self, category: CategoryId) -> bool {
        !self.filter.show_idle && self.profile.categories.is_idle(category)
    }

    /// A stored weight, in the metric's unit.
    pub fn value(&self, weight: i64) -> f64 {
        self.metric.map_or(0.0, |metric| self.profile[metric].value(weight))
    }
}

pub fn default_metric(profile: &Profile) -> Option<MetricId> {
    Some(profile.meta.default_metric).filter(|metric| metric.index() < profile.metrics.len())
}

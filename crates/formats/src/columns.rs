//! A profile with no time axis and no threads, from rows that have a value in each of some columns.

use flamewatch_profile::{Builder, MetricId, Profile, StackId, TagsId, ThreadId};

use crate::limits;
use crate::error::{ImportError, Result};

pub(crate) struct Columns {
    thread: ThreadId,
    /// By column.
    metrics: Vec<MetricId>,
    weights: Vec<(MetricId, i64)>,
}

impl Columns {
    pub fn new(builder: &mut Builder) -> Self {
        let process = builder.add_process(None, "");
        let thread = builder.add_thread(process, None, "All stacks");
        Self { thread, metrics: Vec::new(), weights: Vec::new() }
    }

    /// A name that is taken gets a number.
    pub fn add_column(&mut self, builder: &mut Builder, name: &str, unit: &str) -> MetricId {
        let numbered = (2..).map(|number| format!("{name} {number}"));
        let mut names = std::iter::once(name.to_owned()).chain(numbered);
        let free = names.find(|name| builder.profile().metric_named(name).is_none());
        let metric = builder.metric(&free.unwrap_or_default(), unit);
        self.metrics.push(metric);
        metric
    }

    pub fn add_row(
        &mut self,
        builder: &mut Builder,
        stack: StackId,
        tags: TagsId,
        values: impl IntoIterator<Item = i128>,
    ) -> Result<()> {
        self.weights.clear();
        for (&metric, value) in self.metrics.iter().zip(values).filter(|&(_, value)| value != 0) {
            let metric = if value < 0 { negative_metric(builder, metric) } else { metric };
            limits::WEIGHT.check(value.abs())?;
            self.weights.push((metric, value.abs() as i64));
        }
        builder.thread(self.thread).samples.push(0, stack, &self.weights, tags);
        Ok(())
    }

    pub fn finish(self, builder: Builder, nothing: &'static str) -> Result<Profile> {
        if builder.profile()[self.thread].samples.is_empty() {
            return Err(ImportError::NoData { what: nothing });
        }
        Ok(builder.finish())
    }
}

/// A box cannot have a negative width, so what was freed or saved is a metric of its own.
#[cold]
fn negative_metric(builder: &mut Builder, metric: MetricId) -> MetricId {
    let positive = builder.profile()[metric].clone();
    let name = format!("{} (negative)", positive.name);
    builder.warn("negative_values", 1, || {
        format!("Values below zero are kept apart, in metrics such as {name:?}.")
    });
    let negative = builder.metric(&name, &positive.unit);
    builder.widen_metric(negative, positive.decimals);
    negative
}

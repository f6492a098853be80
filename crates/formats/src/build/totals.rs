//! Builds a profile from a file that has only a total for each stack: no times and no threads.

use flamewatch_profile::{Builder, MetricId, Profile, StackId, TagsId, ThreadId};

use crate::build::cut_off::keep_if_cut_off;
use crate::error::{ImportError, Result};
use crate::limits;

pub(crate) const COUNT: &str = "count";
pub(crate) const OBJECTS: &str = "objects";

pub(crate) struct Totals {
    pub builder: Builder,
    thread: ThreadId,
    /// For a file that declares its own metrics.
    columns: Vec<MetricId>,
    row: Vec<(MetricId, i64)>,
}

impl Totals {
    pub fn new(format: &str) -> Self {
        let mut builder = Builder::new(format, false);
        let process = builder.add_process(None, "");
        let thread = builder.add_thread(process, None, "All stacks");
        Self { builder, thread, columns: Vec::new(), row: Vec::new() }
    }

    /// A stack that weighs nothing by any metric gets no row.
    pub fn add(&mut self, stack: StackId, weights: &[(MetricId, i64)]) {
        if weights.iter().any(|&(_, weight)| weight != 0) {
            self.builder.thread(self.thread).samples.push(0, stack, weights, TagsId::NONE);
        }
    }

    /// A name that is taken gets a number.
    pub fn add_column(&mut self, name: &str, unit: &str) -> MetricId {
        let numbered = (2..).map(|number| format!("{name} {number}"));
        let mut names = std::iter::once(name.to_owned()).chain(numbered);
        let free = names.find(|name| self.builder.profile().metric_named(name).is_none());
        let metric = self.builder.metric(&free.unwrap_or_default(), unit);
        self.columns.push(metric);
        metric
    }

    /// With a value for each column.
    pub fn add_row(
        &mut self,
        stack: StackId,
        tags: TagsId,
        values: impl IntoIterator<Item = i128>,
    ) -> Result<()> {
        let Self { builder, thread, columns, row } = self;
        row.clear();
        for (&metric, value) in columns.iter().zip(values).filter(|&(_, value)| value != 0) {
            let metric = if value < 0 { negative_metric(builder, metric) } else { metric };
            limits::WEIGHT.check(value.abs())?;
            row.push((metric, value.abs() as i64));
        }
        builder.thread(*thread).samples.push(0, stack, row, tags);
        Ok(())
    }

    pub fn finish(self, reading: Result<()>, nothing: &'static str) -> Result<Profile> {
        finish(self.builder, reading, nothing)
    }
}

/// `reading` is how reading ended, and `nothing` says what a file with no weight lacks.
pub(crate) fn finish(
    mut builder: Builder,
    reading: Result<()>,
    nothing: &'static str,
) -> Result<Profile> {
    let has_data = builder.profile().threads.iter().any(|thread| !thread.is_empty());
    keep_if_cut_off(&mut builder, reading, has_data)?;
    if has_data { Ok(builder.finish()) } else { Err(ImportError::NoData { what: nothing }) }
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

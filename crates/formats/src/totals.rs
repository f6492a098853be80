//! Builds a profile from a file that has only a total for each stack: no times and no threads.

use flamewatch_profile::{Builder, MetricId, Profile, StackId, TagsId, ThreadId};

use crate::error::{ImportError, Result};
use crate::import::keep_if_cut_off;

pub(crate) const COUNT: &str = "count";
pub(crate) const OBJECTS: &str = "objects";

pub(crate) struct Totals {
    pub builder: Builder,
    thread: ThreadId,
}

impl Totals {
    pub fn new(format: &str) -> Self {
        let mut builder = Builder::new(format, false);
        let process = builder.add_process(None, "");
        Self { thread: builder.add_thread(process, None, "All stacks"), builder }
    }

    /// A stack that weighs nothing by any metric gets no row.
    pub fn add(&mut self, stack: StackId, weights: &[(MetricId, i64)]) {
        if weights.iter().any(|&(_, weight)| weight != 0) {
            self.builder.thread(self.thread).samples.push(0, stack, weights, TagsId::NONE);
        }
    }

    /// `reading` is how reading ended, and `nothing` says what a file with no weight lacks.
    pub fn finish(mut self, reading: Result<()>, nothing: &'static str) -> Result<Profile> {
        let has_data = !self.builder.profile()[self.thread].is_empty();
        keep_if_cut_off(&mut self.builder, reading, has_data)?;
        if has_data {
            Ok(self.builder.finish())
        } else {
            Err(ImportError::NoData { what: nothing })
        }
    }
}

//! Converts the stacks of each Gecko thread on another core, while the next thread is parsed.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};

use flamewatch_profile::{StackId, growth};
use serde_json::Value;

use super::Reader;
use super::file::{File, Lib, StringArray, Tables, Thread};
use super::stacks::{Categories, StackSource};
use crate::error::Result;

type Job = (Tables, Arc<Value>, Arc<[Lib]>);

pub(super) struct Early {
    jobs: SyncSender<Job>,
    count: usize,
}

/// What is still needed of a thread's tables.
#[derive(Default)]
pub(super) struct Converted {
    pub stacks: Vec<StackId>,
    pub strings: StringArray,
}

impl Early {
    /// Takes the thread's tables if they need nothing that `file` has yet to give.
    pub fn offer(&mut self, file: &File, thread: &mut Thread) -> Result<()> {
        let Tables { stacks, frames, strings, .. } = &thread.tables;
        let is_whole = stacks.has("frame") && frames.has("location") && !frames.has("func");
        let stands_alone = is_whole && !strings.is_empty() && thread.libs.is_empty();
        let Some(libs) = file.libs.clone().filter(|_| stands_alone && !file.meta.is_null()) else {
            return Ok(());
        };
        thread.early = Some(self.count);
        self.count += 1;
        let job = (std::mem::take(&mut thread.tables), file.meta.clone(), libs);
        // The other thread has passed a limit, which is what the import then ends with.
        Ok(self.jobs.send(job).map_err(|_| std::io::Error::from(std::io::ErrorKind::BrokenPipe))?)
    }
}

/// Runs `parse` here, and gives what was made of the tables that it offered.
pub(super) fn convert_beside(
    Reader { builder, frames, .. }: &mut Reader,
    parse: impl FnOnce(&mut Early),
) -> Result<Vec<Converted>> {
    let (jobs, waiting) = sync_channel::<Job>(1);
    let convert = |(tables, meta, libs): Job| {
        let (categories, strings) = (&Categories::new(builder, &meta), &tables.strings);
        let source =
            StackSource { tables: &tables, shared: &tables, strings, libs: &libs, categories };
        Converted { stacks: source.convert(builder, frames), strings: tables.strings }
    };
    let work = || waiting.into_iter().map(convert).collect();
    Ok(growth::on_another_thread(work, || parse(&mut Early { jobs, count: 0 }))?)
}

//! Resident memory, by the stack that first touched it.
//!
//! Some page faults are sampled. Now and then the kernel is asked which pages around them are
//! there, and the samples that are left in a region share its resident pages. A fixed weight for
//! each sample would count a buffer again each time that it is mapped at the same address.
//!
//! One fault brings in a whole huge page, so the samples in a run of those share the run.

use std::collections::BTreeMap;
use std::ops::Range;

use flamewatch_profile::{Builder, Holding, MetricId, ThreadId, Time};
use hashbrown::HashMap;

use super::{MemoryOptions, Site, SiteMut};
use crate::rows::Rows;
use crate::{Host, MILLISECOND};

pub const REGION_PAGES: u64 = 512;
/// How many pages on each side of a sampled huge page it can stand for.
pub const HUGE_REACH: u64 = 64 * REGION_PAGES;
const EARLIER: &str = "[resident before the recording]";
const NO_STACK: &str = "[resident, no stack]";
/// A sample stands for at most this many times its usual pages. The rest were not faulted in by it.
const MOST_PER_SAMPLE: u64 = 2;
/// These hold the cost of asking to a few percent of a CPU.
const REST_PER_REGION: Time = MILLISECOND / 4;
const REST_PER_PROCESS: Time = 2 * MILLISECOND;
/// The memory of a process that has ended is let go only if the recording goes on for this long.
const GRACE: Time = 500 * MILLISECOND;

/// What the kernel says of a process's memory.
#[derive(Clone, Debug, Default)]
pub struct Residency {
    pub pages: u64,
    /// For each region that was asked about, whether each page is there.
    pub regions: Vec<[bool; REGION_PAGES as usize]>,
    /// The runs of huge pages that lie around those regions.
    pub huge: Vec<Range<u64>>,
}

pub(super) struct Resident {
    metric: MetricId,
    period: u64,
    page_size: u64,
    /// By pid.
    spaces: HashMap<u32, Space>,
    /// The bytes in the rows of processes that have ended, and when they did.
    ended: Vec<(Time, Vec<(Site, i64)>)>,
    next_look: Time,
    is_first_look_late: bool,
}

#[derive(Default)]
struct Space {
    /// By a region's first page, the sampled pages in it, oldest first.
    regions: BTreeMap<u64, Vec<(u64, Site)>>,
    /// The bytes that the rows give each site.
    written: Vec<(Site, i64)>,
    /// Resident since before the recording. It can only fall.
    earlier_bytes: i64,
}

impl Resident {
    pub fn new(builder: &mut Builder, period: u32, options: MemoryOptions) -> Self {
        Self {
            metric: builder.memory_metric("resident", Holding::AtEnd),
            period: period.into(),
            page_size: options.page_size.into(),
            spaces: HashMap::new(),
            ended: Vec::new(),
            next_look: Time::MIN,
            is_first_look_late: options.starts_late,
        }
    }

    pub fn touch(&mut self, pid: u32, address: u64, site: Site) {
        let (page, space) = (address / self.page_size, self.spaces.entry(pid).or_default());
        let samples = space.regions.entry(page - page % REGION_PAGES).or_default();
        samples.retain(|&(known, _)| known != page);
        samples.push((page, site));
    }

    pub fn end_program(&mut self, pid: u32, now: Time) {
        self.ended.extend(self.spaces.remove(&pid).map(|space| (now, space.written)));
    }

    /// `processes` gives each pid with a live thread and its row.
    pub fn settle(
        &mut self,
        rows: &mut Rows,
        host: &dyn Host,
        processes: impl Iterator<Item = (u32, u32, ThreadId)>,
    ) {
        let now = rows.now();
        for (_, written) in self.ended.extract_if(.., |(ended, _)| *ended + GRACE < now) {
            write_changes(rows, self.metric, &written, HashMap::new());
        }
        if now < self.next_look {
            return;
        }
        self.next_look = now;
        let (is_late, page_size) = (self.is_first_look_late, self.page_size);
        for (pid, tid, thread) in processes {
            let space = self.spaces.entry(pid).or_default();
            let starts: Vec<u64> = space.regions.keys().copied().collect();
            self.next_look += REST_PER_PROCESS + REST_PER_REGION * starts.len() as Time;
            let Some(residency) = host.residency(tid, &starts) else { continue };
            let mut sums = space.share_out(&starts, &residency, self.period, page_size);
            let rest = ((residency.pages * page_size) as i64 - sums.values().sum::<i64>()).max(0);
            space.earlier_bytes = if is_late { rest } else { rest.min(space.earlier_bytes) };
            let mut unexplained = rest - space.earlier_bytes;
            for (site, pages) in space.huge_shares(&residency.huge, self.period) {
                let bytes = unexplained.min((pages * page_size) as i64);
                *sums.entry(site).or_default() += bytes;
                unexplained -= bytes;
            }
            let boxes = [(EARLIER, space.earlier_bytes), (NO_STACK, unexplained)];
            for (name, bytes) in boxes.into_iter().filter(|&(_, bytes)| bytes > 0) {
                sums.insert(Site::labelled(&mut rows.builder, thread, name), bytes);
            }
            space.written = write_changes(rows, self.metric, &space.written, sums);
            self.is_first_look_late = false;
        }
    }

    pub fn sites(&mut self) -> impl Iterator<Item = SiteMut<'_>> {
        let live = self.spaces.values_mut().flat_map(|space| {
            let sampled = space.regions.values_mut().flatten().map(|(_, site)| site);
            sampled.chain(space.written.iter_mut().map(|(site, _)| site))
        });
        let ended = self.ended.iter_mut().flat_map(|(_, written)| written);
        live.chain(ended.map(|(site, _)| site)).map(Site::ids)
    }
}

impl Space {
    /// Forgets the samples whose pages have gone, and gives the bytes of each site.
    fn share_out(
        &mut self,
        starts: &[u64],
        residency: &Residency,
        period: u64,
        page_size: u64,
    ) -> HashMap<Site, i64> {
        let mut sums: HashMap<Site, i64> = HashMap::new();
        for (start, is_there) in starts.iter().zip(&residency.regions) {
            let Some(samples) = self.regions.get_mut(start) else { continue };
            let pages = is_there.iter().filter(|&&is_there| is_there).count() as u64;
            samples.retain(|(page, _)| is_there[(page - start) as usize]);
            // Any more are mostly of pages that have been given back and touched again.
            let likely = pages.div_ceil(period) as usize;
            samples.drain(..samples.len().saturating_sub(likely));
            let share = (pages * page_size).checked_div(samples.len() as u64).unwrap_or(0);
            let bytes = share.min(MOST_PER_SAMPLE * period * page_size) as i64;
            samples.iter().for_each(|(_, site)| *sums.entry(*site).or_default() += bytes);
        }
        self.regions.retain(|_, samples| !samples.is_empty());
        // Pages that were only read can all be the kernel's one page of zeros.
        let excess = sums.values().sum::<i64>() as f64 / (residency.pages * page_size) as f64;
        if excess > 1.0 {
            sums.values_mut().for_each(|bytes| *bytes = (*bytes as f64 / excess) as i64);
        }
        sums
    }

    /// The further pages of the samples that brought in huge pages. A region with several samples
    /// was touched page by page, and made huge later.
    fn huge_shares(&self, runs: &[Range<u64>], period: u64) -> Vec<(Site, u64)> {
        let mut shares = Vec::new();
        for run in runs {
            let sampled = self.regions.range(run.clone()).map(|(_, samples)| samples);
            let (lone, others): (Vec<_>, Vec<_>) = sampled.partition(|samples| samples.len() == 1);
            let pages = (run.end - run.start).saturating_sub(others.len() as u64 * REGION_PAGES);
            let share = pages / lone.len().max(1) as u64;
            let further = share.saturating_sub(MOST_PER_SAMPLE * period);
            shares.extend(lone.iter().map(|samples| (samples[0].1, further)));
        }
        shares
    }
}

/// Adds a row for each site whose bytes differ, and gives what the rows then say.
fn write_changes(
    rows: &mut Rows,
    metric: MetricId,
    old: &[(Site, i64)],
    mut changes: HashMap<Site, i64>,
) -> Vec<(Site, i64)> {
    let (new, time) = (changes.iter().map(|(&site, &bytes)| (site, bytes)).collect(), rows.now());
    old.iter().for_each(|&(site, bytes)| *changes.entry(site).or_default() -= bytes);
    for (site, change) in changes.into_iter().filter(|&(_, change)| change != 0) {
        let samples = &mut rows.builder.thread(site.thread).samples;
        samples.push(time, site.stack, &[(metric, change)], site.tags);
        rows.extra_times.push(time);
    }
    new
}

//! `--slices`: how often the slices of each name ran, and how long they took.

use flamewatch_profile::{Profile, ThreadId, Time};
use flamewatch_protocol::format::duration;
use flamewatch_protocol::{MarkerColumn, MarkerRow, MarkerWindow, Markers, NameSummary, Query};
use serde::Serialize;

use super::{Context, Queries, unlisted};
use crate::failure::Failure;
use crate::selection::SelectionOptions;
use crate::terminal::document::{Block, Row, Table, quoted};
use crate::terminal::figures::{number, range_ms};

/// By total, longest first.
#[derive(Serialize)]
pub struct SliceNames(Vec<SliceName>);

#[derive(Serialize)]
struct SliceName {
    name: String,
    count: u32,
    total: Time,
    #[serde(rename = "self")]
    own: Time,
    median: Time,
    p95: Time,
    max: Time,
    slowest: Slowest,
}

#[derive(Serialize)]
struct Slowest {
    /// As `--range` takes it.
    range: String,
    thread: String,
    tid: Option<i64>,
    #[serde(skip)]
    range_ms: (f64, f64),
}

impl SliceNames {
    pub fn new(profile: &Profile, selection: &SelectionOptions) -> Result<Self, Failure> {
        let (profile, filter) = selection.as_filter(profile)?;
        let (mut part, mut rows) = (Queries::new(&profile, filter), Vec::new());
        // An answer holds no more than a screen's rows.
        loop {
            let window = MarkerWindow {
                by_name: true,
                sort: MarkerColumn::Duration,
                descending: true,
                rows: rows.len() as u32..u32::MAX,
                ..MarkerWindow::default()
            };
            let page: Markers = part.ask(|filter| Query::Markers { filter, window });
            let known = rows.len();
            rows.extend(page.rows.into_iter().skip(known.saturating_sub(page.first_row as usize)));
            if rows.len() == known || rows.len() >= page.row_count as usize {
                break;
            }
        }
        let slice_name = |MarkerRow { event: slowest, summary }| {
            let NameSummary { count, total, self_time: own, median, p95, max } = summary?;
            // An instant marker is in no row.
            slowest.event.row?;
            let (from, to) = range_ms(&slowest.time, profile.meta.origin);
            let (name, tid) = (slowest.name, profile[ThreadId(slowest.event.thread)].tid);
            let (range, range_ms) = (format!("{from}..{to}"), (from, to));
            let slowest = Slowest { range, thread: slowest.thread, tid, range_ms };
            Some(SliceName { name, count, total, own, median, p95, max, slowest })
        };
        Ok(Self(rows.into_iter().filter_map(slice_name).collect()))
    }

    pub fn blocks(&self, context: &Context) -> Vec<Block> {
        if self.0.is_empty() {
            let cure = "Traces have them, and so do recordings with labels or --time-calls.";
            return vec![Block::Gap, Block::Text(format!("This selection has no slices. {cure}"))];
        }
        let row = |slice: &SliceName| {
            let times = [slice.total, slice.own, slice.median, slice.p95, slice.max];
            let mut figures = vec![number(slice.count.into())];
            figures.extend(times.map(|time| duration(time as f64)));
            figures.push(slice.slowest.range.clone());
            Row::new(figures, &slice.name)
        };
        let most = context.options.most_listed();
        let headings = ["Count", "Total", "Self", "Median", "p95", "Max", "Its --range", "Slice"];
        let table = Table::of_names(&headings, self.0.iter().take(most).map(row));
        let more = unlisted(self.0.len(), most, "name");
        let example = self.0[0].look_into_slowest(context);
        let histogram = self.0[0].look_into_tail(context).into_iter().flatten();
        let table = [Block::Gap, Block::Table(table)];
        table.into_iter().chain(more).chain(example).chain(histogram).collect()
    }
}

impl SliceName {
    /// Only for many slices, of which some are much slower than most.
    fn look_into_tail(&self, context: &Context) -> Option<[Block; 3]> {
        let selection = &context.options.selection;
        let has_tail = self.count >= 20 && self.max / 2 > self.median;
        (has_tail && !selection.is_within_slices()).then(|| {
            let text = format!("For a histogram of the durations of {}:", quoted(&self.name));
            let command = context.command(&selection.within(&self.name), &["--slices".into()]);
            [Block::Gap, Block::Text(text), command]
        })
    }

    fn look_into_slowest(&self, context: &Context) -> [Block; 3] {
        let Slowest { thread, tid, range_ms: (from, to), .. } = &self.slowest;
        let mut selection = context.options.selection.clone();
        selection.threads = vec![tid.map_or(thread.clone(), |tid| tid.to_string())];
        selection.range = Some((Some(*from), Some(*to)));
        let text = format!("What ran during the slowest {}:", quoted(&self.name));
        [Block::Gap, Block::Text(text), context.command(&selection, &["--tree".into()])]
    }
}

//! Under `--transform within=NAME`: a histogram of those slices' durations, and with
//! `--slower-than`, where a slow one spends more than a usual one.

use std::sync::Arc;

use flamewatch_engine::Engine;
use flamewatch_profile::{Profile, Time};
use flamewatch_protocol::format::duration;
use flamewatch_protocol::*;
use serde::Serialize;

use super::{Context, Queries, ReportOptions, answer_of};
use crate::failure::Failure;
use crate::selection::{SelectionOptions, nanoseconds};
use crate::terminal::document::{Block, Row, Table, quoted};
use crate::terminal::figures::{amount, counted, number};

const LONGEST_BAR: f64 = 30.0;
/// A function is listed if it explains this much of the difference.
const LEAST_SHARE: f64 = 0.02;
const MOST_FUNCTIONS: usize = 12;

#[derive(Serialize)]
pub struct SliceDurations {
    name: String,
    #[serde(flatten)]
    all: Durations,
    #[serde(skip_serializing_if = "Option::is_none")]
    slow: Option<Slow>,
}

/// Weights are means for one slice.
#[derive(Serialize)]
struct Slow {
    above: Time,
    count: u32,
    unit: String,
    /// In the order of a call tree, of which only the branches that grew are left.
    functions: Vec<Growth>,
}

#[derive(Serialize)]
struct Growth {
    name: String,
    depth: usize,
    usual: f64,
    slow: f64,
}

impl SliceDurations {
    /// `None` unless the options ask for it.
    pub fn new(profile: &Profile, options: &ReportOptions) -> Result<Option<Self>, Failure> {
        let selection = &options.selection;
        if !selection.is_within_slices() || !options.slices && selection.slower_than.is_none() {
            return Ok(None);
        }
        let (profile, filter) = selection.as_filter(profile)?;
        let Some(name) = filter.transforms.iter().rev().find_map(Transform::slice_name).cloned()
        else {
            return Ok(None);
        };
        let mut part = Queries::new(&profile, filter.clone());
        let all: Durations = part.ask(|filter| Query::Durations { filter, name: name.clone() });
        let slow = selection
            .slower_than
            .map(|ms| Slow::new(profile, filter, nanoseconds(ms), all.selected.unwrap_or(0)));
        Ok(Some(Self { name, all, slow }))
    }

    pub fn blocks(&self, context: &Context) -> Vec<Block> {
        let Durations { count, median, p95, p99, max, .. } = self.all;
        if count == 0 {
            return Vec::new();
        }
        let [median, p95, p99, max] = [median, p95, p99, max].map(|time| duration(time as f64));
        let (name, times) = (quoted(&self.name), counted(count.into(), "time"));
        let summary =
            format!("{name} ran {times}: median {median}, p95 {p95}, p99 {p99}, max {max}.");
        let mut blocks = vec![Block::Gap, Block::Text(summary)];
        if context.options.slices {
            blocks.extend([Block::Gap, Block::Table(self.histogram())]);
        }
        match (&self.slow, self.all.tail()) {
            (Some(slow), _) => blocks.extend(slow.blocks(count)),
            (None, Some(limit)) => {
                let mut slower = SelectionOptions::clone(&context.options.selection);
                slower.slower_than = Some(limit as f64 / 1e6);
                let (count, limit) = (self.all.slower_than(limit), duration(limit as f64));
                let text = format!("To see why {} took over {limit}:", number(count.into()));
                blocks.extend([Block::Gap, Block::Text(text), context.command(&slower, &[])]);
            }
            (None, None) => {}
        }
        blocks
    }

    /// A run of empty bins is one row.
    fn histogram(&self) -> Table {
        let most = self.all.bins.iter().map(|bin| bin.count).max().unwrap_or(1);
        let row = |bins: &[DurationBin]| {
            let (first, last) = (bins[0], bins[bins.len() - 1]);
            let bar = (LONGEST_BAR * f64::from(first.count) / f64::from(most)).ceil();
            let [above, up_to] = [first.above.max(0), last.up_to].map(|it| duration(it as f64));
            Row::new([above, up_to, number(first.count.into())], &"█".repeat(bar as usize))
        };
        let rows = self.all.bins.chunk_by(|a, b| a.count == 0 && b.count == 0).map(row);
        Table::of_names(&["Over", "Up to", "Count", ""], rows)
    }
}

impl Slow {
    fn new(profile: Profile, filter: Filter, above: Time, count: u32) -> Self {
        let (profile, mut engine) = (Arc::new(profile), Engine::default());
        let compare =
            Comparison { before: vec![0], with_faster_slices: true, ..Comparison::default() };
        let filter = Filter { compare: Some(compare), unfolded: false, ..filter };
        let mut ask = |query| engine.answer_among(0, |_| Some(profile.clone()), &query).ok();
        let verdict: Verdict =
            ask(Query::Verdict { filter: filter.clone() }).map(answer_of).unwrap_or_default();
        let window = HeaviestWindow { rows: 1000, depth: u32::MAX };
        let heaviest = ask(Query::Heaviest { filter, shape: Shape::default(), window });
        let tree = heaviest
            .filter(|_| verdict.refusal.is_none())
            .map(answer_of::<Heaviest>)
            .map(|it| it.tree);
        let Tree { rows, changes, .. } = tree.unwrap_or_default();
        let (mut functions, mut hidden_below) = (Vec::new(), usize::MAX);
        for (row, Changes { total, .. }) in rows.into_iter().zip(changes) {
            let depth = row.depth as usize;
            if depth > hidden_below {
                continue;
            }
            let has_grown = total.amount() > LEAST_SHARE * verdict.total.amount().max(0.0);
            hidden_below = if has_grown { usize::MAX } else { depth };
            let (name, usual, slow) = (row.label.name, total.before, total.after);
            functions.extend(has_grown.then_some(Growth { name, depth, usual, slow }));
        }
        Self { above, count, unit: verdict.unit, functions }
    }

    fn blocks(&self, all: u32) -> Vec<Block> {
        let (limit, count) = (duration(self.above as f64), number(self.count.into()));
        let text = match self.count {
            0 => return vec![Block::Text(format!("None took over {limit}. Lower --slower-than."))],
            slow if slow == all => return vec![Block::Text(format!("All took over {limit}."))],
            _ if self.functions.is_empty() => {
                return vec![Block::Text(format!("{count} took over {limit}."))];
            }
            _ => format!(
                "{count} took over {limit}. Where one of those spends more than one of the rest:"
            ),
        };
        // The callers that all of them share say nothing.
        let deeper = |place: usize| self.functions[place + 1..].iter().all(|it| it.depth > place);
        let trunk = (0..self.functions.len()).take_while(|&it| deeper(it)).count();
        let first =
            self.functions.len().saturating_sub(MOST_FUNCTIONS).min(trunk.saturating_sub(1));
        let row = |&Growth { ref name, depth, usual, slow }: &Growth| {
            let [more, slow, usual] = [slow - usual, slow, usual]
                .map(|it| amount((it * 100.0).round() / 100.0, &self.unit));
            let branches = " ".repeat(depth.saturating_sub(first));
            Row { branches, ..Row::new([format!("+{more}"), slow, usual], name) }
        };
        let table = Table::of_names(
            &["More", "Slow", "Usual", "Function"],
            self.functions[first..].iter().map(row),
        );
        vec![Block::Text(text), Block::Gap, Block::Table(table)]
    }
}

//! `diff --function`: one function's callers, callees and lines, before and after.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

use flamewatch_engine::names::Names;
use flamewatch_engine::saving::only_found;
use flamewatch_profile::{FunctionId, Profile};
use flamewatch_protocol::*;
use serde::Serialize;

use super::json::Figures;
use super::table::{HEADINGS, of_changes};
use super::views::{Compared, Weights};
use super::wording::Outcome;
use crate::failure::Failure;
use crate::report::function::{Identity, neighbours_query};
use crate::report::source::{CodeAccess, SourceFile};
use crate::report::{CallViews, Queries, unlisted};
use crate::selection::{DEFAULT_TOP, SelectionOptions};
use crate::terminal::document::{Block, Row, Tone, quoted};

#[derive(Serialize)]
pub struct Function {
    #[serde(flatten)]
    identity: Identity,
    #[serde(flatten)]
    weights: Weights,
    callers: Vec<Neighbour>,
    callees: Vec<Neighbour>,
    lines: Vec<Line>,
    #[serde(skip)]
    file: Option<SourceFile>,
}

#[derive(Serialize)]
struct Neighbour {
    #[serde(flatten)]
    identity: Identity,
    #[serde(flatten)]
    figures: Figures,
}

/// Its total weight, as the mean of each side's runs.
#[derive(Serialize)]
struct Line {
    file: Option<String>,
    line: u32,
    before: f64,
    after: f64,
    change: f64,
}

/// A run, and those of its functions that match the chosen one.
struct Run {
    profile: Arc<Profile>,
    /// 0 before, and 1 after.
    side: usize,
    functions: Vec<FunctionId>,
}

/// A transform leaves no lines in a selected run, so they come from the whole one.
pub struct Sources<'a> {
    /// In the order of the compared runs.
    pub whole: &'a [Profile],
    pub selection: &'a SelectionOptions,
    pub code: &'a CodeAccess<'a>,
}

impl Function {
    pub fn new(
        compared: &mut Compared,
        name: &str,
        outcome: &Outcome,
        sources: &Sources,
    ) -> Result<Self, Failure> {
        let id = Names::of_functions(compared.functions()).find_one(name)?.functions[0];
        let of_run = |(place, run): (usize, &Arc<Profile>)| Run {
            profile: run.clone(),
            side: usize::from(place < compared.runs_after),
            functions: compared.engine.matched_functions(place, id),
        };
        let runs: Vec<Run> = compared.runs.iter().enumerate().map(of_run).collect();
        thread::scope(|scope| {
            let lines = scope.spawn(|| lines(&runs, outcome, sources));
            let without_lines = Self::without_lines(compared, id, name, outcome)?;
            let (file, lines) = lines.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            Ok(Self { file, lines, ..without_lines })
        })
    }

    fn without_lines(
        compared: &mut Compared,
        id: FunctionId,
        name: &str,
        outcome: &Outcome,
    ) -> Result<Self, Failure> {
        let unfolded = |filter| Filter { unfolded: true, ..filter };
        let (key, kind) = (NodeKey::Function(id.0), compared.functions()[id].kind);
        let mut focused = |are_callers| {
            compared
                .ask::<Heaviest>(|it| neighbours_query(it, id, kind, are_callers))
                .map(|it| it.tree)
        };
        let (callers, callees) = (focused(true)?, focused(false)?);
        // At the top of the inverted tree, a function has its self weight from all its calls.
        let (shape, path) = (Shape { inverted: true, ..Shape::default() }, vec![key]);
        let leaf: NodeDetails =
            compared.ask(|it| Query::Node { filter: unfolded(it), shape, path })?;
        // Among its callers, its total is not held to a cutoff for all the functions below it.
        let (Some(row), Some(whole)) = (callers.rows.first(), callers.changes.first()) else {
            return Err(Failure::Input(format!("{name:?} has no weight on either side.")));
        };
        let changes = Changes { own: leaf.changes.unwrap_or_default().own, total: whole.total };
        let neighbours = |tree: &Tree| {
            let neighbour = |(row, changes): (&TreeRow, &Changes)| Neighbour {
                identity: Identity::new(compared.functions(), &row.label),
                figures: outcome.figures(&changes.total),
            };
            tree.rows.iter().zip(&tree.changes).skip(1).map(neighbour).collect()
        };
        Ok(Self {
            identity: Identity::new(compared.functions(), &row.label),
            weights: Weights::new(&changes, outcome),
            callers: neighbours(&callers),
            callees: neighbours(&callees),
            lines: Vec::new(),
            file: None,
        })
    }

    pub fn blocks(&self, views: &CallViews, outcome: &Outcome) -> Vec<Block> {
        let Weights { own, total } = &self.weights;
        let weights = [outcome.row(&total.whole, "Total"), outcome.row(&own.whole, "Self")];
        let mut blocks =
            vec![Block::Gap, self.identity.heading(), Block::Table(of_changes("Weight", weights))];
        let most = outcome.top.unwrap_or(DEFAULT_TOP);
        for (all, heading) in [(&self.callers, "Caller"), (&self.callees, "Callee")] {
            let rows = all.iter().take(most).map(|it| Row {
                place: it.identity.place.clone(),
                ..outcome.row(&it.figures.whole, &it.identity.name)
            });
            if !all.is_empty() {
                blocks.extend([Block::Gap, Block::Table(of_changes(heading, rows))]);
                blocks.extend(unlisted(all.len(), most, &heading.to_lowercase()));
            }
        }
        let lines = self.lines.iter().map(|&Line { line, before, after, change, .. }| {
            let figures = [outcome.amount(before), outcome.amount(after), outcome.signed(change)];
            (line, before + after, Row { tone: Tone::Hot, ..Row::new(figures, "") })
        });
        let headings = &HEADINGS[..3];
        blocks.extend(
            self.file.iter().flat_map(|it| it.blocks(headings, lines.clone(), views.most_lines())),
        );
        if !self.lines.is_empty() {
            blocks.push(Block::Text(format!(
                "Lines are paired by their distance from the start of {}, so an edit inside it \
                 shifts those below.",
                quoted(&self.identity.name)
            )));
        }
        blocks
    }
}

/// Numbered as in the first run that has the function, which is a run after if any is.
fn lines(
    runs: &[Run],
    outcome: &Outcome,
    &Sources { whole, selection, code }: &Sources,
) -> Result<(Option<SourceFile>, Vec<Line>), Failure> {
    let (mut file, mut start) = (None, None);
    let mut sums: BTreeMap<u32, [f64; 2]> = BTreeMap::new();
    for (&Run { profile: ref selected, side, ref functions }, whole) in runs.iter().zip(whole) {
        let (run, filter) = selection.as_filter(whole)?;
        let run = &only_found(&run, &filter);
        let metric = outcome.diff.metric.clone();
        let mut part = Queries::new(run, Filter { metric, search: String::new(), ..filter });
        let wanted = Vec::from_iter(functions.iter().map(|&id| description(selected, id)));
        let all = (0..run.functions.len()).map(FunctionId::new);
        for function in all.filter(|&id| wanted.contains(&description(run, id))) {
            let weights: CodeWeights =
                part.ask(|filter| Query::Code { filter, function: function.0 });
            if weights.function.total == 0.0 {
                continue;
            }
            if file.is_none() {
                file = Some(code.source(run, function)?);
            }
            let own_start = run[function].line;
            let start = *start.get_or_insert(own_start);
            let shift =
                if start.min(own_start) > 0 { i64::from(start) - i64::from(own_start) } else { 0 };
            let whole = if outcome.is_normalized() { weights.all / 100.0 } else { 1.0 };
            for &(line, cost) in weights.lines.iter().filter(|it| it.0 > 0) {
                let line = u32::try_from(i64::from(line) + shift).unwrap_or(line);
                sums.entry(line).or_default()[side] += cost.total / whole;
            }
        }
    }
    let name = file.as_ref().and_then(|file| file.name.clone());
    let line = |(line, sums): (u32, [f64; 2])| {
        let [before, after] = [0, 1].map(|side| sums[side] / outcome.diff.runs[side] as f64);
        Line { file: name.clone(), line, before, after, change: after - before }
    };
    Ok((file, sums.into_iter().map(line).collect()))
}

/// It is the same before and after a selection, which gives functions other ids.
fn description(profile: &Profile, id: FunctionId) -> ([&str; 3], u32, u32) {
    let function = &profile[id];
    let library = function.library.map_or("", |library| &profile[library].name);
    ([&profile[function.name], &profile[function.file], library], function.line, function.column)
}

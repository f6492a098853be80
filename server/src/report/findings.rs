//! The engine's findings, each with the options of `report` that show more.

use flamewatch_engine::names::Names;
use flamewatch_profile::{Profile, ThreadId};
use flamewatch_protocol::{self as protocol, Filter, FindingPanel, FindingView, Query};
use serde::Serialize;

use super::Queries;
use crate::selection::SelectionOptions;
use crate::terminal::document::Block;
use crate::terminal::figures::range_ms;
use crate::terminal::shell::option;

/// More threads than this are named by what their names share, if that fits no other.
const MOST_TIDS: usize = 3;

#[derive(Default, Serialize)]
pub struct Findings(Vec<Finding>);

#[derive(Serialize)]
struct Finding {
    kind: String,
    text: String,
    options: Vec<String>,
}

impl Findings {
    pub fn new(all: &mut Queries) -> Self {
        let found = all.ask(|_| Query::Findings { filter: Filter::default() });
        Self::of(found, all.profile, &SelectionOptions::default(), all.profile)
    }

    /// `part` is what `selection` leaves of `whole`. The options are for the whole.
    pub fn of(
        found: protocol::Findings,
        whole: &Profile,
        selection: &SelectionOptions,
        part: &Profile,
    ) -> Self {
        let names = Names::of_functions(whole);
        let finding = |protocol::Finding { kind, text, view, .. }| {
            let function = view.function.as_ref().and_then(|label| names.spelling_of(label));
            let mut options = narrowed(selection, &view, whole, part).arguments();
            options.extend(match view.panel {
                _ if kind == "deadlock" => Some("--waits".into()),
                FindingPanel::Function if function.is_some() => None,
                FindingPanel::Function | FindingPanel::Stacks => Some("--tree".into()),
                FindingPanel::Timeline => Some("--timeline".into()),
                // It starts at the code that lacks data, and ends with the warnings.
                FindingPanel::Warnings => Some("--invert".into()),
            });
            options.extend(function.iter().flat_map(|name| option("function", name)));
            options.extend((kind == "contended-lock").then(|| "--waits".into()));
            Finding { kind, text, options }
        };
        Self(found.findings.into_iter().map(finding).collect())
    }

    /// `start` are the words of a command that reports on the profile, if there is one.
    pub fn blocks(&self, start: Option<&[String]>) -> Vec<Block> {
        let mut blocks = Vec::from_iter(self.0.first().map(|_| Block::Heading("Findings".into())));
        for Finding { text, options, .. } in &self.0 {
            blocks.push(Block::Item(text.clone()));
            blocks.extend(start.map(|start| Block::Command([start, options].concat())));
        }
        blocks
    }
}

fn narrowed(
    selection: &SelectionOptions,
    view: &FindingView,
    whole: &Profile,
    part: &Profile,
) -> SelectionOptions {
    let mut selection = selection.clone();
    if !view.metric.is_empty() {
        selection.metric = Some(view.metric.clone());
    }
    if let Some((from, to)) = view.range.as_ref().map(|time| range_ms(time, part.meta.origin)) {
        selection.range = Some((Some(from), Some(to)));
    }
    let threads: Vec<_> = view.threads.iter().map(|&id| &part[ThreadId(id)]).collect();
    let Some(first) = threads.first() else { return selection };
    let family = first.name.trim_end_matches(|it: char| !it.is_alphabetic()).to_lowercase();
    let is_kin = |name: &str| name.to_lowercase().contains(&family);
    let kin = whole.listed_threads().into_iter().filter(|&id| is_kin(&whole[id].name));
    let is_family = kin.count() == threads.len() && threads.iter().all(|it| is_kin(&it.name));
    selection.threads = match is_family && threads.len() > MOST_TIDS && !family.is_empty() {
        true => vec![family],
        false => {
            threads.iter().map(|it| it.tid.map_or(it.label(), |tid| tid.to_string())).collect()
        }
    };
    selection
}

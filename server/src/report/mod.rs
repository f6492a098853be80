//! A profile's analysis for the terminal, and as the JSON of the report route.
//!
//! Each view is one file. It asks the engine what the dashboard would, keeps the answer as a model
//! that is also its JSON, and turns that into the blocks of a document.

mod assembly;
mod durations;
mod excerpt;
pub mod findings;
pub mod function;
mod options;
mod overview;
mod slices;
pub mod source;
mod stretches;
mod timeline;
pub mod tree;
mod waits;

use flamewatch_engine::{Engine, Report};
use flamewatch_profile::{Profile, cores};
use flamewatch_protocol::{Answer, Filter, Query};
use serde::Serialize;

pub use options::{CallViews, ReportOptions, limit};
pub use overview::describe_warnings;

use crate::failure::Failure;
use crate::selection::{DEFAULT_TOP, SelectionOptions};
use crate::terminal::document::Block;
use crate::terminal::figures::{Shares, counted};
use source::CodeAccess;

#[derive(Serialize)]
pub struct Analysis {
    findings: findings::Findings,
    #[serde(flatten)]
    figures: Report,
    #[serde(skip_serializing_if = "Option::is_none")]
    tree: Option<tree::CallTree>,
    #[serde(skip_serializing_if = "Option::is_none")]
    function: Option<function::Function>,
    #[serde(skip_serializing_if = "Option::is_none")]
    slice_names: Option<slices::SliceNames>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeline: Option<timeline::Timeline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waits: Option<waits::Waits>,
    #[serde(skip_serializing_if = "Option::is_none")]
    durations: Option<durations::SliceDurations>,
    #[serde(skip)]
    selected: Profile,
}

/// What a view needs to know to put its model into words.
pub struct Context<'a> {
    pub shares: Shares<'a>,
    pub metric: &'a str,
    pub options: &'a ReportOptions,
    /// The words that report on the same profile again.
    start: &'a [String],
}

impl Analysis {
    /// `width` is that of the text to come, or `None` for JSON.
    pub fn new(
        profile: &Profile,
        options: &ReportOptions,
        code: &CodeAccess,
        width: Option<usize>,
    ) -> Result<Self, Failure> {
        let ReportOptions { calls, selection, .. } = options;
        let selected = selection.apply(profile)?;
        let mut part = Queries::new(&selected, everything());
        let function = calls.function.as_ref();
        let top = options.top.unwrap_or(DEFAULT_TOP);
        let figures = || match width.is_some() && options.has_view() {
            true => (flamewatch_engine::report(&selected, top), Default::default()),
            false => flamewatch_engine::report_and_findings(&selected, top),
        };
        let views = || -> Result<_, Failure> {
            let function = function.map(|it| function::Function::new(profile, it, options, code));
            let function = function.transpose()?;
            let slices = options.slices.then(|| slices::SliceNames::new(profile, selection));
            let (slices, width) = (slices.transpose()?, width.unwrap_or(usize::MAX));
            let timeline =
                options.timeline.then(|| timeline::Timeline::new(&mut part, options, width));
            let timeline = timeline.transpose()?;
            let waits = options.waits.then(|| waits::Waits::new(profile, options)).transpose()?;
            let durations = durations::SliceDurations::new(profile, options)?;
            let tree = calls.has_tree().then(|| tree::CallTree::new(&mut part, calls));
            Ok((function, slices, timeline, waits, durations, tree))
        };
        // The figures read every sample too, so they are worked out beside the views.
        let (views, (figures, found)) = cores::join(views, figures);
        let (function, slice_names, timeline, waits, durations, tree) = views?;
        let findings = findings::Findings::of(found, profile, selection, &selected);
        Ok(Self {
            findings,
            figures,
            tree,
            function,
            slice_names,
            timeline,
            waits,
            durations,
            selected,
        })
    }

    /// `start` are the words of a command that reports on the same profile.
    pub fn document(&self, title: &str, options: &ReportOptions, start: &[String]) -> Vec<Block> {
        let shares = Shares { whole: self.figures.weight.as_f64(), unit: &self.figures.unit };
        let context = &Context { shares, metric: &self.figures.metric, options, start };
        let mut blocks = self.findings.blocks(Some(start));
        blocks.extend(overview::heading(title, &self.figures));
        blocks.extend(self.durations.iter().flat_map(|view| view.blocks(context)));
        if !options.has_view() {
            blocks.extend(overview::lists(&self.selected, &self.figures, context));
        }
        blocks.extend(self.timeline.iter().flat_map(|view| view.blocks(context)));
        blocks.extend(self.slice_names.iter().flat_map(|view| view.blocks(context)));
        blocks.extend(self.waits.iter().flat_map(|view| view.blocks(context)));
        blocks.extend(self.tree.iter().flat_map(|view| view.blocks(context)));
        blocks.extend(self.function.iter().flat_map(|view| view.blocks(context)));
        let warnings = describe_warnings(&self.figures.warnings).map(Block::Warning);
        blocks.extend(warnings.flat_map(|warning| [Block::Gap, warning]));
        blocks
    }
}

impl Context<'_> {
    fn command(&self, selection: &SelectionOptions, view: &[String]) -> Block {
        Block::Command([self.start, &selection.arguments(), view].concat())
    }
}

/// One profile under one filter, and the engine that answers for it.
pub struct Queries<'a> {
    pub profile: &'a Profile,
    pub filter: Filter,
    engine: Engine,
}

impl<'a> Queries<'a> {
    pub fn new(profile: &'a Profile, filter: Filter) -> Self {
        Self { profile, filter, engine: Engine::default() }
    }

    pub fn ask<T: TryFrom<Answer>>(&mut self, query: impl FnOnce(Filter) -> Query) -> T {
        answer_of(self.engine.answer(self.profile, &query(self.filter.clone())))
    }
}

pub fn answer_of<T: TryFrom<Answer>>(answer: Answer) -> T {
    answer.try_into().ok().expect("each query has its own kind of answer")
}

/// Unlike the dashboard's first view, a report counts idle time too.
pub fn everything() -> Filter {
    Filter { show_idle: true, ..Filter::default() }
}

/// The line below a list that `--top` has cut.
pub fn unlisted(count: usize, listed: usize, noun: &str) -> Option<Block> {
    let more = count.checked_sub(listed).filter(|&more| more > 0)? as f64;
    Some(Block::Text(format!("and {}; --top 0 lists all", counted(more, &format!("more {noun}")))))
}

//! The options that pick and combine parts of profiles, for the commands and the routes alike.

mod merge;

use flamewatch_engine::{Selection, SelectionError};
use flamewatch_profile::{Profile, Time};
use flamewatch_protocol::Filter;

pub use merge::merge;

use crate::failure::Failure;
use crate::terminal::shell;

pub const DEFAULT_TOP: usize = 20;

type RangeMs = (Option<f64>, Option<f64>);

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Selection")]
pub struct SelectionOptions {
    /// Only the thread with this tid, or those whose name holds this text; may be repeated
    #[arg(long = "thread", value_name = "TEXT")]
    pub threads: Vec<String>,
    /// Only the process with this pid, or those whose name or command holds this text; may be repeated
    #[arg(long = "process", value_name = "TEXT")]
    pub processes: Vec<String>,
    /// Only this time, in milliseconds from the start; either end may be left out
    #[arg(long, value_name = "FROM..TO", value_parser = parse_range, allow_hyphen_values = true)]
    pub range: Option<RangeMs>,
    /// What to weigh stacks by, such as samples, cpu, blocked or wall
    #[arg(long, value_name = "NAME")]
    pub metric: Option<String>,
    /// Only samples with this tag; repeat a key to allow any of its values
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = parse_tag)]
    tags: Vec<(String, String)>,
    /// Only stacks with a frame that matches
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Not the threads that --thread would keep; may be repeated
    #[arg(long = "hide-thread", value_name = "TEXT")]
    hidden_threads: Vec<String>,
    /// Not the samples with this tag; may be repeated
    #[arg(long = "hide-tag", value_name = "KEY=VALUE", value_parser = parse_tag)]
    hidden_tags: Vec<(String, String)>,
    /// Not the stacks of this category, such as Idle or Kernel; may be repeated
    #[arg(long = "hide-category", value_name = "NAME")]
    hidden_categories: Vec<String>,
    /// Change the stacks, as in focus=main, merge=memcpy, drop=poll or hide-inlined; may be repeated
    #[arg(long = "transform", value_name = "KIND[=NAME]")]
    transforms: Vec<String>,
    /// With --transform within=NAME, only the slices that took longer; weighs by wall unless --metric is given
    #[arg(long, value_name = "MS", value_parser = parse_limit)]
    pub slower_than: Option<f64>,
}

impl SelectionOptions {
    /// Takes one parameter of a URL.
    pub fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match name {
            "thread" => self.threads.push(value),
            "process" => self.processes.push(value),
            "range" => self.range = Some(parse_range(&value)?),
            "metric" => self.metric = Some(value),
            "tag" => self.tags.push(parse_tag(&value)?),
            "search" => self.search = Some(value),
            "hide-thread" => self.hidden_threads.push(value),
            "hide-tag" => self.hidden_tags.push(parse_tag(&value)?),
            "hide-category" => self.hidden_categories.push(value),
            "transform" => self.transforms.push(value),
            "slower-than" => self.slower_than = Some(parse_limit(&value)?),
            _ => return Err("there is no such parameter".into()),
        }
        Ok(())
    }

    /// The words of a command line that make this selection.
    pub fn arguments(&self) -> Vec<String> {
        let tags =
            |tags: &[(String, String)]| tags.iter().map(|(k, v)| format!("{k}={v}")).collect();
        let end = |end: Option<f64>| end.map(|ms| ms.to_string()).unwrap_or_default();
        let range = self.range.map(|(from, to)| format!("{}..{}", end(from), end(to)));
        let options: [(&str, Vec<String>); _] = [
            ("process", self.processes.clone()),
            ("thread", self.threads.clone()),
            ("range", Vec::from_iter(range)),
            ("metric", Vec::from_iter(self.metric.clone())),
            ("tag", tags(&self.tags)),
            ("search", Vec::from_iter(self.search.clone())),
            ("hide-thread", self.hidden_threads.clone()),
            ("hide-tag", tags(&self.hidden_tags)),
            ("hide-category", self.hidden_categories.clone()),
            ("transform", self.transforms.clone()),
            ("slower-than", Vec::from_iter(self.slower_than.map(|ms| ms.to_string()))),
        ];
        let each =
            options.iter().flat_map(|(name, values)| values.iter().map(move |it| (name, it)));
        each.flat_map(|(name, value)| shell::option(name, value)).collect()
    }

    pub fn is_within_slices(&self) -> bool {
        self.transforms.iter().any(|transform| transform.starts_with("within="))
    }

    pub fn within(&self, name: &str) -> Self {
        Self {
            transforms: [&self.transforms[..], &[format!("within={name}")]].concat(),
            ..self.clone()
        }
    }

    /// `None` if no option was given.
    pub fn part_of(&self, profile: &Profile) -> Result<Option<Profile>, Failure> {
        (*self != Self::default()).then(|| self.apply(profile)).transpose()
    }

    pub fn apply(&self, profile: &Profile) -> Result<Profile, Failure> {
        flamewatch_engine::select(profile, &self.selection()).map_err(refusal)
    }

    pub fn as_filter(&self, profile: &Profile) -> Result<(Profile, Filter), Failure> {
        flamewatch_engine::as_filter(profile, &self.selection()).map_err(refusal)
    }

    fn selection(&self) -> Selection {
        let options = self.clone();
        Selection {
            threads: options.threads,
            processes: options.processes,
            range_ms: options.range,
            metric: options.metric,
            tags: options.tags,
            hidden_tags: options.hidden_tags,
            search: options.search,
            hidden_threads: options.hidden_threads,
            hidden_categories: options.hidden_categories,
            transforms: options.transforms,
            slower_than: options.slower_than.map(nanoseconds),
        }
    }
}

fn refusal(error: SelectionError) -> Failure {
    match error {
        SelectionError::Name(error) => error.into(),
        error => Failure::Input(format!("Cannot select: {error}.")),
    }
}

pub fn parse_milliseconds(text: &str) -> Result<f64, String> {
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    number.ok_or_else(|| format!("{text:?} is not a number of milliseconds"))
}

/// A duration in milliseconds.
pub fn parse_limit(text: &str) -> Result<f64, String> {
    Some(parse_milliseconds(text)?).filter(|ms| *ms >= 0.0).ok_or("it must be 0 or more".into())
}

/// Saturates.
pub fn nanoseconds(milliseconds: f64) -> Time {
    (milliseconds * 1e6).round() as Time
}

fn parse_range(text: &str) -> Result<RangeMs, String> {
    let (from, to) = text.split_once("..").ok_or("write it as FROM..TO, such as 100..250")?;
    let end = |text: &str| (!text.is_empty()).then(|| parse_milliseconds(text)).transpose();
    match (end(from)?, end(to)?) {
        (Some(from), Some(to)) if from >= to => Err("FROM must be less than TO".into()),
        range => Ok(range),
    }
}

fn parse_tag(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

//! The options that pick and combine parts of profiles, for the commands and the routes alike.

mod merge;

use flamewatch_engine::Selection;
use flamewatch_profile::{Profile, Time};

pub use merge::merge;

use crate::failure::Failure;

pub const DEFAULT_TOP: usize = 20;

type RangeMs = (Option<f64>, Option<f64>);

#[derive(clap::Args, Clone, Default, PartialEq)]
#[command(next_help_heading = "Selection")]
pub struct SelectionOptions {
    /// Only threads whose name holds this text; may be repeated
    #[arg(long = "thread", value_name = "TEXT")]
    threads: Vec<String>,
    /// Only this time, in milliseconds from the start; either end may be left out
    #[arg(long, value_name = "FROM..TO", value_parser = parse_range, allow_hyphen_values = true)]
    range: Option<RangeMs>,
    /// What to weigh stacks by, such as samples, cpu, blocked or wall
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// Only samples with this tag; may be repeated
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = parse_tag)]
    tags: Vec<(String, String)>,
    /// Only stacks with a frame that matches
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// Not the threads whose name holds this text; may be repeated
    #[arg(long = "hide-thread", value_name = "TEXT")]
    hidden_threads: Vec<String>,
    /// Not the stacks of this category, such as Idle or Kernel; may be repeated
    #[arg(long = "hide-category", value_name = "NAME")]
    hidden_categories: Vec<String>,
    /// Change the stacks, as in focus=main, merge=memcpy, drop=poll or hide-inlined; may be repeated
    #[arg(long = "transform", value_name = "KIND[=NAME]")]
    transforms: Vec<String>,
}

impl SelectionOptions {
    /// Takes one parameter of a URL.
    pub fn set(&mut self, name: &str, value: String) -> Result<(), String> {
        match name {
            "thread" => self.threads.push(value),
            "range" => self.range = Some(parse_range(&value)?),
            "metric" => self.metric = Some(value),
            "tag" => self.tags.push(parse_tag(&value)?),
            "search" => self.search = Some(value),
            "hide-thread" => self.hidden_threads.push(value),
            "hide-category" => self.hidden_categories.push(value),
            "transform" => self.transforms.push(value),
            _ => return Err("there is no such parameter".into()),
        }
        Ok(())
    }

    pub fn metric(&self) -> Option<&str> {
        self.metric.as_deref()
    }

    /// `None` if no option was given.
    pub fn part_of(&self, profile: &Profile) -> Result<Option<Profile>, Failure> {
        (*self != Self::default()).then(|| self.clone().apply(profile)).transpose()
    }

    pub fn apply(self, profile: &Profile) -> Result<Profile, Failure> {
        let selection = Selection {
            threads: self.threads,
            range_ms: self.range,
            metric: self.metric,
            tags: self.tags,
            search: self.search,
            hidden_threads: self.hidden_threads,
            hidden_categories: self.hidden_categories,
            transforms: self.transforms,
        };
        flamewatch_engine::select(profile, &selection)
            .map_err(|e| Failure::Input(format!("Cannot select: {e}.")))
    }
}

pub fn parse_milliseconds(text: &str) -> Result<f64, String> {
    let number = text.trim().parse::<f64>().ok().filter(|number| number.is_finite());
    number.ok_or_else(|| format!("{text:?} is not a number of milliseconds"))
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

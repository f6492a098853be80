//! Narrows a profile as the command line's options ask.

use flamewatch_profile::{Part, Profile, Thread, ThreadId, Time};

use crate::scope::sets_with;
use crate::search::Search;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Each is part of a thread's name in any letter case, a tid or a pid. Any may match.
    pub threads: Vec<String>,
    /// From the profile's time zero. Either end may be open.
    pub range_ms: Option<(Option<f64>, Option<f64>)>,
    pub metric: Option<String>,
    /// All must match.
    pub tags: Vec<(String, String)>,
    /// Keeps the stacks that hold a matching function.
    pub search: Option<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SelectionError {
    #[error("there is no metric {name:?}; choose one of: {known}")]
    Metric { name: String, known: String },
    #[error("no thread matches {text:?}; choose from: {known}")]
    Thread { text: String, known: String },
    #[error("no sample has the tag {tag:?}; leave out --tag to see them all")]
    Tag { tag: String },
    #[error("the profile has no time axis; leave out --range")]
    Untimed,
    #[error("the range ends before it starts; write it as FROM..TO")]
    Backwards,
    #[error("{0}")]
    Search(String),
}

/// The selected part of the profile, with the chosen metric as its default.
pub fn select(profile: &Profile, selection: &Selection) -> Result<Profile, SelectionError> {
    if let Some(name) =
        selection.metric.as_ref().filter(|name| profile.metric_named(name).is_none())
    {
        let known = some_of(profile.metrics.iter().map(|metric| metric.name.clone()));
        return Err(SelectionError::Metric { name: name.clone(), known });
    }
    let part = Part {
        threads: threads(profile, &selection.threads)?,
        range: selection.range_ms.map(|range| time_range(profile, range)).transpose()?,
        stacks: selection
            .search
            .as_deref()
            .map(|text| stacks(profile, text))
            .transpose()?
            .flatten(),
        tag_sets: tag_sets(profile, &selection.tags)?,
        shift: 0,
    };
    let is_whole = part.threads.is_none()
        && part.range.is_none()
        && part.stacks.is_none()
        && part.tag_sets.is_none();
    let mut selected = if is_whole { profile.clone() } else { profile.extract(&part) };
    let chosen = selection.metric.as_ref().and_then(|name| selected.metric_named(name));
    selected.meta.default_metric = chosen.unwrap_or(profile.meta.default_metric);
    Ok(selected)
}

fn threads(profile: &Profile, texts: &[String]) -> Result<Option<Vec<ThreadId>>, SelectionError> {
    if texts.is_empty() {
        return Ok(None);
    }
    let matches = |thread: &Thread, text: &String| {
        let id = text.parse::<i64>().ok();
        thread.name.to_lowercase().contains(&text.to_lowercase())
            || (id.is_some() && [thread.tid, profile[thread.process].pid].contains(&id))
    };
    let mut ids = profile.listed_threads();
    if let Some(text) = texts.iter().find(|text| !ids.iter().any(|&id| matches(&profile[id], text)))
    {
        let known = some_of(ids.iter().map(|&id| profile[id].label()));
        return Err(SelectionError::Thread { text: text.clone(), known });
    }
    ids.retain(|&id| texts.iter().any(|text| matches(&profile[id], text)));
    Ok(Some(ids))
}

fn time_range(
    profile: &Profile,
    (from, to): (Option<f64>, Option<f64>),
) -> Result<std::ops::Range<Time>, SelectionError> {
    let time = |ms: f64| profile.meta.origin.saturating_add((ms * 1e6).round() as Time);
    match from.map_or(Time::MIN, time)..to.map_or(Time::MAX, time) {
        _ if !profile.meta.timed => Err(SelectionError::Untimed),
        range if range.end < range.start => Err(SelectionError::Backwards),
        range => Ok(range),
    }
}

fn stacks(profile: &Profile, text: &str) -> Result<Option<Vec<bool>>, SelectionError> {
    let mut search = Search::default();
    search.update(profile, text, false);
    if let Some(fault) = search.fault.take() {
        return Err(SelectionError::Search(fault));
    }
    let mut kept = vec![false];
    for stack in profile.stacks.iter().skip(1) {
        let mut frames = profile.inline_chain(stack.frame);
        kept.push(
            kept[stack.parent.index()]
                || frames.any(|frame| search.matches_function(profile[frame].function)),
        );
    }
    Ok(search.is_active().then_some(kept))
}

fn tag_sets(
    profile: &Profile,
    tags: &[(String, String)],
) -> Result<Option<Vec<bool>>, SelectionError> {
    let is_unused =
        |tag: &&(String, String)| !sets_with(profile, std::slice::from_ref(tag)).contains(&true);
    match tags.iter().find(is_unused) {
        Some((key, value)) => Err(SelectionError::Tag { tag: format!("{key}={value}") }),
        None => Ok((!tags.is_empty()).then(|| sets_with(profile, tags))),
    }
}

fn some_of(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 12;
    let mut seen = hashbrown::HashSet::new();
    let distinct = names.filter(|name| seen.insert(name.clone()));
    let mut quoted: Vec<String> =
        distinct.take(SHOWN + 1).map(|name| format!("{name:?}")).collect();
    if let Some(more) = quoted.get_mut(SHOWN) {
        *more = "…".into();
    }
    quoted.join(", ")
}

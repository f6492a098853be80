//! Narrows a profile as the command line's options ask.

use flamewatch_profile::{
    CategoryId, Frame, FrameId, FunctionId, Part, Profile, Thread, ThreadId, Time,
};
use flamewatch_protocol::{Filter, NodeKey, Transform};

use crate::saving::on_screen;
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
    /// Like `threads`, for those to leave out.
    pub hidden_threads: Vec<String>,
    /// By label, in any letter case.
    pub hidden_categories: Vec<String>,
    /// Each is `KIND` or `KIND=NAME`, with a kind of `TRANSFORMS`.
    pub transforms: Vec<String>,
}

/// What a transform needs to be told.
#[derive(Clone, Copy)]
enum TransformArgument {
    Plain(fn() -> Transform),
    Function(fn(NodeKey) -> Transform),
    Library,
    Category,
    Slices,
}

const TRANSFORMS: [(&str, TransformArgument); 14] = [
    ("focus", TransformArgument::Function(Transform::FocusFunction)),
    ("focus-callers", TransformArgument::Function(Transform::FocusCallers)),
    ("focus-self", TransformArgument::Function(Transform::FocusSelf)),
    ("focus-category", TransformArgument::Category),
    ("merge", TransformArgument::Function(Transform::MergeFunction)),
    ("collapse", TransformArgument::Function(Transform::CollapseFunction)),
    ("collapse-library", TransformArgument::Library),
    ("collapse-recursion", TransformArgument::Function(Transform::CollapseRecursion)),
    ("collapse-direct-recursion", TransformArgument::Function(Transform::CollapseDirectRecursion)),
    ("drop", TransformArgument::Function(Transform::Drop)),
    ("within", TransformArgument::Slices),
    ("hide-native", TransformArgument::Plain(|| Transform::HideNative)),
    ("hide-script", TransformArgument::Plain(|| Transform::HideScript)),
    ("hide-inlined", TransformArgument::Plain(|| Transform::HideInlined)),
];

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
    #[error("there is no {kind} {name:?}; choose from: {known}")]
    Unknown { kind: &'static str, name: String, known: String },
    #[error("no function or slice is named {0:?}; give a whole name, as `report` prints it")]
    Function(String),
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
    // The dashboard searches what its transforms leave.
    let is_reshaped = !selection.transforms.is_empty() || !selection.hidden_categories.is_empty();
    let search = selection.search.as_deref().map(|text| stacks(profile, text)).transpose()?;
    let part = Part {
        threads: shown_threads(profile, selection)?,
        range: selection.range_ms.map(|range| time_range(profile, range)).transpose()?,
        stacks: search.flatten().filter(|_| !is_reshaped),
        tag_sets: tag_sets(profile, &selection.tags)?,
        shift: 0,
    };
    let mut selected = profile.clone();
    let chosen = selection.metric.as_ref().and_then(|name| profile.metric_named(name));
    selected.meta.default_metric = chosen.unwrap_or(profile.meta.default_metric);
    if is_reshaped {
        let filter = reshaping(&mut selected, selection, &part)?;
        selected = on_screen(&selected, &filter);
    } else if part.threads.is_none()
        && part.range.is_none()
        && part.stacks.is_none()
        && part.tag_sets.is_none()
    {
        return Ok(selected);
    }
    let mut extracted = selected.extract(&part);
    extracted.meta.default_metric = selected.meta.default_metric;
    Ok(extracted)
}

/// Functions that share a transform's name become one in `profile`, so that it acts on them all.
fn reshaping(
    profile: &mut Profile,
    selection: &Selection,
    part: &Part,
) -> Result<Filter, SelectionError> {
    let mut hidden_categories = Vec::new();
    for label in &selection.hidden_categories {
        // A file may define a category with a built-in one's label.
        let known = &profile.categories;
        let label = known.label(CategoryId(category(profile, label)?));
        let all = 0..known.count() as u16;
        hidden_categories.extend(all.filter(|&id| known.label(CategoryId(id)) == label));
    }
    let transforms = selection.transforms.iter().map(|text| transform(profile, text));
    Ok(Filter {
        range: part.range.clone(),
        hidden_categories,
        search: selection.search.clone().unwrap_or_default(),
        transforms: transforms.collect::<Result<_, _>>()?,
        show_idle: true,
        unfolded: true,
        ..Filter::default()
    })
}

fn transform(profile: &mut Profile, text: &str) -> Result<Transform, SelectionError> {
    let (kind, name) = text.split_once('=').unwrap_or((text, ""));
    let kinds = TRANSFORMS.iter().map(|(kind, _)| kind.to_string());
    let Some(&(_, recipe)) = TRANSFORMS.iter().find(|(known, _)| *known == kind) else {
        let known = kinds.collect::<Vec<_>>().join(", ");
        return Err(SelectionError::Unknown { kind: "transform", name: kind.into(), known });
    };
    Ok(match recipe {
        TransformArgument::Plain(make) => make(),
        TransformArgument::Function(make) => make(NodeKey::Function(unite(profile, name)?.0)),
        TransformArgument::Slices => {
            unite(profile, name).map(|_| Transform::WithinSlices(name.into()))?
        }
        TransformArgument::Category => Transform::FocusCategory(category(profile, name)?),
        TransformArgument::Library => {
            let names = profile.libraries.iter().map(|library| library.name.clone());
            Transform::CollapseLibrary(position("library", name, names.collect())? as u32)
        }
    })
}

fn unite(profile: &mut Profile, name: &str) -> Result<FunctionId, SelectionError> {
    let ids = (0..profile.frames.len()).filter(|&id| profile.frame_name(FrameId::new(id)) == name);
    let ids: Vec<usize> = ids.collect();
    let first = ids.first().ok_or_else(|| SelectionError::Function(name.into()))?;
    let function = profile.frames[*first].function;
    for id in ids {
        profile.frames.set(id, Frame { function, ..profile.frames[id] });
    }
    Ok(function)
}

/// A file's own category comes before the built-in one of the same label.
fn category(profile: &Profile, label: &str) -> Result<u16, SelectionError> {
    let ids = (0..profile.categories.count() as u16).map(CategoryId);
    let labels = ids.map(|id| profile.categories.label(id).into()).collect();
    position("category", label, labels).map(|id| id as u16)
}

/// Of the last name that is this one in any letter case.
fn position(kind: &'static str, name: &str, names: Vec<String>) -> Result<usize, SelectionError> {
    let found = names.iter().rposition(|known| known.eq_ignore_ascii_case(name));
    let known = || some_of(names.into_iter());
    found.ok_or_else(|| SelectionError::Unknown { kind, name: name.into(), known: known() })
}

fn shown_threads(
    profile: &Profile,
    selection: &Selection,
) -> Result<Option<Vec<ThreadId>>, SelectionError> {
    let shown = threads(profile, &selection.threads)?;
    let Some(hidden) = threads(profile, &selection.hidden_threads)? else { return Ok(shown) };
    let hidden: hashbrown::HashSet<ThreadId> = hidden.into_iter().collect();
    let mut shown = shown.unwrap_or_else(|| profile.listed_threads());
    // Per-CPU threads repeat the hidden ones' samples.
    shown.retain(|&id| !hidden.contains(&id) && !profile[id].per_cpu);
    Ok(Some(shown))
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

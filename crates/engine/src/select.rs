//! Narrows a profile as the command line's options ask.

use std::sync::Arc;

use flamewatch_profile::{CategoryId, Part, Profile, Thread, ThreadId, Time};
use flamewatch_protocol::{Filter, NodeKey, Transform};

use crate::names::{NameError, Names};
use crate::saving::{copy_samples, on_screen};
use crate::scope::sets_with;
use crate::search::Search;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Each is a tid, else a pid, else part of a thread's name in any letter case. Any may match.
    pub threads: Vec<String>,
    /// Each is a pid, else part of a process's name or command line. Any may match.
    pub processes: Vec<String>,
    /// From the profile's time zero. Either end may be open.
    pub range_ms: Option<(Option<f64>, Option<f64>)>,
    pub metric: Option<String>,
    /// Each key must match, with any of its values.
    pub tags: Vec<(String, String)>,
    /// None may match.
    pub hidden_tags: Vec<(String, String)>,
    /// Keeps the stacks that hold a matching function.
    pub search: Option<String>,
    /// Like `threads`, for those to leave out.
    pub hidden_threads: Vec<String>,
    /// By label, in any letter case.
    pub hidden_categories: Vec<String>,
    /// Each is `KIND` or `KIND=NAME`, with a kind of `TRANSFORMS`.
    pub transforms: Vec<String>,
    /// Narrows the last `within` transform to the slices that took longer.
    pub slower_than: Option<Time>,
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
    #[error("no sample has the tag {tag:?}; the profile has {known}")]
    Tag { tag: String, known: String },
    #[error("the profile has no time axis; leave out --range")]
    Untimed,
    #[error("the range ends before it starts; write it as FROM..TO")]
    Backwards,
    #[error("--slower-than needs the slices' name; add --transform within=NAME")]
    NoSlices,
    #[error("there is no {kind} {name:?}; choose from: {known}")]
    Unknown { kind: &'static str, name: String, known: String },
    #[error(transparent)]
    Name(#[from] NameError),
    #[error("{0}")]
    Search(String),
}

/// The selected part of the profile, with the chosen metric as its default.
pub fn select(profile: &Profile, selection: &Selection) -> Result<Profile, SelectionError> {
    let (mut selected, mut part) = (with_metric(profile, selection)?, part(profile, selection)?);
    let is_reshaped = !selection.transforms.is_empty()
        || selection.slower_than.is_some()
        || !selection.hidden_categories.is_empty();
    // The dashboard searches what its transforms leave.
    part.stacks.take_if(|_| is_reshaped);
    // The peak of memory is that of the threads and the range, whatever else is left out.
    if is_reshaped || part.stacks.is_some() || part.tag_sets.is_some() {
        let threads = part.threads.clone().unwrap_or_else(|| profile.listed_threads());
        selected = selected.with_memory_fixed(&threads, part.range.as_ref()).into_owned();
    }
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

/// The same selection as the dashboard holds it, for queries that need what [`select`] loses: the
/// lines of transformed stacks, and whole slices at the ends of the range. A filter cannot hide a
/// tag, so the samples that the tags leave out are gone from the profile.
pub fn as_filter(
    profile: &Profile,
    selection: &Selection,
) -> Result<(Profile, Filter), SelectionError> {
    let (mut selected, part) = (with_metric(profile, selection)?, part(profile, selection)?);
    let mut filter = reshaping(&mut selected, selection, &part)?;
    filter.threads = part.threads.iter().flatten().map(|id| id.0).collect();
    // To a filter, no threads are all threads.
    if part.threads.as_ref().is_some_and(Vec::is_empty) {
        selected.threads.clear();
    }
    if let Some(is_kept) = &part.tag_sets {
        let threads = part.threads.clone().unwrap_or_else(|| profile.listed_threads());
        selected = selected.with_memory_fixed(&threads, part.range.as_ref()).into_owned();
        for Thread { samples, .. } in selected.threads.iter_mut().map(Arc::make_mut) {
            let rows = (0..samples.len()).filter(|&row| is_kept[samples.tags().get(row).index()]);
            *samples = copy_samples(samples, rows, Some, |tags| tags);
        }
    }
    Ok((selected, filter))
}

fn with_metric(profile: &Profile, selection: &Selection) -> Result<Profile, SelectionError> {
    let mut weighed = profile.clone();
    if let Some(name) = &selection.metric {
        weighed.meta.default_metric = profile.metric_named(name).ok_or_else(|| {
            let known = some_of(profile.metrics.iter().map(|metric| metric.name.clone()));
            SelectionError::Metric { name: name.clone(), known }
        })?;
    } else if let Some(wall) = selection.slower_than.and_then(|_| profile.metric_named("wall")) {
        // Waits are what makes most slow calls slow.
        weighed.meta.default_metric = wall;
    }
    Ok(weighed)
}

fn part(profile: &Profile, selection: &Selection) -> Result<Part, SelectionError> {
    let search = selection.search.as_deref().map(|text| stacks(profile, text)).transpose()?;
    Ok(Part {
        threads: shown_threads(profile, selection)?,
        range: selection.range_ms.map(|range| time_range(profile, range)).transpose()?,
        stacks: search.flatten(),
        tag_sets: tag_sets(profile, selection)?,
        shift: 0,
    })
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
    let mut transforms: Vec<Transform> = transforms.collect::<Result<_, _>>()?;
    if let Some(limit) = selection.slower_than {
        let named = transforms.iter_mut().rev().find_map(|it| Some((it.slice_name()?.clone(), it)));
        let (name, within) = named.ok_or(SelectionError::NoSlices)?;
        *within = Transform::within_slower(name, limit);
    }
    Ok(Filter {
        range: part.range.clone(),
        hidden_categories,
        search: selection.search.clone().unwrap_or_default(),
        transforms,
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
        TransformArgument::Function(make) => {
            let named = Names::of_functions(profile).find(name)?;
            make(NodeKey::Function(named.unite(profile).0))
        }
        TransformArgument::Slices => {
            Transform::WithinSlices(Names::of_slices(profile).find(name)?.name)
        }
        TransformArgument::Category => Transform::FocusCategory(category(profile, name)?),
        TransformArgument::Library => {
            let names = profile.libraries.iter().map(|library| library.name.clone());
            Transform::CollapseLibrary(position("library", name, names.collect())? as u32)
        }
    })
}

/// A file's own category comes before the built-in one of the same label.
fn category(profile: &Profile, label: &str) -> Result<u16, SelectionError> {
    let ids = (0..profile.categories.count() as u16).map(CategoryId);
    let labels = ids.map(|id| profile.categories.label(id).into()).collect();
    position("category", label, labels).map(|id| id as u16)
}

/// Of the last name that is this one in any letter case, else of the only name that holds it.
fn position(kind: &'static str, name: &str, names: Vec<String>) -> Result<usize, SelectionError> {
    let holds = |known: &&String| known.to_lowercase().contains(&name.to_lowercase());
    let holding: Vec<&String> = names.iter().filter(holds).collect();
    let only = holding.first().filter(|first| holding.iter().all(|other| other == *first));
    let found = names.iter().rposition(|known| known.eq_ignore_ascii_case(name));
    found.or_else(|| names.iter().rposition(|known| Some(&known) == only)).ok_or_else(|| {
        let nearest = holding.iter().copied().chain(&names).cloned();
        SelectionError::Unknown { kind, name: name.into(), known: some_of(nearest) }
    })
}

fn shown_threads(
    profile: &Profile,
    selection: &Selection,
) -> Result<Option<Vec<ThreadId>>, SelectionError> {
    let Selection { threads, processes, hidden_threads, .. } = selection;
    if threads.is_empty() && processes.is_empty() && hidden_threads.is_empty() {
        return Ok(None);
    }
    let listed = profile.listed_threads();
    let any_of = |texts: &[String], find: ThreadFinder| {
        let found: Result<Vec<_>, _> = texts.iter().map(|it| find(profile, &listed, it)).collect();
        found.map(|found| hashbrown::HashSet::<ThreadId>::from_iter(found.concat()))
    };
    let wanted = [any_of(threads, threads_named)?, any_of(processes, threads_of_process)?];
    let hidden = any_of(hidden_threads, threads_named)?;
    let is_shown = |id: &ThreadId| {
        // Per-CPU threads repeat the hidden ones' samples.
        let is_hidden = hidden.contains(id) || (!hidden.is_empty() && profile[*id].per_cpu);
        !is_hidden && wanted.iter().all(|wanted| wanted.is_empty() || wanted.contains(id))
    };
    Ok(Some(listed.iter().copied().filter(is_shown).collect()))
}

type ThreadFinder = fn(&Profile, &[ThreadId], &str) -> Result<Vec<ThreadId>, SelectionError>;

fn threads_named(
    profile: &Profile,
    listed: &[ThreadId],
    text: &str,
) -> Result<Vec<ThreadId>, SelectionError> {
    // A report shows `worker  (tid 12)`.
    let shown_tid = text.strip_suffix(')').and_then(|it| it.rsplit_once("(tid ")?.1.parse().ok());
    let (number, part) = (text.parse::<i64>().ok(), text.to_lowercase());
    let tests: [&dyn Fn(&Thread) -> bool; 4] = [
        &|thread| thread.tid.is_some() && thread.tid == number.or(shown_tid),
        &|thread| number.is_some() && profile[thread.process].pid == number,
        &|thread| thread.name.to_lowercase().contains(&part),
        &|thread| thread.label() == text,
    ];
    first_found(profile, listed, &tests).ok_or_else(|| {
        let known = some_of(listed.iter().map(|&id| profile[id].label()));
        SelectionError::Thread { text: text.into(), known }
    })
}

fn threads_of_process(
    profile: &Profile,
    listed: &[ThreadId],
    text: &str,
) -> Result<Vec<ThreadId>, SelectionError> {
    let number = text.parse::<i64>().ok();
    let holds = |words: &str| words.to_lowercase().contains(&text.to_lowercase());
    let tests: [&dyn Fn(&Thread) -> bool; 3] = [
        &|thread| number.is_some() && profile[thread.process].pid == number,
        &|thread| holds(&profile[thread.process].name),
        &|thread| holds(&profile[thread.process].command.join(" ")),
    ];
    first_found(profile, listed, &tests).ok_or_else(|| {
        let known = some_of(listed.iter().map(|&id| profile[profile[id].process].name.clone()));
        SelectionError::Unknown { kind: "process", name: text.into(), known }
    })
}

/// The threads that pass the first test that any passes.
fn first_found(
    profile: &Profile,
    listed: &[ThreadId],
    tests: &[&dyn Fn(&Thread) -> bool],
) -> Option<Vec<ThreadId>> {
    let passing = |test: &&dyn Fn(&Thread) -> bool| -> Vec<ThreadId> {
        listed.iter().copied().filter(|&id| test(&profile[id])).collect()
    };
    tests.iter().map(passing).find(|found| !found.is_empty())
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

fn tag_sets(profile: &Profile, selection: &Selection) -> Result<Option<Vec<bool>>, SelectionError> {
    let Selection { tags, hidden_tags, .. } = selection;
    let having = |tag: &(String, String)| sets_with(profile, std::slice::from_ref(tag));
    let mut named = tags.iter().chain(hidden_tags);
    if let Some((key, value)) = named.find(|tag| !having(tag).contains(&true)) {
        let mut all: Vec<_> = profile.tag_sets.iter().flat_map(|set| set.iter()).collect();
        all.sort_by_key(|tag| profile[tag.key] != **key);
        let all = all.iter().map(|tag| format!("{}={}", &profile[tag.key], &profile[tag.value]));
        let known = Some(some_of(all)).filter(|it| !it.is_empty()).unwrap_or("no tags".into());
        return Err(SelectionError::Tag { tag: format!("{key}={value}"), known });
    }
    let mut kept = sets_with(profile, tags);
    for hidden in hidden_tags.iter().map(having) {
        kept.iter_mut().zip(hidden).for_each(|(is_kept, is_hidden)| *is_kept &= !is_hidden);
    }
    Ok((!tags.is_empty() || !hidden_tags.is_empty()).then_some(kept))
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

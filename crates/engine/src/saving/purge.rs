//! Empties every row that no sample, slice or marker uses, so that what was left out is not saved.

use std::sync::Arc;

use flamewatch_profile::*;
use hashbrown::{HashMap, HashSet};

use super::Redactor;
use super::narrow::{change_slices, copy_samples};
use super::wait_targets::private_kind;

/// The names of the threads, processes and libraries that a profile has and its part has not.
pub struct Absent(HashSet<String>);

impl Absent {
    /// `part` must be purged.
    pub fn between(whole: &Profile, part: &Profile) -> Self {
        let names = |profile: &Profile| -> HashSet<String> {
            let threads = profile.threads.iter().map(|thread| &thread.name);
            let processes = profile.processes.iter().map(|process| &process.name);
            let libraries = profile.libraries.iter().map(|library| &library.name);
            threads.chain(processes).chain(libraries).filter(|n| !n.is_empty()).cloned().collect()
        };
        Self(&names(whole) - &names(part))
    }

    /// As a whole word, since a process may be called `sh`.
    pub fn is_named_in(&self, text: &str) -> bool {
        let is_word = |(start, name): (usize, &str)| {
            !text[..start].ends_with(char::is_alphanumeric)
                && !text[start + name.len()..].starts_with(char::is_alphanumeric)
        };
        self.0.iter().any(|name| text.match_indices(name.as_str()).any(is_word))
    }
}

/// `part` without anything else of `whole`, and with a redactor without private text.
/// Arguments are left to [`super::without_arguments`].
pub fn purged(
    whole: &Profile,
    part: &Profile,
    redactor: Option<&mut Redactor>,
) -> (Profile, Absent) {
    let is_private = redactor.is_some();
    let mut profile = Purge::new(part, None).run();
    let absent = Absent::between(whole, &profile);
    profile.meta.facts.retain(|(_, value)| !absent.is_named_in(value));
    if absent.is_named_in(&profile.meta.product) {
        profile.meta.product.clear();
    }
    for warning in &mut profile.warnings {
        // A message may quote the input.
        if is_private || warning.message.contains('"') || absent.is_named_in(&warning.message) {
            warning.message = without_details(&warning.kind);
        }
    }
    if is_private {
        profile = Purge::new(&profile, redactor).run();
    }
    (profile, absent)
}

pub(super) fn without_details(warning_kind: &str) -> String {
    format!("The details of {} were left out on saving.", warning_kind.replace('_', " "))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Text,
    Code,
    Path,
    /// Private as a whole, with what to call it.
    Hidden(&'static str),
}

struct Purge<'a> {
    from: &'a Profile,
    redactor: Option<&'a mut Redactor>,
    /// Of the tables whose ids may change: strings, frames, stacks and tag sets.
    to: Builder,
    strings: HashMap<(StringId, Role), StringId>,
    frames: Vec<Option<FrameId>>,
    functions: Vec<Option<Function>>,
    libraries: Vec<Option<Library>>,
    pairs: HashSet<PairId>,
}

impl<'a> Purge<'a> {
    fn new(from: &'a Profile, redactor: Option<&'a mut Redactor>) -> Self {
        Self {
            from,
            redactor,
            to: Builder::default(),
            strings: HashMap::new(),
            frames: vec![None; from.frames.len()],
            functions: vec![None; from.functions.len()],
            libraries: vec![None; from.libraries.len()],
            pairs: HashSet::new(),
        }
    }

    fn run(mut self) -> Profile {
        let from = self.from;
        let (stacks, tag_sets) = self.used_stacks_and_tags();
        let threads: Vec<_> =
            from.threads.iter().map(|t| Arc::new(self.thread(t, &stacks, &tag_sets))).collect();
        let counters: Vec<_> = from.counters.iter().map(|c| Arc::new(self.counter(c))).collect();
        let mut processes = vec![Arc::<Process>::default(); from.processes.len()];
        let of_threads = threads.iter().filter(|t| !t.is_empty()).map(|t| t.process);
        let of_counters = counters.iter().filter(|c| !c.points.is_empty()).map(|c| c.process);
        for id in of_threads.chain(of_counters) {
            let name = self.text(&from[id].name, Role::Code);
            let command =
                if self.redactor.is_some() { Vec::new() } else { from[id].command.clone() };
            processes[id.index()] = Arc::new(Process { name, command, ..from[id].clone() });
        }
        let flow = |flow: &Flow| Flow { name: self.string(flow.name, Role::Text), ..*flow };
        let flows = from.flows.iter().map(flow).collect();
        Profile {
            meta: self.meta(),
            categories: Arc::new(self.categories()),
            libraries: self.libraries.into_iter().map(|l| l.unwrap_or_default().into()).collect(),
            functions: self.functions.into_iter().map(Option::unwrap_or_default).collect(),
            metrics: from.metrics.clone(),
            processes,
            threads,
            counters,
            flows,
            paused: from.paused.clone(),
            warnings: from.warnings.clone(),
            ..self.to.snapshot()
        }
    }

    /// The copy of each that is used, by its old id.
    fn used_stacks_and_tags(&mut self) -> (Vec<StackId>, Vec<TagsId>) {
        let from = self.from;
        let mut is_used = vec![false; from.stacks.len()];
        let mut is_tagged = vec![false; from.tag_sets.len()];
        for thread in &from.threads {
            let slices = Lane::ALL.into_iter().flat_map(|lane| thread.slices(lane));
            let stacks = thread.samples.stacks().iter().chain(slices.map(|s| s.stack));
            stacks.for_each(|stack| is_used[stack.index()] = true);
            let tags = (0..thread.samples.len()).map(|row| thread.samples.tags().get(row));
            tags.for_each(|tags| is_tagged[tags.index()] = true);
            for held in thread.samples.earlier() {
                (is_used[held.stack.index()], is_tagged[held.tags.index()]) = (true, true);
            }
        }
        for id in (1..is_used.len()).rev() {
            is_used[from.stacks[id].parent.index()] |= is_used[id];
        }
        let mut stacks = vec![StackId::ROOT; is_used.len()];
        for (id, stack) in from.stacks.iter().enumerate().skip(1).filter(|(id, _)| is_used[*id]) {
            let frame = self.frame(stack.frame);
            stacks[id] = self.to.stack(stacks[stack.parent.index()], frame);
        }
        let copy = |(set, is_used): (&Arc<[Tag]>, bool)| {
            let tags = set.iter().filter(|_| is_used).map(|tag| {
                let role = private_kind(from, tag).map_or(Role::Text, Role::Hidden);
                Tag { key: self.string(tag.key, Role::Text), value: self.string(tag.value, role) }
            });
            let tags = tags.collect();
            self.to.tags(tags)
        };
        (stacks, from.tag_sets.iter().zip(is_tagged).map(copy).collect())
    }

    fn thread(&mut self, from: &Thread, stacks: &[StackId], tag_sets: &[TagsId]) -> Thread {
        if from.is_empty() {
            return Thread::new(from.process, None, "");
        }
        let mut thread = Thread { name: self.text(&from.name, Role::Code), ..from.clone() };
        let (rows, stack_of) = (0..from.samples.len(), |id: StackId| Some(stacks[id.index()]));
        thread.samples = copy_samples(&from.samples, rows, stack_of, |id| tag_sets[id.index()]);
        change_slices(&mut thread, |slice| {
            let (stack, args) = (stacks[slice.stack.index()], self.arguments(slice.args));
            [Slice { stack, args, ..slice }]
        });
        let marker = |marker: &Marker| {
            let (frame, args) = (self.frame(marker.frame), self.arguments(marker.args));
            Marker { frame, args, ..*marker }
        };
        thread.markers = from.markers.iter().map(marker).collect();
        thread
    }

    fn counter(&mut self, from: &Counter) -> Counter {
        match from.points.is_empty() {
            true => Counter { process: from.process, ..Counter::default() },
            false => Counter { name: self.text(&from.name, Role::Text), ..from.clone() },
        }
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        let missing = self.from.inline_chain(id).take_while(|id| self.frames[id.index()].is_none());
        for link in missing.collect::<Vec<_>>().into_iter().rev() {
            let frame = self.from[link];
            self.keep_function(frame.function);
            self.pairs.extend(frame.category);
            let outer = frame.outer.and_then(|outer| self.frames[outer.index()]);
            self.frames[link.index()] = Some(self.to.frame(Frame { outer, ..frame }));
        }
        self.frames[id.index()].unwrap_or_default()
    }

    fn keep_function(&mut self, id: FunctionId) {
        let (from, function) = (self.from, self.from[id]);
        let role = if function.kind == FunctionKind::Label { Role::Text } else { Role::Code };
        let (name, file) =
            (self.string(function.name, role), self.string(function.file, Role::Path));
        self.functions[id.index()] = Some(Function { name, file, ..function });
        if let Some(id) = function.library.filter(|id| self.libraries[id.index()].is_none()) {
            let path = self.text(&from[id].path, Role::Path);
            // The name is the end of the path, so it goes where all of the path does.
            let mut name = match path != from[id].path && path.starts_with('[') {
                true => path.clone(),
                false => self.text(&from[id].name, Role::Path),
            };
            // In brackets it would be taken for a system library, and change the category.
            if name != from[id].name && !from[id].is_shared() {
                name = name.trim_start_matches('[').trim_end_matches(']').into();
            }
            self.libraries[id.index()] = Some(Library { name, path, ..from[id].clone() });
        }
    }

    /// Defined again in the same order, which gives the same ids.
    fn categories(&mut self) -> Categories {
        let known = &self.from.categories;
        let used: HashSet<CategoryId> = self.pairs.iter().map(|&id| known.category(id)).collect();
        let (mut replayed, mut kept) = (Categories::default(), Categories::default());
        let built_in = kept.count();
        for (label, color, subcategory) in known.defined() {
            let pair = replayed.define(label, color, subcategory);
            let id = known.category(pair);
            let label = match usize::from(id.0) < built_in || used.contains(&id) {
                true => self.text(label, Role::Text),
                false => format!("Category {}", id.0),
            };
            let subcategory = if self.pairs.contains(&pair) { subcategory } else { "Other" };
            kept.define(&label, color, &self.text(subcategory, Role::Text));
        }
        kept
    }

    fn meta(&mut self) -> Meta {
        let mut meta = self.from.meta.clone();
        meta.product = self.text(&meta.product, Role::Code);
        if let Some(redactor) = &mut self.redactor {
            meta.facts.retain(|(label, _)| redactor.allows_fact(label));
            meta.facts.iter_mut().for_each(|(_, value)| *value = redactor.text(value));
        }
        meta
    }

    fn arguments(&mut self, id: StringId) -> StringId {
        if self.redactor.is_some() { StringId::EMPTY } else { self.to.string(&self.from[id]) }
    }

    fn string(&mut self, id: StringId, role: Role) -> StringId {
        if let Some(&copy) = self.strings.get(&(id, role)) {
            return copy;
        }
        let text = self.text(&self.from[id], role);
        *self.strings.entry((id, role)).or_insert(self.to.string(&text))
    }

    fn text(&mut self, text: &str, role: Role) -> String {
        match (&mut self.redactor, role) {
            (None, _) => text.into(),
            (Some(redactor), Role::Text) => redactor.text(text),
            (Some(redactor), Role::Code) => redactor.code(text),
            (Some(redactor), Role::Path) => redactor.path(text),
            (Some(redactor), Role::Hidden(kind)) => redactor.hide(kind, text),
        }
    }
}

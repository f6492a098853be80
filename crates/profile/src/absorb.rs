//! Copies part of one profile into another: the step behind merging, shifting, cutting and compacting.
//! Only rows that something uses are copied.

use std::ops::Range;

use hashbrown::HashMap;

use crate::*;

/// What to copy, and how far to move it in time.
#[derive(Clone, Debug, Default)]
pub struct Part {
    /// `None` means all.
    pub threads: Option<Vec<ThreadId>>,
    /// On the source's clock. Slices are cut to it.
    pub range: Option<Range<Time>>,
    pub shift: Time,
    /// By stack: whether its samples and slices are copied. `None` means all.
    pub stacks: Option<Vec<bool>>,
    /// By tag set: whether its samples are copied. `None` means all.
    pub tag_sets: Option<Vec<bool>>,
}

impl Profile {
    /// A profile of its own that holds only `part`, with the same time zero.
    pub fn extract(&self, part: &Part) -> Self {
        let mut builder = Builder::default();
        *builder.meta() = Meta { end: None, ..self.meta.clone() };
        builder.absorb(self, part);
        let mut extracted = builder.finish();
        extracted.meta.origin = self.meta.origin.saturating_add(part.shift);
        extracted.meta.wall_clock_offset = self.shifted_wall_clock(part.shift);
        extracted.warnings.clone_from(&self.warnings);
        extracted
    }

    /// Several profiles on one timeline, each on its own clock plus its shift.
    ///
    /// Metrics of one name and unit become one. The result has a time axis only if every input has.
    pub fn merge(inputs: &[(&Self, Time)]) -> Self {
        let mut builder = Builder::new("merged", inputs.iter().all(|(input, _)| input.meta.timed));
        for &(input, shift) in inputs {
            builder.absorb(input, &Part { shift, ..Part::default() });
        }
        let mut sampled = inputs.iter().map(|&(input, _)| input).filter(|it| it.is_sampled());
        let interval = Self::common_interval(sampled.clone());
        if let Some(input) = sampled.next() {
            let name = input.metrics.get(input.meta.default_metric.index()).map(|m| &m.name);
            let default = name.and_then(|name| builder.profile().metric_named(name));
            builder.meta().default_metric = default.unwrap_or_default();
        }
        let mut merged = builder.finish();
        // The gaps between the samples of threads that sleep are not their rate.
        merged.meta.interval = interval;
        merged.meta.wall_clock_offset =
            inputs.iter().find_map(|&(input, shift)| input.shifted_wall_clock(shift));
        merged.meta.estimate = inputs.iter().find_map(|(input, _)| input.meta.estimate.clone());
        let mut warnings = Builder::default();
        for warning in inputs.iter().flat_map(|(input, _)| &input.warnings) {
            warnings.warn(&warning.kind, warning.count, || warning.message.clone());
        }
        merged.warnings = std::mem::take(warnings.warnings());
        merged
    }

    pub fn is_sampled(&self) -> bool {
        self.threads.iter().any(|thread| !thread.samples.is_empty())
    }

    /// `None` unless all of them sampled at about one rate.
    pub fn common_interval<'a>(profiles: impl Iterator<Item = &'a Self> + Clone) -> Option<Time> {
        let intervals = profiles.map(|profile| profile.meta.interval);
        let (least, most) = (intervals.clone().min()??, intervals.max()??);
        (most as f64 <= least as f64 * Meta::SAME_RATE_RATIO).then_some(least)
    }

    fn shifted_wall_clock(&self, shift: Time) -> Option<Time> {
        self.meta.wall_clock_offset?.checked_sub(shift)
    }
}

impl Builder {
    /// Adds `part` as new processes and threads, and returns each copied thread's old and new id.
    /// Slices keep their rows, so a snapshot shows them too.
    pub fn absorb(&mut self, source: &Profile, part: &Part) -> HashMap<ThreadId, ThreadId> {
        let mut copier = self.copier(source, part);
        let ids = part.threads.clone().unwrap_or_else(|| source.listed_threads());
        let threads = ids.into_iter().map(|id| (id, copier.thread(&source[id]))).collect();
        copier.counters();
        copier.flows(&threads);
        for paused in &source.paused {
            let cut = copier.cut(paused.start, paused.end);
            copier.to.paused().extend(cut);
        }
        threads
    }

    /// Copies stacks that no row may use yet, and replaces each id with its copy's.
    pub fn absorb_stacks<'a>(
        &mut self,
        source: &Profile,
        ids: impl Iterator<Item = &'a mut StackId>,
    ) {
        let all = Part::default();
        let mut copier = self.copier(source, &all);
        ids.for_each(|id| *id = copier.stack(*id));
    }

    /// The copy of a set of tags that no row may use yet.
    pub fn absorb_tags(&mut self, source: &Profile, id: TagsId) -> TagsId {
        let mut text = |id: StringId| self.string(&source[id]);
        let set = source[id].iter().map(|tag| Tag { key: text(tag.key), value: text(tag.value) });
        let set = set.collect();
        self.tags(set)
    }

    fn copier<'a>(&'a mut self, source: &'a Profile, part: &'a Part) -> Copier<'a> {
        let mut copier = Copier {
            metrics: source.metrics.iter().map(|metric| self.metric_like(metric)).collect(),
            range: part.range.clone().filter(|_| source.meta.timed).unwrap_or(Time::MIN..Time::MAX),
            frames: vec![None; source.frames.len()],
            stacks: vec![None; source.stacks.len()],
            processes: HashMap::new(),
            pairs: HashMap::new(),
            tags: HashMap::new(),
            to: self,
            from: source,
            part,
        };
        copier.stacks[0] = Some(StackId::ROOT);
        copier
    }

    /// Gives a new builder all of `source`'s libraries and functions, under the same ids.
    pub fn adopt_functions(&mut self, source: &Profile) {
        source.libraries.iter().for_each(|library| _ = self.library(Library::clone(library)));
        for &function in source.functions.iter() {
            let [name, file] = [function.name, function.file].map(|id| self.string(&source[id]));
            self.function(Function { name, file, ..function });
        }
    }

    /// The metric that takes `metric`'s weights, and the factor that they need.
    fn metric_like(&mut self, metric: &Metric) -> (MetricId, i64) {
        let mut id = self.metric(&metric.name, &metric.unit);
        if self.profile()[id].unit != metric.unit {
            id = self.metric(&format!("{} ({})", metric.name, metric.unit), &metric.unit);
        }
        if let Some(holding) = metric.holding() {
            self.memory_metric(&self.profile()[id].name.clone(), holding);
        }
        self.widen_metric(id, metric.decimals);
        (id, 10i64.pow(self.profile()[id].decimals.saturating_sub(metric.decimals).into()))
    }
}

fn keeps(kept: &Option<Vec<bool>>, row: usize) -> bool {
    kept.as_ref().is_none_or(|kept| kept[row])
}

struct Copier<'a> {
    to: &'a mut Builder,
    from: &'a Profile,
    part: &'a Part,
    range: Range<Time>,
    metrics: Vec<(MetricId, i64)>,
    frames: Vec<Option<FrameId>>,
    stacks: Vec<Option<StackId>>,
    processes: HashMap<ProcessId, ProcessId>,
    pairs: HashMap<PairId, PairId>,
    tags: HashMap<TagsId, TagsId>,
}

impl Copier<'_> {
    fn thread(&mut self, from: &Thread) -> ThreadId {
        let mut thread = Thread::new(self.process(from.process), from.tid, &from.name);
        (thread.sort_index, thread.per_cpu) = (from.sort_index, from.per_cpu);
        thread.samples = self.samples(&from.samples);
        for (lane, rows) in thread.lanes.iter_mut().zip(&from.lanes) {
            lane.extend(rows.iter().map(|row| row.iter().filter_map(|s| self.slice(s)).collect()));
            while lane.pop_if(|row| row.is_empty()).is_some() {}
        }
        for state in from.states.iter() {
            if let Some(Range { start, end }) = self.cut(state.start, state.end) {
                thread.states.push(StateSlice { start, end, ..*state });
            }
        }
        for marker in from.markers.iter() {
            if let Some(time) = self.instant(marker.time) {
                let (frame, args) = (self.frame(marker.frame), self.string(marker.args));
                thread.markers.push(Marker { time, frame, args });
            }
        }
        let id = self.to.add_thread(thread.process, None, "");
        *self.to.thread(id) = thread;
        id
    }

    fn samples(&mut self, from: &Samples) -> Samples {
        let (mut samples, mut weights) = (Samples::default(), Vec::new());
        let (rows, part) = (from.rows_in(&self.range), self.part);
        let is_kept = |stack: StackId, tags: TagsId| {
            keeps(&part.stacks, stack.index()) && keeps(&part.tag_sets, tags.index())
        };
        let earlier = from.held_before(rows.start, &self.from.metrics).into_iter();
        samples.set_earlier(earlier.filter(|held| is_kept(held.stack, held.tags)).map(|held| {
            let (metric, factor) = self.metrics[held.metric.index()];
            let (stack, tags) = (self.stack(held.stack), self.tags(held.tags));
            Held { metric, stack, tags, weight: held.weight.saturating_mul(factor) }
        }));
        for row in rows {
            let (stack, tags) = (from.stacks().at(row), from.tags().get(row));
            if !is_kept(stack, tags) {
                continue;
            }
            weights.clear();
            weights.extend(from.weights_of(row).map(|(metric, weight)| {
                let (metric, factor) = self.metrics[metric.index()];
                (metric, weight.saturating_mul(factor))
            }));
            let time = from.times().at(row).saturating_add(self.part.shift);
            samples.push_aged(
                time,
                from.ages().get(row),
                self.stack(stack),
                &weights,
                self.tags(tags),
            );
        }
        samples
    }

    fn slice(&mut self, slice: &Slice) -> Option<Slice> {
        let cut = self.cut(slice.start, slice.end);
        let Range { start, end } = cut.filter(|_| keeps(&self.part.stacks, slice.stack.index()))?;
        Some(Slice {
            start,
            end,
            stack: self.stack(slice.stack),
            args: self.string(slice.args),
            ..*slice
        })
    }

    fn counters(&mut self) {
        for from in &self.from.counters {
            if self.part.threads.is_some() && !self.processes.contains_key(&from.process) {
                continue;
            }
            let moved = |point: &Point| Some(Point { time: self.instant(point.time)?, ..*point });
            let points: Column<Point> = from.points.iter().filter_map(moved).collect();
            if !points.is_empty() {
                let process = self.process(from.process);
                let id = self.to.add_counter(process, &from.name, &from.unit);
                self.to.counter(id).points = points;
            }
        }
    }

    fn flows(&mut self, threads: &HashMap<ThreadId, ThreadId>) {
        for flow in self.from.flows.iter() {
            let moved = |end: FlowEnd| {
                Some(FlowEnd { thread: *threads.get(&end.thread)?, time: self.instant(end.time)? })
            };
            if let (Some(from), Some(to)) = (moved(flow.from), moved(flow.to)) {
                let name = self.string(flow.name);
                self.to.add_flow(Flow { name, from, to });
            }
        }
    }

    fn instant(&self, time: Time) -> Option<Time> {
        self.range.contains(&time).then(|| time.saturating_add(self.part.shift))
    }

    fn cut(&self, start: Time, end: Time) -> Option<Range<Time>> {
        let (range, shift) = (&self.range, self.part.shift);
        let touches = range.contains(&start) || (start < range.start && end > range.start);
        touches.then(|| {
            start.max(range.start).saturating_add(shift)..end.min(range.end).saturating_add(shift)
        })
    }

    fn process(&mut self, id: ProcessId) -> ProcessId {
        *self.processes.entry(id).or_insert_with(|| {
            let copy = self.to.add_process(None, "");
            self.to.process(copy).clone_from(&self.from[id]);
            copy
        })
    }

    fn stack(&mut self, stack: StackId) -> StackId {
        let (mut missing, mut at) = (Vec::new(), stack);
        let mut copy = loop {
            if let Some(copy) = self.stacks[at.index()] {
                break copy;
            }
            missing.push(at);
            at = self.from[at].parent;
        };
        for stack in missing.into_iter().rev() {
            let frame = self.frame(self.from[stack].frame);
            copy = self.to.stack(copy, frame);
            self.stacks[stack.index()] = Some(copy);
        }
        copy
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        if let Some(copy) = self.frames[id.index()] {
            return copy;
        }
        let chain: Vec<FrameId> = self.from.inline_chain(id).collect();
        let mut outer = None;
        for link in chain.into_iter().rev() {
            let frame = self.from[link];
            let function = self.function(self.from[frame.function]);
            let category = frame.category.map(|pair| self.pair(pair));
            outer = Some(self.to.frame(Frame { function, category, outer, ..frame }));
            self.frames[link.index()] = outer;
        }
        outer.unwrap_or_default()
    }

    fn function(&mut self, function: Function) -> FunctionId {
        let library = function.library.map(|id| self.to.library(self.from[id].clone()));
        let (name, file) = (self.string(function.name), self.string(function.file));
        self.to.function(Function { name, library, file, ..function })
    }

    fn pair(&mut self, pair: PairId) -> PairId {
        *self.pairs.entry(pair).or_insert_with(|| {
            let known = &self.from.categories;
            let category = known.category(pair);
            self.to.category(
                known.label(category),
                known.color(category),
                known.subcategory_label(pair),
            )
        })
    }

    fn tags(&mut self, id: TagsId) -> TagsId {
        if id == TagsId::NONE {
            return id;
        }
        if let Some(&copy) = self.tags.get(&id) {
            return copy;
        }
        let copy = self.to.absorb_tags(self.from, id);
        self.tags.insert(id, copy);
        copy
    }

    fn string(&mut self, id: StringId) -> StringId {
        self.to.string(&self.from[id])
    }
}

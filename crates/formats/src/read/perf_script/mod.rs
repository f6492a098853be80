//! The text that `perf script` prints, with any choice of fields, and simpleperf's imitation of it.

mod ahead;
mod frames;
mod header;
mod remarks;
mod repeats;

use std::collections::BTreeMap;

use flamewatch_profile::{Builder, MetricId, Profile, StackId, TagsId, ThreadId, Time};
use hashbrown::HashMap;

use self::ahead::Ahead;
use self::frames::{CallChain, Entry};
use self::header::Header;
use self::repeats::{BlankLine, Block, Found, Hashed, Repeats};
use crate::build::cut_off::keep_if_cut_off;
use crate::build::perf_events::{self, EventMetrics, OFF_CPU_EVENT};
use crate::build::tasks::{self, Tasks};
use crate::error::{ImportError, Result};
use crate::input::Text;

pub(crate) fn recognise(head: &str) -> bool {
    let lines = head.lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).take(1000);
    // In source code, `b := f(x)` is a hex number, a symbol and perhaps a binary too.
    let is_frame = |line: &str| {
        let address = header::first_word(line.trim_ascii_start()).0;
        let is_address = address.len() >= 4 && address.contains(|c: char| c.is_ascii_digit());
        frames::split(line).is_some_and(|(.., binary)| is_address || binary.starts_with(['/', '[']))
    };
    let is_sample = |(line, next): (&str, &str)| match Header::parse(line) {
        Some(header) if header.time.is_some() => {
            header.tid.is_some() && (!header.event.is_empty() || header.rest.is_empty())
                || is_frame(header.rest)
                || is_frame(next)
        }
        Some(header) => is_frame(header.rest) || is_frame(next),
        // perf pads an address to 16 columns.
        None => {
            let address = next.strip_prefix('\t').and_then(|frame| frame.get(..16));
            address.is_some_and(|it| header::is_hex(it.trim_ascii_start())) && is_frame(next)
        }
    };
    head.starts_with("# ========") && head.contains("# captured on")
        || lines.clone().zip(lines.skip(1).chain([""])).any(is_sample)
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut builder = Builder::new("perf-script", false);
    let count = builder.sample_count_metric();
    let mut reader = Reader { builder, count, ..Reader::default() };
    let blank_line = BlankLine::new(text.start(4096)?);
    let (mut repeats, mut ahead) = (Repeats::new(blank_line.clone()), Ahead::new(text, blank_line));
    while let Some(line) = text.ended_line()? {
        if line.is_empty() {
            reader.has_blank_lines |= !reader.chain.is_empty();
            if let Some((block, stack)) = reader.end_sample() {
                repeats.remember(block, stack, text);
            }
        } else if let Some(entry) = reader.sample.as_ref().and_then(|_| reader.chain.known(line)) {
            reader.chain.push(entry);
        } else if let Some(header) = Header::parse(line) {
            reader.begin_sample(&header, None);
            reader.skip_known_chain(&mut repeats, ahead.chain(text), text);
        } else {
            reader.other_line(line);
        }
        if reader.sample.is_some() {
            ahead.add_known_lines(text, &mut reader.chain);
        }
        reader.lines_read = text.line_number();
    }
    let ending = reader.read_end(text);
    reader.finish(ending)
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    count: MetricId,
    tasks: Tasks,
    threads_by_name: HashMap<String, ThreadId>,
    events: EventMetrics,
    sample: Option<Sample>,
    chain: CallChain,
    /// What the open sample's first line says of its leaf. It counts only if no call chain follows.
    leaf: String,
    /// Samples whose user frames are yet to come, with their kernel frames. By thread and cookie.
    deferred: BTreeMap<(ThreadId, u32), Vec<Deferred>>,
    lines_read: u64,
    latest: Time,
    has_chains: bool,
    /// Whether they end its call chains, as in all that perf itself prints.
    has_blank_lines: bool,
}

struct Sample {
    thread: ThreadId,
    time: Time,
    weights: [(MetricId, i64); 2],
    /// The frame on its first line, once that has been parsed.
    leaf: Option<Entry>,
    /// It is no sample, but the user frames of those that ended in this cookie.
    cookie: Option<u32>,
    /// The number of its first line, if that had neither time nor event and so may be stray text.
    doubtful_line: Option<u64>,
    block: Option<Block>,
}

type Deferred = (Sample, Vec<Entry>);

impl Reader {
    fn skip_known_chain(&mut self, repeats: &mut Repeats, next: Option<Hashed>, text: &mut Text) {
        let Some(mut sample) = self.sample.take_if(|it| it.cookie.is_none()) else { return };
        match repeats.find(text, next) {
            Found::Stack(stack) => return self.add_sample(&sample, stack),
            Found::New(block) => sample.block = Some(block),
            Found::Nothing => {}
        }
        self.sample = Some(sample);
    }

    /// Neither blank, nor a sample's first line, nor a frame that has been seen before.
    fn other_line(&mut self, line: &str) {
        // With `-F ip,sym`, nothing comes before a sample's frames.
        if self.sample.is_none() && !self.is_sure() && line.starts_with('\t') {
            self.begin_sample(&Header::default(), Some(self.lines_read + 1));
        }
        let in_sample = self.sample.is_some();
        if let Some(remark) = line.strip_prefix('#') {
            remarks::describe(self.builder.meta(), remark);
            self.chain.max_frames = remarks::max_frames(remark).or(self.chain.max_frames);
        } else if let Some(entry) = self.chain.parse(&mut self.builder, line).filter(|_| in_sample)
        {
            self.chain.push(entry);
        } else if self.chain.is_empty() && !line.starts_with([' ', '\t']) && !self.is_sure() {
            self.begin_sample(&Header::task(line), Some(self.lines_read + 1));
        } else {
            self.parse_leaf();
            let leaf = self.sample.as_mut().and_then(|sample| sample.leaf.as_mut());
            let frame = self.chain.last_mut().or(leaf);
            if !frame.is_some_and(|frame| frame.add_source_line(&mut self.builder, line)) {
                self.skip_line(self.lines_read + 1);
            }
        }
    }

    /// Whether the file's samples start with a time or an event.
    fn is_sure(&self) -> bool {
        self.builder.profile().meta.timed || !self.events.is_empty()
    }

    fn begin_sample(&mut self, header: &Header, doubtful_line: Option<u64>) {
        self.end_sample();
        if let Some(record) = header.event.strip_prefix("PERF_RECORD_") {
            return self.other_record(header, record);
        }
        self.builder.meta().timed |= header.time.is_some();
        self.latest = self.latest.max(header.time.unwrap_or(0));
        self.chain.is_off_cpu = header.event == OFF_CPU_EVENT;
        header.leaf().clone_into(&mut self.leaf);
        self.sample = Some(Sample {
            thread: self.thread(header),
            time: header.time.unwrap_or(self.latest),
            weights: self.weights(header),
            leaf: None,
            cookie: header.deferred_cookie().map(|cookie| cookie as u32),
            doubtful_line,
            block: None,
        });
    }

    fn other_record(&mut self, header: &Header, record: &str) {
        self.chain.note_mapping(header.rest);
        let lost = header.rest.strip_prefix("lost ").filter(|_| record == "LOST");
        let lost = lost.and_then(|count| count.parse().ok()).unwrap_or(0);
        perf_events::warn_of_lost(&mut self.builder, lost);
        if let Some((child, parent)) = remarks::fork(record).filter(|_| header.pid.is_some()) {
            let process = self.tasks.process(&mut self.builder, Some(child));
            self.builder.process(process).parent_pid = Some(parent);
        }
    }

    fn parse_leaf(&mut self) {
        let Self { sample, chain, leaf, builder, .. } = self;
        if let Some(sample) = sample.as_mut().filter(|it| it.leaf.is_none() && chain.is_empty()) {
            sample.leaf = chain.known(leaf).or_else(|| chain.parse(builder, leaf));
        }
    }

    /// Returns its block and its stack, if the block alone gave that stack.
    fn end_sample(&mut self) -> Option<(Block, StackId)> {
        self.parse_leaf();
        let sample = self.sample.take()?;
        self.has_chains |= !self.chain.is_empty();
        if let Some(cookie) = sample.cookie {
            self.add_deferred((sample.thread, cookie));
            return None;
        }
        if let Some(cookie) = self.chain.take_cookie() {
            let waiting = self.deferred.entry((sample.thread, cookie)).or_default();
            waiting.push((sample, self.chain.take()));
            return None;
        }
        let block = sample.block.filter(|_| !self.chain.is_empty());
        match (self.chain.is_empty(), sample.leaf, sample.doubtful_line) {
            (true, _, Some(line)) => {
                self.skip_line(line);
                return None;
            }
            (true, Some(leaf), _) => self.chain.push(leaf),
            _ => {}
        }
        let stack = self.chain.take_stack(&mut self.builder, false);
        self.add_sample(&sample, stack);
        Some((block?, stack))
    }

    /// The open chain holds their user frames. It is empty if those never came.
    fn add_deferred(&mut self, key: (ThreadId, u32)) {
        let user = self.chain.take();
        for (sample, kernel) in self.deferred.remove(&key).unwrap_or_default() {
            self.chain.extend(&kernel);
            self.chain.extend(&user);
            let stack = self.chain.take_stack(&mut self.builder, user.is_empty());
            self.add_sample(&sample, stack);
        }
    }

    fn add_sample(&mut self, sample: &Sample, stack: StackId) {
        if self.chain.was_at_limit(stack) {
            perf_events::warn_of_cut_chain(&mut self.builder);
        }
        let samples = &mut self.builder.thread(sample.thread).samples;
        samples.push(sample.time, stack, &sample.weights, TagsId::NONE);
    }

    /// perf ends every line, and every call chain with a blank one. Editors and shells drop those at
    /// the end of a file, so their lack shows a cut only where the line or the chain is not whole.
    fn read_end(&mut self, text: &mut Text) -> Result<()> {
        let (is_unended, is_in_frame) = (!text.rest().is_empty(), text.rest().starts_with('\t'));
        let is_whole =
            |line: &&str| frames::ends_in_binary(line) || self.chain.known(line).is_some();
        let last = text.line()?.filter(|line| !line.is_empty()).filter(is_whole);
        match last.map(|line| (line, Header::parse(line))) {
            Some((_, Some(header))) => self.begin_sample(&header, None),
            Some((line, None)) => self.other_line(line),
            None => {}
        }
        let lacks_line = is_unended && last.is_none();
        self.parse_leaf();
        let lacks_frames = |sample: &mut Sample| match self.chain.is_empty() {
            _ if lacks_line && is_in_frame => true,
            true => self.has_blank_lines && sample.leaf.is_none() && sample.doubtful_line.is_none(),
            false => self.has_blank_lines && !self.chain.has_known_root(self.builder.profile()),
        };
        let partial = self.sample.take_if(lacks_frames);
        if let Some(sample) = partial.as_ref().filter(|it| it.cookie.is_none())
            && !self.chain.is_empty()
        {
            self.has_chains = true;
            self.chain.take_cookie();
            let stack = self.chain.take_stack(&mut self.builder, true);
            self.add_sample(sample, stack);
        }
        if lacks_line || partial.is_some() {
            return Err(ImportError::CutOff { place: format!("at line {}", text.line_number()) });
        }
        Ok(())
    }

    fn thread(&mut self, header: &Header) -> ThreadId {
        let builder = &mut self.builder;
        let thread = match header.tid {
            Some(tid) => self.tasks.thread(builder, header.pid, tid),
            None => *self.threads_by_name.entry_ref(header.comm).or_insert_with(|| {
                let process = self.tasks.process(builder, None);
                builder.add_thread(process, None, "")
            }),
        };
        tasks::name_thread(builder, thread, header.comm);
        thread
    }

    /// A sample of a sleeping thread is not counted among those of running ones.
    fn weights(&mut self, header: &Header) -> [(MetricId, i64); 2] {
        let (builder, count) = (&mut self.builder, (self.count, 1));
        let event = match (header.event, header.period) {
            ("", None) => return [count; 2],
            ("", Some(_)) => "period",
            (OFF_CPU_EVENT, Some(period)) => {
                return [(perf_events::off_cpu_metric(builder), period); 2];
            }
            (event, _) => event,
        };
        let metric = self.events.known(event).or_else(|| {
            self.chain.max_frames = remarks::max_frames(event).or(self.chain.max_frames);
            self.events.metric(builder, event, perf_events::unit(event, header.period.is_some()))
        });
        [count, metric.map_or(count, |metric| (metric, header.period.unwrap_or(1)))]
    }

    fn skip_line(&mut self, line: u64) {
        // Each repeat of this line must be counted too.
        if let Some(sample) = &mut self.sample {
            sample.block = None;
        }
        self.builder.warn("skipped_lines", 1, || {
            format!("Lines that are not perf samples were left out. The first is line {line}.")
        });
    }

    fn finish(mut self, ending: Result<()>) -> Result<Profile> {
        self.end_sample();
        self.chain.take();
        while let Some(&key) = self.deferred.keys().next() {
            self.add_deferred(key);
        }
        let has_data = self.builder.profile().threads.iter().any(|it| !it.samples.is_empty());
        keep_if_cut_off(&mut self.builder, ending, has_data)?;
        if !has_data {
            return Err(ImportError::NoData { what: "this perf script output has no samples" });
        }
        if !self.has_chains {
            perf_events::warn_of_no_call_graphs(&mut self.builder);
        }
        self.events.finish(&mut self.builder);
        self.tasks.finish(&mut self.builder);
        Ok(self.builder.finish())
    }
}

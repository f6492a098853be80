//! The text that `perf script` prints, with any choice of fields, and simpleperf's imitation of it.

mod frames;
mod header;
mod repeats;

use flamewatch_profile::{Builder, Metric, MetricId, Profile, StackId, TagsId, ThreadId, Time};
use hashbrown::HashMap;

use self::frames::{CallChain, Entry};
use self::header::Header;
use self::repeats::{Block, Found, Repeats};
use crate::build::perf_events;
use crate::build::tasks::{self, Tasks};
use crate::error::{ImportError, Result};
use crate::input::Text;

pub(crate) fn recognise(head: &str) -> bool {
    let lines = head.lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#')).take(1000);
    let is_frame = |line: &str| frames::split(line).is_some();
    let is_sample = |(line, next): (&str, &str)| match Header::parse(line) {
        Some(header) if header.time.is_some() => {
            header.tid.is_some() && (!header.event.is_empty() || header.rest.is_empty())
                || is_frame(header.rest)
                || is_frame(next)
        }
        Some(header) => is_frame(header.rest) || is_frame(next),
        // perf pads an address to 16 columns.
        None => next.starts_with('\t') && next.len() >= 17 && is_frame(next),
    };
    head.starts_with("# ========") && head.contains("# captured on")
        || lines.clone().zip(lines.skip(1).chain([""])).any(is_sample)
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut builder = Builder::new("perf-script", false);
    let count = builder.sample_count_metric();
    let mut reader = Reader { builder, count, ..Reader::default() };
    let mut repeats = Repeats::new(text.start(4096)?);
    while let Some(line) = text.line()? {
        if line.is_empty() {
            if let Some((block, stack)) = reader.end_sample() {
                repeats.remember(block, stack, text);
            }
        } else if let Some(entry) = reader.sample.as_ref().and_then(|_| reader.chain.known(line)) {
            reader.chain.push(entry);
        } else if let Some(header) = Header::parse(line) {
            reader.begin_sample(&header, None);
            reader.skip_if_repeated(&mut repeats, text);
        } else {
            reader.other_line(line);
        }
        reader.lines_read = text.line_number();
    }
    reader.finish()
}

#[derive(Default)]
struct Reader {
    builder: Builder,
    count: MetricId,
    tasks: Tasks,
    threads_by_name: HashMap<String, ThreadId>,
    events: HashMap<String, MetricId>,
    sample: Option<Sample>,
    chain: CallChain,
    lines_read: u64,
}

struct Sample {
    thread: ThreadId,
    time: Time,
    weight: Option<(MetricId, i64)>,
    /// The frame on its first line, which counts only if no call chain follows.
    leaf: Option<Entry>,
    /// The number of its first line, if that had neither time nor event and so may be stray text.
    doubtful_line: Option<u64>,
    block: Option<Block>,
}

impl Reader {
    fn skip_if_repeated(&mut self, repeats: &mut Repeats, text: &mut Text) {
        let Some(mut sample) = self.sample.take() else { return };
        match repeats.find(text) {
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
            self.remark(remark);
        } else if let Some(entry) = self.chain.parse(&mut self.builder, line).filter(|_| in_sample)
        {
            self.chain.push(entry);
        } else if self.chain.is_empty() && !line.starts_with([' ', '\t']) && !self.is_sure() {
            self.begin_sample(&Header::task(line), Some(self.lines_read + 1));
        } else {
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
            self.chain.note_mapping(header.rest);
            let lost = header.rest.strip_prefix("lost ").filter(|_| record == "LOST");
            let lost = lost.and_then(|count| count.parse().ok()).unwrap_or(0);
            return perf_events::warn_of_lost(&mut self.builder, lost);
        }
        self.builder.meta().timed |= header.time.is_some();
        let leaf = self.chain.known(header.rest);
        self.sample = Some(Sample {
            thread: self.thread(header),
            time: header.time.unwrap_or(0),
            weight: self.metric(header).map(|metric| (metric, header.period.unwrap_or(1))),
            leaf: leaf.or_else(|| self.chain.parse(&mut self.builder, header.rest)),
            doubtful_line,
            block: None,
        });
    }

    /// Returns its block and its stack, if the block alone gave that stack.
    fn end_sample(&mut self) -> Option<(Block, StackId)> {
        let sample = self.sample.take()?;
        let block = sample.block.filter(|_| !self.chain.is_empty());
        match (self.chain.is_empty(), sample.leaf, sample.doubtful_line) {
            (true, _, Some(line)) => {
                self.skip_line(line);
                return None;
            }
            (true, Some(leaf), _) => self.chain.push(leaf),
            _ => {}
        }
        let stack = self.chain.take_stack(&mut self.builder);
        self.add_sample(&sample, stack);
        Some((block?, stack))
    }

    fn add_sample(&mut self, sample: &Sample, stack: StackId) {
        let weights = [(self.count, 1), sample.weight.unwrap_or((self.count, 1))];
        self.builder.thread(sample.thread).samples.push(sample.time, stack, &weights, TagsId::NONE);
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

    fn metric(&mut self, header: &Header) -> Option<MetricId> {
        let event = match header.event {
            "" => header.period.map(|_| "period")?,
            event => event,
        };
        if let Some(&metric) = self.events.get(event) {
            return Some(metric);
        }
        if !perf_events::has_room(&mut self.builder, self.events.len()) {
            return None;
        }
        let plain = perf_events::without_modifiers(event);
        let unit = match (header.period, plain) {
            (None, _) => Metric::SAMPLES,
            (_, "cpu-clock" | "task-clock") => Metric::NANOSECONDS,
            _ => "events",
        };
        let is_taken = self.builder.profile().metric_named(plain).is_some();
        let metric = self.builder.metric(if is_taken { event } else { plain }, unit);
        self.events.insert(event.into(), metric);
        Some(metric)
    }

    /// `--header` prints lines such as `# hostname : vm`.
    fn remark(&mut self, remark: &str) {
        let Some((key, value)) = remark.split_once(':') else { return };
        let label = match key.trim() {
            "cmdline" => "Command",
            "captured on" => "Recorded",
            "hostname" => "Host",
            "os release" => "Kernel",
            "cpudesc" => "CPU",
            "perf version" => "perf",
            _ => return,
        };
        let facts = &mut self.builder.meta().facts;
        facts.retain(|(known, _)| known != label);
        facts.push((label.into(), value.trim().into()));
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

    fn finish(mut self) -> Result<Profile> {
        self.end_sample();
        if self.builder.profile().threads.iter().all(|thread| thread.samples.is_empty()) {
            return Err(ImportError::NoData { what: "this perf script output has no samples" });
        }
        perf_events::warn_of_several(&mut self.builder, self.events.len());
        self.tasks.finish(&mut self.builder);
        Ok(self.builder.finish())
    }
}

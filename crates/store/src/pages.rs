//! A long run of one thread's samples, as the pages that hold them in memory. They follow the block
//! that lists them, so a reader can pass them by, and fetch each when it is first needed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use flamewatch_profile::{Chunk, MetricId, Packed, Page, Profile, Samples, SparseColumn, Whole};

use crate::Checked;
use crate::numbers::{Decoder, Encoder};

/// Fewer samples than this are read in no time, and pack better in records.
pub const LEAST_ROWS: usize = 16 * Page::ROWS;
/// So that a small file cannot claim many samples.
const LEAST_STACK_WIDTH: u8 = 1;

/// Lists the whole pages of `samples` in `out`, and gives their bytes.
pub fn put(samples: &Samples, metric_count: usize, out: &mut Encoder) -> Vec<u8> {
    type Pages<'a> = Box<dyn Fn(usize) -> Page + 'a>;
    fn pages<T: Whole>(column: &Packed<T>, least_width: u8) -> Pages<'_> {
        Box::new(move |first| {
            let mut rows = Vec::with_capacity(Page::ROWS);
            column.range(first..first + Page::ROWS).for_each(|row| rows.push(row));
            Page::of(&rows, least_width)
        })
    }
    fn sparse<'a, T: Whole>(column: &'a SparseColumn<T>, out: &mut Encoder) -> Option<Pages<'a>> {
        let (uniform, varied) = match column {
            SparseColumn::Uniform { value, .. } => (Some(value.to_whole()), None),
            SparseColumn::Varied(rows) => (None, Some(pages(rows, 0))),
        };
        out.optional(uniform, Encoder::signed);
        varied
    }
    let mut columns = vec![pages(samples.times(), 0), pages(samples.stacks(), LEAST_STACK_WIDTH)];
    columns.extend(sparse(samples.tags(), out));
    out.count(metric_count);
    columns
        .extend((0..metric_count).filter_map(|id| sparse(samples.weights(MetricId::new(id)), out)));
    let (count, mut bytes) = (samples.len() / Page::ROWS, Vec::new());
    out.count(count);
    for first in (0..count).map(|page| page * Page::ROWS) {
        for page in columns.iter().map(|column| column(first)) {
            [page.base, page.step, page.at(Page::ROWS - 1)]
                .into_iter()
                .for_each(|it| out.signed(it));
            out.number(page.width);
            out.number(crc32fast::hash(page.bytes()));
            bytes.extend(page.bytes());
        }
    }
    bytes
}

/// What a record says of the pages that follow its block.
pub struct Listing {
    /// The value of each column that has no pages: first the tags, and then each metric's weights.
    uniform: Vec<Option<i64>>,
    /// A page of each other column, for one run of rows after another.
    entries: Vec<Vec<Entry>>,
}

#[derive(Clone, Copy)]
pub struct Entry {
    base: i64,
    step: i64,
    last: i64,
    width: u8,
    checksum: u32,
    rule: Rule,
}

#[derive(Clone, Copy)]
enum Rule {
    /// In order, and none before this one.
    Times(i64),
    /// Rows of a table that has this many.
    Ids(usize),
    Weights,
}

impl Rule {
    fn allows(self, row: i64) -> bool {
        match self {
            Self::Times(earliest) => row >= earliest,
            Self::Ids(count) => (row as u64) < count as u64,
            Self::Weights => true,
        }
    }
}

impl Listing {
    pub fn take(profile: &Profile, from: &mut Decoder) -> Checked<Self> {
        let tags = from.optional(Decoder::signed)?;
        let weights = from.list(|from| from.optional(Decoder::signed))?;
        let tag_rule = Rule::Ids(profile.tag_sets.len());
        if weights.len() > profile.metrics.len() || tags.is_some_and(|id| !tag_rule.allows(id)) {
            return Err("an id names a row that does not exist");
        }
        let mut rules = vec![Rule::Times(i64::MIN), Rule::Ids(profile.stacks.len())];
        rules.extend(tags.is_none().then_some(tag_rule));
        rules.extend(weights.iter().filter(|it| it.is_none()).map(|_| Rule::Weights));
        let entries = from.list(|from| {
            let run =
                rules.iter().map(|&rule| Entry::take(rule, from)).collect::<Checked<Vec<_>>>()?;
            rules[0] = Rule::Times(run[0].last);
            if run[1].width < LEAST_STACK_WIDTH {
                Err("a page of stacks is empty")
            } else {
                Ok(run)
            }
        })?;
        Ok(Self { uniform: [tags].into_iter().chain(weights).collect(), entries })
    }

    /// The samples, up to the first page that `fetch` does not give.
    pub fn samples(self, mut fetch: impl FnMut(Entry) -> Option<Chunk>) -> Samples {
        let mut columns = Vec::<Vec<Chunk>>::new();
        columns.resize_with(2 + self.uniform.iter().filter(|it| it.is_none()).count(), Vec::new);
        for run in self.entries {
            let Some(chunks) = run.into_iter().map(&mut fetch).collect::<Option<Vec<_>>>() else {
                break;
            };
            columns.iter_mut().zip(chunks).for_each(|(column, chunk)| column.push(chunk));
        }
        let len = columns[0].len() * Page::ROWS;
        let mut columns = columns.into_iter();
        let mut next = || columns.next().unwrap_or_default();
        fn sparse<T: Whole>(
            (uniform, len): (Option<i64>, usize),
            chunks: impl FnOnce() -> Vec<Chunk>,
        ) -> SparseColumn<T> {
            match uniform {
                Some(value) => SparseColumn::Uniform { value: T::from_whole(value), len },
                None => SparseColumn::Varied(Packed::of_chunks(chunks())),
            }
        }
        let (times, stacks) = (Packed::of_chunks(next()), Packed::of_chunks(next()));
        let tags = sparse((self.uniform[0], len), &mut next);
        let weights = self.uniform[1..].iter().map(|&uniform| sparse((uniform, len), &mut next));
        Samples::of_columns(times, stacks, tags, weights.collect())
    }
}

impl Entry {
    fn take(rule: Rule, from: &mut Decoder) -> Checked<Self> {
        let (base, step, last) = (from.signed()?, from.signed()?, from.signed()?);
        let (width, checksum) = (from.number()?, from.number()?);
        if width > Page::WIDEST_PACKED && width != 64 {
            return Err("a page has a width that is not allowed");
        }
        let entry = Self { base, step, last, width, checksum, rule };
        rule.allows(last).then_some(entry).ok_or("a page is out of order, or names no row")
    }

    pub fn size(self) -> u64 {
        Page::size(self.width) as u64
    }

    /// `Ok(None)` if it is damaged.
    pub fn read(self, input: &mut impl Read) -> std::io::Result<Option<Page>> {
        let mut outcome = Ok(());
        let page = Page::new(self.base, self.step, self.width, |it| outcome = input.read_exact(it));
        outcome?;
        // A page with no bits is a straight line, which its ends and its step tell all of.
        let is_line = self.width == 0 && (0..1 << 48).contains(&self.step);
        let mut rows = (0..Page::ROWS).step_by(if is_line { Page::ROWS - 1 } else { 1 });
        let keeps_rule = match self.rule {
            Rule::Times(earliest) => {
                page.at(0) >= earliest && rows.is_sorted_by_key(|it| page.at(it))
            }
            Rule::Ids(_) => rows.all(|row| self.rule.allows(page.at(row))),
            Rule::Weights => true,
        };
        let is_whole = crc32fast::hash(page.bytes()) == self.checksum;
        Ok((is_whole && keeps_rule && page.at(Page::ROWS - 1) == self.last).then_some(page))
    }
}

/// The pages of a file that were passed by. The file is closed once all of them have been read.
#[derive(Clone, Default)]
pub struct UnreadPages {
    has_damage: Arc<AtomicBool>,
}

impl UnreadPages {
    /// A page that was needed could not be read, so what was worked out from the profile is wrong.
    /// Read the file whole instead, which keeps what comes before the damage.
    pub fn have_failed(&self) -> bool {
        self.has_damage.load(Relaxed)
    }

    pub(crate) fn chunk(&self, file: &Arc<Mutex<File>>, offset: u64, entry: Entry) -> Chunk {
        let (file, has_damage) = (file.clone(), self.has_damage.clone());
        Chunk::unread(entry.last, move || {
            let mut bytes = vec![0; entry.size() as usize];
            if !bytes.is_empty() {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let read =
                    file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes));
                read.unwrap_or_else(|_| bytes.clear());
            }
            entry.read(&mut &bytes[..]).ok().flatten().unwrap_or_else(|| {
                has_damage.store(true, Relaxed);
                // Its last row is known to keep the rules on which readers rely.
                Page::new(entry.last, 0, 0, |_| ())
            })
        })
    }
}

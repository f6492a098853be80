//! Columns of numbers that take only the bits in which neighbouring rows differ.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use crate::{PairId, StackId, TagsId};

/// A value that a packed column can hold.
pub trait Whole: Copy + PartialEq {
    /// Whether rows can rise steadily, as times do.
    const MAY_RISE: bool = false;
    fn to_whole(self) -> i64;
    fn from_whole(whole: i64) -> Self;
}

macro_rules! whole {
    ($($row:ty: $may_rise:literal, $to:expr, $from:expr;)*) => {$(
        impl Whole for $row {
            const MAY_RISE: bool = $may_rise;

            #[inline]
            fn to_whole(self) -> i64 {
                $to(self)
            }

            #[inline]
            fn from_whole(whole: i64) -> Self {
                $from(whole)
            }
        }
    )*};
}

whole! {
    i64: true, |row| row, |whole| whole;
    f64: false, |row: f64| row.to_bits() as i64, |whole| f64::from_bits(whole as u64);
    StackId: false, |row: StackId| row.0.into(), |whole| StackId(whole as u32);
    TagsId: false, |row: TagsId| row.0.into(), |whole| TagsId(whole as u32);
    Option<PairId>: false,
        |row: Self| row.map_or(-1, |pair| pair.0.into()),
        |whole| u16::try_from(whole).ok().map(PairId);
}

/// [`Page::ROWS`] numbers. Row `i` is `base + step * i`, plus the `width` bits from bit `i * width` on.
pub struct Page {
    pub base: i64,
    pub step: i64,
    /// Up to [`Page::WIDEST_PACKED`], or 64.
    pub width: u8,
    /// With a word to spare, so that any row can be read as one.
    bytes: Box<[u8]>,
}

impl Page {
    pub const ROWS: usize = 2048;
    /// Wider rows could span more than a word.
    pub const WIDEST_PACKED: u8 = 56;

    /// `fill` gets room for the rows' bits.
    pub fn new(base: i64, step: i64, width: u8, fill: impl FnOnce(&mut [u8])) -> Self {
        let mut bytes = vec![0; Self::size(width) + size_of::<u64>()].into_boxed_slice();
        fill(&mut bytes[..Self::size(width)]);
        Self { base, step, width, bytes }
    }

    pub fn of<T: Whole>(rows: &[T], least_width: u8) -> Self {
        assert_eq!(rows.len(), Self::ROWS);
        let rise = rows[Self::ROWS - 1].to_whole().wrapping_sub(rows[0].to_whole());
        let rises = T::MAY_RISE && rows.is_sorted_by_key(|row| row.to_whole());
        let step = if rises { rise / (Self::ROWS as i64 - 1) } else { 0 };
        let level = |(row, at): (&T, i64)| row.to_whole().wrapping_sub(step.wrapping_mul(at));
        let levels = || rows.iter().zip(0..).map(level);
        let (base, most) =
            levels().fold((i64::MAX, i64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        let needed = (u64::BITS - most.abs_diff(base).leading_zeros()) as u8;
        let width = if needed > Self::WIDEST_PACKED { 64 } else { needed.max(least_width) };
        Self::new(base, step, width, |bytes| {
            let (mut words, mut waiting, mut count) =
                (bytes.as_chunks_mut().0.iter_mut(), 0u128, 0);
            for level in levels().take(if width == 0 { 0 } else { Self::ROWS }) {
                waiting |= u128::from(level.abs_diff(base)) << count;
                count += width;
                if count >= 64 {
                    *words.next().expect("the rows fill whole words") =
                        (waiting as u64).to_le_bytes();
                    (waiting, count) = (waiting >> 64, count - 64);
                }
            }
        })
    }

    /// In bytes.
    pub fn size(width: u8) -> usize {
        Self::ROWS / 8 * usize::from(width)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..Self::size(self.width)]
    }

    #[inline]
    pub fn at(&self, row: usize) -> i64 {
        let bit = row * usize::from(self.width);
        let word = self.bytes[bit / 8..].first_chunk().map_or(0, |&word| u64::from_le_bytes(word));
        let mask = u64::MAX.unbounded_shr(u64::BITS - u32::from(self.width));
        let line = self.base.wrapping_add(self.step.wrapping_mul(row as i64));
        line.wrapping_add((word >> (bit % 8) & mask) as i64)
    }
}

/// A page that may still be on the disk.
pub struct Chunk {
    /// Its last row, by which a search passes it unread.
    last: i64,
    page: LazyLock<Page, Box<dyn FnOnce() -> Page + Send>>,
}

impl Chunk {
    pub fn unread(last: i64, read: impl FnOnce() -> Page + Send + 'static) -> Self {
        Self { last, page: LazyLock::new(Box::new(read)) }
    }
}

impl From<Page> for Chunk {
    fn from(page: Page) -> Self {
        let chunk = Self::unread(page.at(Page::ROWS - 1), || page);
        LazyLock::force(&chunk.page);
        chunk
    }
}

/// As a [`crate::Column`], its clones share their rows. It gives them by value.
#[derive(Clone)]
pub struct Packed<T> {
    sealed: Vec<Arc<Chunk>>,
    tail: Vec<T>,
    /// Rows at the front that were dropped but whose chunk is still needed.
    skipped: usize,
    dropped: usize,
}

impl<T> Default for Packed<T> {
    fn default() -> Self {
        Self { sealed: Vec::new(), tail: Vec::new(), skipped: 0, dropped: 0 }
    }
}

impl<T: Whole> Packed<T> {
    /// Each of the chunks' rows must be a `T`.
    pub fn of_chunks(chunks: Vec<Chunk>) -> Self {
        Self { sealed: chunks.into_iter().map(Arc::new).collect(), ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.sealed_rows() + self.tail.len() - self.skipped
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&mut self, row: T) {
        if self.tail.len() == Page::ROWS {
            self.seal();
        }
        self.tail.push(row);
    }

    pub fn extend_from_slice(&mut self, mut rows: &[T]) {
        while !rows.is_empty() {
            if self.tail.len() == Page::ROWS {
                self.seal();
            }
            let (fitting, rest) = rows.split_at(rows.len().min(Page::ROWS - self.tail.len()));
            self.tail.extend_from_slice(fitting);
            rows = rest;
        }
    }

    #[cold]
    fn seal(&mut self) {
        self.sealed.push(Arc::new(Page::of(&self.tail, 0).into()));
        self.tail.clear();
    }

    #[inline]
    pub fn at(&self, row: usize) -> T {
        let at = row + self.skipped;
        match self.sealed.get(at / Page::ROWS) {
            Some(chunk) => T::from_whole(chunk.page.at(at % Page::ROWS)),
            None => self.tail[at - self.sealed_rows()],
        }
    }

    pub fn first(&self) -> Option<T> {
        (!self.is_empty()).then(|| self.at(0))
    }

    #[inline]
    pub fn last(&self) -> Option<T> {
        let sealed = || self.sealed.last().map(|chunk| T::from_whole(chunk.last));
        self.tail.last().copied().or_else(sealed).filter(|_| !self.is_empty())
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        self.range(0..self.len())
    }

    pub fn range(&self, rows: Range<usize>) -> impl Iterator<Item = T> {
        let end = rows.end.min(self.len()) + self.skipped;
        let start = rows.start.saturating_add(self.skipped).min(end);
        let in_tail = |at: usize| at.saturating_sub(self.sealed_rows());
        let chunks = start / Page::ROWS..end.div_ceil(Page::ROWS).min(self.sealed.len());
        let sealed = chunks.flat_map(move |chunk| {
            let (page, first) = (&*self.sealed[chunk].page, chunk * Page::ROWS);
            let rows = start.saturating_sub(first)..(end - first).min(Page::ROWS);
            rows.map(|row| T::from_whole(page.at(row)))
        });
        sealed.chain(self.tail[in_tail(start)..in_tail(end)].iter().copied())
    }

    /// The same rows, a run at a time. A loop over a slice is short enough for its own misses of the
    /// cache to overlap.
    pub fn each_run(&self, rows: Range<usize>, mut take: impl FnMut(&[T])) {
        const RUN: usize = 256;
        let mut run = [T::from_whole(0); RUN];
        for first in rows.clone().step_by(RUN) {
            let count = self.range(first..rows.end.min(first + RUN)).fold(0, |count, row| {
                run[count % RUN] = row;
                count + 1
            });
            take(&run[..count]);
        }
    }

    /// The first row for which `is_before` is false, as [`slice::partition_point`].
    pub fn partition_point(&self, is_before: impl Fn(T) -> bool) -> usize {
        let index = self.sealed.partition_point(|chunk| is_before(T::from_whole(chunk.last)));
        let within = match self.sealed.get(index) {
            Some(chunk) => {
                let is_before = |row| is_before(T::from_whole(chunk.page.at(row)));
                let strides = (0..Page::ROWS.ilog2()).rev().map(|bit| 1 << bit);
                strides.fold(0, |row, it| if is_before(row + it - 1) { row + it } else { row })
            }
            None => self.tail.partition_point(|&row| is_before(row)),
        };
        (index * Page::ROWS + within).saturating_sub(self.skipped)
    }

    /// Forgets the oldest rows, as a ring buffer does. Later rows move up.
    pub fn drop_front(&mut self, count: usize) {
        let count = count.min(self.len());
        self.dropped += count;
        self.skipped += count;
        let freed = (self.skipped / Page::ROWS).min(self.sealed.len());
        self.sealed.drain(..freed);
        self.skipped -= freed * Page::ROWS;
    }

    /// How many rows [`Self::drop_front`] has forgotten so far.
    pub fn dropped(&self) -> usize {
        self.dropped
    }

    /// Chunks that the two share are passed over unread.
    pub fn starts_with(&self, start: &Self) -> bool {
        let shared = self.sealed.iter().zip(&start.sealed).take_while(|(a, b)| Arc::ptr_eq(a, b));
        let shared = if self.skipped == start.skipped { shared.count() * Page::ROWS } else { 0 };
        let rest = shared.saturating_sub(self.skipped)..start.len();
        self.range(rest.clone()).eq(start.range(rest))
    }

    /// Reads the pages that are still on the disk.
    pub fn read_pages(&self) {
        self.sealed.iter().for_each(|chunk| _ = LazyLock::force(&chunk.page));
    }

    #[inline]
    fn sealed_rows(&self) -> usize {
        self.sealed.len() * Page::ROWS
    }
}

impl<T: Whole> FromIterator<T> for Packed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let mut column = Self::default();
        rows.into_iter().for_each(|row| column.push(row));
        column
    }
}

impl<T: Whole + fmt::Debug> fmt::Debug for Packed<T> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_list().entries(self.iter()).finish()
    }
}

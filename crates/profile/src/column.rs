//! Growable columns whose clones share their rows.

use std::ops::{Index, Range};
use std::sync::Arc;

const CHUNK: usize = 2048;

/// A vector in chunks. A clone copies only the last, unfinished chunk.
#[derive(Clone, Debug)]
pub struct Column<T> {
    sealed: Vec<Arc<[T; CHUNK]>>,
    tail: Vec<T>,
    /// Rows at the front that were dropped but whose chunk is still needed.
    skipped: usize,
    dropped: usize,
}

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self { sealed: Vec::new(), tail: Vec::new(), skipped: 0, dropped: 0 }
    }
}

impl<T> Column<T> {
    pub fn len(&self) -> usize {
        self.sealed.len() * CHUNK + self.tail.len() - self.skipped
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn push(&mut self, row: T) {
        if self.tail.len() == CHUNK {
            self.seal();
        }
        self.tail.push(row);
    }

    #[cold]
    fn seal(&mut self) {
        let rows: Arc<[T]> = self.tail.drain(..).collect();
        self.sealed.push(rows.try_into().ok().expect("the tail is a whole chunk"));
    }

    #[inline]
    pub fn get(&self, index: usize) -> Option<&T> {
        (index < self.len()).then(|| &self[index])
    }

    pub fn first(&self) -> Option<&T> {
        self.get(0)
    }

    #[inline]
    pub fn last(&self) -> Option<&T> {
        self.tail.last().filter(|_| !self.is_empty())
    }

    /// The last row is always in the tail, so changing it copies nothing.
    pub fn last_mut(&mut self) -> Option<&mut T> {
        if self.is_empty() { None } else { self.tail.last_mut() }
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.range(0..self.len())
    }

    pub fn range(&self, rows: Range<usize>) -> impl Iterator<Item = &T> {
        self.chunks(rows).flatten()
    }

    /// The rows as a few contiguous runs, for tight loops.
    pub fn chunks(&self, rows: Range<usize>) -> impl Iterator<Item = &[T]> {
        let end = rows.end.min(self.len()) + self.skipped;
        let start = rows.start.saturating_add(self.skipped).min(end);
        (start / CHUNK..end.div_ceil(CHUNK)).map(move |chunk| {
            let base = chunk * CHUNK;
            &self.chunk(chunk)[start.saturating_sub(base)..(end - base).min(CHUNK)]
        })
    }

    /// The first row for which `is_before` is false, as [`slice::partition_point`].
    pub fn partition_point(&self, is_before: impl Fn(&T) -> bool) -> usize {
        let chunk = self.sealed.partition_point(|rows| is_before(&rows[CHUNK - 1]));
        let within = self.chunk(chunk).partition_point(is_before);
        (chunk * CHUNK + within).saturating_sub(self.skipped)
    }

    /// Forgets the oldest rows, as a ring buffer does. Later rows move up.
    pub fn drop_front(&mut self, count: usize) {
        let count = count.min(self.len());
        self.dropped += count;
        self.skipped += count;
        let freed = (self.skipped / CHUNK).min(self.sealed.len());
        self.sealed.drain(..freed);
        self.skipped -= freed * CHUNK;
    }

    /// How many rows [`Self::drop_front`] has forgotten so far.
    pub fn dropped(&self) -> usize {
        self.dropped
    }

    #[inline]
    fn chunk(&self, chunk: usize) -> &[T] {
        self.sealed.get(chunk).map_or(&self.tail, |rows| &rows[..])
    }
}

impl<T: Clone> Column<T> {
    pub fn extend_from_slice(&mut self, mut rows: &[T]) {
        while !rows.is_empty() {
            if self.tail.len() == CHUNK {
                self.seal();
            }
            let (fitting, rest) = rows.split_at(rows.len().min(CHUNK - self.tail.len()));
            self.tail.extend_from_slice(fitting);
            rows = rest;
        }
    }

    /// Clones made earlier keep the old row.
    pub fn set(&mut self, index: usize, row: T) {
        let at = index + self.skipped;
        match self.sealed.get_mut(at / CHUNK) {
            Some(rows) => Arc::make_mut(rows)[at % CHUNK] = row,
            None => self.tail[at % CHUNK] = row,
        }
    }
}

impl<T> Index<usize> for Column<T> {
    type Output = T;

    #[inline]
    fn index(&self, index: usize) -> &T {
        let at = index + self.skipped;
        match self.sealed.get(at / CHUNK) {
            Some(rows) => &rows[at % CHUNK],
            None => &self.tail[at - self.sealed.len() * CHUNK],
        }
    }
}

impl<T> FromIterator<T> for Column<T> {
    fn from_iter<I: IntoIterator<Item = T>>(rows: I) -> Self {
        let mut column = Self::default();
        rows.into_iter().for_each(|row| column.push(row));
        column
    }
}

impl<T: PartialEq> PartialEq for Column<T> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

/// A column that costs nothing while all its rows are equal.
#[derive(Clone, Debug)]
pub enum SparseColumn<T> {
    Uniform { value: T, len: usize },
    Varied(Column<T>),
}

impl<T: Default> Default for SparseColumn<T> {
    fn default() -> Self {
        Self::Uniform { value: T::default(), len: 0 }
    }
}

impl<T: Copy + PartialEq> SparseColumn<T> {
    #[inline]
    pub fn push(&mut self, row: T) {
        match self {
            Self::Varied(rows) => rows.push(row),
            Self::Uniform { value, len } if *len == 0 || *value == row => {
                *value = row;
                *len += 1;
            }
            Self::Uniform { value, len } => {
                *self = Self::Varied(std::iter::repeat_n(*value, *len).chain([row]).collect());
            }
        }
    }

    pub fn extend_from_slice(&mut self, rows: &[T]) {
        match self {
            Self::Varied(column) => column.extend_from_slice(rows),
            Self::Uniform { value, len } if rows.iter().all(|row| row == value) => {
                *len += rows.len();
            }
            Self::Uniform { .. } => rows.iter().for_each(|&row| self.push(row)),
        }
    }

    #[inline]
    pub fn get(&self, index: usize) -> T {
        match self {
            Self::Uniform { value, .. } => *value,
            Self::Varied(rows) => rows[index],
        }
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Uniform { len, .. } => *len,
            Self::Varied(rows) => rows.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn drop_front(&mut self, count: usize) {
        match self {
            Self::Uniform { len, .. } => *len = len.saturating_sub(count),
            Self::Varied(rows) => rows.drop_front(count),
        }
    }

    pub(crate) fn map(&self, change: impl Fn(T) -> T) -> Self {
        match self {
            Self::Uniform { value, len } => Self::Uniform { value: change(*value), len: *len },
            Self::Varied(rows) => Self::Varied(rows.iter().map(|&row| change(row)).collect()),
        }
    }
}

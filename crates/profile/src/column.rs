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

//! A column that costs nothing while all its rows are equal.

use std::ops::Range;

use crate::{Packed, Whole};

#[derive(Clone, Debug)]
pub enum SparseColumn<T: Whole> {
    Uniform { value: T, len: usize },
    Varied(Packed<T>),
}

impl<T: Whole + Default> Default for SparseColumn<T> {
    fn default() -> Self {
        Self::Uniform { value: T::default(), len: 0 }
    }
}

impl SparseColumn<i64> {
    /// It saturates.
    pub fn sum(&self, rows: Range<usize>) -> i64 {
        match self {
            Self::Uniform { value, .. } => value.saturating_mul(rows.len() as i64),
            Self::Varied(all) => all.range(rows).fold(0, i64::saturating_add),
        }
    }
}

impl<T: Whole> SparseColumn<T> {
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
            Self::Varied(rows) => rows.at(index),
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

    pub(crate) fn read_pages(&self) {
        if let Self::Varied(rows) = self {
            rows.read_pages();
        }
    }

    pub(crate) fn map(&self, change: impl Fn(T) -> T) -> Self {
        match self {
            Self::Uniform { value, len } => Self::Uniform { value: change(*value), len: *len },
            Self::Varied(rows) => Self::Varied(rows.iter().map(change).collect()),
        }
    }
}

//! Scans the elements of long JSON arrays, a run at a time and on any core.

use std::marker::PhantomData;
use std::sync::Arc;

use super::ahead::{Prescan, Scanned};
use super::{Scanner, Text};

/// A shorter array is not worth scanning ahead.
const LONG_BYTES: u64 = 64 << 10;
/// How far from the end of a piece an element's start is looked for.
const REACH: usize = 16 << 10;

/// What is made of a run of elements.
pub(crate) trait Elements: Default + Send + 'static {
    /// Takes one more. It changes nothing if it gives up.
    fn scan(&mut self, scanner: &mut Scanner) -> Option<()>;
}

/// With the length of the text up to the end of its last element.
pub(crate) struct Run<E> {
    pub elements: E,
    pub length: usize,
}

/// An array that is being read.
pub(crate) struct LongArray<E> {
    /// Its offset, until it has proved long.
    start: Option<u64>,
    elements: PhantomData<fn() -> E>,
}

impl<E: Elements> Run<E> {
    pub fn of(text: &str) -> Self {
        let (mut elements, mut scanner, mut length) = (E::default(), Scanner::new(text), 0);
        while elements.scan(&mut scanner).is_some() {
            length = scanner.offset();
            if !scanner.eat(b',') {
                break;
            }
        }
        Self { elements, length }
    }
}

impl<E: Elements> LongArray<E> {
    pub fn new(text: &Text) -> Self {
        Self { start: Some(text.offset()), elements: PhantomData }
    }

    /// The run that the rest of `text` starts with, if another core has scanned it. Where a piece
    /// starts is only a guess, so call this where an element is known to start.
    #[inline]
    pub fn scanned(&mut self, text: &mut Text) -> Option<Run<E>> {
        if self.start.take_if(|start| text.offset() > *start + LONG_BYTES).is_some() {
            text.prescan(Arc::new(Self { start: None, elements: PhantomData }));
        }
        let (start, run) = text.take_scanned::<Run<E>>()?;
        (start == text.offset() && run.length > 0).then_some(run)
    }
}

impl<E: Elements> Prescan for LongArray<E> {
    /// Elements that are arrays or objects have commas of their own, but seldom between brackets.
    fn last_start(&self, piece: &str) -> Option<usize> {
        let (bytes, first) = (piece.as_bytes(), piece.len().saturating_sub(REACH));
        let commas = || memchr::memrchr_iter(b',', &bytes[first..]).map(|at| first + at);
        let next = |comma: usize| bytes.len() - bytes[comma + 1..].trim_ascii_start().len();
        let is_between_brackets = |&comma: &usize| {
            let neighbours = (bytes[..comma].last(), bytes.get(next(comma)));
            matches!(neighbours, (Some(b']'), Some(b'[')) | (Some(b'}'), Some(b'{')))
        };
        let has_brackets = memchr::memrchr2(b']', b'}', &bytes[first..]).is_some();
        let between = has_brackets.then(|| commas().find(is_between_brackets)).flatten();
        between.or_else(|| commas().next()).map(next)
    }

    fn scan(&self, piece: &str) -> Scanned {
        Box::new(Run::<E>::of(piece))
    }
}

impl Elements for Vec<f64> {
    #[inline]
    fn scan(&mut self, scanner: &mut Scanner) -> Option<()> {
        scanner.number().map(|number| self.push(number))
    }
}

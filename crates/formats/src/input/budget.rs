//! Bounds what one input may unpack to, through all its layers and members together.

use std::cell::Cell;
use std::io::{self, Read};

use super::headroom::{Headroom, free_memory};
use crate::error::{ImportError, Result};
use crate::limits;

/// Each byte of the input earns this many. So a bomb is refused early, however large it is.
const RATIO: u64 = 250;
const FREE_BYTES: u64 = 256 << 20;

#[derive(Default)]
pub(crate) struct Budget {
    read: Cell<u64>,
    spent: Cell<u64>,
    headroom: Headroom,
}

impl Budget {
    /// For bytes of the input itself.
    pub fn earn(&self, bytes: u64) -> Result<()> {
        self.read.update(|read| read.saturating_add(bytes));
        limits::FILE.check(self.read.get())?;
        self.check()
    }

    pub fn input_bytes(&self) -> u64 {
        self.read.get()
    }

    /// For an input that is read in place.
    pub fn earn_all(&self, length: u64) -> Result<()> {
        self.earn(length.saturating_sub(self.read.get()))
    }

    /// For bytes that came out of a decompressor.
    pub fn spend(&self, bytes: u64) -> Result<()> {
        self.spent.update(|spent| spent.saturating_add(bytes));
        self.check()
    }

    /// For callers that pass over other errors.
    pub fn check(&self) -> Result<()> {
        let allowed = self.read.get().saturating_mul(RATIO).saturating_add(FREE_BYTES);
        if self.spent.get() > allowed {
            return Err(ImportError::UnpacksTooFar);
        }
        self.headroom.check(self.read.get() + self.spent.get(), free_memory)
    }

    /// Spends `cost` for each byte that is read.
    pub fn charging<R: Read>(&self, cost: u64, reader: R) -> impl Read {
        Charged { reader, cost, budget: self }
    }
}

struct Charged<'a, R> {
    reader: R,
    cost: u64,
    budget: &'a Budget,
}

impl<R: Read> Read for Charged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.budget.spend(count as u64 * self.cost).map(|()| count).map_err(io::Error::other)
    }
}

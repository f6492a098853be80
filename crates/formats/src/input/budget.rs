//! Bounds what one input may unpack to, through all its layers and members together.

use std::cell::Cell;
use std::io::{self, Read};

use crate::error::{ImportError, Result};

const FREE_BYTES: u64 = 1 << 30;
const RATIO: u64 = 500;
const LIMIT: &str = "1 GiB plus 500 times the file's own size";

#[derive(Default)]
pub(crate) struct Budget {
    earned: Cell<u64>,
    spent: Cell<u64>,
}

impl Budget {
    /// For bytes of the input itself.
    pub fn earn(&self, bytes: u64) {
        self.earned.update(|earned| earned.saturating_add(bytes.saturating_mul(RATIO)));
    }

    /// For bytes that came out of a decompressor.
    pub fn spend(&self, bytes: u64) -> Result<()> {
        self.spent.update(|spent| spent.saturating_add(bytes));
        if self.spent.get().saturating_sub(FREE_BYTES) > self.earned.get() {
            return Err(ImportError::OverLimit { what: "the unpacked data".into(), limit: LIMIT });
        }
        Ok(())
    }

    pub fn charging<R: Read>(&self, decompressor: R) -> impl Read {
        Charged { decompressor, budget: self }
    }
}

struct Charged<'a, R> {
    decompressor: R,
    budget: &'a Budget,
}

impl<R: Read> Read for Charged<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decompressor.read(buffer)?;
        self.budget.spend(count as u64).map(|()| count).map_err(io::Error::other)
    }
}

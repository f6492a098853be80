//! Splits the data into records, and unpacks those that `perf record -z` wraps in zstd.
//!
//! ```text
//! record: kind u32, misc u16, size u16 (of it all), body
//! ```

use std::io::{self, BufReader, Read};

use zstd::stream::raw::{Decoder, Operation};

use crate::error::{ImportError, Result};
use crate::input::{Budget, Fields};

const HEADER_BYTES: usize = 8;
const FIRST_KIND_OF_PERF: u32 = 64;
const TRACING_DATA: u32 = 66;
const AUXTRACE: u32 = 71;
const COMPRESSED: u32 = 81;
const COMPRESSED_WITH_SIZE: u32 = 83;
const UNPACKING_STEP: usize = 128 << 10;
/// A record's stack copy is soon dropped, and in real files packs a thousandfold.
const MOST_CHARGED: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Record<'a> {
    pub kind: u32,
    pub misc: u16,
    pub body: Fields<'a>,
}

impl<'a> Record<'a> {
    /// Takes one from the front of `bytes`, if it is whole.
    pub fn split_off(bytes: &mut Fields<'a>) -> Option<Self> {
        let (kind, misc, size) = (bytes.u32()?, bytes.u16()?, bytes.u16()?);
        let body = bytes.bytes(u64::from(size).checked_sub(HEADER_BYTES as u64)?)?;
        Some(Self { kind, misc, body: Fields(body) })
    }

    /// And not from the kernel.
    pub fn is_from_perf(&self) -> bool {
        self.kind >= FIRST_KIND_OF_PERF
    }
}

pub(super) struct Records<'a> {
    input: BufReader<Box<dyn Read + 'a>>,
    offset: u64,
    /// `None` in a pipe, which may end after any record.
    end: Option<u64>,
    budget: &'a Budget,
    /// The file's latest record.
    outer: Vec<u8>,
    /// One zstd stream runs through all compressed records, and inner records may span them.
    decoder: Option<Decoder<'static>>,
    /// What the decoder has yet to get of `outer`. `None` once it has given all that it can.
    packed: Option<std::ops::Range<usize>>,
    inner: Vec<u8>,
    inner_used: usize,
}

impl<'a> Records<'a> {
    pub fn new(
        input: Box<dyn Read + 'a>,
        offset: u64,
        end: Option<u64>,
        budget: &'a Budget,
    ) -> Self {
        let (input, outer, inner) = (BufReader::with_capacity(1 << 18, input), vec![], vec![]);
        Self {
            input,
            offset,
            end,
            budget,
            outer,
            decoder: None,
            packed: None,
            inner,
            inner_used: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        loop {
            let start = self.inner_used;
            if let Some(size) = self.size_of(&self.inner[start..])?
                && size <= self.inner.len() - start
            {
                self.inner_used += size;
                self.budget.spend(size.min(MOST_CHARGED) as u64)?;
                return Ok(Record::split_off(&mut Fields(&self.inner[start..])));
            }
            if self.packed.is_some() {
                self.unpack_more()?;
            } else if !self.read_outer()? {
                return Ok(None);
            } else if self.packed.is_none() {
                return Ok(Record::split_off(&mut Fields(&self.outer)));
            }
        }
    }

    fn size_of(&self, record: &[u8]) -> Result<Option<usize>> {
        match Fields(record).at(6).u16().map(usize::from) {
            Some(..HEADER_BYTES) => Err(self.damaged("a record is shorter than its header".into())),
            size => Ok(size),
        }
    }

    /// Says whether there was one.
    fn read_outer(&mut self) -> Result<bool> {
        self.outer.clear();
        let has_ended = match self.end {
            Some(end) => self.offset >= end,
            None => io::BufRead::fill_buf(&mut self.input)?.is_empty(),
        };
        if has_ended {
            return Ok(false);
        }
        self.read_up_to(HEADER_BYTES)?;
        let size = self.size_of(&self.outer)?.unwrap_or(HEADER_BYTES);
        self.read_up_to(size)?;
        let (kind, mut body) = (Fields(&self.outer).u32(), Fields(&self.outer).at(HEADER_BYTES));
        // Two kinds are followed by data that their size leaves out.
        let mut trailing = 0;
        match kind {
            Some(TRACING_DATA) => trailing = body.u32().unwrap_or(0).into(),
            Some(AUXTRACE) => trailing = body.u64().unwrap_or(0),
            Some(COMPRESSED) => self.packed = Some(HEADER_BYTES..size),
            Some(COMPRESSED_WITH_SIZE) => {
                let packed = body.u64().and_then(|size| body.bytes(size));
                let packed = packed.ok_or_else(|| self.damaged("a size is too large".into()))?;
                self.packed = Some(16..16 + packed.len());
            }
            _ => {}
        }
        self.offset += size as u64;
        if trailing > 0 {
            let skipped = io::copy(&mut self.input.by_ref().take(trailing), &mut io::sink())?;
            self.offset += skipped;
            if skipped < trailing {
                return Err(self.cut_off());
            }
        }
        Ok(true)
    }

    fn read_up_to(&mut self, size: usize) -> Result<()> {
        let missing = size - self.outer.len();
        if self.input.by_ref().take(missing as u64).read_to_end(&mut self.outer)? < missing {
            return Err(self.cut_off());
        }
        Ok(())
    }

    fn unpack_more(&mut self) -> Result<()> {
        let Some(mut packed) = self.packed.take() else { return Ok(()) };
        self.inner.drain(..std::mem::take(&mut self.inner_used));
        let kept = self.inner.len();
        self.inner.resize(kept + UNPACKING_STEP, 0);
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new()?),
        };
        let status = decoder.run_on_buffers(&self.outer[packed.clone()], &mut self.inner[kept..]);
        let status = status.map_err(|error| self.damaged(error.to_string()))?;
        self.inner.truncate(kept + status.bytes_written);
        packed.start += status.bytes_read;
        self.packed =
            (!packed.is_empty() || status.bytes_written == UNPACKING_STEP).then_some(packed);
        Ok(())
    }

    fn cut_off(&self) -> ImportError {
        ImportError::CutOff { place: format!("at byte {}", self.offset) }
    }

    fn damaged(&self, cause: String) -> ImportError {
        ImportError::Damaged { place: format!("near byte {}", self.offset), cause }
    }
}

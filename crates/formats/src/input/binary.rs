//! Little-endian numbers and counted runs of bytes, from a file as it arrives.

use std::io::{BufRead, BufReader, Read};

use crate::error::{ImportError, Result};

pub(crate) struct Binary<'a> {
    source: BufReader<&'a mut dyn Read>,
    offset: u64,
}

impl<'a> Binary<'a> {
    pub fn new(source: &'a mut dyn Read) -> Self {
        Self { source: BufReader::new(source), offset: 0 }
    }

    /// What has arrived and has not been consumed. It is empty only at the end.
    pub fn peek(&mut self) -> Result<&[u8]> {
        Ok(self.source.fill_buf()?)
    }

    /// A number that is `size` bytes long, which is at most 8.
    pub fn number(&mut self, size: usize) -> Result<u64> {
        let mut bytes = [0; 8];
        let result = self.source.read_exact(&mut bytes[..size]);
        self.offset += size as u64;
        match result {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => Err(self.cut_off()),
            result => Ok(result.map(|()| u64::from_le_bytes(bytes))?),
        }
    }

    /// Memory grows with the bytes that arrive, not with `length`.
    pub fn bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.offset += self.source.by_ref().take(length).read_to_end(&mut bytes)? as u64;
        if bytes.len() as u64 == length { Ok(bytes) } else { Err(self.cut_off()) }
    }

    /// Up to the next line feed, and without it.
    pub fn line(&mut self) -> Result<Vec<u8>> {
        let mut line = Vec::new();
        self.offset += self.source.read_until(b'\n', &mut line)? as u64;
        if line.pop() == Some(b'\n') { Ok(line) } else { Err(self.cut_off()) }
    }

    pub fn damaged(&self, cause: impl ToString) -> ImportError {
        ImportError::Damaged { place: self.place(), cause: cause.to_string() }
    }

    fn cut_off(&self) -> ImportError {
        ImportError::CutOff { place: self.place() }
    }

    fn place(&self) -> String {
        format!("before byte {}", self.offset)
    }
}

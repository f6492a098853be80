//! Names for generated code, from perf maps and jitdump files.
//!
//! A perf map has a line `START SIZE NAME` for each function, in hex. A jitdump file has a header
//! (magic, version, header size, …, flags at byte 32) and then records (kind, size, time, body).

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::{Builder, Frame, FunctionKind, Time};

use super::jit_symbol::{generated_frame, is_v8_bytecode};
use crate::binary::elf::{span, string_at, u32_at, u64_at};

const JITDUMP_MAGIC: u32 = 0x4a69_5444;
const JIT_CODE_LOAD: u32 = 0;
const JIT_CODE_MOVE: u32 = 1;
const JITDUMP_FLAGS_ARCH_TIMESTAMP: u64 = 1;
/// A longer line or record means that the file is something else.
const LONGEST_RECORD: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JitFormat {
    PerfMap,
    Jitdump,
}

/// Reads one file as it grows, in pieces that may end anywhere.
#[derive(Debug)]
pub struct JitReader {
    format: JitFormat,
    unread: Vec<u8>,
    /// Known once a jitdump file's header is read.
    has_times: Option<bool>,
    broken: bool,
}

/// One process's generated code. Addresses are reused, so a name holds from its load time.
#[derive(Debug, Default)]
pub struct JitTable {
    /// By start; never overlapping.
    loaded: BTreeMap<u64, JitCode>,
    /// In time order.
    coming: VecDeque<(Time, Change)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JitCode {
    pub addresses: Range<u64>,
    /// As the runtime wrote it.
    pub symbol: Arc<str>,
}

#[derive(Debug)]
enum Change {
    Load(JitCode),
    Move { from: u64, to: Range<u64> },
}

impl JitReader {
    pub fn new(format: JitFormat) -> Self {
        Self { format, unread: Vec::new(), has_times: None, broken: false }
    }

    /// `since` is the earliest time at which these bytes can have been written.
    pub fn feed(&mut self, bytes: &[u8], since: Time, table: &mut JitTable) {
        if self.broken {
            return;
        }
        let mut unread = std::mem::take(&mut self.unread);
        unread.extend_from_slice(bytes);
        let mut used = 0;
        while let Some(len) = match self.format {
            JitFormat::PerfMap => read_line(&unread[used..], since, table),
            JitFormat::Jitdump => self.read_record(&unread[used..], since, table),
        } {
            used += len;
        }
        self.unread = unread.split_off(used);
        self.broken |= self.unread.len() > LONGEST_RECORD;
    }

    /// Gives the bytes used, or `None` if the record is not whole yet.
    fn read_record(&mut self, bytes: &[u8], since: Time, table: &mut JitTable) -> Option<usize> {
        let size = u32_at(bytes, if self.has_times.is_some() { 4 } else { 8 })? as usize;
        let record = bytes.get(..size)?;
        let kind = u32_at(bytes, 0)?;
        if size < 16 || (self.has_times.is_none() && kind != JITDUMP_MAGIC) {
            self.broken = true;
            return None;
        }
        let word = |offset| u64_at(record, offset).unwrap_or(0);
        let Some(has_times) = self.has_times else {
            self.has_times = Some(word(32) & JITDUMP_FLAGS_ARCH_TIMESTAMP == 0);
            return Some(size);
        };
        let time = if has_times { word(8) as Time } else { since };
        match kind {
            JIT_CODE_LOAD => {
                let (addresses, symbol) = (span(word(32), word(40)), string_at(record, 56).into());
                table.schedule(time, Change::Load(JitCode { addresses, symbol }));
            }
            JIT_CODE_MOVE => {
                table.schedule(time, Change::Move { from: word(32), to: span(word(40), word(48)) });
            }
            _ => {}
        }
        Some(size)
    }
}

fn read_line(bytes: &[u8], since: Time, table: &mut JitTable) -> Option<usize> {
    let end = bytes.iter().position(|&byte| byte == b'\n')?;
    let line = String::from_utf8_lossy(&bytes[..end]);
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let mut fields = line.trim().splitn(3, ' ');
    if let (Some(start), Some(size), Some(symbol)) =
        (fields.next().and_then(number), fields.next().and_then(number), fields.next())
    {
        let code = JitCode { addresses: span(start, size), symbol: symbol.into() };
        table.schedule(since, Change::Load(code));
    }
    Some(end + 1)
}

impl JitTable {
    pub fn is_empty(&self) -> bool {
        self.loaded.is_empty() && self.coming.is_empty()
    }

    /// Applies what was loaded up to `time`.
    pub fn advance(&mut self, time: Time) {
        while let Some((_, change)) = self.coming.pop_front_if(|(loaded, _)| *loaded <= time) {
            let code = match change {
                Change::Load(code) => Some(code),
                Change::Move { from, to } => {
                    self.loaded.remove(&from).map(|code| JitCode { addresses: to, ..code })
                }
            };
            let Some(code) = code.filter(|code| !code.addresses.is_empty()) else { continue };
            while let Some((&start, old)) = self.loaded.range(..code.addresses.end).next_back()
                && old.addresses.end > code.addresses.start
            {
                self.loaded.remove(&start);
            }
            self.loaded.insert(code.addresses.start, code);
        }
    }

    pub fn at(&self, address: u64) -> Option<&JitCode> {
        let (_, code) = self.loaded.range(..=address).next_back()?;
        code.addresses.contains(&address).then_some(code)
    }

    /// What a forked child starts with.
    pub fn inherited(&self) -> Self {
        Self { loaded: self.loaded.clone(), coming: VecDeque::new() }
    }

    fn schedule(&mut self, time: Time, change: Change) {
        let row = self.coming.partition_point(|(other, _)| *other <= time);
        self.coming.insert(row, (time, change));
    }
}

impl JitCode {
    pub fn is_python(&self) -> bool {
        self.symbol.starts_with("py::")
    }

    pub fn is_bytecode(&self) -> bool {
        is_v8_bytecode(&self.symbol)
    }

    /// `other` is the kind of a symbol that does not show its language.
    pub fn frame(&self, builder: &mut Builder, other: FunctionKind) -> Frame {
        generated_frame(builder, &self.symbol, other)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn symbol_at(table: &JitTable, address: u64) -> Option<&str> {
        table.at(address).map(|code| &*code.symbol)
    }

    fn record(kind: u32, time: u64, words: &[u64], name: &str) -> Vec<u8> {
        let size = 16 + 8 * words.len() + name.len();
        let start = [u64::from(kind) | (size as u64) << 32, time];
        start.iter().chain(words).flat_map(|word| word.to_le_bytes()).chain(name.bytes()).collect()
    }

    #[test]
    fn a_cut_line_waits_for_its_end_and_a_reused_address_changes_name() {
        let (mut reader, mut table) = (JitReader::new(JitFormat::PerfMap), JitTable::default());
        reader.feed(b"rubbish\n0x1000 0x100 old one\r\n10f0 20 ne", 0, &mut table);
        reader.feed(b"w\n", 50, &mut table);
        table.advance(49);
        assert_eq!(symbol_at(&table, 0x10f8), Some("old one"));
        table.advance(50);
        assert_eq!((symbol_at(&table, 0x10f8), symbol_at(&table, 0x1000)), (Some("new"), None));
    }

    #[test]
    fn jitdump_records_apply_at_their_times_whatever_the_pieces() {
        let header = [u64::from(JITDUMP_MAGIC) | 1 << 32, 40, 0, 0, 0];
        let mut file: Vec<u8> = header.iter().flat_map(|word| word.to_le_bytes()).collect();
        file.extend(record(JIT_CODE_LOAD, 10, &[0, 0x1000, 0x1000, 0x10, 0], "first\0"));
        file.extend(record(JIT_CODE_MOVE, 20, &[0, 0x2000, 0x1000, 0x2000, 0x10, 0], ""));
        for piece in 1..file.len() {
            let (mut reader, mut table) = (JitReader::new(JitFormat::Jitdump), JitTable::default());
            file.chunks(piece).for_each(|bytes| reader.feed(bytes, 0, &mut table));
            for (time, names) in
                [(9, [None; 2]), (10, [Some("first"), None]), (20, [None, Some("first")])]
            {
                table.advance(time);
                assert_eq!([0x1008, 0x2008].map(|address| symbol_at(&table, address)), names);
            }
        }
    }
}

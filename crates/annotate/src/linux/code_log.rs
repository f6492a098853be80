//! Logs generated code, with or without a recorder. A full log starts afresh with what is loaded.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::fence;

use super::{now, process};
use crate::channel::{Channel, Full, Kind, LOG_WORDS, MOST_WORDS, Record};

const LONGEST_NAME: usize = 1024;
/// Leaves room to go on after starting afresh.
const MOST_LOADED_WORDS: usize = LOG_WORDS / 4 * 3;

pub struct CodeLog {
    /// By address: the words and the text of its record.
    loaded: BTreeMap<u64, (Vec<u64>, Vec<u8>)>,
    loaded_words: usize,
    generation: u32,
    len: usize,
}

/// `names` are the name, the alias and the source file.
pub fn load_code(address: usize, size: u32, lines: &[[u32; 2]], names: [&[u8]; 3]) {
    let thinned = lines.iter().step_by(lines.len().div_ceil(MOST_WORDS - 1).max(1));
    let lines = thinned.map(|&[offset, line]| u64::from(offset) << 32 | u64::from(line));
    let words: Vec<u64> = [size.into()].into_iter().chain(lines).collect();
    let ended = names.iter().flat_map(|name| name.iter().take(LONGEST_NAME).chain(&[0]));
    let (address, text): (u64, Vec<u8>) = (address as u64, ended.copied().collect());

    let mut process = process::lock();
    let Some(channel) = process.channel() else { return };
    let (log, record) = (&mut process.code, load_record(address, &words, &text));
    log.unload(channel, address);
    if log.loaded_words + record.word_count() > MOST_LOADED_WORDS {
        return channel.refuse(Full::Log);
    }
    log.append(channel, record);
    log.loaded_words += record.word_count();
    log.loaded.insert(address, (words, text));
}

pub fn unload_code(address: usize) {
    let mut process = process::lock();
    let Some(channel) = process.channel() else { return };
    process.code.unload(channel, address as u64);
}

impl CodeLog {
    pub const fn new() -> Self {
        Self { loaded: BTreeMap::new(), loaded_words: 0, generation: 0, len: 0 }
    }

    pub fn start_afresh(&mut self, channel: &Channel) {
        (self.generation, self.len) = (self.generation.wrapping_add(1), 0);
        self.publish(channel);
        // A recorder that sees any of the new words also sees the new generation.
        fence(Release);
        let time = now();
        let clear = Record { kind: Kind::UnloadAll, number: 0, words: &[], text: &[] };
        let loads = self.loaded.iter().map(|(&at, (words, text))| load_record(at, words, text));
        for record in [clear].into_iter().chain(loads) {
            write(channel, &mut self.len, record, time);
        }
        self.publish(channel);
    }

    fn unload(&mut self, channel: &Channel, address: u64) {
        let Some((words, text)) = self.loaded.remove(&address) else { return };
        self.loaded_words -= load_record(address, &words, &text).word_count();
        self.append(channel, Record { kind: Kind::Unload, number: address, words: &[], text: &[] });
    }

    fn append(&mut self, channel: &Channel, record: Record<'_>) {
        if self.len + record.word_count() > LOG_WORDS {
            self.start_afresh(channel);
        }
        write(channel, &mut self.len, record, now());
        self.publish(channel);
    }

    fn publish(&self, channel: &Channel) {
        channel.log_end.store(u64::from(self.generation) << 32 | self.len as u64, Release);
    }
}

fn load_record<'a>(address: u64, words: &'a [u64], text: &'a [u8]) -> Record<'a> {
    Record { kind: Kind::Load, number: address, words, text }
}

fn write(channel: &Channel, len: &mut usize, record: Record<'_>, time: u64) {
    record.encode(0, time, |word| {
        channel.log[*len].store(word, Relaxed);
        *len += 1;
    });
}

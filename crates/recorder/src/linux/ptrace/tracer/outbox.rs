//! The reports that the recorder has not taken yet. Nothing here ever waits for it.

use std::io::{ErrorKind, Write};
use std::os::unix::net::UnixStream;

use super::super::wire::{self, Message, Report};
use crate::linux::now;

/// Past this no samples are taken, and the time goes unsampled.
const BEHIND_BYTES: usize = 8 << 20;
/// Past this every report is dropped and counted.
const MOST_BYTES: usize = 32 << 20;

pub(super) struct Outbox {
    pub socket: UnixStream,
    bytes: Vec<u8>,
    /// How many of `bytes` the socket has taken.
    sent: usize,
    lost: u64,
    /// Nobody listens any more.
    pub is_closed: bool,
}

impl Outbox {
    pub fn new(socket: UnixStream) -> Self {
        Self { socket, bytes: Vec::new(), sent: 0, lost: 0, is_closed: false }
    }

    pub fn report(&mut self, pid: u32, tid: u32, report: Report) {
        self.report_with(pid, tid, report, &[]);
    }

    pub fn report_with(&mut self, pid: u32, tid: u32, report: Report, stack: &[u8]) {
        if self.is_closed || matches!(report, Report::Unsampled(0)) {
            return;
        }
        if self.bytes.len() - self.sent > MOST_BYTES && !matches!(report, Report::Finished) {
            return self.lost += 1;
        }
        let lost = Some(std::mem::take(&mut self.lost)).filter(|&count| count > 0);
        for (report, stack) in
            lost.map(|it| (Report::Lost(it), &[][..])).into_iter().chain([(report, stack)])
        {
            wire::write(&mut self.bytes, &Message { time: now(), pid, tid, report }, stack);
        }
    }

    pub fn is_behind(&self) -> bool {
        self.bytes.len() - self.sent > BEHIND_BYTES
    }

    /// Writes what the socket takes, and says whether that was all.
    pub fn flush(&mut self) -> bool {
        if !self.is_closed && self.sent < self.bytes.len() {
            match self.socket.write(&self.bytes[self.sent..]) {
                Ok(count) => self.sent += count,
                Err(error) => self.is_closed = error.kind() != ErrorKind::WouldBlock,
            }
        }
        if self.sent >= self.bytes.len() / 2 {
            self.bytes.drain(..std::mem::take(&mut self.sent));
        }
        self.is_closed || self.bytes.is_empty()
    }
}

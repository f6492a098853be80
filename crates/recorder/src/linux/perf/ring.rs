//! A ring buffer that the kernel writes records into.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use linux_perf_event_reader::RawData;
use perf_event_open_sys::bindings::perf_event_mmap_page;

use super::events::open_ring_owner;
use crate::linux::proc;

pub(super) struct Ring {
    pub owner: OwnedFd,
    /// One page of header, then the records.
    header: *mut perf_event_mmap_page,
    page: usize,
    size: usize,
}

// SAFETY: the mapping belongs to the process, and only the ring's owner reaches it.
unsafe impl Send for Ring {}

impl Ring {
    /// `size` is a power of two. The ring polls as readable after each `wake_at` bytes.
    pub fn new(cpu: u16, size: usize, wake_at: usize) -> io::Result<Self> {
        let page = proc::page_size();
        let size = size.max(page);
        let owner = open_ring_owner(cpu, wake_at as u32)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel picks the address, so no memory of ours is replaced.
        let start = unsafe {
            libc::mmap(
                std::ptr::null_mut(),
                page + size,
                access,
                libc::MAP_SHARED,
                owner.as_raw_fd(),
                0,
            )
        };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        Ok(Self { owner, header: start.cast(), page, size })
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Hands each record's type, flags and body to `take`, and frees its room. Gives the room that
    /// was left before.
    pub fn drain(&mut self, mut take: impl FnMut(u32, u16, RawData<'_>)) -> usize {
        let (head, tail) = self.cursors();
        let (mut position, end) = (tail.load(Ordering::Relaxed), head.load(Ordering::Acquire));
        let room = self.size.saturating_sub((end - position) as usize);
        while position < end {
            // Records are padded to eight bytes, so a record's header never wraps.
            let header = self.bytes(position, 8).0;
            let kind = u32::from_ne_bytes([header[0], header[1], header[2], header[3]]);
            let flags = u16::from_ne_bytes([header[4], header[5]]);
            let len = usize::from(u16::from_ne_bytes([header[6], header[7]])).max(8);
            match self.bytes(position + 8, len - 8) {
                (whole, []) => take(kind, flags, RawData::Single(whole)),
                (first, wrapped) => take(kind, flags, RawData::Split(first, wrapped)),
            }
            position += len as u64;
            tail.store(position, Ordering::Release);
        }
        room
    }

    /// In bytes.
    pub fn written_so_far(&self) -> u64 {
        self.cursors().0.load(Ordering::Acquire)
    }

    pub fn read_so_far(&self) -> u64 {
        self.cursors().1.load(Ordering::Relaxed)
    }

    /// The kernel's head, and our tail.
    fn cursors(&self) -> (&AtomicU64, &AtomicU64) {
        // SAFETY: the header is mapped while `self` lives, and the kernel treats both as atomics.
        unsafe {
            let header = self.header;
            (
                AtomicU64::from_ptr(&raw mut (*header).data_head),
                AtomicU64::from_ptr(&raw mut (*header).data_tail),
            )
        }
    }

    /// The part before the ring's end, and the part that wraps around to its start.
    fn bytes(&self, position: u64, len: usize) -> (&[u8], &[u8]) {
        let (offset, len) = (position as usize % self.size, len.min(self.size));
        let first = len.min(self.size - offset);
        // SAFETY: both parts are inside the mapping, and the kernel leaves the bytes between the
        // tail and the head alone.
        unsafe {
            let records = self.header.cast::<u8>().add(self.page);
            let part = |offset, len| std::slice::from_raw_parts(records.add(offset), len);
            (part(offset, first), part(0, len - first))
        }
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no slice of it outlives `drain`.
        unsafe { libc::munmap(self.header.cast(), self.page + self.size) };
    }
}

//! Reads another process's memory without stopping it. Any live thread of the process will do.

#![allow(unsafe_code)]

use flamewatch_runtimes::Memory;

pub(crate) struct ProcessMemory {
    pub tid: u32,
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        // SAFETY: the slice is as long as the piece.
        unsafe { copy(self.tid, &[piece(address, bytes.len())], bytes.as_mut_ptr()) }
    }

    fn gather(&self, pieces: &[(u64, usize)]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for pieces in pieces.chunks(libc::UIO_MAXIOV as usize) {
            let pieces = Vec::from_iter(pieces.iter().map(|&(address, len)| piece(address, len)));
            if !append_pieces(self.tid, &pieces, &mut bytes) {
                break;
            }
        }
        bytes
    }
}

/// Up to `len` bytes: as many as can be read.
pub(crate) fn read(tid: u32, address: u64, len: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    append(tid, address, len, &mut bytes);
    bytes
}

pub(crate) fn append(tid: u32, address: u64, len: u32, bytes: &mut Vec<u8>) {
    append_pieces(tid, &[piece(address, len as usize)], bytes);
}

/// Says whether all could be read. Zeroing the room first would take a third as long as the copy.
fn append_pieces(tid: u32, pieces: &[libc::iovec], bytes: &mut Vec<u8>) -> bool {
    let len = pieces.iter().map(|piece| piece.iov_len).sum();
    bytes.reserve_exact(len);
    // SAFETY: the vector has room for all pieces, and grows by what the kernel has written.
    unsafe {
        let count = copy(tid, pieces, bytes.spare_capacity_mut().as_mut_ptr().cast());
        bytes.set_len(bytes.len() + count);
        count == len
    }
}

/// Stops at the first page that cannot be read, and gives the number of bytes before it.
///
/// # Safety
///
/// `to` must have room for all pieces.
unsafe fn copy(tid: u32, pieces: &[libc::iovec], to: *mut u8) -> usize {
    let iov_len = pieces.iter().map(|piece| piece.iov_len).sum();
    let (room, count) = (libc::iovec { iov_base: to.cast(), iov_len }, pieces.len() as _);
    // SAFETY: the kernel writes only into `room`.
    let read = unsafe { libc::process_vm_readv(tid as i32, &room, 1, pieces.as_ptr(), count, 0) };
    read.try_into().unwrap_or(0)
}

fn piece(address: u64, len: usize) -> libc::iovec {
    libc::iovec { iov_base: address as _, iov_len: len }
}

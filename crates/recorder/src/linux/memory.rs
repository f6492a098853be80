//! Reads another process's memory without stopping it.

use std::io::IoSliceMut;

use flamewatch_runtimes::Memory;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

/// Any live thread of the process will do.
pub(crate) struct ProcessMemory {
    pub tid: u32,
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        let from = RemoteIoVec { base: address as usize, len: bytes.len() };
        process_vm_readv(Pid::from_raw(self.tid as i32), &mut [IoSliceMut::new(bytes)], &[from])
            .unwrap_or(0)
    }

    fn gather(&self, pieces: &[(u64, usize)]) -> Vec<u8> {
        let (mut bytes, mut filled) = (vec![0; pieces.iter().map(|piece| piece.1).sum()], 0);
        for pieces in pieces.chunks(libc::UIO_MAXIOV as usize) {
            let remote =
                |&(address, len): &(u64, usize)| RemoteIoVec { base: address as usize, len };
            let from: Vec<RemoteIoVec> = pieces.iter().map(remote).collect();
            let to = &mut [IoSliceMut::new(&mut bytes[filled..])];
            let count = process_vm_readv(Pid::from_raw(self.tid as i32), to, &from).unwrap_or(0);
            filled += count;
            if count < pieces.iter().map(|piece| piece.1).sum() {
                break;
            }
        }
        bytes.truncate(filled);
        bytes
    }
}

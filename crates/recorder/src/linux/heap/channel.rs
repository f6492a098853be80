//! The memory that hooked processes share with the recorder. `crates/sdk/heap/channel.h` has the
//! same layout, and says what each field means. The programs can write anything into it.

#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use flamewatch_assemble::HEAP_HOOK;
use nix::fcntl::{FallocateFlags, FcntlArg, SealFlag, fallocate, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};

const OFFSET: usize = 1 << 20;
const BLOCKS: usize = 1 << 18;
const PIECES: usize = 2048;
const PIECE_BYTES: usize = 16000;
const MOST_PIECES: usize = 64;
/// The flags at the start stay when the rest is given back.
const KEPT_BYTES: usize = 1 << 16;
pub(super) const SAMPLING_OVERHEAD: f64 = 16.0;
pub(super) const WAITS: u32 = 1;
pub(super) const ANSWERED: u32 = 2;

#[repr(C)]
pub(super) struct Channel {
    is_closed: AtomicU32,
    pub bell: AtomicU32,
    pub is_answering: AtomicU32,
    pub least_level: AtomicU32,
    pub due: AtomicU64,
    pub troubles: [AtomicU64; 4],
    taken_blocks: [AtomicU64; BLOCKS / 64],
    changed_blocks: [AtomicU64; BLOCKS / 64],
    taken_pieces: [AtomicU64; PIECES / 64],
    ready_pieces: [AtomicU64; PIECES / 64],
    pub blocks: [Block; BLOCKS],
    pub pieces: [Piece; PIECES],
}

#[repr(C)]
pub(super) struct Block {
    pub owner: AtomicU64,
    pub changed_at: AtomicU64,
    pub bytes_left: AtomicU64,
}

#[repr(C)]
pub(super) struct Piece {
    pub time: AtomicU64,
    pub size: AtomicU64,
    pub interval: AtomicU64,
    pub pc: AtomicU64,
    pub sp: AtomicU64,
    pub registers: [AtomicU64; 31],
    pub pid: AtomicU32,
    pub tid: AtomicU32,
    pub block: AtomicU32,
    length: AtomicU32,
    next: AtomicU32,
    pub wait: AtomicU32,
    stack: UnsafeCell<[u8; PIECE_BYTES]>,
}

const _: () = assert!(size_of::<Channel>() == 39_764_536, "channel.h has this size too");

/// The hook's library with the channel after it, in memory, so that no file is ever left behind.
pub(super) struct HookFile {
    pub file: &'static File,
    channel: NonNull<Channel>,
}

// SAFETY: a channel is atomics, and bytes that this process only copies out.
unsafe impl Send for HookFile {}
// SAFETY: as above.
unsafe impl Sync for HookFile {}

impl HookFile {
    pub fn new() -> io::Result<Self> {
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let (mut file, size) = (File::from(memfd_create(HEAP_HOOK, flags)?), size_of::<Channel>());
        file.write_all(flamewatch_sdk::HEAP_HOOK)?;
        file.set_len((OFFSET + size) as u64)?;
        // Pages that vanished under us would raise SIGBUS.
        fcntl(&file, FcntlArg::F_ADD_SEALS(SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW))?;
        let (access, fd) = (libc::PROT_READ | libc::PROT_WRITE, file.as_raw_fd());
        // SAFETY: the mapping replaces nothing.
        let memory = unsafe {
            libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, fd, OFFSET as _)
        };
        let channel = NonNull::new(memory.cast()).filter(|_| memory != libc::MAP_FAILED);
        let channel = channel.ok_or_else(io::Error::last_os_error)?;
        // Programs outlive their recording, and their LD_PRELOAD must never name another file.
        Ok(Self { file: Box::leak(Box::new(file)), channel })
    }

    pub fn channel(&self) -> &Channel {
        // SAFETY: it is mapped until we drop, and any bytes are a valid channel.
        unsafe { self.channel.as_ref() }
    }
}

impl Drop for HookFile {
    fn drop(&mut self) {
        self.channel().is_closed.store(1, SeqCst);
        let (flags, size) = (
            FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE,
            size_of::<Channel>(),
        );
        fallocate(self.file, flags, (OFFSET + KEPT_BYTES) as _, (size - KEPT_BYTES) as _).ok();
        // SAFETY: this is our mapping, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.channel.as_ptr().cast(), size) };
    }
}

impl Channel {
    pub fn take_changed_blocks(&self) -> Vec<usize> {
        take_bits(&self.changed_blocks)
    }

    pub fn take_ready_pieces(&self) -> Vec<usize> {
        take_bits(&self.ready_pieces)
    }

    /// The copy of a stack that starts in this piece. Its other pieces are released.
    pub fn take_stack(&self, first: usize) -> Vec<u8> {
        let next = |&index: &usize| {
            (self.pieces[index].next.load(SeqCst) as usize).checked_sub(1).filter(|&it| it < PIECES)
        };
        let chain: Vec<usize> =
            std::iter::successors(Some(first), next).take(MOST_PIECES).collect();
        let mut bytes = Vec::new();
        for &index in &chain {
            let piece = &self.pieces[index];
            let length = (piece.length.load(SeqCst) as usize).min(PIECE_BYTES);
            bytes.reserve(length);
            // SAFETY: both have room for `length` bytes, and any value of a byte will do.
            unsafe {
                let to = bytes.spare_capacity_mut().as_mut_ptr().cast::<u8>();
                to.copy_from_nonoverlapping(piece.stack.get().cast(), length);
                bytes.set_len(bytes.len() + length);
            }
        }
        chain[1..].iter().for_each(|&index| self.release_piece(index));
        bytes
    }

    pub fn release_piece(&self, index: usize) {
        self.taken_pieces[index / 64].fetch_and(!(1 << (index % 64)), SeqCst);
    }

    pub fn release_block(&self, index: usize) {
        self.blocks[index].owner.store(0, SeqCst);
        self.taken_blocks[index / 64].fetch_and(!(1 << (index % 64)), SeqCst);
    }
}

fn take_bits(words: &[AtomicU64]) -> Vec<usize> {
    let mut set = Vec::new();
    for (index, word) in words.iter().enumerate().filter(|(_, word)| word.load(SeqCst) != 0) {
        let bits = word.swap(0, SeqCst);
        set.extend((0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| index * 64 + bit));
    }
    set
}

/// Returns at once unless `word` is still `seen`.
pub(super) fn sleep_on(word: &AtomicU32, seen: u32, longest: Duration) {
    let time = libc::timespec { tv_sec: 0, tv_nsec: longest.subsec_nanos().into() };
    // SAFETY: the kernel only reads the word and the time.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, seen, &raw const time)
    };
}

pub(super) fn wake(word: &AtomicU32) {
    // SAFETY: the kernel only uses the address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, 1) };
}

//! Makes the process's channel at first use, lends its slots to threads, and renews it in a fork.

use std::cell::Cell;
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::code_log::CodeLog;
use super::{Writer, now, offer};
use crate::channel::{Channel, FILE_NAME, Full, MAGIC, THREADS};

thread_local! {
    // None has a destructor, so they are quick, and work while the thread exits.
    pub static WRITER: Cell<Option<Writer>> = const { Cell::new(None) };
    /// `struct flamewatch_thread_` of the C header: parts of `WRITER`, or nulls.
    pub static FOR_HEADER: Cell<[*const (); 3]> = const { Cell::new([std::ptr::null(); 3]) };
    static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

static PROCESS: Mutex<Process> =
    Mutex::new(Process { has_started: false, exit_key: None, open: None, code: CodeLog::new() });

pub struct Process {
    has_started: bool,
    exit_key: Option<libc::pthread_key_t>,
    open: Option<Open>,
    pub code: CodeLog,
}

struct Open {
    channel: &'static Channel,
    /// Stays open for a recorder to find in `/proc`.
    file: ManuallyDrop<File>,
    inode: u64,
}

/// What a child inherits. It is copied before the fork, since the parent goes on writing.
struct Forking {
    process: MutexGuard<'static, Process>,
    paused: bool,
    depth: u32,
    labels: Vec<[u64; 2]>,
    tags: Vec<[Vec<u8>; 2]>,
}

#[inline]
pub fn writer() -> Option<Writer> {
    WRITER.get().or_else(first_writer)
}

#[cold]
fn first_writer() -> Option<Writer> {
    lock().lend_slot()
}

fn set_writer(writer: Option<Writer>) {
    WRITER.set(writer);
    FOR_HEADER.set(writer.map_or([std::ptr::null(); 3], |Writer { channel, slot }| {
        let (recorder, depth) = (&raw const channel.recorder, &raw const slot.depth);
        [recorder.cast(), depth.cast(), slot.labels.as_ptr().cast()]
    }));
}

pub fn lock() -> MutexGuard<'static, Process> {
    PROCESS.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn own_tid() -> u32 {
    // SAFETY: gettid takes no arguments.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

impl Process {
    pub fn channel(&mut self) -> Option<&'static Channel> {
        if !std::mem::replace(&mut self.has_started, true) {
            let mut key = 0;
            // SAFETY: `key` is written once, and the handlers live as long as the process.
            let is_set_up = unsafe {
                libc::pthread_key_create(&mut key, Some(free_slot)) == 0
                    && libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) == 0
            };
            self.exit_key = is_set_up.then_some(key);
            self.open = is_set_up.then(|| Open::new(offer::launching_recorder())).flatten();
        }
        self.open.as_ref().map(|open| open.channel)
    }

    fn lend_slot(&mut self) -> Option<Writer> {
        let (channel, key) = (self.channel()?, self.exit_key?);
        let Some(index) = (0..THREADS).find(|&index| channel.slots[index].tid.load(Relaxed) == 0)
        else {
            channel.refuse(Full::Slots);
            return None;
        };
        let writer = Writer { channel, slot: &channel.slots[index] };
        writer.slot.tid.store(own_tid(), Release);
        channel.slots_used.fetch_max(index as u32 + 1, Release);
        // SAFETY: the key exists. Its value is never read: any but null has `free_slot` called.
        unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) };
        set_writer(Some(writer));
        Some(writer)
    }
}

impl Open {
    fn new(recorder: u64) -> Option<Self> {
        let size = size_of::<Channel>();
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: each pointer is to a live value of the right type, and the new file is ours.
        let file = unsafe {
            libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit);
            let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
            let fd = libc::memfd_create(FILE_NAME.as_ptr(), flags);
            File::from_raw_fd((fd >= 0).then_some(fd)?)
        };
        // Going past the limit would raise SIGXFSZ.
        (limit.rlim_cur >= size as u64).then(|| file.set_len(size as u64).ok())??;
        let inode = file.metadata().ok()?.ino();
        // SAFETY: the mapping has a channel's size and cannot shrink, and zeros are a valid channel.
        let channel: &Channel = unsafe {
            let (fd, access) = (file.as_raw_fd(), libc::PROT_READ | libc::PROT_WRITE);
            (libc::fcntl(fd, libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) == 0).then_some(())?;
            let memory = libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, fd, 0);
            (memory != libc::MAP_FAILED).then_some(())?;
            libc::madvise(memory, size, libc::MADV_DONTDUMP);
            &*memory.cast()
        };
        channel.pid.store(std::process::id(), Relaxed);
        channel.created.store(now(), Relaxed);
        channel.magic.store(MAGIC, Release);
        let pids = [std::process::id(), std::os::unix::process::parent_id()].map(u64::from);
        for id in [recorder].into_iter().chain(pids).filter(|&id| id != 0) {
            // A recorder may find the file meanwhile.
            let swap = |old, new| channel.recorder.compare_exchange(old, new, Relaxed, Relaxed);
            if swap(0, id).is_err() || offer::send(&file, id).is_some() {
                break;
            }
            _ = swap(id, 0);
        }
        Some(Self { channel, file: ManuallyDrop::new(file), inode })
    }

    /// # Safety
    /// Nothing may use the channel afterwards.
    unsafe fn close(self) {
        // A daemon closes all its files, and the number may now be another's.
        if self.file.metadata().is_ok_and(|metadata| metadata.ino() == self.inode) {
            drop(ManuallyDrop::into_inner(self.file));
        }
        let memory = std::ptr::from_ref(self.channel).cast_mut().cast();
        // SAFETY: as for this function.
        unsafe { libc::munmap(memory, size_of::<Channel>()) };
    }
}

extern "C" fn free_slot(_: *mut libc::c_void) {
    let Some(Writer { slot, .. }) = WRITER.get() else { return };
    set_writer(None);
    // The lock orders this thread's last writes before the next holder's first.
    let _process = lock();
    slot.depth.store(0, Relaxed);
    slot.tags.iter().for_each(|[key, _]| key.set(&[]));
    slot.tid.store(0, Release);
}

extern "C" fn before_fork() {
    let process = lock();
    let paused = process.open.as_ref().is_some_and(|open| open.channel.paused.load(Relaxed) != 0);
    let mut forking = Forking { process, paused, depth: 0, labels: Vec::new(), tags: Vec::new() };
    if let Some(Writer { slot, .. }) = WRITER.get() {
        forking.depth = slot.depth.load(Relaxed);
        let labels = slot.labels.iter().take(forking.depth as usize);
        forking.labels.extend(labels.map(|row| row.each_ref().map(|word| word.load(Relaxed))));
        let tags = slot.tags.iter().filter(|[key, _]| !key.is(&[]));
        forking.tags.extend(tags.map(|row| row.each_ref().map(|text| text.bytes().collect())));
    }
    FORKING.set(Some(ManuallyDrop::new(forking)));
}

extern "C" fn in_parent() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

/// Only the tables are filled in: the recorder itself hands the same state on at the fork.
extern "C" fn in_child() {
    let Some(forking) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    let Forking { mut process, paused, depth, labels, tags } = forking;
    set_writer(None);
    let Some(parents) = process.open.take() else { return };
    let recorder = parents.channel.recorder.load(Relaxed);
    // SAFETY: this is the only thread, and it has just given up its writer.
    unsafe { parents.close() };
    process.open = Open::new(recorder);
    let Some(Writer { channel, slot }) = process.lend_slot() else { return };
    channel.paused.store(paused.into(), Relaxed);
    for (places, words) in slot.labels.iter().zip(labels) {
        places.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
    }
    slot.depth.store(depth, Release);
    for (places, texts) in slot.tags.iter().zip(tags) {
        places.iter().zip(texts).for_each(|(place, text)| place.set(&text));
    }
    process.code.start_afresh(channel);
}

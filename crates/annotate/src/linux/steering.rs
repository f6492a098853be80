//! Phases, pauses and the end of the recording.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{is_recording, process, send};
use crate::channel::Kind;

/// How many spans of 4 GiB a thread's descriptor may lie from ours.
const FARTHEST_THREAD: i64 = 256;

pub fn end_phase(name: &[u8]) {
    if !is_recording() {
        return;
    }
    // SAFETY: zeros are a valid rusage, and getrusage writes one.
    let (usage, page_size) = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        (usage, libc::sysconf(libc::_SC_PAGESIZE))
    };
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let pages: i64 = sizes.split(' ').nth(1).and_then(|pages| pages.parse().ok()).unwrap_or(0);
    let [user, system] = [usage.ru_utime, usage.ru_stime].map(|t| t.tv_sec * 1_000_000 + t.tv_usec);
    let (resident, peak) = (pages * page_size, usage.ru_maxrss * 1024);
    let words = [user, system, resident, peak.max(resident), usage.ru_minflt, usage.ru_majflt];
    send(Kind::Phase, 0, &words.map(|word| word as u64), name);
}

pub fn set_paused(paused: bool) {
    let Some(channel) = process::lock().channel() else { return };
    channel.paused.store(paused.into(), Release);
    send(Kind::Pause, paused.into(), &[], &[]);
}

/// `thread` is a tid or the low half of a `pthread_t`. `None` is the caller.
pub fn set_thread_paused(thread: Option<u32>, paused: bool) {
    let Some(tid) = thread.map_or_else(|| Some(process::own_tid()), tid_of) else { return };
    {
        let mut process = process::lock();
        let Some(channel) = process.channel() else { return };
        let mut tids = channel.paused_threads.iter();
        if let Some(place) = tids.clone().find(|place| place.load(Relaxed) == tid) {
            place.store(if paused { tid } else { 0 }, Release);
        } else if paused && let Some(free) = tids.find(|it| !is_own_thread(it.load(Relaxed))) {
            free.store(tid, Release);
        }
    }
    send(Kind::PauseThread, paused.into(), &[tid.into()], &[]);
}

pub fn end_recording() {
    let Some(channel) = process::lock().channel() else { return };
    channel.ended_for.store(channel.recorder.load(Relaxed), Release);
    send(Kind::End, 0, &[], &[]);
}

/// A `pthread_t` is the address of the thread's descriptor, so the lost half is found by trying
/// those near our own descriptor, and near the program's heap, where a static program's first is.
fn tid_of(thread: u32) -> Option<u32> {
    if is_own_thread(thread) {
        return Some(thread);
    }
    // SAFETY: neither call takes a pointer, and sbrk(0) changes nothing.
    let (own, heap) = unsafe { (libc::pthread_self() as i64, libc::sbrk(0) as i64) };
    if own as u32 == thread {
        return Some(process::own_tid());
    }
    let steps = (0..FARTHEST_THREAD).flat_map(|step| [step, -step - 1]);
    let halves = steps.flat_map(|step| [own, heap].map(|near| (near >> 32) + step));
    halves.filter_map(|half| tid_at(half << 32 | i64::from(thread))).find(|&tid| is_own_thread(tid))
}

/// What would be the tid, if there were a descriptor at this address.
fn tid_at(address: i64) -> Option<u32> {
    // The tid lies within this much of the start, and the C library reads nothing else.
    let mut copy = [0u64; 128];
    let iov_len = size_of_val(&copy);
    let local = libc::iovec { iov_base: copy.as_mut_ptr().cast(), iov_len };
    let remote = libc::iovec { iov_base: address as *mut _, iov_len };
    let mut clock = 0;
    // SAFETY: the kernel checks the address and fills at most `copy`, which is all that is used.
    let is_read = unsafe {
        libc::process_vm_readv(process::own_tid() as _, &local, 1, &remote, 1, 0) > 0
            && libc::pthread_getcpuclockid(copy.as_ptr() as libc::pthread_t, &mut clock) == 0
    };
    // The kernel's name for a thread's CPU clock is its tid, inverted and shifted.
    is_read.then_some(!(clock >> 3) as u32)
}

fn is_own_thread(tid: u32) -> bool {
    // SAFETY: signal 0 is not sent: it only asks whether the thread exists.
    tid != 0 && unsafe { libc::syscall(libc::SYS_tgkill, libc::getpid(), tid, 0) == 0 }
}

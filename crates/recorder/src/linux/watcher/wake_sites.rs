//! Finds the code that would end a wait on a futex, for `--wakers` to set a breakpoint on.

use std::ops::Range;

use flamewatch_runtimes::Image;
use hashbrown::HashMap;

use crate::linux::host::mapped_binary;
use crate::linux::proc;

const MOST_REMEMBERED: usize = 1024;
/// The C library's frames of a wait lie within this much of the stack.
const LIBRARY_FRAMES: usize = 512;
const CALL_BYTES: u64 = if cfg!(target_arch = "aarch64") { 4 } else { 2 };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum WakeSite {
    /// The instruction that enters the kernel, which makes other calls too.
    SystemCall(u64),
    /// The start of a function that takes a condition variable or a semaphore, with the size of that.
    Function(u64, u64),
}

/// By pid and by the pc of a wait. `None` for code that waits and wakes with one instruction.
#[derive(Default)]
pub(super) struct WakeSites(HashMap<(u32, u64), Option<Library>>);

/// The C library makes its system calls inline, in too many places to watch.
struct Library {
    condition_waits: Vec<Range<u64>>,
    for_conditions: Vec<WakeSite>,
    for_semaphores: Vec<WakeSite>,
}

impl WakeSite {
    pub fn address(self) -> u64 {
        let (Self::SystemCall(address) | Self::Function(address, _)) = self;
        address
    }
}

impl WakeSites {
    pub fn of(&mut self, pid: u32, tid: u32, pc: u64, stack: &[u8]) -> Vec<WakeSite> {
        if self.0.len() == MOST_REMEMBERED {
            self.0.clear();
        }
        let Some(library) = self.0.entry((pid, pc)).or_insert_with(|| Library::at(tid, pc)) else {
            return vec![WakeSite::SystemCall(pc.wrapping_sub(CALL_BYTES))];
        };
        let words = stack[..stack.len().min(LIBRARY_FRAMES)].as_chunks().0.iter();
        let mut addresses = words.copied().map(u64::from_ne_bytes).chain([pc]);
        match addresses
            .any(|address| library.condition_waits.iter().any(|it| it.contains(&address)))
        {
            true => library.for_conditions.clone(),
            false => library.for_semaphores.clone(),
        }
    }
}

impl Library {
    fn at(tid: u32, pc: u64) -> Option<Self> {
        let map = proc::maps(tid).into_iter().find(|map| (map.start..map.end).contains(&pc))?;
        let located = mapped_binary(tid, &map, &[])?;
        let place = (map.start..map.end, map.offset);
        let [any_call, post, signal, broadcast, waits @ ..] =
            Image::mapped(&located.binary, map.file_path(), place, false)?.symbols([
                "syscall",
                "sem_post",
                "pthread_cond_signal",
                "pthread_cond_broadcast",
                "pthread_cond_wait",
                "pthread_cond_timedwait",
                "pthread_cond_clockwait",
            ]);
        signal.as_ref().filter(|_| any_call.is_none_or(|function| !function.contains(&pc)))?;
        let site =
            |size: usize| move |code: Range<u64>| WakeSite::Function(code.start, size as u64);
        let conditions = [signal, broadcast].into_iter().flatten();
        Some(Self {
            condition_waits: waits.into_iter().flatten().collect(),
            for_conditions: conditions.map(site(size_of::<libc::pthread_cond_t>())).collect(),
            for_semaphores: post.into_iter().map(site(size_of::<u64>())).collect(),
        })
    }
}

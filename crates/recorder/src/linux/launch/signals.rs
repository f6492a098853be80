//! The signal mask and dispositions that flamewatch was started with, which a launched program
//! must get as if flamewatch were not there.

#![allow(unsafe_code)]

use std::ptr::{null, null_mut};
use std::sync::OnceLock;

/// The size of the kernel's signal set.
const SET_BYTES: usize = 8;

/// The kernel's own `sigaction`, which starts with the handler. The C library's wrapper hides two
/// signals.
type Action = [usize; 4];

pub(super) struct Inherited {
    mask: u64,
    /// From signal 1 on.
    actions: [Action; 64],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

/// Must come before `main`, since Rust's runtime ignores `SIGPIPE`.
pub(crate) fn remember_signals() {
    inherited();
}

pub(super) fn inherited() -> &'static Inherited {
    INHERITED.get_or_init(|| {
        let mut mask = 0u64;
        // SAFETY: the kernel writes one set, whose size it is told.
        unsafe {
            libc::syscall(libc::SYS_rt_sigprocmask, 0, null::<u64>(), &raw mut mask, SET_BYTES)
        };
        Inherited { mask, actions: std::array::from_fn(|index| action(index as i32 + 1)) }
    })
}

/// Whether flamewatch was started with this signal ignored, as `nohup` and a script's `&` do.
pub fn was_ignored_at_start(signal: i32) -> bool {
    inherited().actions.get(signal as usize - 1).is_some_and(|it| it[0] == libc::SIG_IGN)
}

/// While `SIGCHLD` is ignored, the kernel throws away the exit status of every child.
pub(crate) fn keep_exit_statuses() {
    if action(libc::SIGCHLD)[0] == libc::SIG_IGN {
        // SAFETY: the default needs no handler.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    }
}

fn action(signal: i32) -> Action {
    let mut action = Action::default();
    // SAFETY: the kernel writes one action, which has this size.
    unsafe {
        libc::syscall(libc::SYS_rt_sigaction, signal, null::<Action>(), &raw mut action, SET_BYTES)
    };
    action
}

impl Inherited {
    /// Neither allocates nor locks, so a forked child may call it.
    pub fn restore(&self) {
        // SAFETY: the kernel reads actions and a set that it wrote itself, in this address space.
        unsafe {
            for (signal, action) in (1..).zip(&self.actions) {
                let (action, old) = (std::ptr::from_ref(action), null_mut::<Action>());
                libc::syscall(libc::SYS_rt_sigaction, signal, action, old, SET_BYTES);
            }
            let (mask, old) = (&raw const self.mask, null_mut::<u64>());
            libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_SETMASK, mask, old, SET_BYTES);
        }
    }
}

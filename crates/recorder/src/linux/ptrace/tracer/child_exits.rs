//! Keeps a child's exit from cutting a call of its parent unseen.
//!
//! The kernel drops an ignored `SIGCHLD` at once, unless the parent is traced. Then it wakes a thread,
//! which cuts that thread's call. The thread stops as it takes the signal, and is mended. But another
//! thread may take the signal first, and the woken one then makes no stop.
//!
//! The signal is sent when we collect the child. It wakes the child's maker, unless that thread is at a
//! stop or on its way from one. So we wait for such a moment, and have the maker stop in any case.

use std::time::Duration;

use flamewatch_profile::Time;

use super::Tracer;
use super::calls::{self, Stop};
use super::descriptors::Descriptor;
use super::machine::{Call, POLL};
use super::signals::Disposition;
use super::threads::{Progress, Thread};
use crate::linux::{MILLISECOND, now, proc};

/// No other stop is handled meanwhile.
const LONGEST_WAIT: Time = 10 * MILLISECOND;
/// A maker that runs may be about to stop in its next `fork`, so it gets this long to fall asleep.
const TIME_TO_SETTLE: Time = MILLISECOND / 2;
const PAUSE: Duration = Duration::from_micros(20);

impl Tracer {
    /// Passes a dead process on to its parent. `maker` is the thread that made it, if that is known.
    pub(super) fn hand_to_parent(&mut self, pid: u32, maker: Option<u32>) {
        let parent = proc::thread_stat(pid, pid).map_or(0, |stat| stat.parent);
        if self.processes.get(&parent).is_none_or(|process| process.threads == 1)
            || Disposition::of(parent, libc::SIGCHLD) != Disposition::IgnoredByDefault
        {
            return calls::collect(pid);
        }
        let is_alive =
            |tid: &u32| self.threads.get(tid).is_some_and(|it| it.pid == parent && !it.is_dead);
        let has_it = |&tid: &u32| proc::children(parent, tid).contains(&pid);
        let maker = maker.filter(is_alive).or_else(|| proc::tids(parent).into_iter().find(has_it));
        let is_asleep = maker.and_then(|maker| self.wait_until_asleep(parent, maker));
        if is_asleep != Some(true) {
            // Any thread may be woken now. One that owes us a stop cannot take the signal from it.
            self.interrupt_awake(parent, |tid, _| is_asleep.is_none() || Some(tid) != maker);
        }
        calls::collect(pid);
        let has_woken_maker = maker.is_some_and(|maker| {
            let stop = calls::next_stop(Some(maker)).map(|(_, stop)| stop);
            self.threads.entry(maker).and_modify(|thread| thread.interrupt(maker));
            is_asleep == Some(true) && stop.is_none_or(|stop| stop == Stop::Signal(libc::SIGCHLD))
        });
        // A thread that goes on from the start of a call is woken by any signal that is pending then.
        self.interrupt_awake(parent, |_, thread| thread.is_stepping || !has_woken_maker);
    }

    fn interrupt_awake(&mut self, pid: u32, is_chosen: impl Fn(u32, &Thread) -> bool) {
        for (&tid, thread) in self.threads.iter_mut().filter(|(_, it)| it.pid == pid) {
            if is_chosen(tid, thread) {
                thread.interrupt_if_awake(tid);
            }
        }
    }

    /// Handles the thread's stops meanwhile. If it keeps running, the signal is only likely to wake it.
    /// `None` if it is not even past them in time.
    fn wait_until_asleep(&mut self, pid: u32, tid: u32) -> Option<bool> {
        let (start, used) = (now(), self.threads.get(&tid)?.read_progress(tid).cpu_time);
        while now() < start + LONGEST_WAIT {
            if let Some((_, stop)) = calls::next_stop(Some(tid)) {
                self.handle(tid, stop);
                continue;
            }
            let thread = self.threads.get_mut(&tid)?;
            let Progress { turns, cpu_time, .. } = thread.read_progress(tid);
            thread.rested.note_turns(turns);
            let call = thread.blocked_call(tid).ok().flatten();
            let is_harmless = call.is_some_and(|call| is_restarted((pid, tid), call));
            match proc::thread_stat(pid, tid)?.state {
                b'D' => return Some(false),
                _ if thread.is_interrupted => {}
                b'S' if call.is_none() || thread.read_progress(tid).turns != turns => {}
                b'S' if is_harmless || thread.is_stepping => return Some(true),
                // It could leave its call before our interrupt, unless it stops at the call's end.
                b'S' => {
                    thread.watched_calls = 1;
                    thread.interrupt(tid);
                }
                b'R' if turns == thread.rested.turns || now() < start + TIME_TO_SETTLE => {}
                // On a busy machine, its turns may have been too short to leave its last stop.
                b'R' if (1..TIME_TO_SETTLE).contains(&(cpu_time - used)) => {}
                b'R' if calls::next_stop(Some(tid)).is_none() => return Some(false),
                b'R' | b't' => {}
                _ => return None,
            }
            std::thread::sleep(PAUSE);
        }
        None
    }
}

fn is_restarted(ids: (u32, u32), call: Call) -> bool {
    match call.number {
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_futex | libc::SYS_clock_nanosleep => true,
        POLL | libc::SYS_ppoll | libc::SYS_pselect6 | libc::SYS_restart_syscall => true,
        libc::SYS_read => Descriptor::new(ids, call.arguments[0]).may_be_pipe(),
        _ => false,
    }
}

//! Follows a wait to the holder of its lock, and on to whoever keeps that one waiting.

use flamewatch_assemble::Holder;
use flamewatch_profile::Time;
use flamewatch_runtimes::Lock;
use hashbrown::HashMap;

use crate::control::Control;
use crate::linux::blocked_calls::{Call, CallFiles};
use crate::linux::{MILLISECOND, now, proc};

const LONGEST_CHAIN: usize = 64;
/// A container's ids are read again at most this often, and only if one is missing.
const IDS_LAST: Time = 1000 * MILLISECOND;
const MOST_THREADS: usize = 2048;
const MOST_PROCESSES: usize = 1024;

#[derive(Default)]
pub(super) struct Holders {
    /// By pid. `None` for a process whose threads have the same ids for it as for us.
    ids: HashMap<u32, Option<Ids>>,
}

/// The tids of a process in another pid namespace, by the ids that it has for them.
#[derive(Default)]
struct Ids {
    read: Time,
    tids: HashMap<u32, u32>,
}

/// A thread, and the lock that it waits for.
#[derive(Clone, Copy)]
pub(super) struct Link {
    pub tid: u32,
    pub call: Call,
    pub lock: Lock,
}

impl Holders {
    /// A holder that is blocked on something other than a lock comes with its call.
    pub fn follow(
        &mut self,
        control: &Control,
        files: &mut CallFiles,
        pid: u32,
        first: Link,
    ) -> Option<(Holder, Option<Call>)> {
        let lock_at = |address| control.captures.lock_at(pid, first.tid, address);
        let mut chain = vec![first];
        let end = loop {
            let last = chain[chain.len() - 1];
            let tid = self.thread_with_id(pid, last.lock.owner?)?;
            if let Some(start) = chain.iter().position(|link| link.tid == tid) {
                break (end_in_cycle(&chain, start), None);
            }
            // The ptrace sampler stops a running thread outside any call.
            let Some(call) = files.read(pid, tid).ok()?.filter(|it| it.number != Call::NONE) else {
                break (Holder::Running { tid, lock: last.lock.address, waiter: last.tid }, None);
            };
            match call.futex().and_then(lock_at) {
                Some(lock) if chain.len() < LONGEST_CHAIN => chain.push(Link { tid, call, lock }),
                None if !call.waits_for_clients() => break (Holder::Blocked { tid }, Some(call)),
                _ => return None,
            }
        };
        // No thread stood still for this, so each lock must still be in the same hands.
        chain.iter().all(|link| lock_at(link.lock.address) == Some(link.lock)).then_some(end)
    }

    fn thread_with_id(&mut self, pid: u32, id: u32) -> Option<u32> {
        if self.ids.len() == MOST_PROCESSES {
            self.ids.clear();
        }
        let is_nested =
            |status: proc::Status| status.field("NSpid").is_some_and(|it| it.contains('\t'));
        let find_out = || proc::Status::of(pid).is_some_and(is_nested).then(Ids::default);
        let Some(ids) = self.ids.entry(pid).or_insert_with(find_out) else { return Some(id) };
        if !ids.tids.contains_key(&id) && now() > ids.read + IDS_LAST {
            let with_id = |tid| Some((proc::Status::of(tid)?.last_number("NSpid")?, tid));
            let tids = proc::tids(pid).into_iter().take(MOST_THREADS).filter_map(with_id).collect();
            *ids = Ids { read: now(), tids };
        }
        ids.tids.get(&id).copied()
    }
}

/// The chain has returned to its link at `start`.
fn end_in_cycle(chain: &[Link], start: usize) -> Holder {
    // A runtime's lock is waited for in short turns, but without end.
    let of_mutexes = chain.iter().filter(|link| link.lock.name.is_none());
    let stuck = Vec::from_iter(of_mutexes.clone().map(|link| link.tid));
    let will_end = stuck.is_empty() || of_mutexes.clone().any(|it| it.call.has_futex_timeout());
    match chain[start.max(1) % chain.len()].tid {
        tid if start > 0 || will_end => Holder::Blocked { tid },
        tid => Holder::Cycle { tid, stuck },
    }
}

//! What a read of a blocked thread gives: its stack, what it waits on, and who keeps it waiting.

use flamewatch_profile::{Builder, FunctionKind, Marker, StringId, Tag, TagsId, Time};
use flamewatch_runtimes::{Capture, Lag};

use crate::captured::with_task;
use crate::ledger::{Caught, Cause, Place};
use crate::{Assembler, Host, MILLISECOND, Sample, UserStack};

/// Threads that have waited for each other this long were not merely read at unlucky instants.
const TIME_TO_DEADLOCK: Time = 200 * MILLISECOND;

#[derive(Debug)]
pub struct BlockedStack {
    pub user: UserStack,
    pub capture: Option<Capture>,
    /// When the read began.
    pub read: Time,
    pub target: Option<WaitTarget>,
}

#[derive(Debug)]
pub enum WaitTarget {
    /// One that names no holder, with the value that the thread expects it to have.
    Futex {
        address: u64,
        expected: u32,
    },
    /// One that names its holder. A runtime's has a name.
    Lock {
        address: u64,
        name: Option<&'static str>,
        holder: Holder,
    },
    /// The thread is idle until a client comes.
    Clients(String),
    Named(String),
}

/// The end of the chain from a thread to the holder of its lock, to the holder of the lock that
/// this one waits for, and so on.
#[derive(Debug)]
pub enum Holder {
    /// The lock was changing hands, or its holder waits for work.
    Nobody,
    /// It holds `lock`, for which `waiter` waits.
    Running { tid: u32, lock: u64, waiter: u32 },
    /// Its own stack has been read just before.
    Blocked { tid: u32 },
    /// The chain returns to its start. `tid` holds the first lock, and `stuck` are the threads
    /// that wait with no timeout.
    Cycle { tid: u32, stuck: Vec<u32> },
}

impl<H: Host> Assembler<H> {
    pub(crate) fn blocked(&mut self, tid: u32, stack: BlockedStack) -> Option<()> {
        let BlockedStack { user, capture, read, target } = stack;
        self.take_thread_name(tid, Some(&user), capture.as_ref());
        let thread = self.threads.get(&tid).filter(|it| it.ledger.waited_at(&self.rows, read))?;
        let (pid, known) = (thread.pid, thread.ledger.caught().filter(|_| self.rows.timing.exact));
        let place = match known {
            Some(place) => place,
            None => {
                let (stack, tags) = self.place_of(tid, user, capture)?;
                let name = target.as_ref().map(|target| self.name_of(pid, target));
                (stack, with_target(&mut self.rows.builder, tags, name))
            }
        };
        let mut cause = None;
        if let Some(WaitTarget::Lock { address, holder, .. }) = &target {
            let name = self.rows.builder.profile().wait_target(place.1);
            self.holders.note_wait(tid, (pid, *address), self.rows.now());
            cause = self.cause(pid, holder).map(|it| it.of(&mut self.rows.builder, name));
            if let (Holder::Cycle { tid: holder, stuck }, Some(name)) = (holder, name) {
                self.mark_deadlock(tid, name, *holder, stuck);
            }
        }
        self.threads.get_mut(&tid)?.ledger.catch(&mut self.rows, Caught { place, cause });
        self.await_waker(tid, place.0, &target?)
    }

    pub(crate) fn place_of(
        &mut self,
        tid: u32,
        user: UserStack,
        capture: Option<Capture>,
    ) -> Option<Place> {
        let thread = self.threads.get_mut(&tid)?;
        let process = self.processes.get_mut(&thread.pid)?;
        let (rows, host) = (&mut self.rows, &mut self.host);
        process.generated.catch_up(host, tid, rows.now());
        let capture = capture.map(|capture| (capture.into(), Lag::None));
        let sample = Sample { user: Some(user), capture, ..Sample::default() };
        let stack = self.stacks.intern(rows, host, process, (tid, thread.context.root()), &sample);
        Some((stack, with_task(&mut rows.builder, thread.ledger.tags(), &sample)))
    }

    fn name_of(&mut self, pid: u32, target: &WaitTarget) -> StringId {
        let name = match target {
            WaitTarget::Lock { name: Some(name), .. } => *name,
            WaitTarget::Lock { address, .. } | WaitTarget::Futex { address, .. } => {
                let symbol = self.processes.get(&pid).and_then(|it| it.space.variable_at(*address));
                &symbol.unwrap_or_else(|| format!("{address:#x}"))
            }
            WaitTarget::Clients(name) | WaitTarget::Named(name) => name,
        };
        self.rows.builder.string(name)
    }

    /// `None` if the holder is not known, or is not recorded.
    fn cause(&mut self, pid: u32, holder: &Holder) -> Option<Cause> {
        let recorded = |tid| {
            let thread = self.threads.get(tid).filter(|it| it.ledger.is_recorded())?;
            Some((thread.row?, &thread.ledger))
        };
        match holder {
            Holder::Nobody => None,
            Holder::Blocked { tid } | Holder::Cycle { tid, .. } => {
                let (thread, ledger) = recorded(tid)?;
                Some(Cause { thread, place: ledger.caught()? })
            }
            Holder::Running { tid, lock, waiter } => {
                let since = self.threads.get(waiter)?.ledger.blocked_since();
                let since = since.unwrap_or(self.rows.now());
                Some(self.holders.find(&mut self.rows, (pid, *lock), recorded(tid)?, since))
            }
        }
    }

    /// Each thread of a cycle gets a marker, once.
    fn mark_deadlock(
        &mut self,
        tid: u32,
        lock: StringId,
        holder: u32,
        stuck: &[u32],
    ) -> Option<()> {
        let (now, is_paused) = (self.rows.now(), self.rows.is_paused());
        let builder = &mut self.rows.builder;
        let is_stuck = |tid| {
            let since = self.threads.get(tid).and_then(|it| it.ledger.blocked_since());
            since.is_some_and(|since| since < now - TIME_TO_DEADLOCK)
        };
        let row = self.threads.get(&tid)?.row.filter(|_| stuck.iter().all(is_stuck))?;
        let profile = builder.profile();
        (profile.deadlocked_at(row).is_none() && !is_paused).then_some(())?;
        let holder = &self.threads.get(&holder)?.name;
        let args = serde_json::json!({ Tag::WAITS_ON: &profile[lock], "held-by": holder });
        let frame = builder.named_frame(Marker::DEADLOCK, FunctionKind::Label, None);
        let args = builder.string(&args.to_string());
        builder.thread(row).markers.push(Marker { time: now, frame, args });
        Some(())
    }
}

impl Cause {
    /// As the cause of a wait on `target`.
    pub(crate) fn of(self, builder: &mut Builder, target: Option<StringId>) -> Self {
        Self { place: (self.place.0, with_target(builder, self.place.1, target)), ..self }
    }
}

fn with_target(builder: &mut Builder, tags: TagsId, target: Option<StringId>) -> TagsId {
    let Some(value) = target else { return tags };
    let key = builder.string(Tag::WAITS_ON);
    let others = builder.profile()[tags].iter().copied().filter(|tag| tag.key != key);
    let all = others.chain([Tag { key, value }]).collect();
    builder.tags(all)
}

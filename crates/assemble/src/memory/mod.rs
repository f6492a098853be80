//! The rows of a recording of memory: the sampled blocks of the heap, and the resident pages.

mod heap;
mod resident;

use flamewatch_profile::{Builder, FunctionKind, Profile, StackId, TagsId, ThreadId, Time};
use hashbrown::HashMap;

use self::heap::Heap;
use self::resident::Resident;
pub use self::resident::{HUGE_REACH, REGION_PAGES, Residency};
use crate::rows::Rows;
use crate::{Assembler, Host, Options, Sample, Trouble, Weight};

/// The file name of the preloaded library, whose frames are no part of an allocation's stack.
pub const HEAP_HOOK: &str = "libflamewatch-heap.so";
/// The hook's `operator new` calls the C++ library's, which calls the hook's `malloc`.
const MOST_FRAMES_BETWEEN_HOOKS: usize = 2;

/// What the source of the events tells about memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemoryOptions {
    /// Sampled allocations and their frees.
    pub heap: bool,
    /// One page fault in this many.
    pub fault_period: Option<u32>,
    pub page_size: u32,
    /// The processes have run before the first event.
    pub starts_late: bool,
}

pub(crate) struct Memory {
    heap: Option<Heap>,
    resident: Option<Resident>,
}

/// Who took some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Site {
    thread: ThreadId,
    stack: StackId,
    tags: TagsId,
}

type SiteMut<'a> = (&'a mut ThreadId, &'a mut StackId, &'a mut TagsId);

impl Memory {
    pub fn new(options: &Options, builder: &mut Builder) -> Self {
        let memory = options.memory;
        Self {
            heap: memory.heap.then(|| Heap::new(builder)),
            resident: memory.fault_period.map(|period| Resident::new(builder, period, memory)),
        }
    }

    pub fn free(&mut self, rows: &mut Rows, block: u32, share_left: f64) {
        self.heap.iter_mut().for_each(|heap| heap.free(rows, block, share_left));
    }

    /// A track of the few blocks that are seen would pass for the whole heap.
    pub fn hide_heap(&mut self, pid: u32) {
        self.heap.iter_mut().for_each(|heap| heap.hide(pid));
    }

    /// The process has exited, or has started another program.
    pub fn end_program(&mut self, rows: &mut Rows, pid: u32) {
        self.heap.iter_mut().for_each(|heap| heap.end_program(rows, pid));
        self.resident.iter_mut().for_each(|resident| resident.end_program(pid, rows.now()));
    }

    /// The processes that are left run on, and keep their memory.
    pub fn finish(&mut self, rows: &mut Rows) {
        self.heap.take().into_iter().for_each(|mut heap| heap.write_late_frees(rows));
        self.resident = None;
    }

    /// The threads that a compaction must keep.
    pub fn threads(&mut self) -> Vec<ThreadId> {
        self.sites().into_iter().map(|(thread, ..)| *thread).collect()
    }

    /// Renews every id after a compaction.
    pub fn relocate(
        &mut self,
        builder: &mut Builder,
        old: &Profile,
        moved: &HashMap<ThreadId, ThreadId>,
    ) {
        let mut stacks = Vec::new();
        for (thread, stack, tags) in self.sites() {
            (*thread, *tags) = (moved[&*thread], builder.absorb_tags(old, *tags));
            stacks.push(stack);
        }
        builder.absorb_stacks(old, stacks.into_iter());
        self.heap.iter_mut().for_each(Heap::forget_counters);
    }

    fn sites(&mut self) -> Vec<SiteMut<'_>> {
        let blocks = self.heap.iter_mut().flat_map(Heap::sites);
        blocks.chain(self.resident.iter_mut().flat_map(Resident::sites)).collect()
    }
}

impl<H: Host> Assembler<H> {
    /// For an allocation or a page fault.
    pub(crate) fn sample_memory(&mut self, time: Time, pid: u32, tid: u32, sample: &Sample) {
        self.filter_new_thread(tid);
        let thread = self.threads.get_mut(&tid).filter(|thread| thread.pid == pid);
        let (Some(thread), Some(process)) = (thread, self.processes.get_mut(&pid)) else {
            // The hook gives the ids of its own pid namespace.
            if self.options.follows_children && matches!(sample.weight, Weight::Block { .. }) {
                Trouble::UnknownAllocators.report(&mut self.rows.builder, 1);
            }
            return;
        };
        let is_recorded = thread.ledger.is_recorded() && !self.rows.is_paused();
        let Some(row) = thread.row.filter(|_| is_recorded) else { return };
        let (rows, host) = (&mut self.rows, &mut self.host);
        let (root, tags) = thread.context.place(&mut rows.builder);
        process.generated.catch_up(host, tid, time);
        let stack = self.stacks.intern(rows, host, process, (tid, root), sample);
        let site = Site { thread: row, stack, tags };
        match (&sample.weight, &mut self.memory) {
            (&Weight::Block { id, size, chance }, Memory { heap: Some(heap), .. }) => {
                let stack = above_hook(rows.builder.profile(), stack);
                heap.allocate(rows, (pid, id), Site { stack, ..site }, size, chance);
            }
            (&Weight::Fault { address }, Memory { resident: Some(resident), .. }) => {
                resident.touch(pid, address, site);
            }
            _ => {}
        }
    }

    /// Brings the heap's counters and the resident pages up to the present.
    pub(crate) fn settle_memory(&mut self) {
        let rows = &mut self.rows;
        if rows.is_paused() {
            return;
        }
        if let Some(heap) = &mut self.memory.heap {
            heap.write_late_frees(rows);
            heap.write_counters(rows, |pid| self.processes.get(&pid)?.row);
        }
        if let Some(resident) = &mut self.memory.resident {
            let recorded = self.processes.iter().filter_map(|(&pid, process)| {
                let mut threads = process.tids.iter().map(|tid| (*tid, self.threads.get(tid)));
                threads.find_map(|(tid, thread)| {
                    Some((pid, tid, thread.filter(|it| it.ledger.is_recorded())?.row?))
                })
            });
            resident.settle(rows, &self.host, recorded);
        }
    }
}

/// The stack of the function that called the allocator.
fn above_hook(profile: &Profile, leaf: StackId) -> StackId {
    let (mut at, mut caller, mut between) = (leaf, leaf, 0);
    while profile[at].parent != StackId::ROOT && between <= MOST_FRAMES_BETWEEN_HOOKS {
        let library = profile[profile[profile[at].frame].function].library;
        (at, between) = (profile[at].parent, between + 1);
        if library.is_some_and(|library| profile[library].name.ends_with(HEAP_HOOK)) {
            (caller, between) = (at, 0);
        }
    }
    caller
}

impl Site {
    /// A made-up frame, for memory that no stack is known for.
    fn labelled(builder: &mut Builder, thread: ThreadId, name: &str) -> Self {
        let frame = builder.named_frame(name, FunctionKind::Label, None);
        Self { thread, stack: builder.stack(StackId::ROOT, frame), tags: TagsId::NONE }
    }

    fn ids(&mut self) -> SiteMut<'_> {
        (&mut self.thread, &mut self.stack, &mut self.tags)
    }
}

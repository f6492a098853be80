//! What can go wrong in a recording without ending it.

use flamewatch_profile::Builder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    LostSamples,
    LostSwitches,
    LostTaskRecords,
    Throttled,
    TruncatedStacks,
    UnreadableBinaries,
    HiddenKernelSymbols,
    HiddenKernelCallers,
    BlockedStacksRefused,
    MissedWakes,
    NoBreakpointForWakers,
    MemoryLimit,
    StatesCut,
    DroppedAnnotations,
    UntimedCalls,
    TooManyLabels,
    TooManyTags,
    TooManyCounters,
    TooManyAsyncSlices,
    TooManyAnnotators,
    TooMuchCode,
    BadAnnotations,
    AnnotationsTaken,
    AnnotationsCut,
    PrivilegedProgram,
    Not64Bit,
    OtherTracer,
    TracerKilled,
    LeftRunning,
    NodeCodeCache,
    LostAllocations,
    LostFaults,
    NoHeap,
    NoResidentMemory,
    SanitizedHeap,
    SandboxedHeap,
    UnhookedPrograms,
    UnknownAllocators,
}

impl Trouble {
    pub fn report(self, builder: &mut Builder, count: u64) {
        let (kind, message) = self.describe();
        builder.warn(kind, count, || message.into());
    }

    pub fn is_reported(self, builder: &Builder) -> bool {
        builder.profile().warnings.iter().any(|warning| warning.kind == self.describe().0)
    }

    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::LostSamples => (
                "lost_samples",
                "Samples came faster than they could be read. Lower --rate or --stack-size, or \
                 raise the locked-memory limit (ulimit -l).",
            ),
            Self::LostSwitches => (
                "lost_switches",
                "Context switches came faster than they could be read, so some running and \
                 blocked times are wrong. --no-features off-cpu leaves them out.",
            ),
            Self::LostTaskRecords => (
                "lost_task_records",
                "Records of new threads and libraries were lost, so short-lived ones may lack \
                 names. Raise the locked-memory limit (ulimit -l).",
            ),
            Self::Throttled => (
                "throttled",
                "The kernel held samples back because they came too fast. Lower --rate.",
            ),
            Self::TruncatedStacks => (
                "truncated_stacks",
                "Stacks that could not be followed to their root are under [truncated]. They pass \
                 through code that cannot be unwound, are deeper than 4 MiB, or had outer frames \
                 that changed before they were read. For those, use --sampler ptrace.",
            ),
            Self::UnreadableBinaries => (
                "unreadable_binaries",
                "Binaries have no names or stacks, because they were deleted or rebuilt before \
                 they could be opened, cannot be read, or are not 64-bit ELF. --symbol-dir can \
                 name a folder of copies.",
            ),
            Self::HiddenKernelSymbols => (
                "missing_kernel_symbols",
                "Kernel functions have no names, because /proc/kallsyms hides their addresses \
                 from this user. Run flamewatch with sudo.",
            ),
            Self::HiddenKernelCallers => (
                "hidden_kernel_callers",
                "Much of the CPU time is in the kernel, under [kernel, no stack], and this machine \
                 hides its callers from perf events. To find them, record with --sampler ptrace.",
            ),
            Self::BlockedStacksRefused => (
                "blocked_stacks_refused",
                "The kernel would not show where threads were blocked. Launch the program from \
                 flamewatch, or run flamewatch with sudo.",
            ),
            Self::MissedWakes => (
                "missed_wakes",
                "Threads woke each other too often to follow at a tenth of their time, so --wakers \
                 was off for a while, and the metric caused is too low. Record a lighter load.",
            ),
            Self::NoBreakpointForWakers => (
                "no_breakpoint_for_wakers",
                "Some wakers were not found, since a thread has only four hardware breakpoints. \
                 Record without --time-calls, and with no debugger attached.",
            ),
            Self::MemoryLimit => (
                "memory_limit",
                "The recording reached its memory limit, and now keeps only its newest part. \
                 Lower --rate, or record fewer threads with --threads.",
            ),
            Self::DroppedAnnotations => (
                "dropped_annotations",
                "Labels, markers or other annotations came faster than they could be read. \
                 Annotate larger pieces of work.",
            ),
            Self::UntimedCalls => (
                "untimed_calls",
                "These calls have no duration, since their return was not seen. They threw an \
                 exception, were still running at the end, or took an exit for which no \
                 breakpoint was set. If they are many, time their caller.",
            ),
            Self::TooManyLabels => (
                "too_many_labels",
                "Labels nested more than 64 deep were left out. Check that each push has its pop.",
            ),
            Self::TooManyTags => (
                "too_many_tags",
                "Tags beyond a thread's 16 were left out. Clear those that no longer apply.",
            ),
            Self::TooManyCounters => (
                "too_many_counters",
                "Counters beyond a process's 256 were left out. Keep changing values out of \
                 their names.",
            ),
            Self::TooManyAsyncSlices => (
                "too_many_async_slices",
                "Async slices were left out where more than 1,024 overlapped on one thread. \
                 Annotate larger pieces of work.",
            ),
            Self::TooManyAnnotators => (
                "too_many_annotators",
                "Annotations were left out, since more than 512 threads of a process, 16 copies \
                 of the library in it, or 8,192 processes made them at once. Annotate in fewer.",
            ),
            Self::TooMuchCode => (
                "too_much_code",
                "Generated code has no name, since the names and lines of a process's code passed \
                 12 MiB. Unload code that is gone, or give fewer lines.",
            ),
            Self::BadAnnotations => (
                "bad_annotations",
                "Annotations that made no sense were left out. Check the program for counters that \
                 are not numbers, code of no size, and stray writes to memory.",
            ),
            Self::AnnotationsTaken => (
                "annotations_taken",
                "A program's annotations stopped coming, since another recording took them over. \
                 Record it once at a time.",
            ),
            Self::AnnotationsCut => (
                "annotations_cut",
                "There were so many slices, markers and counter values that only the newest are \
                 kept. Samples, their labels and their tags are not affected.",
            ),
            Self::PrivilegedProgram => (
                "privileged_program",
                "A program ran without being recorded, since it gains privileges (set-user-id, \
                 set-group-id or file capabilities) or may not be read. Run flamewatch with sudo \
                 and --sampler ptrace.",
            ),
            Self::Not64Bit => (
                "not_64_bit",
                "A 32-bit program, and what it started, ran without being recorded. Build it for \
                 64 bits.",
            ),
            Self::OtherTracer => (
                "other_tracer",
                "A process was recorded only until a debugger or a sanitizer's leak check needed \
                 to trace it. With perf events both can watch: see `flamewatch doctor`.",
            ),
            Self::TracerKilled => (
                "tracer_killed",
                "The recording ended early, since its helper process record-tracer was killed.",
            ),
            Self::LeftRunning => (
                "left_running",
                "The program left processes running, and the recording ended once they were idle. \
                 Record them with --pid.",
            ),
            Self::NodeCodeCache => (
                "node_code_cache",
                "JavaScript has no names, since the script uses V8's code caches, and the option \
                 that names code would make V8 reject them. If it can do without its caches, start \
                 node with --perf-basic-prof-only-functions.",
            ),
            Self::LostAllocations => (
                "lost_allocations",
                "Sampled allocations came faster than they could be read, so the heap's metrics \
                 are too low. None of them shows as a leak. Record on a machine that is less busy.",
            ),
            Self::LostFaults => (
                "lost_faults",
                "Page faults came faster than they could be read, so some memory is under \
                 [resident, no stack]. Raise the locked-memory limit (ulimit -l).",
            ),
            Self::NoHeap => (
                "no_heap",
                "The heap was not sampled, since that takes a dynamically linked 64-bit program \
                 that flamewatch launches. Use the metric resident.",
            ),
            Self::NoResidentMemory => (
                "no_resident_memory",
                "There is no metric resident, since it takes perf events: see `flamewatch doctor`.",
            ),
            Self::SanitizedHeap => (
                "sanitized_heap",
                "The heap of a program was not sampled, since a sanitizer has replaced its \
                 allocator. Build it without the sanitizer.",
            ),
            Self::SandboxedHeap => (
                "sandboxed_heap",
                "The heap of a process was sampled only until it set up a seccomp filter, which \
                 might forbid the sampling. Turn its sandbox off, or use the metric resident.",
            ),
            Self::UnhookedPrograms => (
                "unhooked_programs",
                "The heap of some programs was not sampled, since they are static or 32-bit, or \
                 were started as another user or without LD_PRELOAD. Use the metric resident.",
            ),
            Self::UnknownAllocators => (
                "unknown_allocators",
                "Allocations were left out, since their processes are in another pid namespace or \
                 were not followed. Run flamewatch inside the container.",
            ),
            Self::StatesCut => (
                "states_cut",
                "Threads switched so often that only their newest running and blocked intervals \
                 are kept. Samples and their times are not affected.",
            ),
        }
    }
}

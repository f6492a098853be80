//! What can go wrong in a recording without ending it.

use flamewatch_profile::Builder;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trouble {
    LostSamples,
    LostSwitches,
    LostTaskRecords,
    Throttled,
    TruncatedStacks,
    UnnamedFrames,
    UnreadableBinaries,
    HiddenKernelSymbols,
    HiddenKernelCallers,
    BlockedStacksRefused,
    MemoryLimit,
    StatesCut,
    DroppedAnnotations,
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
            Self::UnnamedFrames => (
                "unnamed_frames",
                "Addresses with no symbol are shown by library and offset. Install the debug \
                 symbols, or name their folder with --symbol-dir.",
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
                "JavaScript has no names, since the script uses V8's code caches, and the options \
                 that name code would make V8 reject them. If it can do without its caches, start \
                 node with --perf-basic-prof-only-functions --interpreted-frames-native-stack.",
            ),
            Self::StatesCut => (
                "states_cut",
                "Threads switched so often that only their newest running and blocked intervals \
                 are kept. Samples and their times are not affected.",
            ),
        }
    }
}

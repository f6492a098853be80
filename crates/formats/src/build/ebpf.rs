//! What the stacks of eBPF tools leave unsaid.

/// They do not say which frames are Linux's, but it is entered in only a few places.
pub(crate) fn is_kernel_entry(frame: &str) -> bool {
    const ENTRIES: [&str; 11] = [
        "entry_SYSCALL",
        "ret_from_fork",
        "asm_exc_",
        "asm_sysvec_",
        "asm_common_interrupt",
        "secondary_startup_64",
        "common_startup_64",
        "el0t_64_",
        "el0_sync",
        "system_call_fastpath",
        "apic_timer_interrupt",
    ];
    ENTRIES.iter().any(|entry| frame.contains(entry))
}

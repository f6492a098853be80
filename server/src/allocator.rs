//! What flamewatch asks of the C library's allocator.

/// glibc keeps freed memory that lies between blocks in use, or that another thread allocated.
pub fn give_back_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: It takes the allocator's own locks, and touches no block that is in use.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

/// For a command that reads, sums and exits. Once glibc has freed a large block, it takes the next
/// ones from heaps that each thread keeps, and those add up. A fixed threshold prevents that. It
/// would slow the dashboard and the recorder, which free and take such blocks all the time.
pub fn map_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code)]
    // SAFETY: It takes two numbers.
    unsafe {
        nix::libc::mallopt(nix::libc::M_MMAP_THRESHOLD, 1 << 20);
        nix::libc::mallopt(nix::libc::M_TRIM_THRESHOLD, 2 << 20);
    }
}

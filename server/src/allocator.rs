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

//! A program's channel, mapped into this process.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;
use std::ptr::NonNull;

use flamewatch_annotate::channel::Channel;

pub(super) struct Mapping(NonNull<Channel>);

// SAFETY: a channel is all atomics.
unsafe impl Send for Mapping {}

impl Mapping {
    /// Refuses any file whose pages could vanish under us, which would raise SIGBUS.
    pub fn of(file: &File) -> Option<Self> {
        let (fd, size) = (file.as_raw_fd(), size_of::<Channel>());
        // SAFETY: zeros are a valid statfs, fstatfs writes one, and the mapping replaces nothing.
        unsafe {
            let (seals, mut system) = (libc::fcntl(fd, libc::F_GET_SEALS), std::mem::zeroed());
            let is_sound = seals >= 0
                && seals & libc::F_SEAL_SHRINK != 0
                && libc::fstatfs(fd, &mut system) == 0
                && system.f_type as u64 == libc::TMPFS_MAGIC as u64
                && file.metadata().ok()?.len() == size as u64;
            is_sound.then_some(())?;
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let memory = libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, fd, 0);
            NonNull::new(memory.cast()).filter(|_| memory != libc::MAP_FAILED).map(Self)
        }
    }

    pub fn channel(&self) -> &Channel {
        // SAFETY: it is mapped until we drop, and any bytes are a valid channel.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is our mapping, and no reference to it outlives `self`.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Channel>()) };
    }
}

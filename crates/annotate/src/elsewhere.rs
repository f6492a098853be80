//! Where flamewatch cannot record, every call does nothing.

use crate::channel::Kind;

pub fn push_label<'a>(_: *const u8, _: usize, _: u32, _: impl FnOnce() -> &'a [u8]) {}
pub fn pop_label() {}
pub fn set_tag(_: &[u8], _: Option<&[u8]>) {}
pub fn send(_: Kind, _: u64, _: &[u64], _: &[u8]) {}
pub fn end_phase(_: &[u8]) {}
pub fn set_paused(_: bool) {}
pub fn set_thread_paused(_: Option<u32>, _: bool) {}
pub fn end_recording() {}
pub fn load_code(_: usize, _: u32, _: &[[u32; 2]], _: [&[u8]; 3]) {}
pub fn unload_code(_: usize) {}

pub fn tag(_: &[u8]) -> Option<Vec<u8>> {
    None
}

pub fn is_recording() -> bool {
    false
}

#[cfg(feature = "c-api")]
pub fn thread_for_header() -> *const [*const (); 3] {
    const { &[std::ptr::null(); 3] }
}

pub fn now() -> u64 {
    0
}

//! The functions of `include/`, which says what each does. Any string may be null.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use crate::channel::{Kind, LABELS, LONGEST_TEXT};
use crate::system;

/// # Safety
/// `text` is null, or a C string that outlives the call.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: as for this function.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text).to_bytes() } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flamewatch_label_push(name: *const c_char, category_pair: u32) {
    // SAFETY: the header asks for a C string.
    system::push_label(name.cast(), usize::MAX, category_pair, move || unsafe { bytes(name) });
}

#[unsafe(no_mangle)]
extern "C" fn flamewatch_label_pop() {
    system::pop_label();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flamewatch_marker(name: *const c_char) {
    // SAFETY: the header asks for a C string.
    system::send(Kind::Marker, 0, &[], unsafe { bytes(name) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flamewatch_counter(name: *const c_char, value: f64) {
    // SAFETY: the header asks for a C string.
    system::send(Kind::Counter, value.to_bits(), &[], unsafe { bytes(name) });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flamewatch_tag(key: *const c_char, value: *const c_char) {
    // SAFETY: the header asks for C strings.
    unsafe { system::set_tag(bytes(key), (!value.is_null()).then(|| bytes(value))) };
}

// The header's inline code has these numbers in it.
const _: () = assert!(LABELS == 64 && LONGEST_TEXT == 255);

#[unsafe(no_mangle)]
extern "C" fn flamewatch_thread_1_() -> *const [*const (); 3] {
    system::thread_for_header()
}

#[unsafe(no_mangle)]
extern "C" fn flamewatch_now() -> u64 {
    system::now()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn flamewatch_async_slice(name: *const c_char, category_pair: u32, start: u64) {
    // SAFETY: the header asks for a C string.
    crate::end_async_slice(unsafe { bytes(name) }, category_pair, start);
}

#[unsafe(no_mangle)]
extern "C" fn flamewatch_is_recording() -> c_int {
    system::is_recording().into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn collector_sample(name: *const c_char) {
    // SAFETY: the header asks for a C string.
    system::end_phase(unsafe { bytes(name) });
}

#[unsafe(no_mangle)]
extern "C" fn collector_pause() {
    system::set_paused(true);
}

#[unsafe(no_mangle)]
extern "C" fn collector_resume() {
    system::set_paused(false);
}

#[unsafe(no_mangle)]
extern "C" fn collector_thread_pause(tid: c_uint) {
    system::set_thread_paused(Some(tid), true);
}

#[unsafe(no_mangle)]
extern "C" fn collector_thread_resume(tid: c_uint) {
    system::set_thread_paused(Some(tid), false);
}

#[unsafe(no_mangle)]
extern "C" fn collector_terminate_expt() {
    system::end_recording();
}

#[unsafe(no_mangle)]
unsafe extern "C" fn collector_func_load(
    name: *const c_char,
    alias: *const c_char,
    source_file: *const c_char,
    address: *mut c_void,
    size: c_int,
    line_count: c_int,
    lines: *const [u32; 2],
) {
    // SAFETY: the header asks for C strings, and for null or a table of this many lines.
    let (names, lines) = unsafe {
        let count = usize::try_from(line_count).ok().filter(|_| !lines.is_null());
        let lines = count.map(|count| std::slice::from_raw_parts(lines, count));
        ([name, alias, source_file].map(|text| bytes(text)), lines.unwrap_or_default())
    };
    system::load_code(address as usize, size.try_into().unwrap_or(0), lines, names);
}

#[unsafe(no_mangle)]
extern "C" fn collector_func_unload(address: *mut c_void) {
    system::unload_code(address as usize);
}

// Fortran calls these by its own names: in lower case, with an underscore.

/// A Fortran string has no terminator. It is padded with spaces, and its length is passed after it.
#[unsafe(no_mangle)]
unsafe extern "C" fn collector_sample_(name: *const u8, length: c_int) {
    // Compilers pass 32 or 64 bits, and the low 32 are right either way.
    let length = usize::try_from(length).ok().filter(|_| !name.is_null());
    // SAFETY: the compiler passes a string of this length.
    let name = length.map(|length| unsafe { std::slice::from_raw_parts(name, length) });
    let name = name.and_then(|name| name.split(|&byte| byte == 0).next());
    system::end_phase(name.unwrap_or_default().trim_ascii_end());
}

#[unsafe(no_mangle)]
extern "C" fn collector_pause_() {
    collector_pause();
}

#[unsafe(no_mangle)]
extern "C" fn collector_resume_() {
    collector_resume();
}

#[unsafe(no_mangle)]
extern "C" fn collector_terminate_expt_() {
    collector_terminate_expt();
}

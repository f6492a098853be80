//! Lets a program label and steer its own flamewatch recording.
//!
//! No call blocks on the recorder. With no recorder a call costs a few nanoseconds, and on systems
//! other than 64-bit Linux it does nothing.
//!
//! ```
//! use flamewatch_annotate::{CategoryPair, label, marker, tag};
//!
//! let _route = tag("route", "/search");
//! let _phase = label("lay out the page", CategoryPair::LayoutReflow);
//! marker("cache miss");
//! ```

#[cfg(feature = "c-api")]
mod c_api;
mod categories;
#[doc(hidden)]
pub mod channel;
#[cfg(feature = "tracing")]
mod layer;
mod sampled;
#[cfg_attr(all(target_os = "linux", target_pointer_width = "64"), path = "linux/mod.rs")]
#[cfg_attr(not(all(target_os = "linux", target_pointer_width = "64")), path = "elsewhere.rs")]
mod system;

use std::marker::PhantomData;

pub use categories::CategoryPair;
use channel::{Kind, NO_CATEGORY};
#[cfg(feature = "tracing")]
pub use layer::Layer;
pub use sampled::Sampled;

/// Keeps a guard on the thread whose state it undoes.
type OnThisThread = PhantomData<*const ()>;

/// Until the guard drops, this thread's samples lie under `name`, and a slice shows the span.
/// The innermost label gives them its category; `None` leaves that to the labels and code around.
#[inline]
pub fn label(name: &str, category: impl Into<Option<CategoryPair>>) -> Label<'_> {
    system::push_label(name.as_ptr(), name.len(), id_of(category.into()), move || name.as_bytes());
    Label(PhantomData)
}

/// Ends its label when dropped. Do not hold it across an `await`.
#[must_use = "the label ends when this is dropped"]
#[derive(Debug)]
pub struct Label<'name>(PhantomData<(&'name str, OnThisThread)>);

impl Drop for Label<'_> {
    #[inline]
    fn drop(&mut self) {
        system::pop_label();
    }
}

/// Until the guard drops, this thread's samples carry `key` with `value`.
pub fn tag<'key>(key: &'key str, value: &str) -> Tag<'key> {
    let earlier = system::tag(key.as_bytes());
    system::set_tag(key.as_bytes(), Some(value.as_bytes()));
    Tag { key, earlier, thread: PhantomData }
}

/// Gives its key the earlier value back when dropped.
#[must_use = "the tag ends when this is dropped"]
#[derive(Debug)]
pub struct Tag<'key> {
    key: &'key str,
    earlier: Option<Vec<u8>>,
    thread: OnThisThread,
}

impl Drop for Tag<'_> {
    fn drop(&mut self) {
        system::set_tag(self.key.as_bytes(), self.earlier.as_deref());
    }
}

/// A span that may overlap others and move between threads. It shows on the thread that ends it.
pub fn async_slice(name: &str, category: impl Into<Option<CategoryPair>>) -> AsyncSlice<'_> {
    AsyncSlice { name, category: id_of(category.into()), start: system::now() }
}

/// Ends its slice when dropped.
#[must_use = "the slice ends when this is dropped"]
#[derive(Debug)]
pub struct AsyncSlice<'name> {
    name: &'name str,
    category: u32,
    start: u64,
}

impl Drop for AsyncSlice<'_> {
    fn drop(&mut self) {
        end_async_slice(self.name.as_bytes(), self.category, self.start);
    }
}

/// An instant on this thread.
pub fn marker(name: &str) {
    system::send(Kind::Marker, 0, &[], name.as_bytes());
}

/// The present value of one of this process's graphs.
pub fn counter(name: &str, value: f64) {
    system::send(Kind::Counter, value.to_bits(), &[], name.as_bytes());
}

/// Ends a phase of the process and names it, with the CPU time, memory and faults so far.
pub fn end_phase(name: &str) {
    system::end_phase(name.as_bytes());
}

/// Stops sampling this process.
pub fn pause() {
    system::set_paused(true);
}

/// Undoes [`pause`], or starts a recording that was begun with `--paused`.
pub fn resume() {
    system::set_paused(false);
}

/// Until the guard drops, this thread is not sampled. These pauses do not nest.
pub fn pause_thread() -> ThreadPause {
    system::set_thread_paused(None, true);
    ThreadPause(PhantomData)
}

/// Resumes its thread when dropped.
#[must_use = "the thread resumes when this is dropped"]
#[derive(Debug)]
pub struct ThreadPause(OnThisThread);

impl Drop for ThreadPause {
    fn drop(&mut self) {
        system::set_thread_paused(None, false);
    }
}

/// Ends this process's data, and the recording if it was the last. The program runs on.
pub fn end_recording() {
    system::end_recording();
}

/// For skipping work that only a recording needs, such as formatting a marker's name.
pub fn is_recording() -> bool {
    system::is_recording()
}

/// A function that the program generated.
#[derive(Clone, Debug, Default)]
pub struct Code<'a> {
    pub name: &'a str,
    /// Shown where other functions show their library. May be empty.
    pub alias: &'a str,
    pub source_file: &'a str,
    pub address: usize,
    pub size: u32,
    /// Each is an offset into the code, and the source line from there on.
    pub lines: &'a [[u32; 2]],
}

/// Names the code until the guard drops.
pub fn load_code(code: &Code<'_>) -> LoadedCode {
    let names = [code.name, code.alias, code.source_file].map(str::as_bytes);
    system::load_code(code.address, code.size, code.lines, names);
    LoadedCode(code.address)
}

/// Takes its code's name away when dropped.
#[must_use = "the code loses its name when this is dropped"]
#[derive(Debug)]
pub struct LoadedCode(usize);

impl Drop for LoadedCode {
    fn drop(&mut self) {
        system::unload_code(self.0);
    }
}

#[inline]
fn id_of(category: Option<CategoryPair>) -> u32 {
    category.map_or(NO_CATEGORY, |pair| pair as u32)
}

fn end_async_slice(name: &[u8], category: u32, start: u64) {
    system::send(Kind::AsyncSlice, category.into(), &[start], name);
}

//! Internal to flamewatch: turns events, in time order, into the named rows of a profile.
//!
//! The recorder and the readers of perf.data and gprofng all feed an [`Assembler`]. It opens no
//! file, reads no clock and starts no thread: it asks a [`Host`] for all that events do not say.

mod address_space;
mod annotations;
mod assembler;
mod blame;
mod blocked;
mod calls;
mod captured;
mod cpu_clocks;
mod deep_stacks;
mod event;
mod frames;
mod generated;
mod host;
mod kernel;
mod ledger;
mod lookup;
mod managed;
mod memory;
mod modules;
mod named;
mod options;
mod retention;
mod rows;
mod stacks;
mod tasks;
mod titles;
mod trouble;
mod wakers;

pub use address_space::LoadedLibrary;
pub use annotations::{Annotation, Label, NamedCode};
pub use assembler::Assembler;
pub use blocked::{BlockedStack, Holder, WaitTarget};
pub use calls::Call;
pub use event::{Event, Found, Kind, Map, Sample, StackCopy, UNKNOWN_ID, UserStack, Weight};
pub use flamewatch_symbols::FileId;
pub use host::{Gap, Host, JitFile, JitProcess};
pub use kernel::KERNEL_IMAGE;
pub use ledger::Settling;
pub use lookup::{Answer, Lookup};
pub use memory::{HEAP_HOOK, HUGE_REACH, MemoryOptions, REGION_PAGES, Residency};
pub use options::{Options, Timing};
pub use retention::Buffer;
pub use trouble::Trouble;
pub use wakers::Wake;

pub const MILLISECOND: flamewatch_profile::Time = 1_000_000;

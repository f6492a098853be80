//! Internal to flamewatch: records running programs into a growing profile.
//!
//! [`Recording::start`] launches or attaches. The recording runs on threads of its own, and
//! publishes a snapshot about seven times a second. All times are on the clock of [`now`].
//!
//! ```text
//! sampler thread (perf or ptrace) ── batches of events ──┐
//! watcher thread (blocked stacks, counters, timers) ─────┼─> pump thread ─> snapshots
//! the owner (pause, markers) ────────────────────────────┘   (merge by time, assemble) <─> names thread
//! ```

#![cfg(target_os = "linux")]

mod capabilities;
mod control;
mod error;
mod linux;
mod original_names;
mod plan;
mod pump;
mod recording;
mod settings;

pub use capabilities::{Capabilities, Limit};
pub use error::Error;
pub use flamewatch_assemble::{Buffer, LoadedLibrary};
#[cfg(feature = "fuzzing")]
pub use linux::replay_channel;
pub use linux::{Child, ProcessInfo, capabilities, list_processes, now, was_ignored_at_start};
pub use recording::{Ending, Notice, Recording, Started};
pub use settings::{Feature, Launch, Sampler, Settings, Stdio, Target, TerminalSize, User};

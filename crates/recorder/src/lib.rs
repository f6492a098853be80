//! Internal to flamewatch: records running programs into a growing profile.
//!
//! [`Recording::start`] launches or attaches. The recording runs on threads of its own, and
//! publishes a snapshot about ten times a second. All times are on the clock of [`now`].

#![cfg(target_os = "linux")]

mod capabilities;
mod error;
mod linux;
mod recording;
mod settings;

pub use capabilities::{Capabilities, Limit};
pub use error::Error;
pub use linux::{Child, ProcessInfo, capabilities, list_processes, now};
pub use recording::{Buffer, Ending, LoadedLibrary, Notice, Recording, Started};
pub use settings::{Feature, Launch, Sampler, Settings, Stdio, Target, User};

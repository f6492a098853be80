//! The part of a profile that is saved, and nothing of the rest.
//!
//! Threads, processes, functions, libraries and categories keep their ids through every step, so a
//! view of the whole profile is also a view of the part.

mod arguments;
mod distinct_names;
mod narrow;
mod on_screen;
mod purge;
mod redactor;
mod wait_targets;

pub use arguments::without_arguments;
pub(crate) use narrow::copy_samples;
pub use narrow::narrowed;
pub use on_screen::{on_screen, only_found};
pub use purge::{Absent, purged};
pub use redactor::Redactor;

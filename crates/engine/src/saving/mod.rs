//! The part of a profile that is saved, and nothing of the rest.
//!
//! Threads, processes, functions, libraries and categories keep their ids through every step, so a
//! view of the whole profile is also a view of the part.

mod narrow;
mod on_screen;
mod private_text;
mod purge;

pub use narrow::narrowed;
pub use on_screen::on_screen;
pub use private_text::Redactor;
pub use purge::{Absent, purged};

//! The state that components share through Leptos's context. Nothing here imports a component.

mod explorer;
mod page;

pub use explorer::{Explorer, Reveal};
pub use page::{Dialog, Page};

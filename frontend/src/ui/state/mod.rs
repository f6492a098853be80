//! The state that components share through Leptos's context. Nothing here imports a component.

mod explorer;
mod page;
mod view_field;

pub use explorer::{Explorer, Reveal};
pub use page::{Dialog, Page};
pub use view_field::ViewField;

//! Internal to flamewatch: the dashboard.
//!
//! `ui` is the page and builds only for wasm32. The other modules are its plain logic, which host
//! tests reach.

pub mod arguments;
pub mod axis;
pub mod color;
pub mod comparison;
pub mod draft;
pub mod findings;
pub mod flame_boxes;
pub mod heat_grid;
pub mod highlight;
pub mod keys;
pub mod memory;
pub mod questions;
pub mod shell;
pub mod sides;
pub mod slow_calls;
pub mod start_form;
pub mod terminal;
pub mod tracks;
pub mod transforms;
#[cfg(target_arch = "wasm32")]
mod ui;
pub mod view;

pub use flamewatch_protocol::{format, names};

//! Internal to flamewatch: detects, imports and exports profile files.
//!
//! [`import`] reads any format in [`ImportFormat::ALL`] as it arrives, and [`export`] writes any in
//! [`ExportFormat::ALL`]. Each format is a module behind a row of one of those tables.

mod archive;
mod build;
mod error;
mod import;
mod input;
mod limits;
mod pprof;
mod read;
mod table;
mod write;

pub use build::code_source::{CodeSource, Machine};
pub use error::ImportError;
pub use flamewatch_store::UnreadPages;
pub use import::{Imported, Input, import, import_all, import_lazily};
pub use read::gprofng::is_experiment;
pub use table::ImportFormat;
pub use write::{Content, ExportFormat, ExportOptions, export};

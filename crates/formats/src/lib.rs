//! Internal to flamewatch: detects, imports and exports profile files.
//!
//! [`import`] reads any format in [`ImportFormat::ALL`] as it arrives, and [`export`] writes any in
//! [`ExportFormat::ALL`]. Each format is a module behind a row of one of those tables.

mod archive;
mod arguments;
mod art;
mod bpftrace;
mod callgrind;
mod chrome;
mod collapsed;
mod decimal;
mod dhat;
mod error;
mod export;
mod firefox;
mod folded;
mod ftrace;
mod ghc;
mod gprofng;
mod import;
mod input;
mod instruments;
mod jfr;
mod languages;
mod limits;
mod names;
mod native;
mod native_code;
mod perf_data;
mod perf_events;
mod perf_script;
mod perfetto;
mod pprof;
mod protobuf;
mod safari;
mod simpleperf;
mod speedscope;
mod stackprof;
mod table;
mod tasks;
mod text_map;
mod time;
mod totals;
mod trace;
mod v8;

pub use error::ImportError;
pub use export::{Content, ExportFormat, ExportOptions, export};
pub use gprofng::is_experiment;
pub use import::{Imported, Input, import, import_all};
pub use native_code::{CodeSource, Evidence, Machine};
pub use table::ImportFormat;

//! Internal to flamewatch: the profile model, shared by recordings and imported files.
//!
//! A [`Builder`] makes a [`Profile`]. Cloning a profile shares its rows, so a snapshot of a growing
//! recording is cheap and its readers never block the writer.

mod absorb;
mod builder;
mod categories;
mod classify;
mod column;
pub mod cores;
mod fold_rules;
mod globs;
pub mod growth;
mod ids;
mod memory;
mod nesting;
mod packed;
pub mod palette;
mod profile;
mod samples;
mod sparse;
mod strings;
mod tables;
mod thread;
mod waits;
mod weights;

pub use absorb::Part;
pub use builder::Builder;
pub use categories::{Categories, Category, CategoryId, CategoryPair, PairId, PairInfo};
pub use classify::Classifier;
pub use column::Column;
pub use fold_rules::{FoldRole, FoldRule, FoldRules};
pub use ids::*;
pub use memory::{Block, HeapMetrics, Held, Holding};
pub use nesting::Span;
pub use packed::{Chunk, Packed, Page, Whole};
pub use profile::{Counter, Flow, FlowEnd, Meta, Metric, MetricSource, Point, Profile, Warning};
pub use samples::Samples;
pub use sparse::SparseColumn;
pub use strings::Strings;
pub use tables::{Address, AddressKind, Frame, Function, FunctionKind, Library, Stack, Tag};
pub use thread::{Lane, Marker, Process, Slice, State, StateSlice, Thread};

/// Nanoseconds on the profile's own clock. People see times relative to [`Meta::origin`].
pub type Time = i64;

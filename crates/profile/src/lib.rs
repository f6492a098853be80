//! Internal to flamewatch: the profile model, shared by recordings and imported files.
//!
//! A [`Builder`] makes a [`Profile`]. Cloning a profile shares its rows, so a snapshot of a growing
//! recording is cheap and its readers never block the writer.

mod absorb;
mod builder;
mod categories;
mod classify;
mod column;
pub mod growth;
mod ids;
mod nesting;
pub mod palette;
mod profile;
mod samples;
mod strings;
mod tables;
mod thread;
mod weights;

pub use absorb::Part;
pub use builder::Builder;
pub use categories::{Categories, Category, CategoryId, CategoryPair, PairId, PairInfo};
pub use classify::Classifier;
pub use column::{Column, SparseColumn};
pub use ids::*;
pub use nesting::Span;
pub use profile::{Counter, Flow, FlowEnd, Meta, Metric, MetricSource, Point, Profile, Warning};
pub use samples::Samples;
pub use strings::Strings;
pub use tables::{Address, AddressKind, Frame, Function, FunctionKind, Library, Stack, Tag};
pub use thread::{Lane, Marker, Process, Slice, State, StateSlice, Thread};

/// Nanoseconds on the profile's own clock. People see times relative to [`Meta::origin`].
pub type Time = i64;

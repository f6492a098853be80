//! V8's profiles: a `.cpuprofile` or `.heapprofile` file, or events inside a trace.

mod call_tree;
pub(crate) mod cpuprofile;
mod embedded;
pub(crate) mod heapprofile;

pub(crate) use call_tree::CallTree;
pub(crate) use embedded::EmbeddedProfiles;

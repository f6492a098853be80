//! V8's call trees, as its profile files and the events inside a trace hold them.

mod call_tree;
mod embedded;

pub(crate) use call_tree::{CallFrame, CallTree, Node};
pub(crate) use embedded::EmbeddedProfiles;

//! What several readers need to build a profile.

pub(crate) mod arguments;
pub(crate) mod call_graph;
pub(crate) mod code_source;
pub(crate) mod cut_off;
pub(crate) mod ebpf;
pub(crate) mod file_host;
pub(crate) mod languages;
pub(crate) mod names;
pub(crate) mod perf_events;
pub(crate) mod tasks;
pub(crate) mod totals;
pub(crate) mod trace;
pub(crate) mod v8;

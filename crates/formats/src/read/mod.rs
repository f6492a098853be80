//! A reader for each format. None knows the dispatcher or another reader.

pub(crate) mod art;
pub(crate) mod bpftrace;
pub(crate) mod callgrind;
pub(crate) mod chrome;
pub(crate) mod collapsed;
pub(crate) mod cpuprofile;
pub(crate) mod dhat;
pub(crate) mod firefox;
pub(crate) mod flamewatch;
pub(crate) mod folded;
pub(crate) mod ftrace;
pub(crate) mod ghc;
pub(crate) mod gprofng;
pub(crate) mod heapprofile;
pub(crate) mod instruments;
pub(crate) mod jfr;
pub(crate) mod perf_data;
pub(crate) mod perf_script;
pub(crate) mod perfetto;
pub(crate) mod pprof;
pub(crate) mod safari;
pub(crate) mod simpleperf;
pub(crate) mod speedscope;
pub(crate) mod stackprof;

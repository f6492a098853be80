//! Imports small files of every format, and reads each export back.

mod android;
mod apple;
mod callgrind;
mod cases;
mod check;
mod chrome;
mod cpuprofile;
mod damage;
mod detection;
mod export;
mod fast_paths;
mod firefox;
mod folded;
mod ftrace;
mod jfr;
mod languages;
mod limits;
mod memory;
mod perf_data;
mod perf_script;
mod perfetto;
mod perfetto_samples;
mod pprof;
mod probes;
mod speedscope;

//! Imports small files of every format, and reads each export back.

mod cases;
mod check;
mod chrome;
mod cpuprofile;
mod damage;
mod detection;
mod export;
mod firefox;
mod folded;
mod ftrace;
mod perf_script;
mod perfetto;

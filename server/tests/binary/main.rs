//! Runs the real binary as its users do. Under root it runs as `nobody`, since root passes every check.

#![cfg(target_os = "linux")]

mod annotating;
mod archives;
mod commands;
mod control;
mod dashboard;
mod debuginfod;
mod diff;
mod faults;
mod gprofng;
mod harmless;
mod heap_tools;
mod large_files;
mod limits;
mod manual;
mod memory;
mod names;
mod numbers;
mod output_files;
mod perf_data;
mod profile_routes;
mod profilers;
mod progress;
mod recent;
mod record;
mod safety;
mod sandbox;
mod saving;
mod slow_calls;
mod socket;
mod source;
mod source_maps;
mod sudo;
mod terminal;
mod version_1;

//! Records real programs with real perf events and real ptrace.

#![cfg(target_os = "linux")]

mod binaries;
mod collector;
mod control;
mod fallback;
mod labels;
mod languages;
mod numbers;
mod reading;
mod refusals;
mod ring;
mod sampling;
mod stacks;
mod stage;
mod tasks;
mod time;
mod traced_time;
mod users;

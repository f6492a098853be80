//! Records real programs with real perf events and real ptrace.

#![cfg(target_os = "linux")]

mod binaries;
mod collector;
mod control;
mod fallback;
mod java;
mod labels;
mod languages;
mod memory;
mod numbers;
mod python;
mod reading;
mod refusals;
mod ring;
mod sampling;
mod stacks;
mod stage;
mod tasks;
mod time;
mod timed_calls;
mod traced_time;
mod users;
mod waiting;

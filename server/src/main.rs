//! flamewatch, a profiler you can watch: the command line, the local server and the open profiles.

// Off Linux nothing records, so what only a recording uses lies idle.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod app;
mod browser;
mod cli;
mod code;
#[cfg(target_os = "linux")]
mod demo;
mod failure;
mod feed;
mod files;
mod http;
#[cfg_attr(not(target_os = "linux"), path = "live/unsupported.rs")]
mod live;
mod output_file;
mod profiles;
mod progress;
mod recent;
#[cfg(target_os = "linux")]
mod registry;
mod save;
mod selection;
#[cfg(target_os = "linux")]
mod sudo;
mod terminal;

use std::process::ExitCode;

use failure::Failure;

fn main() -> ExitCode {
    match cli::run() {
        Ok(code) => code,
        Err(Failure::ClosedPipe) => ExitCode::SUCCESS,
        Err(failure) => {
            terminal::note(format_args!("error: {failure}"));
            ExitCode::from(if matches!(failure, Failure::Usage(_)) { 2 } else { 1 })
        }
    }
}

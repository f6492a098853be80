//! flamewatch, a profiler you can watch: the command line, the local server and the open profiles.

// Off Linux nothing records, so what only a recording uses lies idle.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod cli;
mod code;
#[cfg(target_os = "linux")]
mod demo;
mod failure;
mod files;
mod http;
#[cfg_attr(not(target_os = "linux"), path = "live/unsupported.rs")]
mod live;
mod save;
mod selection;
mod state;
mod terminal;
mod user;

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

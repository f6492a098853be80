//! flamewatch, a profiler you can watch: the command line, the local server and the open profiles.

// Off Linux nothing records, so what only a recording uses lies idle.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod allocator;
mod cli;
mod code;
mod embedded;
mod failure;
mod files;
mod http;
#[cfg_attr(not(target_os = "linux"), path = "live/unsupported.rs")]
mod live;
mod report;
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
            match &failure {
                Failure::Name(error) => terminal::note_choices(error),
                _ => terminal::note(format_args!("error: {failure}")),
            }
            ExitCode::from(if matches!(failure, Failure::Usage(_)) { 2 } else { 1 })
        }
    }
}

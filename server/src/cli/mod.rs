//! The command line.

mod convert;
#[cfg(target_os = "linux")]
mod ctl;
mod dashboard;
mod diff;
#[cfg(target_os = "linux")]
mod doctor;
#[cfg(target_os = "linux")]
mod record;
mod report;
#[cfg(target_os = "linux")]
mod sdk;
mod signals;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::failure::Failure;

/// A profiler you can watch. With no command, opens the dashboard.
#[derive(Parser)]
#[command(name = "flamewatch", version, args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    view: dashboard::View,
}

#[derive(Subcommand)]
enum Command {
    /// Launch a command, or attach to running processes, and record
    #[cfg(target_os = "linux")]
    Record(record::Record),
    /// Print a profile's top functions, threads, categories and warnings
    Report(report::Report),
    /// Write a profile in another format, or merge several
    Convert(convert::Convert),
    /// Say what got slower or faster, and fail a CI job if it is too much
    Diff(diff::Diff),
    /// Drive the recorder of a running dashboard
    #[cfg(target_os = "linux")]
    Ctl(ctl::Ctl),
    /// Say what this machine lets this user record, and how to get the rest
    #[cfg(target_os = "linux")]
    Doctor,
    /// Write the C headers and libraries with which a program annotates its recording
    #[cfg(target_os = "linux")]
    Sdk(sdk::Sdk),
    #[cfg(target_os = "linux")]
    #[command(name = crate::demo::SUBCOMMAND, hide = true)]
    Demo,
}

pub fn run() -> Result<ExitCode, Failure> {
    let Arguments { command, view } = Arguments::parse();
    match command {
        None => view.run()?,
        Some(Command::Report(report)) => report.run()?,
        Some(Command::Convert(convert)) => convert.run()?,
        Some(Command::Diff(diff)) => return diff.run(),
        #[cfg(target_os = "linux")]
        Some(Command::Record(record)) => return record.run(),
        #[cfg(target_os = "linux")]
        Some(Command::Ctl(ctl)) => ctl.run()?,
        #[cfg(target_os = "linux")]
        Some(Command::Doctor) => doctor::run()?,
        #[cfg(target_os = "linux")]
        Some(Command::Sdk(sdk)) => sdk.run()?,
        #[cfg(target_os = "linux")]
        Some(Command::Demo) => crate::demo::run(),
    }
    Ok(ExitCode::SUCCESS)
}

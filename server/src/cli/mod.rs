//! The command line.

mod convert;
#[cfg(target_os = "linux")]
mod ctl;
mod dashboard;
mod diff;
#[cfg(target_os = "linux")]
mod doctor;
mod guide;
mod manual;
#[cfg(target_os = "linux")]
mod record;
mod report;
#[cfg(target_os = "linux")]
mod sdk;
mod side;
mod signals;

use std::env;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use flamewatch_formats::ImportFormat;

use crate::failure::Failure;
use crate::terminal::printable;

const EXAMPLES: &str = "\
With no command, flamewatch opens the dashboard. For example:

  flamewatch profile.json.gz             Open a file
  flamewatch record -- ./app --fast      Launch a program, and watch its profile grow
  flamewatch record --pid 4711           Attach to a running one
  flamewatch convert perf.txt -o a.svg   Draw a flame graph
  flamewatch guide                       Learn to find and prove a fix in the terminal

The exit status is 0 when done, 1 for bad input or a failed run, 2 for wrong usage,
and 3 when diff --fail-above trips.";

fn examples_and_formats() -> String {
    let labels: Vec<&str> = ImportFormat::readable().map(|format| format.label).collect();
    let lines: Vec<String> = labels.chunks(3).map(|line| line.join(", ")).collect();
    format!("{EXAMPLES}\n\nIt reads these, also under gzip or zstd:\n\n  {}", lines.join(",\n  "))
}

/// A profiler you can watch
#[derive(Parser)]
#[command(name = "flamewatch", version, args_conflicts_with_subcommands = true)]
#[command(after_help = EXAMPLES, after_long_help = examples_and_formats())]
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
    /// Print a profile's findings, or its call tree, a function, its slices or its timeline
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
    /// Needs Linux, as do ctl, doctor and sdk
    #[cfg(not(target_os = "linux"))]
    #[command(aliases = ["ctl", "doctor", "sdk"])]
    Record {
        #[arg(hide = true, trailing_var_arg = true, allow_hyphen_values = true)]
        _arguments: Vec<std::ffi::OsString>,
    },
    /// Print how to get from "it is slow" to a proven fix, by commands alone
    Guide,
    /// Print the completion script for a shell
    Completions(manual::Completions),
    /// Write the man pages into a folder
    Man(manual::Man),
}

pub fn run() -> Result<ExitCode, Failure> {
    // Not a subcommand, since shells would offer even a hidden one.
    #[cfg(target_os = "linux")]
    if env::args_os().skip(1).eq([flamewatch_demo::SUBCOMMAND]) {
        flamewatch_demo::run();
        return Ok(ExitCode::SUCCESS);
    }
    let Arguments { command, view } = parse();
    if matches!(command, Some(Command::Report(_) | Command::Convert(_))) {
        crate::allocator::map_large_blocks();
    }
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
        #[cfg(not(target_os = "linux"))]
        Some(Command::Record { .. }) => return crate::live::refuse(),
        Some(Command::Guide) => guide::run()?,
        Some(Command::Completions(completions)) => completions.run()?,
        Some(Command::Man(man)) => man.run()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn parse() -> Arguments {
    Arguments::try_parse().unwrap_or_else(|error| {
        // The message quotes arguments, and a glob can make one of any file's name.
        let harmless = env::args_os().map(|argument| printable(&argument.to_string_lossy()));
        Arguments::try_parse_from(harmless).err().unwrap_or(error).exit()
    })
}

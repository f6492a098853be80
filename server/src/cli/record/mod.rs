//! `flamewatch record`: its options. [`session`] runs it, and [`file`] keeps its output.

mod events;
mod file;
mod runs;
mod session;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgGroup, Args, ValueEnum};
use flamewatch_recorder::{Feature, Launch, Sampler, Settings, Target};

use super::dashboard::{DashboardOptions, with_runtime};
use crate::failure::Failure;
use crate::live::{DumpOver, Request, duration_of, launch};
use crate::selection::parse_limit;
use crate::state::App;
use crate::terminal::note;
use session::Viewer;

#[derive(Args)]
#[command(group(ArgGroup::new("target").required(true).args(["pids", "command"])))]
#[command(override_usage = "flamewatch record [OPTIONS] -- CMD…\n       \
    flamewatch record [OPTIONS] --pid PID,PID…")]
pub struct Record {
    /// Attach to these running processes
    #[arg(short, long = "pid", value_name = "PID,PID…", value_delimiter = ',')]
    pids: Vec<u32>,
    /// Save the recording here, in the format that the extension names, else as .flamewatch
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// No dashboard: write a file, print the findings, and exit when the target does, with its exit status
    #[arg(long)]
    no_ui: bool,
    #[command(flatten)]
    dashboard: DashboardOptions,
    #[command(flatten)]
    sampling: Sampling,
    /// Turn these features off
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    no_features: Vec<Feature>,
    /// Take the first sample after this long
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| duration(text, |n| n), conflicts_with = "paused")]
    delay: Option<Duration>,
    /// End the recording after this long; the target runs on
    #[arg(long, value_name = "SECONDS", value_parser = |text: &str| duration(text, |n| n))]
    duration: Option<Duration>,
    /// Start paused, until the dashboard, `flamewatch ctl resume` or the program itself resumes
    #[arg(long)]
    paused: bool,
    /// How much of the stack each sample copies; deeper frames are read apart
    #[arg(long, value_name = "BYTES", default_value_t = Settings::default().stack_size)]
    stack_size: u32,
    /// Sample on this perf event; `flamewatch doctor` lists them [default: cpu-clock]
    #[arg(long, value_name = "NAME")]
    event: Option<String>,
    /// auto is perf where the machine allows it, and else ptrace
    #[arg(long, value_enum, default_value_t)]
    sampler: SamplerChoice,
    /// Give the command's children the annotation library, as a script needs that runs the program
    #[arg(long, conflicts_with = "pids")]
    preload: bool,
    /// The command to launch
    #[arg(value_name = "CMD", trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    runs: runs::Runs,
}

/// The settings that `ctl start` takes too.
#[derive(Args)]
#[command(next_help_heading = "Sampling")]
pub struct Sampling {
    /// Samples a second on each busy thread [default: 1000]
    #[arg(long, value_name = "HZ", value_parser = |text: &str| duration(text, f64::recip))]
    rate: Option<Duration>,
    /// The time between samples, instead of a rate
    #[arg(long, value_name = "MS", value_parser = |text: &str| duration(text, |n| n / 1e3), conflicts_with = "rate")]
    interval: Option<Duration>,
    /// Keep only the newest N samples
    #[arg(long, value_name = "N")]
    pub entries: Option<usize>,
    /// Record only threads whose name holds one of these, in any letter case
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub threads: Vec<String>,
    /// Use exactly these features; `flamewatch doctor` lists them [default: all that are allowed]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub features: Option<Vec<Feature>>,
    /// Record who allocates, leaks and touches memory too
    #[arg(long)]
    pub memory: bool,
    /// Find who ends each wait, where the lock does not name its holder
    #[arg(long)]
    pub wakers: bool,
    /// Make each call of this function a slice; may be given twice
    #[arg(long, value_name = "NAME")]
    pub time_calls: Vec<String>,
    /// With --entries, save the ring to a file of its own whenever a timed call or a label takes longer
    #[arg(long, value_name = "MS", value_parser = parse_limit, requires = "entries")]
    pub dump_over: Option<f64>,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum SamplerChoice {
    #[default]
    Auto,
    Perf,
    Ptrace,
}

fn duration(text: &str, to_seconds: fn(f64) -> f64) -> Result<Duration, String> {
    let number = text.parse().unwrap_or(f64::NAN);
    duration_of(to_seconds(number)).map_err(|cause| format!("it {cause}"))
}

impl Sampling {
    pub fn interval(&self) -> Option<Duration> {
        self.rate.or(self.interval)
    }
}

impl Record {
    pub fn run(self) -> Result<ExitCode, Failure> {
        let app = App::new(self.dashboard.folders.clone())?;
        let settings = Settings {
            interval: self.sampling.interval(),
            entries: self.sampling.entries,
            threads: self.sampling.threads,
            features: self.sampling.features,
            memory: self.sampling.memory,
            wakers: self.sampling.wakers,
            time_calls: self.sampling.time_calls,
            no_features: self.no_features,
            stack_size: self.stack_size,
            event: self.event,
            sampler: match self.sampler {
                SamplerChoice::Auto => None,
                SamplerChoice::Perf => Some(Sampler::Perf),
                SamplerChoice::Ptrace => Some(Sampler::Ptrace),
            },
            paused: self.paused,
            delay: self.delay,
            duration: self.duration,
            ..app.recorder.default_settings()
        };
        settings.check()?;
        if self.paused && self.no_ui {
            note(
                "warning: With --no-ui only the program can resume a paused recording. Else try --delay.",
            );
        }
        let target = match self.command.is_empty() {
            true => Target::Attach(self.pids),
            false => Target::Launch(Launch { preload: self.preload, ..launch(self.command) }),
        };
        let dump_over = self.sampling.dump_over;
        if dump_over.is_some() && self.runs.count.is_some() {
            let cause = "The files of --dump-over would pass for runs. Leave out it or --runs.";
            return Err(Failure::Usage(cause.into()));
        }
        if let (Some(_), Some(folder)) = (self.runs.count, &self.output) {
            return self.runs.record(folder, |runtime, path| {
                let app = App::new(self.dashboard.folders.clone())?;
                let request = Request::new(target.clone(), settings.clone());
                session::run(runtime, &app, request, Some(path), Viewer::None)
            });
        }
        let mut request = Request::new(target, settings);
        let needs_name = self.no_ui && self.output.is_none();
        let new_name = needs_name.then(|| file::NewName::reserve(&request.name)).transpose()?;
        let output = self.output.or(new_name.as_ref().map(|name| name.0.clone()));
        request.dump_over = dump_over.map(|limit_ms| DumpOver { limit_ms, beside: output.clone() });
        let viewer = if self.no_ui { Viewer::Terminal } else { Viewer::Dashboard(&self.dashboard) };
        with_runtime(|runtime| session::run(runtime, &app, request, output.as_deref(), viewer))
    }
}

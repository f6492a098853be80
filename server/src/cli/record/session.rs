//! One `flamewatch record`, from the start of the recording to flamewatch's exit.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread;
use std::time::Instant;

use flamewatch_profile::{Metric, Profile};
use flamewatch_protocol::control::Push;
use flamewatch_recorder::Sampler;
use tokio::runtime::Runtime;

use super::events::{Event, Events};
use super::file::RecordingFile;
use crate::cli::dashboard::{Dashboard, DashboardOptions};
use crate::cli::figures::counted;
use crate::cli::report::note_warnings;
use crate::cli::signals::{self, Signal};
use crate::failure::Failure;
use crate::live::{FLUSH_INTERVAL, Request, Run};
use crate::state::App;
use crate::terminal::note;

pub fn run(
    runtime: &Runtime,
    app: &App,
    mut request: Request,
    output: Option<&Path>,
    dashboard: Option<&DashboardOptions>,
) -> Result<ExitCode, Failure> {
    let (sender, events) = mpsc::channel();
    let tell = move |event| _ = sender.send(event);
    let on_signal = tell.clone();
    signals::listen(runtime, move |signal| on_signal(Event::Signal(signal)))?;
    let file = output.map(RecordingFile::prepare).transpose()?;
    if let Some(file) = &file {
        request.keeping = file.keeping(&request.settings);
    }
    let dashboard = dashboard.map(|options| Dashboard::start(runtime, app, options)).transpose()?;
    dashboard.iter().for_each(|dashboard| note(dashboard.link()));

    let chose_sampler = request.settings.sampler.is_some();
    let run = app.recorder.start(request)?;
    let child = run.child.clone();
    // Too many threads are another reason for ptrace, which the profile's warning gives.
    if !chose_sampler
        && run.recording.sampler() == Sampler::Ptrace
        && flamewatch_recorder::capabilities().sampler == Some(Sampler::Ptrace)
    {
        note(
            "Perf events are refused here, so flamewatch samples with ptrace: less often, at more \
             cost, and without kernel stacks. `flamewatch doctor` says how to allow them.",
        );
    }
    if let Some(Err(failure)) = dashboard.as_ref().map(Dashboard::show) {
        note(format_args!("warning: {failure}"));
    }
    if child.is_none() {
        note("Recording. Press Ctrl+C to stop.");
    } else {
        signals::leave_quit_to_program(runtime);
    }
    let (ending, exiting, on_exit) = (run.clone(), child.clone(), tell.clone());
    thread::spawn(move || {
        ending.wait();
        tell(Event::RecordingEnded);
    });
    thread::spawn(move || exiting.map(|child| child.wait()).map(|_| on_exit(Event::ChildExited)));

    let mut session = Session { app, events: Events::new(events, child.clone()) };
    let (mut quit, is_saved) = session.record(&run, file);
    // Closing the profile in the dashboard must free it.
    drop(run);
    let mut events = session.events;
    if quit.is_none() && dashboard.is_some() {
        note("The recording is over, and the dashboard stays up. Press Ctrl+C to quit.");
        quit = events.wait(|_| true);
    } else if quit.is_none() && events.program_runs() {
        note("The recording is over, and the program runs on. Press Ctrl+C to end it.");
        quit = events.wait(Events::program_runs);
    }
    app.recorder.shut_down(quit == Some(Signal::Hangup), || events.take_quit());

    let status = child.filter(|_| dashboard.is_none()).map(|child| child.wait());
    let code = status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
    Ok(if is_saved { ExitCode::from(code.unwrap_or(0) as u8) } else { ExitCode::FAILURE })
}

struct Session<'a> {
    app: &'a App,
    events: Events,
}

impl Session<'_> {
    /// Gives the signal that ended the recording, if one did, and false if its file failed.
    fn record(&mut self, run: &Run, mut file: Option<RecordingFile>) -> (Option<Signal>, bool) {
        let mut next_flush = Instant::now();
        let quit = loop {
            let wait = next_flush.saturating_duration_since(Instant::now());
            match (self.events.next(wait), &mut file) {
                (None, _) if Instant::now() < next_flush => {}
                (None, file) => {
                    self.events.explain_survivors();
                    next_flush = Instant::now() + FLUSH_INTERVAL;
                    if let Some(Err(failure)) = file.as_mut().map(|f| f.follow(&run.recording)) {
                        self.complain(format!("{failure} The recording goes on in memory."));
                    }
                }
                (Some(Event::Signal(Signal::Save)), Some(file)) => {
                    match file.save_now(&run.recording) {
                        Ok(()) => note(format_args!(
                            "Saved the recording so far to {}",
                            file.path().display()
                        )),
                        Err(failure) => self.complain(failure.to_string()),
                    }
                }
                (Some(Event::Signal(Signal::Save)), None) => {
                    note(
                        "SIGUSR1 saves to the file of -o, and there is none. Use `flamewatch ctl dump`.",
                    );
                }
                (Some(Event::Signal(signal)), _) => break Some(signal),
                (Some(Event::ChildExited), _) => {}
                (Some(Event::RecordingEnded), _) => break None,
            }
        };
        let profile = run.stop();
        note_warnings(&profile);
        if let Some(file) = file.take_if(|it| it.spares_older_file(run.child.as_ref(), &profile)) {
            let path = file.path().display();
            note(format_args!("The command failed at once, so {path} is left as it was."));
        }
        let is_saved = file.map(|file| self.finish(file, &profile));
        run.settle(is_saved == Some(true));
        (quit, is_saved != Some(false))
    }

    fn finish(&self, mut file: RecordingFile, profile: &Profile) -> bool {
        let (count, saved) = (sample_count(profile), file.finish(profile));
        match &saved {
            Ok(()) => note(format_args!("Saved {count} to {}", file.path().display())),
            Err(failure) => self.complain(failure.to_string()),
        }
        saved.is_ok()
    }

    fn complain(&self, error: String) {
        note(format_args!("error: {error}"));
        self.app.broadcast.publish(Push::Error { error });
    }
}

fn sample_count(profile: &Profile) -> String {
    let metric = profile.metric_named(Metric::SAMPLES).unwrap_or(profile.meta.default_metric);
    let weights = profile.stack_weights(metric, &profile.listed_threads(), None);
    counted(profile[metric].value(weights.iter().sum()), "sample")
}

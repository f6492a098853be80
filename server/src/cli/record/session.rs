//! One `flamewatch record`, from the start of the recording to flamewatch's exit.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Instant;

use flamewatch_profile::{Metric, Profile};
use flamewatch_protocol::control::Push;
use flamewatch_recorder::{Child, Ending, Sampler};
use tokio::runtime::Runtime;

use super::events::{Event, Events};
use super::file::{RecordingFile, exit_status_soon};
use crate::cli::dashboard::{Dashboard, DashboardOptions};
use crate::cli::report::{note_findings, note_warnings};
use crate::cli::signals::{self, Signal};
use crate::code::debuginfod::libraries_without_lines;
use crate::failure::Failure;
use crate::files;
use crate::live::{FLUSH_INTERVAL, Request, Run};
use crate::state::App;
use crate::terminal::figures::counted;
use crate::terminal::{debug_files, note};
use crate::user::sudo;

/// Who shows what the recording has found.
pub enum Viewer<'a> {
    Dashboard(&'a DashboardOptions),
    Terminal,
    /// It is one of several runs.
    None,
}

pub fn run(
    runtime: &Runtime,
    app: &App,
    mut request: Request,
    output: Option<&Path>,
    viewer: Viewer,
) -> Result<ExitCode, Failure> {
    let (sender, events) = mpsc::channel();
    let tell = move |event| _ = sender.send(event);
    let on_signal = tell.clone();
    signals::listen(runtime, move |signal| on_signal(Event::Signal(signal)))?;
    let file = output.map(RecordingFile::prepare).transpose()?;
    if let Some(file) = &file {
        request.keeping = file.keeping(&request.settings);
    }
    let dashboard = match viewer {
        Viewer::Dashboard(options) => Some(Dashboard::start(runtime, app, options)?),
        _ => None,
    };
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

    let tells_findings = matches!(viewer, Viewer::Terminal);
    let mut session = Session { app, tells_findings, events: Events::new(events, child.clone()) };
    let (mut quit, is_saved) = session.record(&run, file);
    // Closing the profile in the dashboard must free it.
    drop(run);
    let mut events = session.events;
    if quit.is_none() && dashboard.is_some() {
        quit = serve_on(&mut events, child.as_ref());
    } else if quit.is_none() && events.program_runs() {
        note("The recording is over, and the program runs on. Press Ctrl+C to end it.");
        quit = events.wait(Events::program_runs);
    }
    app.recorder.shut_down(quit == Some(Signal::Hangup), || events.take_quit());

    let status = child.filter(|_| dashboard.is_none()).map(|child| child.wait());
    let code = status.and_then(|status| status.code().or(status.signal().map(|n| 128 + n)));
    Ok(if is_saved { ExitCode::from(code.unwrap_or(0) as u8) } else { ExitCode::FAILURE })
}

/// A server may run for hours before the warnings at its end. `told` is `None` at the first call,
/// when a script may have yet to start the program that has the function.
fn tell_of_untimed(profile: &Profile, told: &mut Option<Vec<String>>) {
    let Some(told) = told else { return *told = Some(Vec::new()) };
    for warning in profile.warnings.iter().filter(|warning| warning.kind == "calls_not_timed") {
        if !told.contains(&warning.message) {
            note(format_args!("warning: {}", warning.message));
            told.push(warning.message.clone());
        }
    }
}

/// Says why flamewatch has not exited, and waits for a signal to quit.
fn serve_on(events: &mut Events, child: Option<&Child>) -> Option<Signal> {
    const SERVING: &str = "flamewatch is still serving, and the dashboard stays up. Press Ctrl+C";
    if child.is_some_and(|child| exit_status_soon(child).is_none()) {
        note(format_args!(
            "The recording is over, and the program runs on. {SERVING} to end both."
        ));
        if let Some(signal) = events.wait(Events::program_runs) {
            return Some(signal);
        }
    }
    match child.map(Child::wait) {
        Some(status) => note(format_args!("The program has ended ({status}). {SERVING} to quit.")),
        None => note(format_args!("The recording is over. {SERVING} to quit.")),
    }
    events.wait(|_| true)
}

struct Session<'a> {
    app: &'a App,
    tells_findings: bool,
    events: Events,
}

impl Session<'_> {
    /// Gives the signal that ended the recording, if one did, and false if its file failed.
    fn record(&mut self, run: &Run, mut file: Option<RecordingFile>) -> (Option<Signal>, bool) {
        let (mut next_flush, mut told) = (Instant::now(), None);
        let quit = loop {
            let wait = next_flush.saturating_duration_since(Instant::now());
            match (self.events.next(wait), &mut file) {
                (None, _) if Instant::now() < next_flush => {}
                (None, file) => {
                    self.events.explain_survivors();
                    tell_of_untimed(&run.recording.snapshot(), &mut told);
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
        let profile = self.with_debug_files(run, file.as_mut());
        note_warnings(&profile);
        if let Some(file) = file.take_if(|it| it.spares_older_file(run.child.as_ref(), &profile)) {
            let path = file.path().display();
            note(format_args!("The command failed at once, so {path} is left as it was."));
        }
        // The status of a program that runs on is not worth waiting for.
        let is_gone = run.recording.ending() == Some(Ending::TargetsGone);
        let ended = run.child.as_ref().filter(|child| is_gone || child.exit_status().is_some());
        if let Some(file) = &mut file
            && let Some(older) = file.take_older_file(ended, &profile)
        {
            self.keep_older(file.path(), &older);
        }
        let whole_copy = file.as_ref().and_then(RecordingFile::native_path);
        let is_saved = file.map(|file| self.finish(file, &profile));
        run.settle(is_saved == Some(true));
        if self.tells_findings && is_saved == Some(true) {
            note_findings(&profile, whole_copy, &self.app.code);
        }
        (quit, is_saved != Some(false))
    }

    /// Ends the recording. Under `--debuginfod`, its file is saved before any server is waited for,
    /// and a signal ends that wait.
    fn with_debug_files(&self, run: &Run, file: Option<&mut RecordingFile>) -> Arc<Profile> {
        let (profile, code) = (run.stop(), &self.app.code);
        let is_saved =
            |file: &&mut RecordingFile| !file.spares_older_file(run.child.as_ref(), &profile);
        let Some(file) = file.filter(|_| code.fetches_all).filter(is_saved) else { return profile };
        // If this fails, so does finishing the file, which says why.
        _ = file.save_now(&run.recording);
        let lacking = libraries_without_lines(&profile);
        debug_files::fetch(&lacking, &code.folders, || self.events.take_quit());
        code.folders.name_libraries(Profile::clone(&profile), &lacking).map_or(profile, Arc::new)
    }

    fn keep_older(&self, path: &Path, older: &File) {
        let keep = || self.app.kept.add_copy(&files::short_name(path), older);
        let fate = match sudo::with_user_access(keep).flatten() {
            Ok(copy) => format!("is kept as {}", copy.display()),
            Err(error) => format!("cannot be kept: {error}"),
        };
        note(format_args!(
            "The command failed. The profile that was in {} {fate}.",
            path.display()
        ));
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

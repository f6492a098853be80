//! The one state machine behind the page, the socket, the routes, `record` and `ctl`.
//!
//! ```text
//! idle ── start ──> running <── pause, resume ──> paused
//!   ^──── stop, the targets' exit or the duration's end ─┘
//! ```
//!
//! A launched program has a life of its own: it outlasts a stop, and ends when flamewatch does.

mod again;
mod kept_copy;
mod launched;
mod machine;
mod request;
mod run;
mod slow_dumps;

use std::path::Path;
use std::sync::{Arc, OnceLock, mpsc};
use std::thread;

use flamewatch_profile::{Part, Profile, Time};
use flamewatch_protocol::control::{Capabilities, Command, Push, Status};
use flamewatch_recorder::{LoadedLibrary, Notice, Recording, Settings, Started, Target, now};
use parking_lot::Mutex;
use serde_json::json;

use crate::code::{Access, Folders};
use crate::failure::Failure;
use crate::files::Destination;
use crate::files::kept_recordings::KeptRecordings;
use crate::selection::nanoseconds;
use crate::state::broadcast::Broadcast;
use crate::state::open_profiles::OpenProfiles;
use crate::user::sudo;
pub use kept_copy::FLUSH_INTERVAL;
use kept_copy::KeptCopy;
use launched::Launched;
pub use launched::QUIET_WAIT;
pub use machine::processes;
pub use request::{Keeping, Request, duration_of, launch};
pub use run::Run;
use run::Summary;
pub use slow_dumps::DumpOver;
use slow_dumps::SlowDumps;

pub struct Recorder {
    broadcast: Arc<Broadcast>,
    profiles: Arc<OpenProfiles>,
    kept: Arc<KeptRecordings>,
    folders: Folders,
    /// Zero on the clock of `elapsed_ms` and `since`.
    epoch: Time,
    /// Held while a command runs, which may take a while. `state` is only ever held briefly.
    turn: Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    active: Option<Arc<Run>>,
    last: Option<Summary>,
    /// The last start's program.
    launched: Option<Arc<Launched>>,
    /// The last start.
    repeatable: Option<again::Repeatable>,
    /// Every launched program that may still run, or whose recording may still be open.
    programs: Vec<Arc<Launched>>,
    /// What the machine allowed when last asked.
    features: Vec<String>,
    /// Whether clients were last told that it is paused.
    announced_pause: bool,
    is_shut_down: bool,
}

impl Recorder {
    pub fn new(
        broadcast: Arc<Broadcast>,
        profiles: Arc<OpenProfiles>,
        kept: Arc<KeptRecordings>,
        folders: Folders,
    ) -> Self {
        let (turn, state) = Default::default();
        Self { broadcast, profiles, kept, folders, epoch: now(), turn, state }
    }

    /// Blocks until the command has taken effect, and every client has been told.
    pub fn execute(self: &Arc<Self>, command: Command) -> Result<Status, Failure> {
        let _turn = self.turn.lock();
        match command {
            Command::Start(start) => {
                self.check_idle()?;
                self.begin(Request::from_client(*start, self.default_settings())?, None)?;
                return Ok(self.status());
            }
            Command::Again => return self.again(),
            Command::FindKernelCallers => return self.find_kernel_callers(),
            Command::Stop => {
                self.active()?.stop();
                return Ok(self.status());
            }
            Command::Pause => self.active()?.recording.pause(),
            Command::Resume => self.active()?.recording.resume(),
            Command::Marker { name } => self.active()?.add_marker(&name),
            Command::TimeCalls { names } => self.active()?.recording.time_calls(&names)?,
            Command::Terminate { pid } => _ = self.running_program(pid)?.child.terminate(),
        }
        Ok(self.announce())
    }

    /// For `record`, whose settings go beyond those of a client's start.
    pub fn start(self: &Arc<Self>, request: Request) -> Result<Arc<Run>, Failure> {
        let _turn = self.turn.lock();
        self.check_idle()?;
        self.begin(request, None)
    }

    pub fn default_settings(&self) -> Settings {
        let script_reader = Some(self.folders.script_reader(Access::Any));
        Settings { symbol_dirs: self.folders.search_dirs(), script_reader, ..Settings::default() }
    }

    pub fn reload_names(&self, build_id: &str) {
        self.active().iter().for_each(|run| run.recording.reload_names(build_id));
    }

    pub fn status(&self) -> Status {
        self.status_of(&self.state.lock())
    }

    /// Asks the machine afresh.
    pub fn capabilities(&self) -> Capabilities {
        let capabilities = machine::capabilities();
        self.state.lock().features.clone_from(&capabilities.features);
        capabilities
    }

    /// Its times count from the epoch, as `since` does.
    pub fn profile_since(&self, since_ms: Option<f64>) -> Result<Profile, Failure> {
        let whole = self.profile_so_far()?;
        let since = since_ms.map(|since| self.epoch.saturating_add(nanoseconds(since)));
        let mut profile = match since {
            Some(since) => {
                whole.extract(&Part { range: Some(since..Time::MAX), ..Part::default() })
            }
            None => Profile::clone(&whole),
        };
        profile.meta.origin = self.epoch;
        Ok(profile)
    }

    pub fn libraries(&self) -> Result<Vec<serde_json::Value>, Failure> {
        let libraries = match self.active() {
            Ok(run) => run.recording.libraries().into(),
            Err(_) => self.last()?.libraries,
        };
        let describe = |library: &LoadedLibrary| {
            let LoadedLibrary { pid, name, path, start, end, build_id } = library;
            json!({
                "pid": pid, "name": name, "path": path,
                "start": start, "end": end, "build_id": build_id,
            })
        };
        Ok(libraries.iter().map(describe).collect())
    }

    pub fn dump(&self, path: &Path) -> Result<(), Failure> {
        let (profile, destination) = (self.profile_so_far()?, Destination::for_recording(path)?);
        sudo::with_user_access(|| destination.save(&profile))
            .map_err(|error| destination.failure(&error))?
    }

    /// Stops recording, takes no more starts, and asks every launched program to exit. It waits for
    /// them however long they take, unless `is_asked_again` says that the user has lost patience.
    pub fn shut_down(&self, is_hangup: bool, is_asked_again: impl FnMut() -> bool) {
        let programs = {
            let _turn = self.turn.lock();
            if let Ok(run) = self.active() {
                run.stop();
            }
            let mut state = self.state.lock();
            state.is_shut_down = true;
            state.programs.clone()
        };
        launched::wind_down(&programs, is_hangup, is_asked_again);
    }

    fn check_idle(&self) -> Result<(), Failure> {
        let cause = match &*self.state.lock() {
            State { active: Some(_), .. } => "A recording is already running. Stop it first.",
            State { is_shut_down: true, .. } => "flamewatch is quitting.",
            _ => return Ok(()),
        };
        Err(Failure::Conflict(cause.into()))
    }

    fn begin(
        self: &Arc<Self>,
        request: Request,
        repeated: Option<again::Repeatable>,
    ) -> Result<Arc<Run>, Failure> {
        let asked = request.clone();
        let Request { name, target, settings, keeping, dump_over } = request;
        let command = match &target {
            Target::Launch(launch) => launch.command.clone(),
            Target::Attach(_) => Vec::new(),
        };
        let (sender, notices) = mpsc::channel();
        let Started { recording, child } =
            Recording::start(target, settings, move |notice| _ = sender.send(notice))?;
        let name = self.profiles.distinct_name(name);
        let copy = KeptCopy::new(&self.kept, &name);
        let dumps = dump_over.map(|asked| SlowDumps::new(asked, &self.kept, &name));
        let profile = self.profiles.add(name, recording.snapshot(), true);
        self.kept.shown_as.lock().extend(copy.as_ref().map(|copy| (copy.id.clone(), profile)));
        self.kept.unsaved.lock().insert(profile, None);
        let (kept, copy, finished) = (self.kept.clone(), copy.into(), OnceLock::new());
        let markers = 0.into();
        let run =
            Arc::new(Run { recording, child, profile, keeping, kept, copy, markers, finished });
        {
            let mut state = self.state.lock();
            state.active = Some(run.clone());
            state.repeatable = Some(again::Repeatable::of(asked, profile, repeated));
            let follow = |child| Launched::follow(self, child, profile, &command);
            self.add_program(&mut state, run.child.clone().map(follow));
        }
        self.announce();
        let (recorder, followed) = (self.clone(), run.clone());
        thread::spawn(move || recorder.follow(&followed, &notices, dumps));
        Ok(run)
    }

    /// Forgets the programs that nobody can look at any more.
    fn add_program(&self, state: &mut State, launched: Option<Arc<Launched>>) {
        state.programs.retain(|it| it.is_running() || self.profiles.get(it.profile).is_ok());
        state.programs.extend(launched.clone());
        self.broadcast.transcripts.send_modify(|transcripts| {
            transcripts.retain(|profile| state.programs.iter().any(|it| it.profile == profile));
            transcripts.latest = launched.as_ref().map(|launched| launched.profile);
        });
        state.launched = launched;
    }

    /// With no `pid`, the last start's.
    fn running_program(&self, pid: Option<u32>) -> Result<Arc<Launched>, Failure> {
        let state = self.state.lock();
        let found = match pid {
            Some(pid) => state.programs.iter().rfind(|program| program.child.pid() == pid),
            None => state.launched.as_ref(),
        };
        let none = || Failure::Conflict("No program that flamewatch launched is running.".into());
        found.filter(|program| program.is_running()).cloned().ok_or_else(none)
    }

    /// Hands each snapshot on, and makes the change to idle, however the recording ends.
    fn follow(&self, run: &Run, notices: &mpsc::Receiver<Notice>, dumps: Option<SlowDumps>) {
        thread::scope(|scope| {
            if let Some(dumps) = dumps {
                scope.spawn(move || dumps.watch(&run.recording));
            }
            let mut timed = run.recording.timed_functions();
            let (_is_running, end) = mpsc::channel();
            if run.keeping != Keeping::IfSavingFails {
                // On a thread of its own, so that a slow disk does not hold up the dashboard.
                scope.spawn(move || run.keep_up_copy(&end));
            }
            while let Ok(Notice::Snapshot) = notices.recv() {
                self.profiles.update(run.profile, run.recording.snapshot(), true);
                // A delay ends by itself, and so does timing that costs too much.
                let earlier = std::mem::replace(&mut timed, run.recording.timed_functions());
                if earlier != timed
                    || self.state.lock().announced_pause && !run.recording.is_paused()
                {
                    self.announce();
                }
            }
        });
        self.profiles.update(run.profile, run.recording.stop(), false);
        if run.keeping == Keeping::Always {
            run.settle(false);
        }
        let summary = Summary { libraries: run.recording.libraries().into(), ..run.summary() };
        {
            let mut state = self.state.lock();
            (state.active, state.last) = (None, Some(summary));
        }
        self.announce();
        _ = run.finished.set(());
    }

    /// Under the lock, so that clients get the changes in the order in which they happened.
    fn announce(&self) -> Status {
        let mut state = self.state.lock();
        let status = self.status_of(&state);
        state.announced_pause = status.paused;
        self.broadcast.publish(Push::Status(status.clone().into()));
        status
    }

    fn status_of(&self, state: &State) -> Status {
        let summary = state.active.as_ref().map(|run| run.summary()).or_else(|| state.last.clone());
        Status {
            active: state.active.is_some(),
            paused: state.active.as_ref().is_some_and(|run| run.recording.is_paused()),
            elapsed_ms: (now() - self.epoch) as f64 / 1e6,
            features: state.features.clone(),
            buffer: summary.as_ref().map(|summary| summary.buffer).unwrap_or_default(),
            profile: summary
                .as_ref()
                .map(|s| s.profile)
                .filter(|&id| self.profiles.get(id).is_ok()),
            settings: summary.map(|summary| summary.settings),
            launched: state.launched.as_ref().map(|launched| launched.describe()),
            programs: state.programs.iter().map(|program| program.describe()).collect(),
            previous: state.repeatable.as_ref().and_then(|last| last.previous),
        }
    }

    fn active(&self) -> Result<Arc<Run>, Failure> {
        let idle =
            || Failure::Conflict("Nothing is being recorded. Start a recording first.".into());
        self.state.lock().active.clone().ok_or_else(idle)
    }

    fn last(&self) -> Result<Summary, Failure> {
        self.state.lock().last.clone().ok_or_else(no_recording)
    }

    fn profile_so_far(&self) -> Result<Arc<Profile>, Failure> {
        match self.active() {
            Ok(run) => Ok(run.recording.flush()),
            Err(_) => {
                Ok(self.profiles.get(self.last()?.profile).map_err(|_| no_recording())?.profile)
            }
        }
    }
}

fn no_recording() -> Failure {
    Failure::Conflict("There is no recording. Start one first.".into())
}

impl From<flamewatch_recorder::Error> for Failure {
    fn from(error: flamewatch_recorder::Error) -> Self {
        use flamewatch_recorder::Error::*;
        match error {
            Setting(message) => Self::Usage(message),
            Target(message) | NotAllowed(message) => Self::Input(message),
            System(message) => Self::System(message),
        }
    }
}

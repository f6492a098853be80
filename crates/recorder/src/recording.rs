//! The handle of a running recording.

use std::sync::Arc;

use flamewatch_assemble::Kind;
use flamewatch_profile::Profile;

use crate::control::Control;
use crate::linux::{self, Annotations, Calls, Gate, Heap, Watcher};
use crate::plan::Plan;
use crate::{Buffer, Child, Error, Feature, LoadedLibrary, Sampler, Settings, Target, pump};

/// Every method may be called from any thread. Dropping the handle stops the recording.
#[derive(Debug)]
pub struct Recording {
    plan: Arc<Plan>,
    control: Arc<Control>,
    calls: Calls,
}

#[derive(Debug)]
pub struct Started {
    pub recording: Recording,
    /// The launched program. It outlives the recording.
    pub child: Option<Child>,
}

/// What a recording tells its owner, from one of its own threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// [`Recording::snapshot`] has a newer profile. A delay may have ended, too.
    Snapshot,
    /// The last notice. The snapshot is now final, and [`Recording::stop`] returns at once.
    Ended(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Stopped,
    /// The launched program has exited with what it started, or every attached process has.
    TargetsGone,
    DurationOver,
    /// Every process that is left has ended its own data. They run on.
    EndedByProgram,
}

impl Recording {
    /// Returns once the target is being sampled. On an error, no launched program is left behind.
    ///
    /// `notify` must be quick, and must neither stop nor drop the recording: send to a channel.
    pub fn start(
        mut target: Target,
        settings: Settings,
        notify: impl Fn(Notice) + Send + 'static,
    ) -> Result<Started, Error> {
        settings.check()?;
        linux::raise_open_file_limit();
        let mut plan = Plan::new(&target, settings)?;
        let annotations =
            plan.has(Feature::Annotations).then(|| Annotations::listen(&plan, &mut target));
        let annotations = annotations.transpose()?;
        let heap = Heap::prepare(&mut plan, &mut target)?;
        let (mut gate, recorder) = (None, annotations.as_ref().map(Annotations::id));
        if let Target::Launch(launch) = &target {
            plan.roots = vec![gate.insert(Gate::fork(launch, &plan, recorder)?).pid()];
        }
        let plan = Arc::new(plan);
        let control = Arc::new(Control::new(plan.starts_paused())?);
        let listeners = annotations.as_ref().map(Annotations::listeners).unwrap_or_default();
        let family = gate.as_ref().map(|gate| gate.follow(&plan, &control)).transpose()?;
        heap.iter().try_for_each(|heap| heap.start(&control))?;
        let (calls, timed) = (Calls::start(&plan, &control)?, &plan.settings.time_calls);
        let sampling = linux::start_sampler(&plan, &control, listeners, family)?;
        let origin = sampling.origin;
        let time_calls =
            (!timed.is_empty()).then_some(|is_held| calls.time_from_start(timed, is_held));
        let child = gate.map(|gate| gate.open(time_calls)).transpose()?;
        if child.is_none() && !timed.is_empty() {
            calls.time(timed, false)?;
        }

        let start_threads = || {
            Watcher::start(&plan, &control, origin)?;
            pump::start(
                &plan,
                &control,
                sampling,
                (annotations, heap, calls.clone()),
                child.clone(),
                notify,
            )
        };
        if let Err(error) = start_threads() {
            child.inspect(|child| child.signal(libc::SIGKILL));
            return Err(error);
        }
        control.wait_until(|published| published.profile.meta.end.is_some());
        Ok(Started { recording: Self { plan, control, calls }, child })
    }

    /// No sample is taken from now until [`Self::resume`]. Pausing twice is harmless.
    pub fn pause(&self) {
        self.control.set_paused(true);
    }

    pub fn resume(&self) {
        self.control.set_paused(false);
        self.calls.resume();
    }

    /// Also true during the delay.
    pub fn is_paused(&self) -> bool {
        self.control.is_paused()
    }

    /// An instant, now, on the first target's main thread.
    pub fn add_marker(&self, name: &str) {
        self.control.post(0, 0, Kind::Marker(name.into()));
    }

    /// From now on, makes each call of these functions a slice, and of no others. A name that is
    /// refused changes nothing.
    pub fn time_calls(&self, names: &[String]) -> Result<(), Error> {
        self.calls.time(names, false)
    }

    /// The functions whose calls are being timed.
    pub fn timed_functions(&self) -> Vec<String> {
        self.calls.names()
    }

    /// Names the frames of this build again, since a debug file has come for it.
    pub fn reload_names(&self, build_id: &str) {
        self.control.post(0, 0, Kind::NewDebugFile(build_id.into()));
    }

    /// Blocks until the last samples are in and named, and gives the final profile. The targets
    /// run on. Calling it again, or after the recording ended by itself, gives the same profile.
    pub fn stop(&self) -> Arc<Profile> {
        self.control.end(Ending::Stopped);
        self.control.wait_until(|_| false)
    }

    /// `None` while it runs.
    pub fn ending(&self) -> Option<Ending> {
        self.control.published().ending
    }

    /// The profile so far, up to its `meta.end`. Its `meta.origin` is the recording's start.
    pub fn snapshot(&self) -> Arc<Profile> {
        self.control.published().profile.clone()
    }

    /// Blocks, for some tens of milliseconds, until a snapshot holds all that happened before the
    /// call. It waits up to two seconds more for names that are still loading.
    pub fn flush(&self) -> Arc<Profile> {
        let time = self.control.ask_for_flush();
        self.control.wait_until(|published| published.flushed >= time)
    }

    pub fn buffer(&self) -> Buffer {
        self.control.published().buffer
    }

    /// By pid, then by address.
    pub fn libraries(&self) -> Vec<LoadedLibrary> {
        self.control.published().libraries.values().flatten().cloned().collect()
    }

    /// The settings in force: the interval, the sampler and the features are filled in.
    pub fn settings(&self) -> &Settings {
        &self.plan.settings
    }

    pub fn sampler(&self) -> Sampler {
        self.plan.sampler
    }

    pub fn features(&self) -> &[Feature] {
        self.plan.features()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.control.end(Ending::Stopped);
    }
}

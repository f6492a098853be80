//! "Record again": the last launch once more, or the last target with another sampler.

use std::sync::Arc;

use flamewatch_protocol::control::{ProfileId, Status};
use flamewatch_recorder::{Sampler, Settings, Target};

use super::{Keeping, Recorder, Request};
use crate::failure::Failure;

#[derive(Clone)]
pub struct Repeatable {
    /// As first asked for.
    request: Request,
    /// How often it has been recorded.
    count: u32,
    profile: ProfileId,
    /// The recording that this one repeats.
    pub previous: Option<ProfileId>,
}

impl Repeatable {
    pub fn of(request: Request, profile: ProfileId, repeated: Option<Self>) -> Self {
        match repeated {
            Some(last) => {
                Self { count: last.count + 1, profile, previous: Some(last.profile), ..last }
            }
            None => Self { request, count: 1, profile, previous: None },
        }
    }
}

impl Recorder {
    pub(super) fn again(self: &Arc<Self>) -> Result<Status, Failure> {
        self.check_idle()?;
        let (last, launched) = {
            let state = self.state.lock();
            (state.repeatable.clone(), state.launched.clone())
        };
        let refuse = |cause: &str| Failure::Conflict(cause.into());
        let last = last
            .filter(|last| matches!(last.request.target, Target::Launch(_)))
            .ok_or_else(|| refuse("There is no launch to repeat. Launch a command first."))?;
        // Two copies would compete for cores, ports and files, and spoil the comparison.
        if launched.is_some_and(|launched| launched.is_running()) {
            return Err(refuse("The program is still running. End it, and then record again."));
        }
        let name = format!("{} ({})", last.request.name, last.count + 1);
        self.begin(Request { name, keeping: Keeping::Always, ..last.request.clone() }, Some(last))?;
        Ok(self.status())
    }

    /// A launched program that still runs is attached to, and one that has ended is launched again.
    pub(super) fn find_kernel_callers(self: &Arc<Self>) -> Result<Status, Failure> {
        let (last, launched) = {
            let state = self.state.lock();
            (state.repeatable.clone(), state.launched.clone())
        };
        let nothing =
            || Failure::Conflict("Nothing has been recorded yet. Record it first.".into());
        let Request { name, target, settings, .. } = last.ok_or_else(nothing)?.request;
        if let Ok(run) = self.active() {
            run.stop();
        }
        self.check_idle()?;
        let running = launched.filter(|launched| launched.is_running());
        let target = running.as_ref().map_or(target, |it| Target::Attach(vec![it.child.pid()]));
        let sampler = Some(Sampler::Ptrace);
        let settings =
            Settings { sampler, event: None, interval: None, time_calls: Vec::new(), ..settings };
        let name = format!("{name} (ptrace)");
        self.begin(Request { name, ..Request::new(target, settings) }, None)?;
        if running.is_some() {
            self.state.lock().launched = running;
        }
        Ok(self.announce())
    }
}

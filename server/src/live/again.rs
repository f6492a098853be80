//! "Record again": the last launch once more, with the same settings.

use std::sync::Arc;

use flamewatch_protocol::control::{ProfileId, Status};
use flamewatch_recorder::Target;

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
    /// `None` unless `request` launches a program.
    pub fn of(request: Request, profile: ProfileId, repeated: Option<Self>) -> Option<Self> {
        let is_launch = matches!(request.target, Target::Launch(_));
        is_launch.then(|| match repeated {
            Some(last) => {
                Self { count: last.count + 1, profile, previous: Some(last.profile), ..last }
            }
            None => Self { request, count: 1, profile, previous: None },
        })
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
        let last =
            last.ok_or_else(|| refuse("There is no launch to repeat. Launch a command first."))?;
        // Two copies would compete for cores, ports and files, and spoil the comparison.
        if launched.is_some_and(|launched| launched.child.exit_status().is_none()) {
            return Err(refuse("The program is still running. End it, and then record again."));
        }
        let name = format!("{} ({})", last.request.name, last.count + 1);
        self.begin(Request { name, keeping: Keeping::Always, ..last.request.clone() }, Some(last))?;
        Ok(self.status())
    }
}

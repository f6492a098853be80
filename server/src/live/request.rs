//! Turns what a user asked for into the recorder's target and settings.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use flamewatch_protocol::control::{Start, TERMINAL_COLUMNS, TERMINAL_ROWS};
use flamewatch_recorder::{Launch, Settings, Stdio, Target, TerminalSize, User};

use super::DumpOver;
use crate::failure::Failure;
use crate::files;
use crate::user::sudo;

#[derive(Clone)]
pub struct Request {
    /// What to call the profile.
    pub name: String,
    pub target: Target,
    pub settings: Settings,
    pub keeping: Keeping,
    pub dump_over: Option<DumpOver>,
}

/// Whether a copy goes among the recent recordings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keeping {
    Always,
    /// Against a crash. The caller saves the recording, and then says [`super::Run::settle`].
    UntilSaved,
    /// The caller's file follows the recording. It says [`super::Run::settle`] too.
    IfSavingFails,
}

impl Request {
    pub fn new(target: Target, settings: Settings) -> Self {
        let name = match &target {
            Target::Launch(launch) => {
                launch.command.first().map(|word| files::short_name(Path::new(word)))
            }
            Target::Attach(pids) => pids.first().and_then(|pid| {
                let name = std::fs::read(format!("/proc/{pid}/comm")).ok()?;
                Some(String::from_utf8_lossy(&name).trim_end().into())
            }),
        };
        Self {
            name: name.unwrap_or("recording".into()),
            target,
            settings,
            keeping: Keeping::Always,
            dump_over: None,
        }
    }

    pub fn from_client(start: Start, defaults: Settings) -> Result<Self, Failure> {
        let Start {
            pids,
            command,
            demo,
            name,
            cwd,
            env,
            entries,
            interval_ms,
            features,
            threads,
            memory,
            wakers,
            time_calls,
            dump_over_ms,
        } = start;
        if dump_over_ms.is_some_and(|ms| ms < 0.0 || entries.is_none()) {
            let cause =
                "\"dump_over_ms\" must be 0 or more, and needs a ring. Give \"entries\" too.";
            return Err(Failure::Usage(cause.into()));
        }
        let interval = interval_ms.map(|ms| duration_of(ms / 1e3)).transpose();
        let parse = |names: Vec<String>| names.iter().map(|name| name.parse()).collect();
        let settings = Settings {
            interval: interval.map_err(|cause| Failure::Usage(format!("The interval {cause}.")))?,
            entries: entries.map(|entries| entries.try_into().unwrap_or(usize::MAX)),
            features: features.map(parse).transpose()?,
            threads,
            memory,
            wakers,
            time_calls,
            ..defaults
        };
        let captured = |command| {
            let stdio =
                Stdio::Capture(TerminalSize { columns: TERMINAL_COLUMNS, rows: TERMINAL_ROWS });
            let mut launch = Launch { cwd: cwd.map(with_home), stdio, ..launch(command) };
            launch.env.extend(env.into_iter().map(|(name, value)| (name.into(), value.into())));
            Target::Launch(launch)
        };
        let request = match (!pids.is_empty(), !command.is_empty(), demo) {
            (true, false, false) => Ok(Self::new(Target::Attach(pids), settings)),
            (false, true, false) => {
                Ok(Self::new(captured(command.into_iter().map(Into::into).collect()), settings))
            }
            (false, false, true) => {
                let program =
                    std::env::current_exe().map_err(|e| Failure::io("find flamewatch", &e))?;
                let target = captured(vec![program.into(), flamewatch_demo::SUBCOMMAND.into()]);
                Ok(Self { name: "demo".into(), ..Self::new(target, settings) })
            }
            _ => Err(Failure::Usage(
                "Say what to record, with exactly one of \"pids\", \"command\" and \"demo\"."
                    .into(),
            )),
        }?;
        let dump_over = dump_over_ms.map(|limit_ms| DumpOver { limit_ms, beside: None });
        Ok(Self {
            name: name.filter(|name| !name.is_empty()).unwrap_or(request.name),
            dump_over,
            ..request
        })
    }
}

/// A leading `~` is the user's home folder, as in a shell.
fn with_home(folder: String) -> PathBuf {
    let rest = Path::new(&folder).strip_prefix("~").ok();
    rest.and_then(|rest| Some(files::home_folder()?.join(rest))).unwrap_or_else(|| folder.into())
}

/// Runs `command` as the user, under `sudo` too.
pub fn launch(command: Vec<OsString>) -> Launch {
    let user = sudo::invoker();
    Launch {
        command,
        env: user.map(|user| user.environment()).unwrap_or_default(),
        run_as: user.map(|user| User { uid: user.uid, gid: user.gid, groups: user.groups.clone() }),
        ..Launch::default()
    }
}

/// Short enough to add to any clock reading.
pub fn duration_of(seconds: f64) -> Result<Duration, &'static str> {
    let duration = Duration::try_from_secs_f64(seconds).ok().filter(|_| seconds < 1e9);
    duration.ok_or("must be a positive number of reasonable size")
}

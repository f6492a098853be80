//! A launched program: its output and its exit, as the page shows them.

use std::ffi::OsString;
use std::io::{ErrorKind, PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use flamewatch_protocol::control::{self, ProfileId};
use flamewatch_recorder::Child;
use nix::sys::signal::Signal;

use super::Recorder;
use crate::terminal::note;

/// A program that takes longer than this to exit gets a line on the terminal.
pub const QUIET_WAIT: Duration = Duration::from_secs(1);

pub struct Launched {
    pub child: Child,
    /// The recording that launched it.
    pub profile: ProfileId,
    command: Vec<String>,
    captured: bool,
}

impl Launched {
    pub fn follow(
        recorder: &Arc<Recorder>,
        child: Child,
        profile: ProfileId,
        command: &[OsString],
    ) -> Arc<Self> {
        let output = child.take_output();
        let command = command.iter().map(|word| word.to_string_lossy().into()).collect();
        let launched =
            Arc::new(Self { child: child.clone(), profile, command, captured: output.is_some() });
        if let Some(output) = output {
            let recorder = recorder.clone();
            thread::spawn(move || Self::relay(profile, output, &recorder));
        }
        let recorder = recorder.clone();
        thread::spawn(move || {
            child.wait();
            recorder.announce();
        });
        launched
    }

    pub fn is_running(&self) -> bool {
        self.child.exit_status().is_none()
    }

    pub fn describe(&self) -> control::Launched {
        let status = self.child.exit_status();
        let name =
            |n| Signal::try_from(n).map_or(format!("signal {n}"), |signal| signal.to_string());
        control::Launched {
            profile: self.profile,
            pid: self.child.pid(),
            command: self.command.clone(),
            running: status.is_none(),
            exit_code: status.and_then(|status| status.code()),
            signal: status.and_then(|status| status.signal()).map(name),
            captured: self.captured,
        }
    }

    fn relay(profile: ProfileId, mut output: PipeReader, recorder: &Recorder) {
        let mut decoder = encoding_rs::UTF_8.new_decoder();
        let mut bytes = vec![0; 64 << 10];
        // A stray byte becomes a replacement character, which takes three.
        let mut text = String::with_capacity(4 * bytes.len());
        loop {
            let length = match output.read(&mut bytes) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                read => read.unwrap_or(0),
            };
            text.clear();
            _ = decoder.decode_to_string(&bytes[..length], &mut text, length == 0);
            recorder.broadcast.transcripts.send_modify(|all| all.append(profile, &text));
            if length == 0 {
                return;
            }
        }
    }
}

pub fn wind_down(
    programs: &[Arc<Launched>],
    is_hangup: bool,
    mut is_asked_again: impl FnMut() -> bool,
) {
    let send = |signal: Signal| programs.iter().for_each(|it| it.child.signal(signal as i32));
    send(if is_hangup { Signal::SIGHUP } else { Signal::SIGTERM });
    let (start, mut has_offered) = (Instant::now(), false);
    while programs.iter().any(|program| program.is_running()) {
        // `timeout` sends its signal twice, so only one that answers the offer counts.
        if is_asked_again() && has_offered {
            send(Signal::SIGKILL);
        }
        if !has_offered && start.elapsed() > QUIET_WAIT {
            has_offered = true;
            note(
                "Waiting for the program to exit. Press Ctrl+C, or send SIGTERM again, to kill it.",
            );
        }
        thread::sleep(Duration::from_millis(10));
    }
}

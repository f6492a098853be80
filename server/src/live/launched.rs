//! A launched program: its output and its exit, as the page shows them.

use std::ffi::OsString;
use std::io::{ErrorKind, PipeReader, Read};
use std::os::unix::process::ExitStatusExt;
use std::sync::Arc;
use std::thread;

use flamewatch_protocol::control;
use flamewatch_recorder::Child;
use nix::sys::signal::Signal;

use super::Recorder;

pub struct Launched {
    pub child: Child,
    command: Vec<String>,
    captured: bool,
}

impl Launched {
    pub fn follow(recorder: &Arc<Recorder>, child: Child, command: &[OsString]) -> Arc<Self> {
        let output = child.take_output();
        let command = command.iter().map(|word| word.to_string_lossy().into()).collect();
        let launched = Arc::new(Self { child: child.clone(), command, captured: output.is_some() });
        if let Some(output) = output {
            let (launched, recorder) = (launched.clone(), recorder.clone());
            thread::spawn(move || launched.relay(output, &recorder));
        }
        let recorder = recorder.clone();
        thread::spawn(move || {
            child.wait();
            recorder.announce();
        });
        launched
    }

    pub fn describe(&self) -> control::Launched {
        let status = self.child.exit_status();
        let name =
            |n| Signal::try_from(n).map_or(format!("signal {n}"), |signal| signal.to_string());
        control::Launched {
            pid: self.child.pid(),
            command: self.command.clone(),
            running: status.is_none(),
            exit_code: status.and_then(|status| status.code()),
            signal: status.and_then(|status| status.signal()).map(name),
            captured: self.captured,
        }
    }

    /// Reads on after another program has taken its place, or it would block on a full pipe.
    fn relay(self: &Arc<Self>, mut output: PipeReader, recorder: &Recorder) {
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
            let state = recorder.state.lock();
            if state.launched.as_ref().is_some_and(|shown| Arc::ptr_eq(shown, self)) {
                recorder.broadcast.transcript.send_modify(|transcript| transcript.append(&text));
            }
            if length == 0 {
                return;
            }
        }
    }
}

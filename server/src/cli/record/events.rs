//! What a `flamewatch record` waits for. Ctrl+C belongs to the launched program while that runs.

use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use flamewatch_recorder::Child;

use crate::cli::signals::Signal;
use crate::live::QUIET_WAIT;
use crate::terminal::note;

#[derive(Clone, Copy)]
pub enum Event {
    Signal(Signal),
    RecordingEnded,
    ChildExited,
}

pub struct Events {
    queue: Receiver<Event>,
    child: Option<Child>,
    /// When the program got a Ctrl+C that it has neither obeyed nor outlived yet.
    interrupted: Option<Instant>,
    has_explained_ctrl_c: bool,
    has_explained_survivors: bool,
}

impl Events {
    pub fn new(queue: Receiver<Event>, child: Option<Child>) -> Self {
        let (has_explained_ctrl_c, has_explained_survivors) = (false, false);
        Self { queue, child, interrupted: None, has_explained_ctrl_c, has_explained_survivors }
    }

    /// `None` if nothing that needs an answer came within `limit`, and sometimes sooner.
    pub fn next(&mut self, limit: Duration) -> Option<Event> {
        let event = self.queue.recv_timeout(limit.min(QUIET_WAIT / 4)).ok();
        match event {
            Some(Event::Signal(signal @ (Signal::CtrlC | Signal::Interrupt)))
                if self.program_runs() =>
            {
                // The terminal has told the program already, and a second one may mean "at once".
                if signal == Signal::Interrupt {
                    self.child.iter().for_each(|child| child.signal(nix::libc::SIGINT));
                }
                self.interrupted = Some(Instant::now());
                None
            }
            // It has obeyed at once, so flamewatch quits with it.
            Some(Event::ChildExited) if self.interrupted.take().is_some() => {
                Some(Event::Signal(Signal::CtrlC))
            }
            None => {
                self.explain_ctrl_c();
                None
            }
            event => event,
        }
    }

    /// Waits while `goes_on`, unless a signal to quit comes.
    pub fn wait(&mut self, goes_on: impl Fn(&Self) -> bool) -> Option<Signal> {
        while goes_on(self) {
            match self.next(Duration::MAX) {
                Some(Event::Signal(signal)) if signal != Signal::Save => return Some(signal),
                _ => {}
            }
        }
        None
    }

    /// Whether a signal to quit has come, whoever else got it.
    pub fn take_quit(&self) -> bool {
        let is_quit = |event: &Event| matches!(event, Event::Signal(it) if *it != Signal::Save);
        self.queue.try_iter().filter(is_quit).count() > 0
    }

    pub fn program_runs(&self) -> bool {
        self.child.as_ref().is_some_and(|child| child.exit_status().is_none())
    }

    /// To be called now and then while the recording goes on.
    pub fn explain_survivors(&mut self) {
        let survivors = self.child.as_ref().map_or(0, Child::survivors);
        if survivors > 0 && !std::mem::replace(&mut self.has_explained_survivors, true) {
            note(
                "The program has exited, and the recording follows what it left running. \
                 Press Ctrl+C to stop recording.",
            );
        }
    }

    fn explain_ctrl_c(&mut self) {
        let has_outlived = self.interrupted.take_if(|it| it.elapsed() > QUIET_WAIT).is_some();
        if has_outlived && !std::mem::replace(&mut self.has_explained_ctrl_c, true) {
            note(format_args!(
                "The program got Ctrl+C and runs on, and so does flamewatch. To finish the \
                 recording and end both, run `kill {}`.",
                std::process::id()
            ));
        }
    }
}

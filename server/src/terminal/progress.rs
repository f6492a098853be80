//! One line on the terminal that says how far a long read or write has got.
//!
//! Ctrl+C needs no handler: reading changes nothing, and an output file gets its name last.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::terminal::printable;

/// Most work is over before this, and shows nothing.
const DELAY: Duration = Duration::from_millis(400);
const INTERVAL: Duration = Duration::from_millis(100);

/// Goes by the position in `file`, where `work` has one. The line is erased at the end.
pub fn during<T>(activity: &str, file: Option<&File>, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    let (running, ended) = mpsc::channel::<()>();
    let draw = move || {
        let lasts = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        if lasts(DELAY) {
            let line = ProgressBar::no_length().with_message(printable(activity));
            loop {
                update(&line, file);
                if !lasts(INTERVAL) {
                    break line.finish_and_clear();
                }
            }
        }
    };
    thread::scope(|scope| {
        let _running = running;
        _ = thread::Builder::new().spawn_scoped(scope, draw);
        work()
    })
}

fn update(line: &ProgressBar, file: Option<&File>) {
    let place = |mut file: &File| Some((file.stream_position().ok()?, file.metadata().ok()?.len()));
    let (position, size) = file.and_then(place).unwrap_or_default();
    let template = match position {
        0 => "{spinner} {elapsed} {wide_msg}",
        _ if position < size => "{spinner} {percent}% of {decimal_total_bytes} {wide_msg}",
        _ => "{spinner} {decimal_bytes} {wide_msg}",
    };
    line.set_style(ProgressStyle::with_template(template).expect("the templates are valid"));
    line.update(|state| {
        state.set_len(size);
        state.set_pos(position);
    });
}

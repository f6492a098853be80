//! The command lines that forked processes give themselves.
//!
//! A server such as PostgreSQL or nginx forks its workers, and each then writes its job over its
//! arguments. No event tells of that, so the command line is read again, ever more seldom.

use flamewatch_profile::Time;

use crate::{Assembler, Host};

/// Of a process that was forked, and has not started a program of its own.
#[derive(Clone, Copy)]
pub(crate) struct TitleWatch {
    forked: Time,
    due: Time,
}

impl TitleWatch {
    pub fn new(forked: Time) -> Self {
        Self { forked, due: forked }
    }
}

impl<H: Host> Assembler<H> {
    pub(crate) fn read_titles(&mut self) {
        let now = self.rows.now();
        for (&pid, process) in &mut self.processes {
            let Some(watch) = process.title_watch.as_mut().filter(|it| it.due <= now) else {
                continue;
            };
            watch.due = now.saturating_add(now.saturating_sub(watch.forked) / 2);
            // Under another name, it has called `exec`, and that event is on its way.
            let found = self.host.thread(pid, pid).filter(|found| {
                process.name.starts_with(&found.process_name) && !found.command.is_empty()
            });
            if let Some(found) = found.filter(|found| found.command != process.command) {
                process.command = found.command;
                process.describe(&mut self.rows.builder);
            }
        }
    }
}

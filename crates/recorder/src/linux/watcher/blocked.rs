//! Reads the stacks of threads that blocked lately.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use flamewatch_assemble::{BlockedStack, Kind, Trouble, UserStack};
use flamewatch_profile::Time;
use flamewatch_symbols::Registers;
use hashbrown::HashMap;

use crate::control::Control;
use crate::linux::now;
use crate::linux::stack_copies::whole_stack;

const MOST_OPEN_FILES: usize = 64;

pub(super) struct BlockedStacks {
    stack_size: u32,
    /// By tid, the `syscall` files of the last round. Opening one costs more than reading it.
    call_files: HashMap<u32, File>,
    was_refused: bool,
}

impl BlockedStacks {
    pub fn new(stack_size: u32) -> Self {
        Self { stack_size, call_files: HashMap::new(), was_refused: false }
    }

    /// Gives the number of threads looked at.
    pub fn read(&mut self, control: &Control) -> Time {
        let mut threads = Vec::new();
        let time = now();
        control.watched().blocked.retain(|&tid, watch| {
            threads.push((watch.pid, tid));
            watch.looks = watch.looks.saturating_sub(1);
            watch.looks > 0 || time < watch.until
        });
        let mut earlier_files = std::mem::take(&mut self.call_files);
        for &(pid, tid) in &threads {
            let (read, open) = (now(), || File::open(format!("/proc/{pid}/task/{tid}/syscall")));
            let found = earlier_files.remove(&tid).map_or_else(open, Ok).and_then(|file| {
                let user = read_blocked_thread(&file, pid, tid, self.stack_size)?;
                self.call_files.extend((threads.len() <= MOST_OPEN_FILES).then_some((tid, file)));
                Ok(user)
            });
            match found {
                Ok(Some(user)) => {
                    control.post_reading(
                        pid,
                        tid,
                        Kind::Blocked(BlockedStack { user, read }.into()),
                    );
                }
                // The files of a thread that is exiting pass to root.
                Err(error) if error.raw_os_error() == Some(libc::EPERM) && !self.was_refused => {
                    self.was_refused = true;
                    control.post(pid, tid, Kind::Trouble(Trouble::BlockedStacksRefused, 1));
                }
                Ok(None) => control.post_reading(pid, tid, Kind::Awake(read)),
                Err(_) => {}
            }
        }
        threads.len() as Time
    }
}

/// Without stopping the thread. `None` if it is not blocked, or moved on during the read.
fn read_blocked_thread(
    file: &File,
    pid: u32,
    tid: u32,
    stack_size: u32,
) -> io::Result<Option<UserStack>> {
    let read_line = || {
        let mut bytes = [0; 256];
        let len = file.read_at(&mut bytes, 0)?;
        io::Result::Ok(String::from_utf8_lossy(&bytes[..len]).into_owned())
    };
    // Either `running`, or the call and its arguments, then the stack pointer and the pc.
    let line = read_line()?;
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let mut last_words = line.split_ascii_whitespace().rev().map_while(hex);
    let (Some(pc @ 1..), Some(sp)) = (last_words.next(), last_words.next()) else {
        return Ok(None);
    };
    let bytes = whole_stack(pid, tid, sp, stack_size);
    let registers = Registers::new(pc, sp);
    Ok((read_line()? == line).then_some(UserStack { registers, bytes }))
}

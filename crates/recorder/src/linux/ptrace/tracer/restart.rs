//! Starts a program afresh, untraced, because the kernel has withheld its privileges.
//!
//! The memory of a program that may be run but not read is closed to us, so all is done with its
//! registers. Its first system call is held back, and those that find its path are made instead.

use super::machine::{Call, Machine};

/// In pieces that are each a valid address.
const LINK: [[u8; 8]; 3] = [*b"/proc\0\0\0", *b"/self\0\0\0", *b"/exe\0\0\0\0"];
const PIECE: u64 = 5;
const LONGEST_PATH: u64 = 4096;
/// The link and the path lie this far below the stack pointer, clear of the red zone.
const LINK_DEPTH: u64 = 256;
const PATH_DEPTH: u64 = LINK_DEPTH + LONGEST_PATH + 8;

pub(super) struct Restart {
    /// Where the kernel has put the lists of arguments and of variables.
    lists: [u64; 2],
    /// The thread as it entered its own first call.
    first: Option<(Machine, Call)>,
    /// The results of our calls so far.
    results: Vec<i64>,
}

impl Restart {
    /// For a thread that has not yet run an instruction of its program.
    pub fn new(tid: u32) -> Option<Self> {
        let words = std::fs::read(format!("/proc/{tid}/cmdline")).ok()?;
        let count = words.iter().filter(|&&byte| byte == 0).count() as u64;
        let machine = Machine::of(tid).filter(|machine| machine.call().is_some())?;
        let arguments = machine.registers().sp + 8;
        let lists = [arguments, arguments + 8 * (count + 1)];
        Some(Self { lists, first: None, results: Vec::new() })
    }

    /// At each stop in a system call. Says whether the thread should now be let go.
    pub fn advance(&mut self, tid: u32, machine: Machine, call: Call) -> bool {
        if !call.is_beginning() {
            // The first such stop is the end of the `exec` that started the program.
            let Some((first, _)) = self.first else { return false };
            self.results.push(call.result);
            first.repeat_call(tid);
            return call.result < 0;
        }
        let (first, own) = *self.first.get_or_insert((machine, call));
        let sp = first.registers().sp;
        let (link, path) = (sp.wrapping_sub(LINK_DEPTH), sp.wrapping_sub(PATH_DEPTH));
        let make = |number, [a, b, c, d]: [u64; 4]| {
            first.set_call(tid, &Call { number, arguments: [a, b, c, d, 0, 0], ..own });
        };
        match self.results[..] {
            [] | [_] | [_, _] => {
                let nth = self.results.len();
                first.store_by_call(tid, link + PIECE * nth as u64, u64::from_ne_bytes(LINK[nth]));
            }
            [_, _, _] => make(libc::SYS_readlinkat, [0, link, path, LONGEST_PATH]),
            [_, _, _, len] => first.store_by_call(tid, path + len as u64, 0),
            [_, _, _, _, _] => make(libc::SYS_faccessat, [0, path, libc::X_OK as u64, 0]),
            _ => {
                make(libc::SYS_execve, [path, self.lists[0], self.lists[1], 0]);
                return true;
            }
        }
        false
    }
}

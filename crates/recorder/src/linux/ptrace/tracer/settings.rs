//! Reads how a socket or a terminal has been told to wait.
//!
//! That takes a copy of its descriptor, which Docker refuses. The stopped thread is then made to read
//! the setting itself, and its call is looked at again once the answer is there.

use std::cell::Cell;
use std::os::fd::{AsRawFd, OwnedFd};

use flamewatch_profile::Time;

use super::descriptors::Descriptor;
use super::machine::{Call, Machine, read_words};
use crate::linux::MILLISECOND;

/// The kernel's `termios` is the largest value. The word behind it holds a socket option's length.
const VALUE_WORDS: usize = 5;
const ROOM: [u64; VALUE_WORDS + 1] = [0, 0, 0, 0, 0, 16];
/// The master of a pseudo-terminal. It reports its other end's settings, and does not follow them.
const TERMINAL_MASTER: libc::dev_t = libc::makedev(5, 2);
/// The kernel reads a terminal in pieces of this size, and waits only for the first.
const MOST_AWAITED: u8 = 64;

type Value = [u64; VALUE_WORDS];

/// What is known of the one descriptor that a call waits for.
#[derive(Default)]
pub(super) struct Settings {
    answers: Vec<(Setting, Option<Value>)>,
    /// The first setting that could not be read, with the descriptor's number.
    wanted: Cell<Option<(Setting, i32)>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Setting {
    SocketOption(i32),
    Terminal,
}

/// A setting that a thread is reading, and where it puts the value.
#[derive(Clone, Copy)]
pub(super) struct Question(Setting, u64);

/// How a terminal ends a read when it does not wait for whole lines.
pub(super) struct RawTerminal {
    pub least_bytes: u64,
    /// For the next byte.
    pub timeout: Option<Time>,
}

impl Settings {
    pub fn socket_timeout(&self, socket: Descriptor, is_sending: bool) -> Option<Time> {
        let option = if is_sending { libc::SO_SNDTIMEO } else { libc::SO_RCVTIMEO };
        let [seconds, microseconds, ..] = self.socket_option(socket, option)?.map(|it| it as Time);
        let timeout = seconds.checked_mul(1_000_000)?.checked_add(microseconds)?.checked_mul(1000);
        timeout.filter(|&timeout| timeout > 0)
    }

    pub fn passes_credentials(&self, socket: Descriptor) -> Option<bool> {
        Some(self.number(socket, libc::SO_PASSCRED)? != 0)
    }

    /// If so, each peek goes on where the last one ended.
    pub fn has_peek_offset(&self, socket: Descriptor) -> bool {
        self.number(socket, libc::SO_PEEK_OFF).is_some_and(|offset| offset >= 0)
    }

    /// How many bytes a read waits for, if that has been set.
    pub fn least_bytes(&self, descriptor: Descriptor) -> Option<u64> {
        match self.number(descriptor, libc::SO_RCVLOWAT) {
            Some(mark) => (mark > 1 && descriptor.is_stream_socket()).then_some(mark as u64),
            None => Some(self.raw_terminal(descriptor)?.least_bytes),
        }
    }

    pub fn raw_terminal(&self, terminal: Descriptor) -> Option<RawTerminal> {
        terminal.device().filter(|&device| device != TERMINAL_MASTER)?;
        let [_, flags, characters, ..] = self.read(terminal, Setting::Terminal)?;
        // The special characters follow the local flags and the line discipline's byte.
        let [least, tenths] = [libc::VMIN, libc::VTIME].map(|it| characters.to_ne_bytes()[1 + it]);
        ((flags >> 32) as u32 & libc::ICANON == 0).then(|| RawTerminal {
            least_bytes: least.min(MOST_AWAITED).into(),
            timeout: (tenths > 0).then(|| 100 * MILLISECOND * Time::from(tenths)),
        })
    }

    /// The call with which the thread reads a setting that was wanted and is not known.
    pub fn question(&self, tid: u32, machine: &Machine) -> Option<(Question, Call)> {
        let (setting, descriptor) = self.wanted.take()?;
        let room = machine.push(tid, 0, &ROOM)?;
        Some((Question(setting, room), setting.call(descriptor, room)))
    }

    pub fn take_answer(&mut self, tid: u32, Question(setting, room): Question, result: i64) {
        let words = read_words(tid, room, VALUE_WORDS as u64).filter(|_| result == 0);
        self.answers.push((setting, words.and_then(|words| words.try_into().ok())));
    }

    fn number(&self, socket: Descriptor, option: i32) -> Option<i32> {
        Some(self.socket_option(socket, option)?[0] as i32)
    }

    fn socket_option(&self, socket: Descriptor, option: i32) -> Option<Value> {
        socket.is_socket().then(|| self.read(socket, Setting::SocketOption(option)))?
    }

    fn read(&self, descriptor: Descriptor, setting: Setting) -> Option<Value> {
        if let Some(&(_, value)) = self.answers.iter().find(|(known, _)| *known == setting) {
            return value;
        }
        let copy = descriptor.copy();
        if copy.is_none() && self.wanted.get().is_none() && descriptor.is_blocking() {
            self.wanted.set(Some((setting, descriptor.number)));
        }
        setting.read_from(&copy?)
    }
}

impl Setting {
    /// `room` is the address of a copy of [`ROOM`].
    fn call(self, descriptor: i32, room: u64) -> Call {
        let (descriptor, length) = (descriptor as u64, room + 8 * VALUE_WORDS as u64);
        let (number, arguments) = match self {
            Self::SocketOption(option) => (
                libc::SYS_getsockopt,
                [descriptor, libc::SOL_SOCKET as u64, option as u64, room, length, 0],
            ),
            Self::Terminal => (libc::SYS_ioctl, [descriptor, libc::TCGETS as _, room, 0, 0, 0]),
        };
        Call { number, arguments, result: 0 }
    }

    #[allow(unsafe_code)]
    fn read_from(self, copy: &OwnedFd) -> Option<Value> {
        let mut room = ROOM;
        let call = self.call(copy.as_raw_fd(), room.as_mut_ptr().expose_provenance() as u64);
        let [a, b, c, d, e, _] = call.arguments;
        // SAFETY: both calls write only into `room`, which is large enough for them.
        let result = unsafe { libc::syscall(call.number, a, b, c, d, e) };
        room.first_chunk().copied().filter(|_| result == 0)
    }
}

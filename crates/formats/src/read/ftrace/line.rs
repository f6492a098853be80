//! An event's line: `task-tid (tgid) [cpu] flags time: event: details`.

use flamewatch_profile::Time;

use crate::input::time;

pub(super) struct Line<'a> {
    pub task: &'a str,
    pub tid: i64,
    pub tgid: Option<i64>,
    pub cpu: u16,
    pub time: Time,
    pub event: &'a str,
    pub details: &'a str,
}

impl<'a> Line<'a> {
    /// The task's name can hold anything, so each `[` near the start is tried as the CPU's.
    pub fn parse(line: &'a str) -> Option<Self> {
        memchr::memchr_iter(b'[', line.as_bytes()).take(16).find_map(|at| Self::around(line, at))
    }

    fn around(line: &'a str, bracket: usize) -> Option<Self> {
        let before = line[..bracket].trim_ascii();
        let (before, tgid) = match before.strip_suffix(')').and_then(|s| s.rsplit_once('(')) {
            Some((before, tgid)) => (before.trim_ascii_end(), tgid.trim_ascii().parse().ok()),
            None => (before, None),
        };
        let (task, tid) = split_task(before)?;
        let (cpu, rest) = line[bracket + 1..].split_once(']')?;
        let (flags_and_time, rest) = rest.split_once(':')?;
        let time = match flags_and_time.rsplit(' ').next()? {
            seconds if seconds.contains('.') => time::from_seconds(seconds)?,
            ticks => time::checked(ticks.parse::<i64>().ok()?)?,
        };
        let rest = rest.trim_ascii_start();
        let name_end = rest.find([':', ' ', '(']).unwrap_or(rest.len());
        let (event, details) = rest.split_at(name_end);
        let details = details.strip_prefix(':').unwrap_or(details).trim_ascii_start();
        Some(Self { task, tid, tgid, cpu: cpu.parse().ok()?, time, event, details })
    }

    /// The value of `key=value`, which ends where `next` begins: a name may hold spaces.
    pub fn field(&self, key: &str, next: &str) -> Option<&'a str> {
        let (_, rest) = self.details.split_once(key)?;
        Some(rest.split_once(next).map_or(rest, |(value, _)| value))
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.field(key, " ")?.parse().ok()
    }
}

/// `name-tid`.
pub(super) fn split_task(text: &str) -> Option<(&str, i64)> {
    let (name, tid) = text.trim_ascii().rsplit_once('-')?;
    Some((name, tid.parse().ok()?))
}

//! The line that starts a sample: `comm pid/tid [cpu] time: period event: rest`.
//!
//! Every field is optional, and `comm` can hold anything. So the line is read outward from the
//! timestamp or, where there is none, backward from the event.

use flamewatch_profile::Time;

use crate::input::time;

/// `perf record --off-cpu` writes its totals last, with times from here on that no clock reaches.
const NO_TIME: &str = "18446744069.";

#[derive(Debug, Default, PartialEq)]
pub(super) struct Header<'a> {
    pub comm: &'a str,
    pub pid: Option<i64>,
    pub tid: Option<i64>,
    pub time: Option<Time>,
    pub period: Option<i64>,
    pub event: &'a str,
    /// The sampled address and symbol, or a tracepoint's fields.
    pub rest: &'a str,
}

impl<'a> Header<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        if line.starts_with('\t') {
            return None;
        }
        Self::with_time(line).or_else(|| Self::without_time(line))
    }

    fn with_time(line: &'a str) -> Option<Self> {
        let (before, time, after) =
            memchr::memchr_iter(b':', line.as_bytes()).find_map(|colon| {
                let (before, word) = last_word(&line[..colon]);
                let after = &line[colon + 1..];
                let is_time = word.contains('.')
                    && word.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit())
                    && after.bytes().next().is_none_or(|byte| byte.is_ascii_whitespace());
                let time = is_time.then(|| time::from_seconds(word))?;
                (time.is_some() || word.starts_with(NO_TIME)).then_some((before, time, after))
            })?;
        let mut header = Self { time, rest: after.trim_ascii(), ..Self::task(before) };
        let (word, after) = first_word(header.rest);
        if let Some(period) = count(word) {
            // With no event between them, a period and an address look alike.
            let (next, symbol) = first_word(after);
            let is_address = is_hex(next) && !symbol.is_empty() && !symbol.starts_with('(');
            if next.is_empty() || next.ends_with(':') || is_address {
                (header.period, header.rest) = (Some(period), after);
            }
        }
        let (word, after) = first_word(header.rest);
        if let Some(event) = word.strip_suffix(':') {
            (header.event, header.rest) = (event, after);
        } else if word.starts_with("PERF_RECORD_") {
            (header.event, header.rest) = (word, after);
        }
        Some(header)
    }

    fn without_time(line: &'a str) -> Option<Self> {
        let ends = memchr::memchr_iter(b':', line.as_bytes()).rev();
        let mut ends = ends.filter(|&at| line[at + 1..].bytes().next().is_none_or(|b| b == b' '));
        // A few tries are enough, and keep a long line cheap.
        ends.by_ref().take(8).find_map(|colon| {
            let (before, event) = last_word(&line[..colon]);
            let (task, word) = last_word(before);
            let mut header = Self::task(before);
            if let (Some(period), shorter @ Self { tid: Some(_), .. }) =
                (count(word), Self::task(task))
            {
                header = Self { period: Some(period), ..shorter };
            }
            let rest = line[colon + 1..].trim_ascii();
            let is_event = event.starts_with(|c: char| c.is_ascii_alphabetic());
            (header.tid.is_some() && is_event && (rest.is_empty() || is_hex(first_word(rest).0)))
                .then_some(Self { event, rest, ..header })
        })
    }

    /// The sampled address, symbol and binary. A data address (`-F +addr`) or a tracepoint's fields
    /// may come first, and a branch's target last. perf pads each address to 16 columns.
    pub fn leaf(&self) -> &'a str {
        let text = self.rest.split_once(" =>").map_or(self.rest, |(source, _)| source);
        let (mut leaf, (mut word, mut rest)) = (text, first_word(text));
        let mut start = 0;
        while !rest.is_empty() {
            let (gap, from_here) = (text.len() - rest.len() - start - word.len(), rest);
            start = text.len() - rest.len();
            (word, rest) = first_word(rest);
            let has_symbol = !rest.is_empty() && !rest.starts_with('|');
            if gap + word.len() > 16 && is_hex(word) && has_symbol {
                leaf = from_here;
            }
        }
        leaf
    }

    /// With `--no-merge-callchains`, the user part of earlier samples' chains follows such a line.
    pub fn deferred_cookie(&self) -> Option<u64> {
        let cookie = self.rest.strip_prefix("DEFERRED CALLCHAIN [cookie: ")?.strip_suffix(']')?;
        u64::from_str_radix(cookie, 16).ok()
    }

    /// `comm pid/tid [cpu]`.
    pub fn task(text: &'a str) -> Self {
        // `-F +misc` adds letters, such as `U` for user space.
        let (before, word) = last_word(text.trim_ascii());
        let is_misc =
            (1..4).contains(&word.len()) && word.bytes().all(|b| b"KUHGgMESp".contains(&b));
        let follows_ids = before.ends_with(|c: char| c == ']' || c.is_ascii_digit());
        let text = if is_misc && follows_ids { before } else { text };
        let (before, word) = last_word(text.trim_ascii());
        let cpu = word.strip_prefix('[').and_then(|word| word.strip_suffix(']'));
        let text = if cpu.is_some_and(|cpu| cpu.parse::<i32>().is_ok()) { before } else { text };
        let (comm, word) = last_word(text.trim_ascii());
        let ids = match word.split_once('/') {
            Some((pid, tid)) => pid.parse().ok().map(Some).zip(tid.parse().ok()),
            None => word.parse().ok().map(|tid| (None, tid)),
        };
        match ids {
            Some((pid, tid)) => Self { comm, pid, tid: Some(tid), ..Self::default() },
            None => Self { comm: text.trim_ascii(), ..Self::default() },
        }
    }
}

fn count(word: &str) -> Option<i64> {
    word.parse().ok().filter(|&count| count >= 0)
}

pub(super) fn is_hex(word: &str) -> bool {
    (1..=16).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn first_word(text: &str) -> (&str, &str) {
    let end = text.bytes().position(|byte| byte.is_ascii_whitespace()).unwrap_or(text.len());
    (&text[..end], text[end..].trim_ascii_start())
}

/// Gives up on a word too long to be a field, so that a line of colons stays linear.
fn last_word(text: &str) -> (&str, &str) {
    match text.bytes().rev().take(256).position(|byte| byte.is_ascii_whitespace()) {
        Some(length) => (text[..text.len() - length].trim_ascii(), &text[text.len() - length..]),
        None if text.len() < 256 => ("", text),
        None => (text, ""),
    }
}

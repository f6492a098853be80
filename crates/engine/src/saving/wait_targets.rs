//! Tells the private values of the tag `waits-on` from those that name code or a kind of thing.

use std::net::SocketAddr;

use flamewatch_profile::{Profile, Tag};

/// What to call the tag's value in place of itself, if it holds a path or a socket's address.
pub(super) fn private_kind(profile: &Profile, tag: &Tag) -> Option<&'static str> {
    let value = Some(&profile[tag.value]).filter(|_| &profile[tag.key] == Tag::WAITS_ON)?;
    let address = value.strip_prefix("clients of ").unwrap_or(value);
    match address {
        // An abstract socket's name starts with `@`.
        _ if address.starts_with('@') || address.parse::<SocketAddr>().is_ok() => Some("address"),
        _ => value.contains('/').then_some("path"),
    }
}

/// Splits a value that ends in the name of a process or a thread, and says whether it is a process.
pub(super) fn split_task<'a>(profile: &'a Profile, tag: &Tag) -> Option<(&'a str, &'a str, bool)> {
    const THREAD: &str = "the thread ";
    let value = Some(&profile[tag.value]).filter(|_| &profile[tag.key] == Tag::WAITS_ON)?;
    let starts = ["a pipe from ", "a pipe to ", "a socket to ", "the child ", THREAD];
    starts.into_iter().find_map(|start| Some((start, value.strip_prefix(start)?, start != THREAD)))
}

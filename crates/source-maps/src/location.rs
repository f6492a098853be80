//! Scripts, maps and sources are named by paths and by URLs alike.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

/// The path of a `file:` URL, any other URL without its query, and a path as it is.
pub fn local_path(location: &str) -> Cow<'_, str> {
    if !location.contains("://") {
        return location.into();
    }
    let url = location.split(['?', '#']).next().unwrap_or(location);
    match url.strip_prefix("file://") {
        Some(path) => percent_decode_str(path).decode_utf8_lossy(),
        None => url.into(),
    }
}

/// Where `reference` leads from the file at `base`.
pub(crate) fn resolve(base: &str, reference: &str) -> String {
    if reference.contains("://") || reference.starts_with('/') {
        return local_path(reference).into();
    }
    let mut parts: Vec<&str> = base.split(['/', '\\']).collect();
    parts.pop();
    // A URL keeps its scheme and host, and an absolute path its root.
    let fixed = if base.contains("://") { 3 } else { usize::from(base.starts_with('/')) };
    for part in reference.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => parts.truncate(parts.len().saturating_sub(1).max(fixed)),
            part => parts.push(part),
        }
    }
    parts.join("/")
}

//! Tells whether an existing file is a profile, and so may be replaced by another.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flamewatch_formats::ExportFormat;
use flate2::read::MultiGzDecoder;

use super::format_of_file;

/// Only this much of a file is read, however large it is.
const HEAD_BYTES: u64 = 1 << 20;

/// How the exports start that do not open when cut short, or at all, and what they then hold.
const EXPORTS: [(&str, &str); 5] = [
    ("<!doctype html>", " – flamewatch</title>"),
    ("<?xml", "<!--Flame graph stack visualization."),
    (r#"{"threads":["#, r#""processType":"#),
    (r#"{"metadata":{"product":"#, r#""traceEvents":"#),
    (r#"{"$schema":"https://www.speedscope.app/"#, r#""profiles":"#),
];

/// `replacement` is the format that would be written there. In doubt, a file is no profile.
pub fn is_profile(path: &Path, replacement: &ExportFormat) -> io::Result<bool> {
    let (mut file, mut head) = (BufReader::new(File::open(path)?), Vec::new());
    if file.fill_buf()?.starts_with(b"\x1f\x8b") {
        // What comes before any damage is enough to go by.
        _ = MultiGzDecoder::new(file).take(HEAD_BYTES).read_to_end(&mut head);
    } else {
        file.take(HEAD_BYTES).read_to_end(&mut head)?;
    }
    let text = String::from_utf8_lossy(&head);
    let is_export =
        EXPORTS.iter().any(|(start, mark)| text.starts_with(start) && text.contains(mark));
    if is_export || head.starts_with(flamewatch_store::MAGIC) {
        return Ok(true);
    }
    Ok(!may_be_archive(&head)
        && flamewatch_formats::import(&head[..]).is_ok_and(|profile| {
            // A tool's lines may have been pasted into a document. These readers notice other lines.
            let is_clean = profile.warnings.iter().all(|warning| warning.kind != "skipped_lines");
            match profile.meta.format.as_str() {
                // Any text whose lines end in numbers reads as folded stacks.
                "folded" => {
                    let is_named_so = format_of_file(&path.to_string_lossy())
                        .is_some_and(|it| it.name == "folded");
                    replacement.name == "folded" && is_clean && (is_named_so || text.contains(';'))
                }
                "perf-script" | "ftrace" => is_clean,
                _ => {
                    text.contains(['\0', '\u{fffd}'])
                        || text
                            .trim_start_matches('\u{feff}')
                            .trim_start()
                            .starts_with(['{', '[', '<'])
                }
            }
        }))
}

/// A zip, a tar, or zstd around anything. An archive that holds a profile may hold more.
fn may_be_archive(head: &[u8]) -> bool {
    head.starts_with(b"PK")
        || head.starts_with(b"\x28\xb5\x2f\xfd")
        || head.get(257..262) == Some(b"ustar")
}

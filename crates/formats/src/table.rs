//! Every format that flamewatch recognises. Detection, help and error messages all read this table.

use std::io::Read;

use flamewatch_profile::Profile;

use crate::error::Result;
use crate::input::Text;
use crate::*;

/// A format that is recognised, and perhaps read.
#[derive(Debug)]
pub struct ImportFormat {
    /// For people. It fits "flamewatch reads …" or, if there is no reader, "this is …".
    pub label: &'static str,
    pub(crate) signature: Signature,
    pub(crate) reader: Reader,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Signature {
    /// Gets the first bytes. These are tried first.
    Bytes(fn(&[u8]) -> bool),
    /// Gets each key of the outermost object in turn, and the start of the text.
    Json(fn(&str, &str) -> bool),
    /// Gets the first whole lines of text that is not JSON.
    Lines(fn(&str) -> bool),
}

impl Signature {
    /// Stands for the key where the outermost value is an array.
    pub const ARRAY: &str = "[";
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Reader {
    Bytes(fn(&mut dyn Read) -> Result<Profile>),
    Text(fn(&mut Text) -> Result<Profile>),
    None { cure: &'static str },
}

const fn readable(label: &'static str, signature: Signature, reader: Reader) -> ImportFormat {
    ImportFormat { label, signature, reader }
}

const fn unreadable(label: &'static str, signature: Signature, cure: &'static str) -> ImportFormat {
    ImportFormat { label, signature, reader: Reader::None { cure } }
}

const UNPACK: &str = "Unpack it, and open the profile inside";
const TO_FOLDED: &str = "Convert it to folded stacks, and open those";

impl ImportFormat {
    /// The first match wins. Much looks like folded stacks, so they come last.
    pub const ALL: &[Self] = {
        use Signature::{Bytes, Json, Lines};
        &[
            readable(".flamewatch files", Bytes(native::recognise), Reader::Bytes(native::read)),
            unreadable(
                "a perf.data file",
                Bytes(|head| head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP")),
                "Run `perf script -i FILE > profile.txt`, and open that",
            ),
            unreadable(
                "a Java Flight Recorder file",
                Bytes(|head| head.starts_with(b"FLR\0")),
                "Run async-profiler's `jfrconv -o collapsed FILE profile.folded`, and open that",
            ),
            unreadable(
                "a simpleperf report",
                Bytes(|head| head.starts_with(b"SIMPLEPERF")),
                "Run simpleperf's `report_sample.py -i perf.data > profile.txt`, and open that",
            ),
            unreadable(
                "an ART method trace",
                Bytes(|head| head.starts_with(b"*version\n") || is_streaming_art(head)),
                "Open it in the Firefox Profiler, download the profile, and open that",
            ),
            unreadable(
                "a trace-cmd recording",
                Bytes(|head| head.starts_with(b"\x17\x08\x44tracing")),
                "Run `trace-cmd report -i FILE > trace.txt`, and open that",
            ),
            readable("Perfetto traces", Bytes(perfetto::recognise), Reader::Bytes(perfetto::read)),
            unreadable(
                "a pprof profile",
                Bytes(is_pprof),
                "Run `go tool pprof -raw FILE | stackcollapse-go.pl > profile.folded`, and open that",
            ),
            unreadable("a zip archive", Bytes(|head| head.starts_with(b"PK\x03\x04")), UNPACK),
            unreadable("a tar archive", Bytes(|head| head.get(257..262) == Some(b"ustar")), UNPACK),
            unreadable("an xz file", Bytes(|head| head.starts_with(b"\xfd7zXZ\0")), UNPACK),
            unreadable("a bzip2 file", Bytes(|head| head.get(4..10) == Some(b"1AY&SY")), UNPACK),
            unreadable("an LZ4 file", Bytes(|head| head.starts_with(b"\x04\x22\x4d\x18")), UNPACK),
            unreadable(
                "a program",
                Bytes(|head| head.starts_with(b"\x7fELF")),
                "To profile it, run `flamewatch record -- PROGRAM`",
            ),
            unreadable(
                "a speedscope file",
                Json(|key, _| matches!(key, "profiles" | "activeProfileIndex")),
                "Have the profiler write folded stacks or a Chrome trace instead (py-spy: `--format raw`)",
            ),
            unreadable(
                "a V8 heap profile",
                Json(|key, start| {
                    key == "snapshot"
                        || key == "head"
                            && ["selfSize", "callFrame"].iter().any(|word| start.contains(word))
                }),
                "Open it in the Memory panel of Chrome's DevTools",
            ),
            unreadable(
                "a DHAT profile",
                Json(|key, _| key == "dhatFileVersion"),
                "Open it in Valgrind's dh_view.html",
            ),
            unreadable(
                "a stackprof profile",
                Json(|key, _| matches!(key, "gc_samples" | "missed_samples")),
                "Run `stackprof --stackcollapse FILE > profile.folded`, and open that",
            ),
            unreadable(
                "a GHC profile",
                Json(|key, _| matches!(key, "rts_arguments" | "cost_centres")),
                "Profile with `+RTS -p`, run `inferno-collapse-ghcprof FILE > profile.folded`, and open that",
            ),
            unreadable(
                "a Safari timeline",
                Json(|key, _| key == "recording"),
                "Open it in Safari's Web Inspector",
            ),
            unreadable(
                "a callgrind profile",
                Lines(is_callgrind),
                "Open it in KCachegrind, or run `callgrind_annotate FILE`",
            ),
            unreadable(
                "a report of macOS `sample`",
                Lines(|head| head.starts_with("Analysis of sampling ")),
                "Run `inferno-collapse-sample FILE > profile.folded`, and open that",
            ),
            unreadable(
                "an xctrace export",
                Lines(|head| head.starts_with("<?xml") && head.contains("<trace-query-result")),
                "Run `inferno-collapse-xctrace FILE > profile.folded`, and open that",
            ),
            unreadable(
                "an SVG image",
                Lines(|head| head.starts_with('<') && head.contains("<svg ")),
                "Open the profile that it was drawn from",
            ),
            unreadable(
                "a deep copy from Instruments",
                Lines(|head| head.lines().take(3).any(|line| line.contains("\tSymbol Name"))),
                TO_FOLDED,
            ),
            unreadable(
                "bpftrace output",
                Lines(is_bpftrace),
                "Run `stackcollapse-bpftrace.pl FILE > profile.folded`, and open that",
            ),
            unreadable(
                "DTrace output",
                Lines(is_dtrace),
                "Run `inferno-collapse-dtrace FILE > profile.folded`, and open that",
            ),
            readable(
                "Chrome trace-event JSON",
                Json(chrome::recognise),
                Reader::Text(chrome::read),
            ),
            readable(
                "V8 .cpuprofile files",
                Json(v8::cpuprofile::recognise),
                Reader::Text(v8::cpuprofile::read),
            ),
            readable(
                "Firefox profiles (Gecko and processed, so samply's too)",
                Json(firefox::recognise),
                Reader::Text(firefox::read),
            ),
            readable(
                "systrace HTML",
                Lines(ftrace::html::recognise),
                Reader::Text(ftrace::html::read),
            ),
            readable(
                "ftrace and atrace text",
                Lines(ftrace::recognise),
                Reader::Text(ftrace::read),
            ),
            readable(
                "perf script text",
                Lines(perf_script::recognise),
                Reader::Text(perf_script::read),
            ),
            readable("folded stacks", Lines(folded::recognise), Reader::Text(folded::read)),
        ]
    };

    /// The formats that [`import`] reads.
    pub fn readable() -> impl Iterator<Item = &'static Self> {
        Self::ALL.iter().filter(|format| !matches!(format.reader, Reader::None { .. }))
    }
}

fn is_streaming_art(head: &[u8]) -> bool {
    head.starts_with(b"SLOW") && head.get(5) == Some(&0)
}

/// It has no magic number, but near its start lies a sample type: two small string indexes.
fn is_pprof(head: &[u8]) -> bool {
    head.windows(6).take(32).any(|field| matches!(field, [0x0a, 4, 0x08, _, 0x10, _]))
}

fn is_callgrind(head: &str) -> bool {
    let has = |prefix| head.lines().any(|line| line.starts_with(prefix));
    head.starts_with("# callgrind format") || has("events:") && has("fn=")
}

fn is_bpftrace(head: &str) -> bool {
    let mut lines = head.lines();
    lines.clone().any(|line| line.starts_with('@') && line.contains('['))
        && lines.any(|line| line.contains("]: "))
}

/// Indented frames such as ``libc.so.1`read+0x15``, then a count alone.
fn is_dtrace(head: &str) -> bool {
    let mut pairs = head.lines().zip(head.lines().skip(1));
    pairs.any(|(frame, count)| {
        frame.starts_with(' ') && frame.contains('`') && count.trim().parse::<u64>().is_ok()
    })
}

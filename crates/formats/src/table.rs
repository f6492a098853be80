//! Every format that flamewatch recognises. Detection, help and error messages all read this table.

use std::io::Read;

use flamewatch_profile::Profile;
use memchr::memmem;

use crate::error::Result;
use crate::input::{Budget, Content, Fields, Text};
use crate::read::*;
use crate::{CodeSource, archive};

/// A format that is recognised, and perhaps read.
#[derive(Debug)]
pub struct ImportFormat {
    /// For people. It fits "flamewatch reads …" or, if there is no reader, "this is …".
    pub label: &'static str,
    /// Lists for people start with these.
    is_common: bool,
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
    /// For a format with compression of its own.
    Packed(fn(&mut dyn Read, &Budget) -> Result<Profile>),
    Text(fn(&mut Text) -> Result<Profile>),
    /// For a format that needs the binaries that were recorded.
    WithCode(fn(Content, &dyn CodeSource) -> Result<Profile>),
    Archive(archive::Open),
    None {
        cure: &'static str,
    },
}

const fn readable(label: &'static str, signature: Signature, reader: Reader) -> ImportFormat {
    ImportFormat { label, is_common: false, signature, reader }
}

const fn common(label: &'static str, signature: Signature, reader: Reader) -> ImportFormat {
    ImportFormat { is_common: true, ..readable(label, signature, reader) }
}

const fn unreadable(label: &'static str, signature: Signature, cure: &'static str) -> ImportFormat {
    ImportFormat { label, is_common: false, signature, reader: Reader::None { cure } }
}

const UNPACK: &str = "Unpack it, and open the profile inside";
const OTLP: &str = "an OpenTelemetry profile";
const FROM_OTLP: &str = "Have the profiler write pprof instead. Or send the file to a server that \
    takes OTLP profiles, such as Pyroscope, and open that server's pprof export";
pub(crate) const FROM_INSTRUMENTS: &str = "In Instruments, select the call tree's root, choose \
    Edit > Deep Copy and paste into a file. Or run `xctrace export --input FILE.trace --xpath \
    '//table[@schema=\"time-profile\"]' > profile.xml`, and open that";

impl ImportFormat {
    /// The first match wins. Much looks like folded stacks, so they come last.
    pub const ALL: &[Self] = {
        use Signature::{Bytes, Json, Lines};
        &[
            readable(
                ".flamewatch files",
                Bytes(flamewatch::recognise),
                Reader::Packed(flamewatch::read),
            ),
            // A tar starts with a file's name, which can look like anything.
            readable(
                "tar archives",
                Bytes(archive::tar::recognise),
                Reader::Archive(archive::tar::open),
            ),
            readable(
                "zip archives",
                Bytes(archive::zip::recognise),
                Reader::Archive(archive::zip::open),
            ),
            common("perf.data", Bytes(perf_data::recognise), Reader::WithCode(perf_data::read)),
            readable(
                "gprofng experiments",
                Bytes(gprofng::recognise_log),
                Reader::Bytes(gprofng::refuse_log),
            ),
            unreadable(
                "a perf.data file from a big-endian machine",
                Bytes(|head| head.starts_with(b"2ELIFREP")),
                "Run `perf script -i FILE > profile.txt`, and open that",
            ),
            common("Java Flight Recorder files", Bytes(jfr::recognise), Reader::Bytes(jfr::read)),
            readable(
                "simpleperf reports",
                Bytes(simpleperf::recognise),
                Reader::Bytes(simpleperf::read),
            ),
            readable("ART method traces", Bytes(art::recognise), Reader::Bytes(art::read)),
            unreadable(
                "an ART method trace of version 4 or later",
                Bytes(|head| head.starts_with(b"SLOW") && head.get(5) == Some(&0)),
                "Open it in Android Studio, or record with simpleperf and open that",
            ),
            unreadable(
                "a stackprof dump in Ruby's Marshal format",
                Bytes(|head| {
                    head.starts_with(b"\x04\x08{") && memmem::find(head, b"gc_samples").is_some()
                }),
                "Run `stackprof --json FILE > profile.json`, and open that",
            ),
            unreadable(
                "a GHC eventlog",
                Bytes(|head| head.starts_with(b"hdrbhetb")),
                "Run `hs-speedscope FILE`, and open the JSON that it writes",
            ),
            unreadable(
                "an Apple property list, as in an Instruments .trace",
                Bytes(|head| head.starts_with(b"bplist00")),
                FROM_INSTRUMENTS,
            ),
            unreadable(
                "a .NET trace",
                Bytes(|head| head.starts_with(b"Nettrace")),
                "Run `dotnet-trace convert --format speedscope FILE`, and open its output",
            ),
            unreadable(
                "gprof's gmon.out",
                Bytes(|head| head.starts_with(b"gmon\x01\0")),
                "It has no stacks. Run `flamewatch record -- PROGRAM` instead",
            ),
            unreadable(
                "a trace-cmd recording",
                Bytes(|head| head.starts_with(b"\x17\x08\x44tracing")),
                "Run `trace-cmd report -i FILE > trace.txt`, and open that",
            ),
            unreadable(
                "a Go execution trace",
                Bytes(|head| head.starts_with(b"go 1.") && head.get(7..14) == Some(b" trace\0")),
                "Run `go tool trace -pprof=sched FILE > profile.pb`, and open that",
            ),
            unreadable(
                "a gperftools CPU profile",
                Bytes(|head| Fields(head).each_u64().take(3).eq([0, 3, 0])),
                "Run `go tool pprof -proto PROGRAM FILE > profile.pb.gz`, and open that",
            ),
            readable(
                "Python's cProfile dumps",
                Bytes(cprofile::recognise),
                Reader::Bytes(cprofile::read),
            ),
            unreadable(
                "a Firefox profile in the binary JSLB container",
                Bytes(|head| head.starts_with(b"\xdc\xdfJSLB")),
                "Save it as JSON with the tool that wrote it, and open that",
            ),
            // Its first field has the number of a Perfetto packet's.
            unreadable(OTLP, Bytes(foreign::is_otlp), FROM_OTLP),
            common("Perfetto traces", Bytes(perfetto::recognise), Reader::Packed(perfetto::read)),
            common("pprof profiles", Bytes(pprof::recognise), Reader::Bytes(pprof::read)),
            unreadable("an xz file", Bytes(|head| head.starts_with(b"\xfd7zXZ\0")), UNPACK),
            unreadable("a bzip2 file", Bytes(|head| head.get(4..10) == Some(b"1AY&SY")), UNPACK),
            unreadable("a 7z archive", Bytes(|head| head.starts_with(b"7z\xbc\xaf")), UNPACK),
            unreadable("an LZ4 file", Bytes(|head| head.starts_with(b"\x04\x22\x4d\x18")), UNPACK),
            unreadable(
                "a program",
                Bytes(|head| head.starts_with(b"\x7fELF")),
                "To profile it, run `flamewatch record -- PROGRAM`",
            ),
            unreadable(OTLP, Json(foreign::is_otlp_json), FROM_OTLP),
            common("speedscope JSON", Json(speedscope::recognise), Reader::Text(speedscope::read)),
            unreadable(
                "a V8 heap snapshot",
                Json(|key, _| matches!(key, "snapshot" | "trace_tree" | "trace_function_infos")),
                "It holds objects, not stacks. Record with `node --heap-prof`, or with Allocation sampling \
                 in Chrome's DevTools",
            ),
            readable(
                "V8 heap profiles",
                Json(heapprofile::recognise),
                Reader::Text(heapprofile::read),
            ),
            readable("DHAT profiles", Json(dhat::recognise), Reader::Text(dhat::read)),
            readable("stackprof JSON", Json(stackprof::recognise), Reader::Text(stackprof::read)),
            readable("GHC JSON", Json(ghc::recognise), Reader::Text(ghc::read)),
            readable("Safari timelines", Json(safari::recognise), Reader::Text(safari::read)),
            unreadable(
                "bpftrace's JSON",
                Json(|key, start| key == "type" && start.contains("\"attached_probes\"")),
                "Run bpftrace without `-f json`, and open what it prints",
            ),
            unreadable(
                "GHC's text profile",
                Lines(|head| {
                    head.lines()
                        .take(3)
                        .any(|line| line.contains("Time and Allocation Profiling Report"))
                }),
                "Profile with `+RTS -pj`, or run `inferno-collapse-ghcprof FILE > \
                 profile.folded` and open that",
            ),
            unreadable(
                "GHC's heap profile",
                Lines(|head| head.starts_with("JOB \"") && head.contains("\nSAMPLE_UNIT")),
                "It has no stacks. For allocations by stack, profile with `+RTS -pj`",
            ),
            unreadable(
                "Massif's output",
                Lines(|head| head.starts_with("desc: ") && head.contains("\ntime_unit: ")),
                "Record with `valgrind --tool=dhat`, and open that",
            ),
            unreadable(
                "V8's tick log",
                Lines(|head| head.starts_with("v8-version,")),
                "Record with `node --cpu-prof`, and open that",
            ),
            unreadable(
                "a pprof profile in the older text form",
                Lines(foreign::is_pprof_text),
                "Run `go tool pprof -proto PROGRAM FILE > profile.pb.gz`, and open that. From Go, \
                 you can also fetch it again without `?debug=1`",
            ),
            unreadable(
                "a heap profile of jemalloc",
                Lines(|head| head.starts_with("heap_v2/")),
                "Run `jeprof --collapsed PROGRAM FILE > profile.folded`, and open that",
            ),
            unreadable(
                "a report of Intel VTune",
                Lines(foreign::is_vtune),
                "Run `vtune -report top-down -call-stack-mode all -column='CPU Time:Self,Module' \
                 -filter 'Function Stack' -format csv -csv-delimiter comma -report-output top.csv \
                 -r RESULT` and `inferno-collapse-vtune top.csv > profile.folded`, and open that",
            ),
            unreadable(
                "a report of Visual Studio's profiler",
                Lines(foreign::is_visual_studio),
                "Export the Call Tree of an instrumented run as CSV, run `inferno-collapse-vsprof \
                 FILE > profile.folded`, and open that. PerfView can save a sampled .diagsession \
                 as speedscope JSON",
            ),
            unreadable(
                "the table that Python's cProfile prints",
                Lines(foreign::is_pstats_text),
                "It has no callers. Run `python3 -m cProfile -o profile.prof SCRIPT`, and open that",
            ),
            unreadable(
                "heaptrack's raw data",
                Lines(heaptrack::is_raw),
                "Where it was recorded, pass it through `heaptrack_interpret` as `heaptrack --raw` \
                 said, and open that",
            ),
            readable("heaptrack files", Lines(heaptrack::recognise), Reader::Text(heaptrack::read)),
            common(
                "callgrind profiles",
                Lines(callgrind::recognise),
                Reader::Text(callgrind::read),
            ),
            readable(
                "macOS sample reports",
                Lines(macos_sample::recognise),
                Reader::Text(macos_sample::read),
            ),
            readable("xctrace XML", Lines(xctrace::recognise), Reader::Text(xctrace::read)),
            unreadable(
                "the table of contents of an Instruments .trace",
                Lines(|head| head.starts_with('<') && head.contains("<trace-toc")),
                FROM_INSTRUMENTS,
            ),
            unreadable(
                "a page that flamewatch wrote",
                Lines(|head| head.starts_with('<') && head.contains("flamewatch</title>")),
                "Open it in a browser",
            ),
            unreadable(
                "an SVG image",
                Lines(|head| {
                    head.starts_with('<') && head.contains("<svg ") && !head.contains("<html")
                }),
                "Open the profile that it was drawn from",
            ),
            readable(
                "Instruments deep copies",
                Lines(instruments::recognise),
                Reader::Text(instruments::read),
            ),
            readable("bcc stacks", Lines(bcc::recognise), Reader::Text(bcc::read)),
            readable("bpftrace maps", Lines(bpftrace::recognise), Reader::Text(bpftrace::read)),
            readable("DTrace stacks", Lines(dtrace::recognise), Reader::Text(dtrace::read)),
            common("Chrome trace-event JSON", Json(chrome::recognise), Reader::Text(chrome::read)),
            common(
                "V8 .cpuprofile files",
                Json(cpuprofile::recognise),
                Reader::Text(cpuprofile::read),
            ),
            common(
                "Firefox and samply profiles",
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
            common(
                "perf script text",
                Lines(perf_script::recognise),
                Reader::Text(perf_script::read),
            ),
            common("folded stacks", Lines(folded::recognise), Reader::Text(folded::read)),
        ]
    };

    /// The formats that [`import`] reads, the common ones first.
    pub fn readable() -> impl Iterator<Item = &'static Self> {
        let common = Self::ALL.iter().filter(|format| format.is_common);
        let others = Self::ALL.iter().filter(|format| !format.is_common);
        common.chain(others).filter(|format| !matches!(format.reader, Reader::None { .. }))
    }
}

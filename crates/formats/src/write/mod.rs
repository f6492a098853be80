//! Every format that flamewatch writes.

mod chrome;
mod firefox;
mod folded;
mod frame_tree;
mod losses;
mod name_tree;
mod pprof;
mod size;
mod speedscope;
mod svg;
mod timeline;

use std::io::{self, BufWriter, Write};

use flamewatch_profile::Profile;

use Content::*;
pub use losses::Content;

/// A format that [`export`] writes.
#[derive(Debug)]
pub struct ExportFormat {
    /// As in `--to NAME`.
    pub name: &'static str,
    /// Each with its leading dot. The first is the usual one.
    pub extensions: &'static [&'static str],
    pub media_type: &'static str,
    pub label: &'static str,
    /// What it has no place for. [`Self::losses`] says which of these a profile has.
    pub leaves_out: &'static [Content],
    pub write: fn(&Profile, &ExportOptions, &mut dyn Write) -> io::Result<()>,
}

#[derive(Clone, Debug, Default)]
pub struct ExportOptions {
    /// Folded stacks and SVG start each stack with its thread's name.
    pub by_thread: bool,
    /// The heading of an SVG. If empty, what was profiled.
    pub title: String,
    /// Compresses the output. Set it where the file's name ends in `.gz`. pprof always is.
    pub gzip: bool,
}

impl ExportFormat {
    pub const ALL: &[Self] = &[
        Self {
            name: "flamewatch",
            extensions: &[".flamewatch"],
            media_type: "application/octet-stream",
            label: "flamewatch profile",
            leaves_out: &[],
            write: |profile, _, out| flamewatch_store::write(profile, out),
        },
        Self {
            name: "firefox",
            extensions: &[".json"],
            media_type: "application/json",
            label: "Firefox Profiler",
            leaves_out: &[OtherMetrics, Tags, States, Flows],
            write: firefox::write,
        },
        Self {
            name: "chrome",
            extensions: &[".trace.json", ".chrome.json"],
            media_type: "application/json",
            label: "Chrome trace",
            leaves_out: &[OtherMetrics, Tags, Lines, Addresses],
            write: chrome::write,
        },
        Self {
            name: "speedscope",
            extensions: &[".speedscope.json"],
            media_type: "application/json",
            label: "speedscope",
            leaves_out: &[
                Gaps,
                OtherMetrics,
                Tags,
                Categories,
                Lines,
                Addresses,
                Markers,
                Counters,
                States,
                Flows,
            ],
            write: speedscope::write,
        },
        Self {
            name: "pprof",
            extensions: &[".pb.gz", ".pprof", ".pb"],
            media_type: "application/gzip",
            label: "pprof",
            leaves_out: &[Time, Categories, Slices, Markers, Counters, States, Flows],
            write: pprof::write,
        },
        Self {
            name: "folded",
            extensions: &[".folded", ".collapsed"],
            media_type: "text/plain; charset=utf-8",
            label: "Folded stacks",
            leaves_out: &[
                Time,
                Threads,
                OtherMetrics,
                Tags,
                Categories,
                Libraries,
                Files,
                Slices,
                Markers,
                Counters,
                States,
                Flows,
            ],
            write: folded::write,
        },
        Self {
            name: "svg",
            extensions: &[".svg"],
            media_type: "image/svg+xml",
            label: "SVG flame graph",
            leaves_out: &[
                Time,
                Threads,
                OtherMetrics,
                Tags,
                Libraries,
                Files,
                Slices,
                Markers,
                Counters,
                States,
                Flows,
            ],
            write: svg::write,
        },
    ];

    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|format| format.name == name)
    }

    /// By the longest extension that fits, in any letter case. Any may be followed by `.gz`.
    pub fn for_file(file_name: &str) -> Option<&'static Self> {
        let name = file_name.to_ascii_lowercase();
        let unzipped = name.strip_suffix(".gz").unwrap_or(&name);
        let all = Self::ALL.iter().flat_map(|f| f.extensions.iter().map(move |end| (f, end)));
        all.filter(|(_, end)| name.ends_with(*end) || unzipped.ends_with(*end))
            .max_by_key(|(_, end)| end.len())
            .map(|(format, _)| format)
    }
}

/// Writes all of `profile`, weighed by its default metric, and flushes `out`.
pub fn export(
    profile: &Profile,
    format: &ExportFormat,
    options: &ExportOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    // Only our own format knows that a free belongs to an allocation.
    let fixed = (format.name != "flamewatch")
        .then(|| profile.with_memory_fixed(&profile.listed_threads(), None));
    let profile = fixed.as_deref().unwrap_or(profile);
    let write = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(64 << 10, out);
        (format.write)(profile, options, &mut out)?;
        out.flush()
    };
    if !options.gzip && !format.extensions[0].ends_with(".gz") {
        return write(out);
    }
    let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
    write(&mut encoder)?;
    encoder.finish()?.flush()
}

fn nothing_to_write() -> io::Error {
    let message = "no stack has any weight, so the file would be empty. Choose another metric, range \
                   or format";
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

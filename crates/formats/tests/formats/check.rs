//! Snapshots an import, and repeats it on the same file as other tools would have saved it.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::{Read, Write};

use expect_test::Expect;
use flamewatch_formats::import;
use flamewatch_profile::{FrameId, FunctionKind, Lane, Profile, StackId, ThreadId};

pub fn check(text: &str, expect: Expect) {
    let expected = check_bytes(text.as_bytes(), expect);
    let marked = format!("\u{feff}{text}");
    let variants = [
        ("CRLF", text.replace('\n', "\r\n").into_bytes()),
        ("CR", text.replace('\n', "\r").into_bytes()),
        ("trailing spaces", text.replace('\n', "  \n").into_bytes()),
        ("UTF-16LE", marked.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("UTF-16BE", marked.encode_utf16().flat_map(u16::to_be_bytes).collect()),
        ("BOM", marked.into_bytes()),
    ];
    for (name, bytes) in variants {
        assert_eq!(outcome(&bytes[..]), expected, "{name}");
    }
    if let Ok(json) =
        serde_json::from_str::<BTreeMap<String, Box<serde_json::value::RawValue>>>(text)
    {
        let members: Vec<String> = json.iter().map(|(k, v)| format!("{k:?}:{v}")).collect();
        for members in [members.clone(), members.into_iter().rev().collect()] {
            let reordered = format!("{{{}}}", members.join(","));
            assert_eq!(outcome(reordered.as_bytes()), expected, "{reordered}");
        }
    }
}

pub fn check_bytes(bytes: &[u8], expect: Expect) -> String {
    keep_as_seed(bytes);
    let expected = outcome(bytes);
    expect.assert_eq(&expected);
    let (first, second) = bytes.split_at(bytes.len() / 2);
    let variants = [
        ("gzip", gzip(bytes)),
        ("two gzip members", [gzip(first), gzip(second)].concat()),
        ("zstd", zstd::encode_all(bytes, 1).unwrap()),
    ];
    for (name, bytes) in variants {
        assert_eq!(outcome(&bytes[..]), expected, "{name}");
    }
    expected
}

/// A file that ends after any of these numbers of bytes says that it is cut off.
pub fn check_cuts(bytes: &[u8], lengths: impl IntoIterator<Item = usize>) {
    for length in lengths {
        let said = outcome(&bytes[..length]);
        let is_said = said.contains("warning cut_off") || said.starts_with("the file is cut off");
        assert!(is_said, "after {length} bytes: {said}");
    }
}

/// `e2e/fuzz/run` starts the fuzzer from the files of these tests.
pub fn keep_as_seed(bytes: &[u8]) {
    if let Some(folder) = std::env::var_os("FUZZ_SEEDS") {
        let name = format!("{:x}", twox_hash::XxHash3_128::oneshot(bytes));
        std::fs::write(std::path::Path::new(&folder).join(name), bytes).unwrap();
    }
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn outcome(input: impl Read + Send) -> String {
    import(input).map_or_else(|error| format!("{error}\n"), |profile| describe(&profile))
}

/// Times are in microseconds from the start.
pub fn describe(profile: &Profile) -> String {
    let meta = &profile.meta;
    let metrics = profile.metrics.iter().map(|metric| format!("{} ({})", metric.name, metric.unit));
    let mut out = format!("{}: {}\n", meta.format, metrics.collect::<Vec<_>>().join(", "));
    writeln!(
        out,
        "by {}, from {:?}",
        profile[meta.default_metric].name,
        meta.timed.then_some(meta.origin)
    )
    .unwrap();
    for (key, value) in meta.facts.iter().chain([&("Product".into(), meta.product.clone())]) {
        if !value.is_empty() {
            writeln!(out, "{key}: {value}").unwrap();
        }
    }
    out += &timeline(profile);
    for warning in &profile.warnings {
        let line = warning.message.split_once("The first is").map_or("", |(_, place)| place);
        writeln!(out, "warning {} {}{line}", warning.kind, warning.count).unwrap();
    }
    out
}

pub fn timeline(profile: &Profile) -> String {
    let at = |time: i64| (time - profile.meta.origin) as f64 / 1e3;
    let mut lines = Vec::new();
    for id in profile.listed_threads() {
        let (thread, process) = (&profile[id], &profile[profile[id].process]);
        let per_cpu = if thread.per_cpu { " per CPU" } else { "" };
        let ids = [process.pid, thread.tid].map(|id| id.map_or("-".into(), |id| id.to_string()));
        lines.push(format!(
            "thread {} {:?} in {:?}{per_cpu}",
            ids.join("/"),
            thread.name,
            process.name
        ));
        for row in 0..thread.samples.len() {
            let weights: Vec<_> =
                thread.samples.weights_of(row).map(|(m, w)| profile[m].value(w)).collect();
            let (time, stack) =
                (at(thread.samples.times().at(row)), thread.samples.stacks().at(row));
            lines.push(format!("  {time} {weights:?} {}", path(profile, stack, frame)));
        }
        for lane in Lane::ALL {
            for slice in thread.slices(lane) {
                let (start, end, open) =
                    (at(slice.start), at(slice.end), if slice.unfinished { "+" } else { "" });
                let name = path(profile, slice.stack, label);
                lines.push(format!(
                    "  {lane:?} {start}..{end}{open} {name} {}",
                    &profile[slice.args]
                ));
            }
        }
        for mark in thread.markers.iter() {
            lines.push(format!(
                "  Marker {} {} {}",
                at(mark.time),
                label(profile, mark.frame),
                &profile[mark.args]
            ));
        }
        lines.extend(
            thread.states.iter().map(|s| format!("  {:?} {}..{}", s.state, at(s.start), at(s.end))),
        );
    }
    for counter in &profile.counters {
        let points: Vec<_> = counter.points.iter().map(|p| (at(p.time), p.value)).collect();
        lines.push(format!("counter {:?} {:?} {points:?}", counter.name, counter.unit));
    }
    for flow in profile.flows.iter() {
        let [from, to] = [flow.from, flow.to]
            .map(|e| format!("{} at {}", profile[e.thread].label(), at(e.time)));
        lines.push(format!("flow {} from {from} to {to}", &profile[flow.name]));
    }
    lines.extend(profile.paused.iter().map(|r| format!("paused {}..{}", at(r.start), at(r.end))));
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// The default metric's weights, by the names on each stack.
pub fn weights_by_stack(profile: &Profile) -> BTreeMap<Vec<&str>, f64> {
    let (metric, threads): (_, Vec<ThreadId>) =
        (profile.meta.default_metric, profile.listed_threads());
    let mut sums: BTreeMap<Vec<&str>, i64> = BTreeMap::new();
    for (stack, weight) in profile.stack_weights(metric, &threads, None).into_iter().enumerate() {
        let names = profile.frames_of(StackId::new(stack)).map(|frame| profile.frame_name(frame));
        *sums.entry(names.collect()).or_default() += weight;
    }
    sums.into_iter()
        .filter(|sum| sum.1 != 0)
        .map(|(names, w)| (names, profile[metric].value(w)))
        .collect()
}

fn path(profile: &Profile, stack: StackId, name: fn(&Profile, FrameId) -> String) -> String {
    let mut names: Vec<String> = profile.frames_of(stack).map(|id| name(profile, id)).collect();
    names.reverse();
    names.join(" > ")
}

fn label(profile: &Profile, id: FrameId) -> String {
    let categories = &profile.categories;
    let category = profile[id]
        .category
        .map(|pair| format!(" #{}", categories.label(categories.category(pair))));
    format!("{}{}", profile.frame_name(id), category.unwrap_or_default())
}

fn frame(profile: &Profile, id: FrameId) -> String {
    let (frame, function) = (profile[id], profile[profile[id].function]);
    let details = [
        function.library.map(|library| profile[library].name.clone()),
        Some(&profile[function.file]).filter(|f| !f.is_empty()).map(|f| match function.column {
            0 => format!("{f}:{}", function.line),
            column => format!("{f}:{}:{column}", function.line),
        }),
        (frame.line > 0).then(|| format!("line {}", frame.line)),
        (function.kind != FunctionKind::Native).then(|| format!("{:?}", function.kind)),
        function.unnamed.then(|| "unnamed".into()),
        (frame.inline_depth > 0).then(|| "inlined".into()),
    ];
    let details: Vec<String> = details.into_iter().flatten().collect();
    let details =
        if details.is_empty() { String::new() } else { format!(" {{{}}}", details.join(", ")) };
    label(profile, id) + &details
}

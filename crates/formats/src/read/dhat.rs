//! DHAT's JSON, from Valgrind and from the `dhat` crate: totals for each allocating stack.

use flamewatch_profile::{Builder, Frame, FrameId, Library, Metric, Profile};
use serde::Deserialize;

use crate::build::names::{self, UNKNOWN};
use crate::build::totals::{OBJECTS, Totals};
use crate::error::Result;
use crate::input::{Json, Text};

pub(crate) fn recognise(key: &str, _: &str) -> bool {
    matches!(key, "dhatFileVersion" | "ftbl" | "pps" | "bklt")
}

/// A "program point". Which members it has depends on the mode.
#[derive(Deserialize)]
struct Point {
    tb: Option<u64>,
    tbk: Option<u64>,
    gb: Option<u64>,
    gbk: Option<u64>,
    eb: Option<u64>,
    ebk: Option<u64>,
    rb: Option<u64>,
    wb: Option<u64>,
    /// Rows of the frame table, leaf first.
    fs: Vec<usize>,
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut totals = Totals::new("dhat");
    let (mut points, mut frames) = (Vec::<Point>::new(), Vec::new());
    // Copy mode and ad hoc mode count other things than heap blocks.
    let (mut size, mut count) = (Metric::BYTES.to_owned(), OBJECTS.to_owned());
    let builder = &mut totals.builder;
    let reading = Json(text).object(|json, key| match key {
        "pps" => json.array(|json| json.value().map(|point| points.push(point))),
        "ftbl" => {
            json.array(|json| json.value().map(|line: String| frames.push(frame(builder, &line))))
        }
        "cmd" => json.value().map(|command| builder.meta().product = command),
        "bsu" => json.value().map(|unit| size = unit),
        "bksu" => json.value().map(|unit| count = unit),
        "mode" => json.value().map(|mode: String| {
            if mode == "copy" {
                count = "copies".into();
            }
        }),
        _ => json.skip(),
    });
    let reading = reading.and_then(|()| Json(text).end(builder));
    if frames.is_empty() {
        points.clear();
    }

    let mut weights = Vec::new();
    for point in points {
        let builder = &mut totals.builder;
        let columns = [
            (&*size, &*size, point.tb),
            (&count, &count, point.tbk),
            ("peak_bytes", Metric::BYTES, point.gb),
            ("peak_objects", OBJECTS, point.gbk),
            ("end_bytes", Metric::BYTES, point.eb),
            ("end_objects", OBJECTS, point.ebk),
            ("read_bytes", Metric::BYTES, point.rb),
            ("written_bytes", Metric::BYTES, point.wb),
        ];
        weights.clear();
        weights.extend(columns.into_iter().filter_map(|(name, unit, value)| {
            let weight = i64::try_from(value?).unwrap_or(i64::MAX);
            Some((builder.metric(name, unit), weight))
        }));
        let path = point.fs.iter().rev().map(|&row| frames.get(row).copied());
        let path: Vec<_> =
            path.map(|f| f.unwrap_or_else(|| names::missing_frame(builder))).collect();
        let stack = builder.stack_of(path);
        totals.add(stack, &weights);
    }
    totals.finish(reading, "this DHAT profile has no allocations")
}

/// From `0x4A2: name (file.c:12)`, which may have a column too, or `0x4A2: ??? (in /lib/x.so)`.
fn frame(builder: &mut Builder, text: &str) -> FrameId {
    let parts = text.split_once(": ").filter(|parts| names::hex_address(parts.0).is_some());
    let (address, rest) = parts.unwrap_or((UNKNOWN, text));
    let located = rest.strip_suffix(')').and_then(|rest| rest.rsplit_once(" ("));
    let (name, place) = located.unwrap_or((rest, ""));
    let library = place.strip_prefix("in ").map(|path| builder.library(Library::at(path)));
    let (file, line, _) = names::split_position(if library.is_some() { "" } else { place });
    let name = if name == "???" { address } else { name };
    let mut function = names::native_function(builder, name, library);
    function.file = builder.string(if file == "???" { "" } else { file });
    let function = builder.function(function);
    builder.frame(Frame { line, ..Frame::of(function) })
}

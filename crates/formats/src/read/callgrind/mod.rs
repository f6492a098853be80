//! callgrind's text, as valgrind, cachegrind and Xdebug write it. It holds each function's own costs
//! and the costs of its calls, but no stacks, so the tree is estimated.

mod lines;

use flamewatch_profile::{Metric, Profile};

use self::lines::Reader;
use crate::build::call_graph::estimate;
use crate::build::totals::Totals;
use crate::error::{ImportError, Result};
use crate::input::Text;
use crate::limits;

pub(crate) fn recognise(head: &str) -> bool {
    let has = |prefix| head.lines().any(|line| line.starts_with(prefix));
    head.starts_with("# callgrind format") || has("events:") && has("fn=")
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let (mut totals, mut reader) = (Totals::new("callgrind"), Reader::default());
    let builder = &mut totals.builder;
    let mut ends_in_number = true;
    while let Some(line) = text.line()? {
        ends_in_number = line.ends_with(|c: char| c.is_ascii_digit()) && !line.contains('=');
        let is_understood = reader.read(builder, line.trim_ascii_start()).is_some();
        limits::METRICS.check(reader.events.len())?;
        builder.warn("skipped_lines", (!is_understood).into(), || {
            let line = text.line_number();
            format!("Lines that make no sense were left out. The first is line {line}.")
        });
    }
    let (graph, events) = (&mut reader.graph, &reader.events);
    // Each profiler sums up after its costs. cachegrind gives its command, but not its own name.
    let is_cachegrind = reader.creator.is_empty() && !builder.profile().meta.product.is_empty();
    let lacks_end = match reader.creator.starts_with("callgrind") {
        true => !reader.ends_in_totals,
        false if is_cachegrind || reader.creator.starts_with("xdebug") => !reader.has_summary,
        false => events.is_empty(),
    };
    let ending = match () {
        () if lacks_end => {
            Err(ImportError::CutOff { place: format!("at line {}", text.line_number()) })
        }
        () if ends_in_number => Ok(()),
        () => text.line_ending(),
    };
    for event in events {
        totals.add_column(event, unit(event, &reader.creator));
    }
    if graph.has_calls() && !events.is_empty() {
        totals.add_column("calls", "calls");
        graph.count_calls(events.len());
        estimate::announce(&mut totals.builder, "callgrind");
    }
    estimate::add_rows(graph, &mut totals)?;
    totals.finish(ending, "the callgrind profile has no costs")
}

/// Weights stay the file's own numbers, so Xdebug's times have a multiple of a nanosecond as unit.
fn unit(event: &str, creator: &str) -> &'static str {
    match event {
        "Ir" | "Instructions" => "instructions",
        "Dr" => "reads",
        "Dw" => "writes",
        "I1mr" | "D1mr" | "D1mw" | "ILmr" | "DLmr" | "DLmw" => "misses",
        "Bc" | "Bi" => "branches",
        "Bcm" | "Bim" => "mispredictions",
        "sysCount" => "calls",
        "Memory" | "Memory_(bytes)" => Metric::BYTES,
        "ns" | "Nanoseconds" => Metric::NANOSECONDS,
        "Time_(10ns)" => "10 nanoseconds",
        "Time_(µs)" => "1000 nanoseconds",
        "Time" if creator.starts_with("xdebug") => "1000 nanoseconds",
        _ => "count",
    }
}

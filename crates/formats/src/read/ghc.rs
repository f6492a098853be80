//! GHC's `+RTS -pj`: a tree of cost centres, each with its own ticks, allocation and entries.

use flamewatch_profile::{
    Builder, CategoryPair, Frame, FrameId, Function, Library, Metric, Profile, StackId,
};
use hashbrown::HashMap;
use serde::Deserialize;

use crate::build::names;
use crate::build::totals::Totals;
use crate::error::Result;
use crate::input::{Json, Text, TreeNode};

pub(crate) fn recognise(key: &str, start: &str) -> bool {
    matches!(key, "rts_arguments" | "cost_centres" | "total_ticks")
        || key == "profile" && start.contains("\"ticks\"") && start.contains("\"entries\"")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CostCentre {
    id: i64,
    label: String,
    module: String,
    src_loc: String,
}

#[derive(Default)]
struct Node {
    centre: i64,
    ticks: i64,
    alloc: i64,
    entries: i64,
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut totals = Totals::new("haskell");
    let builder = &mut totals.builder;
    let (mut frames, mut nodes) = (HashMap::new(), Vec::<TreeNode<Node>>::new());
    let mut microseconds_per_tick = 0i64;
    let reading = Json(text).object(|json, key| match key {
        "program" => json.value().map(|program| builder.meta().product = program),
        "tick_interval" => json.value().map(|interval| microseconds_per_tick = interval),
        "cost_centres" => json.array(|json| {
            let centre: CostCentre = json.value()?;
            frames.insert(centre.id, frame(builder, &centre));
            Ok(())
        }),
        "profile" => json.tree(&mut nodes, |json, key, node| {
            let member = match key {
                "id" => &mut node.centre,
                "ticks" => &mut node.ticks,
                "alloc" => &mut node.alloc,
                "entries" => &mut node.entries,
                _ => return json.skip(),
            };
            json.value().map(|value: i64| *member = value.max(0))
        }),
        _ => json.skip(),
    });
    let reading = reading.and_then(|()| Json(text).end(builder));

    let ticks = builder.metric("ticks", "ticks");
    let time = builder.metric("time", Metric::NANOSECONDS);
    let alloc = builder.metric("alloc", Metric::BYTES);
    let entries = builder.metric("entries", "calls");
    let tick = microseconds_per_tick.max(0).saturating_mul(1000);
    let mut stacks: Vec<StackId> = Vec::new();
    for TreeNode { parent, value: node } in nodes {
        let builder = &mut totals.builder;
        let frame = frames.get(&node.centre).copied();
        let frame = frame.unwrap_or_else(|| names::missing_frame(builder));
        let stack = builder.stack(parent.map_or(StackId::ROOT, |parent| stacks[parent]), frame);
        stacks.push(stack);
        let spent = (time, node.ticks.saturating_mul(tick));
        totals.add(
            stack,
            &[(ticks, node.ticks), spent, (alloc, node.alloc), (entries, node.entries)],
        );
    }
    totals.finish(reading, "this GHC profile has no costs")
}

/// The module stands for the library, since each module has a cost centre called `CAF`.
fn frame(builder: &mut Builder, centre: &CostCentre) -> FrameId {
    // `Main.hs:63:9-16`, `Main.hs:(56,1)-(57,42)`, or a remark such as `<built-in>`.
    let place = centre.src_loc.match_indices(':').find_map(|(at, _)| {
        let position = centre.src_loc[at + 1..].trim_start_matches('(');
        Some((&centre.src_loc[..at], position.split([':', ',']).next()?.parse().ok()?))
    });
    let (file, line) = place.unwrap_or(("", 0));
    let function = Function {
        name: builder.string(&centre.label),
        library: Some(builder.library(Library::at(&centre.module))),
        file: builder.string(file),
        line,
        ..Function::default()
    };
    let category = match (&*centre.module, &*centre.label) {
        ("GC", "GC") => Some(CategoryPair::GCCC.into()),
        ("IDLE", "IDLE") => Some(CategoryPair::Idle.into()),
        _ => None,
    };
    let function = builder.function(function);
    builder.frame(Frame { category, ..Frame::of(function) })
}

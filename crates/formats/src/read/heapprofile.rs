//! `.heapprofile`: the sampled allocations that `node --heap-prof` and Chrome's DevTools write.

use flamewatch_profile::{FrameId, Metric, Profile, StackId};
use hashbrown::HashMap;
use serde::Deserialize;

use crate::build::totals::{OBJECTS, Totals};
use crate::build::v8::CallFrame;
use crate::error::Result;
use crate::input::{Json, Text, TreeNode, first_value};

/// The old layout of a CPU profile has a `head` too, but none of these words.
pub(crate) fn recognise(key: &str, start: &str) -> bool {
    let has = |word| start.contains(word);
    match key {
        "head" => has("\"selfSize\"") || has("\"callFrame\""),
        "samples" => has("\"ordinal\""),
        "profile" => has("\"selfSize\"") || has("\"ordinal\""),
        _ => false,
    }
}

#[derive(Default)]
struct Node {
    id: Option<i64>,
    frame: Option<FrameId>,
    self_size: f64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sample {
    node_id: i64,
}

struct File {
    totals: Totals,
    nodes: Vec<TreeNode<Node>>,
    /// By node. The samples' own sizes are scaled in another way, and do not add up to the nodes'.
    objects: HashMap<i64, i64>,
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let totals = Totals::new("heapprofile");
    let mut file = File { totals, nodes: Vec::new(), objects: HashMap::new() };
    let reading = Json(text).object(|json, key| match key {
        // The answer to the inspector's `HeapProfiler.stopSampling`.
        "profile" => json.object(|json, key| file.read_member(json, key)),
        _ => file.read_member(json, key),
    });
    let File { mut totals, nodes, objects } = file;
    let reading = reading.and_then(|()| Json(text).end(&mut totals.builder));

    let bytes = totals.builder.metric(Metric::BYTES, Metric::BYTES);
    let sampled = (!objects.is_empty()).then(|| totals.builder.metric("sampled_objects", OBJECTS));
    let mut stacks: Vec<StackId> = Vec::new();
    for TreeNode { parent, value: node } in nodes {
        let caller = parent.map_or(StackId::ROOT, |parent| stacks[parent]);
        let stack = node.frame.map_or(caller, |frame| totals.builder.stack(caller, frame));
        stacks.push(stack);
        let mut weights = vec![(bytes, node.self_size.max(0.0) as i64)];
        weights.extend(sampled.zip(node.id.and_then(|id| objects.get(&id).copied())));
        totals.add(stack, &weights);
    }
    totals.finish(reading, "this V8 heap profile has no allocations")
}

impl File {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        match key {
            "head" => json.tree(&mut self.nodes, |json, key, node| {
                match key {
                    "id" => node.id = json.value()?,
                    "selfSize" => node.self_size = json.value()?,
                    "callFrame" => {
                        node.frame = json.parse(|text| {
                            Ok(first_value::<CallFrame>(text)?.map(|(call, length)| {
                                (call.frame(&mut self.totals.builder), length)
                            }))
                        })?;
                    }
                    _ => json.skip()?,
                }
                Ok(())
            }),
            "samples" => json.array(|json| {
                *self.objects.entry(json.value::<Sample>()?.node_id).or_default() += 1;
                Ok(())
            }),
            _ => json.skip(),
        }
    }
}

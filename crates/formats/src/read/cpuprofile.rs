//! `.cpuprofile`: what Chrome's DevTools, `node --cpu-prof` and Deno write.

use flamewatch_profile::{Builder, FrameId, Profile, Samples, TagsId};

use crate::build::cut_off::keep_if_cut_off;
use crate::build::v8::{CallFrame, CallTree, Node};
use crate::error::{ImportError, Result};
use crate::input::text_map::TextMap;
use crate::input::time;
use crate::input::{Json, Numbers, Scanner, Str, Text, TreeNode, first_value};

pub(crate) fn recognise(key: &str, start: &str) -> bool {
    matches!(key, "nodes" | "timeDeltas" | "head")
        || key == "profile" && start.contains("callFrame")
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut file = File { builder: Builder::new("cpuprofile", true), ..File::default() };
    let result = Json(text).object(|json, key| match key {
        // The answer to the inspector's `Profiler.stop`.
        "profile" => json.object(|json, key| file.read_member(json, key)),
        _ => file.read_member(json, key),
    });
    let result = result.and_then(|()| Json(text).end(&mut file.builder));
    keep_if_cut_off(&mut file.builder, result, file.has_tree && !file.samples.is_empty())?;
    file.finish()
}

#[derive(Default)]
struct File {
    builder: Builder,
    tree: CallTree,
    has_tree: bool,
    /// By the text of a `callFrame`.
    frames: TextMap<Option<FrameId>>,
    /// Those of the node that is being scanned.
    children: Vec<i64>,
    /// Nodes and their counts. They never quite match the samples, so they are the last resort.
    hits: Vec<(i64, u32)>,
    samples: Numbers,
    /// All in microseconds.
    start: f64,
    deltas: Numbers,
    timestamps: Numbers,
}

impl File {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        match key {
            "nodes" => json.long_array(self, Self::scan_node, |file, json| {
                json.parse(|text| {
                    Ok(first_value(text)?.map(|(node, length)| (file.add_node(&node), length)))
                })
            })?,
            "head" => self.read_nested_tree(json)?,
            "samples" => json.numbers(|id| self.samples.push(id))?,
            "timeDeltas" => json.numbers(|delta| self.deltas.push(delta))?,
            "timestamps" => json.numbers(|time| self.timestamps.push(time))?,
            "startTime" => self.start = json.value()?,
            _ => json.skip()?,
        }
        self.has_tree |= matches!(key, "nodes" | "head");
        Ok(())
    }

    fn add_node(&mut self, node: &Node) {
        self.tree.add_node(&mut self.builder, node);
        self.add_hits(node.id, node.hit_count);
    }

    /// Does what [`Self::add_node`] does, and parses each distinct `callFrame` only once.
    fn scan_node(&mut self, scanner: &mut Scanner) -> Option<()> {
        let (mut id, mut parent, mut hits, mut text) = (0, None, 0, "{}");
        self.children.clear();
        scanner.object(|scanner, key| {
            match key {
                "id" => id = scanner.count()?,
                "parent" => parent = Some(scanner.count()?),
                "hitCount" => hits = scanner.count()?,
                "children" => scanner.array(|it| it.count().map(|id| self.children.push(id)))?,
                "callFrame" => text = scanner.raw()?,
                _ => _ = scanner.raw()?,
            }
            Some(())
        })?;
        let frame = self.frames.get(text).or_else(|| {
            let frame = serde_json::from_str::<CallFrame>(text).ok()?.frame(&mut self.builder);
            Some(self.frames.insert(text, frame))
        })?;
        self.tree.add(id, parent, frame);
        self.tree.adopt(id, &self.children);
        self.add_hits(id, hits);
        Some(())
    }

    fn add_hits(&mut self, id: i64, count: u32) {
        if count > 0 {
            self.hits.push((id, count));
        }
    }

    /// The old layout, in which nodes may lack ids.
    fn read_nested_tree(&mut self, json: &mut Json) -> Result<()> {
        let (mut nodes, mut ids) = (Vec::<TreeNode<OldNode>>::new(), Vec::new());
        let reading = json.tree(&mut nodes, |json, key, node| node.read_member(json, key));
        for (TreeNode { parent, value: node }, spare_id) in nodes.into_iter().zip(i64::MIN..) {
            let (id, frame) = (node.id.unwrap_or(spare_id), node.call.frame(&mut self.builder));
            self.tree.add(id, parent.map(|row| ids[row]), frame);
            self.add_hits(id, node.hits);
            ids.push(id);
        }
        reading
    }

    fn finish(mut self) -> Result<Profile> {
        let sums = self.deltas.iter().scan(self.start, |sum, delta| {
            *sum += delta;
            Some(*sum)
        });
        let mut times = self.timestamps.iter().chain(sums).map_while(time::from_microseconds);
        let last = self.samples.len().checked_sub(1);
        let timed = last.is_some_and(|last| times.clone().nth(last).is_some());
        let builder = &mut self.builder;
        builder.meta().timed = timed;
        builder.warn("no_times", u64::from(!timed), || {
            "The file lacks the times of its samples, so there is no timeline.".into()
        });
        let count = builder.sample_count_metric();
        let process = builder.add_process(None, "");
        let thread = builder.add_thread(process, None, "JavaScript");
        let mut samples = Samples::default();
        for id in self.samples.iter() {
            let time = times.next().filter(|_| timed).unwrap_or(0);
            samples.push(time, self.tree.stack(builder, id as i64), &[(count, 1)], TagsId::NONE);
        }
        for &(id, hits) in self.hits.iter().filter(|_| self.samples.is_empty()) {
            samples.push(0, self.tree.stack(builder, id), &[(count, hits.into())], TagsId::NONE);
        }
        builder.thread(thread).samples = samples;
        if builder.profile()[thread].is_empty() {
            return Err(ImportError::NoData { what: "this V8 profile has no samples" });
        }
        Ok(self.builder.finish())
    }
}

#[derive(Default)]
struct OldNode {
    id: Option<i64>,
    hits: u32,
    call: CallFrame<'static>,
}

impl OldNode {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        match key {
            "id" => self.id = json.value()?,
            "hitCount" => self.hits = json.value()?,
            "functionName" => self.call.function_name = Str(json.value::<String>()?.into()),
            "url" => self.call.url = Some(Str(json.value::<String>()?.into())),
            "lineNumber" => self.call.line_number = json.value::<i64>()?.checked_sub(1),
            "columnNumber" => self.call.column_number = json.value::<i64>()?.checked_sub(1),
            _ => json.skip()?,
        }
        Ok(())
    }
}

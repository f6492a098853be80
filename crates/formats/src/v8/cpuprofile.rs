//! `.cpuprofile`: what Chrome's DevTools, `node --cpu-prof` and Deno write.

use flamewatch_profile::{Builder, Profile, TagsId, Time};

use super::call_tree::{CallTree, Node};
use crate::error::{ImportError, Result};
use crate::import::keep_if_cut_off;
use crate::input::{Json, Str, Text, first_value};
use crate::time;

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
    /// Nodes and their counts. They never quite match the samples, so they are the last resort.
    hits: Vec<(i64, u32)>,
    samples: Vec<i64>,
    /// All in microseconds.
    start: f64,
    deltas: Vec<f64>,
    timestamps: Vec<f64>,
}

impl File {
    fn read_member(&mut self, json: &mut Json, key: &str) -> Result<()> {
        match key {
            "nodes" => json.array(|json| {
                json.parse(|text| {
                    Ok(first_value(text)?.map(|(node, length)| (self.add_node(&node), length)))
                })
            })?,
            "head" => self.read_nested_tree(json)?,
            "samples" => json.numbers(|id| self.samples.push(id as i64))?,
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
        if node.hit_count > 0 {
            self.hits.push((node.id, node.hit_count));
        }
    }

    /// The old layout nests its nodes as deep as the stacks go, so this keeps a stack of its own.
    fn read_nested_tree(&mut self, json: &mut Json) -> Result<()> {
        let mut spare_ids = (i64::MIN..0).rev();
        let mut begin = || Node { id: spare_ids.next().unwrap_or(0), ..Node::default() };
        json.expect(b'{')?;
        let (mut node, mut parents) = (begin(), Vec::new());
        loop {
            json.eat(b',')?;
            if json.eat(b'}')? {
                self.add_node(&node);
                let Some(parent) = parents.pop() else { return Ok(()) };
                let child = std::mem::replace(&mut node, parent);
                node.children.push(child.id);
                json.eat(b',')?;
            } else {
                let key: String = json.value()?;
                json.expect(b':')?;
                if key != "children" {
                    read_old_member(json, &key, &mut node)?;
                    continue;
                }
                json.expect(b'[')?;
            }
            // Inside a list of children.
            if json.eat(b'{')? {
                parents.push(std::mem::replace(&mut node, begin()));
            } else {
                json.expect(b']')?;
            }
        }
    }

    fn times(&self) -> Vec<Time> {
        let sums = self.deltas.iter().scan(self.start, |sum, delta| {
            *sum += delta;
            Some(*sum)
        });
        self.timestamps.iter().copied().chain(sums).map_while(time::from_microseconds).collect()
    }

    fn finish(mut self) -> Result<Profile> {
        let times = self.times();
        let timed = !self.samples.is_empty() && times.len() >= self.samples.len();
        let builder = &mut self.builder;
        builder.meta().timed = timed;
        builder.warn("no_times", u64::from(!timed), || {
            "The file lacks the times of its samples, so there is no timeline.".into()
        });
        let count = builder.sample_count_metric();
        let process = builder.add_process(None, "");
        let thread = builder.add_thread(process, None, "JavaScript");
        let hits = self.hits.iter().copied().filter(|_| self.samples.is_empty());
        for (row, (node, weight)) in self.samples.iter().map(|&id| (id, 1)).chain(hits).enumerate()
        {
            let (time, stack) =
                (if timed { times[row] } else { 0 }, self.tree.stack(builder, node));
            builder.thread(thread).samples.push(
                time,
                stack,
                &[(count, weight.into())],
                TagsId::NONE,
            );
        }
        if builder.profile()[thread].is_empty() {
            return Err(ImportError::NoData { what: "this V8 profile has no samples" });
        }
        Ok(self.builder.finish())
    }
}

fn read_old_member(json: &mut Json, key: &str, node: &mut Node) -> Result<()> {
    let frame = &mut node.call_frame;
    match key {
        "id" => node.id = json.value()?,
        "hitCount" => node.hit_count = json.value()?,
        "functionName" => frame.function_name = Str(json.value::<String>()?.into()),
        "url" => frame.url = Some(Str(json.value::<String>()?.into())),
        "lineNumber" => frame.line_number = json.value::<i64>()?.checked_sub(1),

        _ => json.skip()?,
    }
    Ok(())
}

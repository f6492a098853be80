//! Reads callgrind's lines into a graph. Most lines only say what the cost lines after them are about.

use flamewatch_profile::{Builder, FunctionKind, Library, StringId};
use hashbrown::HashMap;

use crate::build::call_graph::Graph;
use crate::build::languages::kind_of_file;
use crate::build::names::{UNKNOWN, native_function};
use crate::limits;

#[derive(Default)]
pub(super) struct Reader {
    pub graph: Graph,
    /// Of all parts of the file.
    pub events: Vec<String>,
    pub creator: String,
    pub ends_in_totals: bool,
    pub has_summary: bool,
    /// The event of each cost on a line, in this part.
    columns: Vec<usize>,
    positions: Positions,
    /// Names by the numbers that stand for them.
    objects: HashMap<u64, StringId>,
    files: HashMap<u64, StringId>,
    functions: HashMap<u64, StringId>,
    nodes_by_number: HashMap<u64, usize>,
    nodes: HashMap<Place, usize>,
    object: StringId,
    file: StringId,
    node: Option<usize>,
    call: PendingCall,
    costs: Vec<i64>,
}

/// An object, a file and a function's name.
type Place = [StringId; 3];

#[derive(Default)]
struct PendingCall {
    object: Option<StringId>,
    file: Option<StringId>,
    callee: Option<usize>,
    /// Set if the next cost line is a call's.
    count: Option<i64>,
}

/// The columns before the costs. Only the line matters here.
struct Positions {
    count: usize,
    line_column: Option<usize>,
    line: i64,
}

impl Default for Positions {
    fn default() -> Self {
        Self { count: 1, line_column: Some(0), line: 0 }
    }
}

impl Reader {
    /// `None` if the line makes no sense.
    pub fn read(&mut self, builder: &mut Builder, line: &str) -> Option<()> {
        match line.as_bytes().first() {
            None | Some(b'#') => Some(()),
            Some(b'0'..=b'9' | b'+' | b'-' | b'*') => self.read_costs(builder, line),
            Some(_) => {
                let (key, value) = line.split_at(line.find(['=', ':'])?);
                match value.split_at(1) {
                    ("=", value) => self.read_position(builder, key, value.trim_ascii_start()),
                    (_, value) => self.read_header(builder, key, value.trim_ascii_start()),
                }
            }
        }
    }

    fn read_header(&mut self, builder: &mut Builder, key: &str, value: &str) -> Option<()> {
        let words = value.split_ascii_whitespace();
        match key {
            "events" => {
                // One more than the limit is enough to refuse the file.
                let names = words.take(limits::METRICS.most as usize + 1);
                self.columns = names.map(|name| self.event(name)).collect();
            }
            "positions" => {
                let line_column = words.clone().position(|word| word == "line");
                self.positions = Positions { count: words.count(), line_column, line: 0 };
            }
            "creator" if self.creator.is_empty() => {
                self.creator = value.into();
                builder.meta().facts.push(("Written by".into(), value.into()));
            }
            "cmd" => builder.meta().product = value.into(),
            "totals" => self.ends_in_totals = true,
            "summary" => self.has_summary = true,
            _ => return key.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(()),
        }
        Some(())
    }

    fn event(&mut self, name: &str) -> usize {
        self.events.iter().position(|event| event == name).unwrap_or_else(|| {
            self.events.push(name.into());
            self.events.len() - 1
        })
    }

    fn read_position(&mut self, builder: &mut Builder, key: &str, value: &str) -> Option<()> {
        match key {
            "ob" => self.object = name(builder, &mut self.objects, value).1,
            "fl" | "fi" | "fe" => self.file = name(builder, &mut self.files, value).1,
            "fn" => {
                self.node = Some(self.node(builder, self.object, self.file, value));
                self.call = PendingCall::default();
            }
            "cob" => self.call.object = Some(name(builder, &mut self.objects, value).1),
            "cfi" | "cfl" => self.call.file = Some(name(builder, &mut self.files, value).1),
            "cfn" => {
                let object = self.call.object.take().unwrap_or(self.object);
                let file = self.call.file.take().unwrap_or(self.file);
                self.call.callee = Some(self.node(builder, object, file, value));
            }
            "calls" => {
                let count = value.split_ascii_whitespace().next().and_then(number);
                // Even so, the next line is no cost of the caller's own.
                self.call.count = Some(count.unwrap_or(0).max(0));
                count?;
            }
            // Jumps are left out, but the names that they define are used again.
            "jfi" => _ = name(builder, &mut self.files, value),
            "jfn" => _ = name(builder, &mut self.functions, value),
            "jump" | "jcnd" | "frfn" | "rec" => {}
            _ => return None,
        }
        Some(())
    }

    fn node(
        &mut self,
        builder: &mut Builder,
        object: StringId,
        file: StringId,
        text: &str,
    ) -> usize {
        let (number, name) = name(builder, &mut self.functions, text);
        let is_reference = text.ends_with(')') && !text.contains(' ');
        // Some writers leave out a callee's file, so a number keeps the place of its first use.
        if let Some(&node) =
            number.and_then(|n| self.nodes_by_number.get(&n)).filter(|_| is_reference)
        {
            return node;
        }
        let graph = &mut self.graph;
        let node = *self.nodes.entry([object, file, name]).or_insert_with_key(|place| {
            let [object, path, name] = place.map(|id| builder.profile()[id].to_owned());
            let library = (!object.is_empty()).then(|| builder.library(Library::at(&object)));
            let name = if name.is_empty() { UNKNOWN } else { without_level(&name) };
            let mut function = native_function(builder, name, library);
            if function.kind == FunctionKind::Native {
                function.kind = kind_of_file(&path);
            }
            function.file = file;
            graph.add_node(builder.function(function))
        });
        self.nodes_by_number.extend(number.map(|number| (number, node)));
        node
    }

    fn read_costs(&mut self, builder: &Builder, line: &str) -> Option<()> {
        let call_count = self.call.count.take();
        let mut words = line.split_ascii_whitespace();
        for column in 0..self.positions.count {
            let (word, line) = (words.next()?, &mut self.positions.line);
            if self.positions.line_column == Some(column) {
                *line = match word.split_at_checked(1)? {
                    ("*", _) => *line,
                    ("+", step) => line.saturating_add(number(step)?),
                    ("-", step) => line.saturating_sub(number(step)?),
                    _ => number(word)?,
                };
            }
        }
        self.costs.clear();
        for word in words {
            // Early versions of cachegrind write a dot for zero.
            self.costs.push(if word == "." { 0 } else { number(word)? });
        }
        let node = self.node.filter(|_| self.costs.len() <= self.columns.len())?;
        self.ends_in_totals = false;
        // A line of inlined code is in another file than its function.
        let is_own_file = builder.profile()[self.graph.nodes[node].function].file == self.file;
        let line = u32::try_from(self.positions.line).ok().filter(|_| is_own_file).unwrap_or(0);
        let sums = match call_count {
            Some(count) => {
                let call = self.graph.call(node, line, self.call.callee?);
                call.count = call.count.saturating_add(count);
                &mut call.costs
            }
            None if self.costs.iter().all(|&cost| cost == 0) => return Some(()),
            None => self.graph.own_costs(node, line),
        };
        self.columns.iter().zip(&self.costs).for_each(|(&event, &cost)| sums.add(event, cost));
        Some(())
    }
}

/// `(7) text` gives a name a number, and `(7)` then stands for it. `???` is no name.
fn name(
    builder: &mut Builder,
    known: &mut HashMap<u64, StringId>,
    text: &str,
) -> (Option<u64>, StringId) {
    let mut intern = |text: &str| builder.string(if text == "???" { "" } else { text });
    let numbered = text.strip_prefix('(').and_then(|rest| rest.split_once(')'));
    match numbered.and_then(|(number, rest)| Some((number.parse().ok()?, rest.trim_ascii_start())))
    {
        None => (None, intern(text)),
        Some((number, "")) => (Some(number), known.get(&number).copied().unwrap_or_default()),
        Some((number, text)) => (Some(number), *known.entry(number).insert(intern(text)).get()),
    }
}

/// `fib'2` is `fib`, called by itself.
fn without_level(name: &str) -> &str {
    name.rsplit_once('\'').filter(|(_, level)| level.parse::<u32>().is_ok()).map_or(name, |it| it.0)
}

fn number(word: &str) -> Option<i64> {
    match word.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    }
}

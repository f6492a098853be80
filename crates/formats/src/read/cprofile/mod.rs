//! The statistics that Python's `cProfile`, `profile` and `pstats` dump. They hold each function's
//! own time and its callers, but no stacks, so the tree is estimated.
//!
//! ```text
//! {(file, line, name): (outermost calls, calls, own time, cumulative time,
//!                       {(file, line, name): (calls, outermost calls, own time, cumulative time)})}
//! ```

mod marshal;

use std::io::Read;

use flamewatch_profile::{Builder, Function, FunctionKind, Metric, Profile, StringId};
use hashbrown::HashMap;

use self::marshal::Value;
use crate::build::call_graph::{Graph, estimate};
use crate::build::totals::Totals;
use crate::error::Result;
use crate::input::{Binary, time};

/// The graph's events, in the order of the metrics.
const TIME: usize = 0;
const CALLS: usize = 1;

/// A dictionary whose first key is a tuple of three, or that is empty.
pub(crate) fn recognise(head: &[u8]) -> bool {
    matches!(head, [0xfb | b'{', 0xa9 | b')', 3, ..] | [b'{', b'(', 3, 0, 0, 0, ..] | [0xfb, b'0'])
}

pub(crate) fn read(input: &mut dyn Read) -> Result<Profile> {
    let (mut totals, mut functions) = (Totals::new("cprofile"), Functions::default());
    totals.add_column("time", Metric::NANOSECONDS);
    totals.add_column("calls", "calls");
    let reading = read_entries(input, &mut totals.builder, &mut functions);
    for (node, cumulative) in functions.reentered_roots {
        functions.graph.split_off_root(node, cumulative / 10 * 9);
    }
    estimate::announce(&mut totals.builder, "cProfile");
    estimate::add_rows(&mut functions.graph, &mut totals)?;
    totals.finish(reading, "cProfile saw no calls")
}

fn read_entries(input: &mut dyn Read, builder: &mut Builder, all: &mut Functions) -> Result<()> {
    let mut reader = marshal::Reader::open(Binary::new(input))?;
    while let Some((key, statistics)) = reader.entry(builder)? {
        let is_understood = all.add(builder, &key, &statistics).is_some();
        builder.warn("skipped_rows", (!is_understood).into(), || {
            "Entries that are not a function's statistics were left out.".into()
        });
    }
    Ok(())
}

#[derive(Default)]
struct Functions {
    graph: Graph,
    /// By file, line and name.
    nodes: HashMap<(StringId, i64, StringId), usize>,
    /// Those that have a caller for all calls but one, with their cumulative times.
    reentered_roots: Vec<(usize, i64)>,
}

impl Functions {
    fn add(&mut self, builder: &mut Builder, key: &Value, statistics: &Value) -> Option<()> {
        let Value::Tuple(statistics) = statistics else { return None };
        let [_, Value::Integer(calls), own, cumulative, callers] = &statistics[..] else {
            return None;
        };
        let (calls, own, cumulative) = (*calls, nanoseconds(own)?, nanoseconds(cumulative)?);
        let callee = self.node(builder, key)?;
        let costs = self.graph.own_costs(callee, 0);
        costs.add(TIME, own);
        costs.add(CALLS, calls);

        let Value::Dictionary(callers) = callers else { return Some(()) };
        let mut called = 0i64;
        for (caller, edge) in callers.iter() {
            let (count, time) = match edge {
                Value::Tuple(edge) => match &edge[..] {
                    [Value::Integer(count), _, _, time] => (*count, nanoseconds(time)?),
                    _ => return None,
                },
                // The module `profile` only counts a caller's calls.
                Value::Integer(count) => {
                    (*count, (cumulative as f64 * *count as f64 / calls.max(1) as f64) as i64)
                }
                _ => return None,
            };
            let caller = self.node(builder, caller)?;
            let call = self.graph.call(caller, 0, callee);
            call.count = count;
            call.costs.add(TIME, time);
            call.costs.add(CALLS, count);
            called = called.saturating_add(count);
        }
        // In a recursion, cumulative times overlap, and would suggest a call that has no caller.
        self.graph.nodes[callee].is_never_root = called >= calls;
        if called > 0 && calls.checked_sub(called) == Some(1) {
            self.reentered_roots.push((callee, cumulative));
        }
        Some(())
    }

    fn node(&mut self, builder: &mut Builder, key: &Value) -> Option<usize> {
        let Value::Tuple(key) = key else { return None };
        let [Value::Text(file), Value::Integer(line), Value::Text(name)] = key[..] else {
            return None;
        };
        Some(*self.nodes.entry((file, line, name)).or_insert_with(|| {
            let function = match &builder.profile()[file] {
                // Stands for the file of a function that is written in C.
                "~" if line == 0 => {
                    let name = without_address(builder, name);
                    Function { name, ..Function::default() }
                }
                _ => {
                    let (line, kind) = (line.try_into().unwrap_or(0), FunctionKind::Python);
                    Function { name, file, line, kind, ..Function::default() }
                }
            };
            self.graph.add_node(builder.function(function))
        }))
    }
}

/// The address in `<built-in method __new__ of type object at 0x7f3a10>` differs in each run.
fn without_address(builder: &mut Builder, name: StringId) -> StringId {
    let shorter = builder.profile()[name].rsplit_once(" at 0x").map(|(name, _)| format!("{name}>"));
    shorter.map_or(name, |name| builder.string(&name))
}

fn nanoseconds(seconds: &Value) -> Option<i64> {
    match *seconds {
        Value::Float(seconds) => time::from_milliseconds(seconds * 1e3),
        Value::Integer(seconds) => time::checked(seconds.checked_mul(1_000_000_000)?),
        _ => None,
    }
}

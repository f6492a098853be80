//! Estimates stacks from a call graph.
//!
//! A function is reached by some paths, and each has a share of it in each event. A call hands the
//! caller's paths on, scaled by the call's part of all calls to the callee. The shares of a function
//! add up to one, so its own costs are divided and never changed. Calls that close a cycle hand
//! nothing on: a recursion's cost stays with its outermost call.
//!
//! The paths of a graph can be exponentially many. If they exceed a budget, light paths are merged.

use std::ops::Range;

use flamewatch_profile::{Builder, Frame, StackId, TagsId};

use super::{Call, Costs, Graph, Node};
use crate::build::totals::Totals;
use crate::error::Result;

/// Rows that the estimate may take, beyond a few for each call and line in the file.
const SPARE_ROWS: usize = 300_000;
/// Shares of the whole below which paths are merged. The first that keeps the budget is used.
const THRESHOLDS: [f64; 8] = [0.0, 1e-7, 1e-6, 1e-5, 3e-5, 1e-4, 3e-4, 1e-3];
/// The most pairs of a path and a call that one function is worth.
const MAX_PAIRS: usize = 1 << 20;

/// Says in the profile that its tree is an estimate.
pub(crate) fn announce(builder: &mut Builder, tool: &str) {
    let method = format!(
        "The call tree is estimated, since {tool} records calls and not stacks. Self costs are \
         exact. Each function's cost is divided among its callers by what their calls cost."
    );
    builder.meta().estimate = Some(method.clone());
    builder.warn("estimated_tree", 1, || method);
}

pub(crate) fn add_rows(graph: &mut Graph, totals: &mut Totals) -> Result<()> {
    let flows = Flows::new(graph, totals.builder.profile().metrics.len());
    let size: usize = graph.nodes.iter().map(|node| 1 + node.own.len() + node.calls.len()).sum();
    let attempt = |threshold, budget| Plan::new(graph, &flows, threshold, budget);
    let plan = THRESHOLDS.into_iter().find_map(|least| attempt(least, SPARE_ROWS + 2 * size));
    // With one path for each call, and lines for one path of each function, any graph fits.
    let plan = plan.or_else(|| attempt(f64::INFINITY, usize::MAX)).unwrap_or_default();

    let below = |builder: &mut Builder, parent, node: usize, line| {
        let frame = builder.frame(Frame { line, ..Frame::of(graph.nodes[node].function) });
        builder.stack(parent, frame)
    };
    let mut stacks = vec![StackId::ROOT];
    for step in &plan.steps {
        stacks.push(below(&mut totals.builder, stacks[step.from], step.caller, step.line));
    }
    for (id, (node, paths)) in graph.nodes.iter().zip(&plan.paths).enumerate() {
        let (heavy, light) = paths.split_at(plan.detailed(paths));
        let mut add = |line, paths: &[Path], mut division: Division| {
            for path in paths {
                let values = division.take(&path.shares);
                if values.iter().any(|&value| value != 0) {
                    let stack = below(&mut totals.builder, stacks[path.step], id, line);
                    totals.add_row(stack, TagsId::NONE, values)?;
                }
            }
            Result::Ok(division.costs)
        };
        let (shares, mut rest) = (sum_of_shares(paths, flows.events), vec![0; flows.events]);
        for (line, costs) in &node.own {
            let costs = (0..flows.events).map(|event| costs.get(event).into()).collect();
            let last = if light.is_empty() { heavy.len() } else { usize::MAX };
            let left = add(*line, heavy, Division { costs, shares: shares.clone(), last })?;
            rest.iter_mut().zip(left).for_each(|(rest, left)| *rest += left);
        }
        let shares = sum_of_shares(light, flows.events);
        add(0, light, Division { costs: rest, shares, last: light.len() })?;
    }
    Ok(())
}

/// Deals out whole costs by shares, and loses nothing to rounding.
struct Division {
    /// What is left of each.
    costs: Vec<i128>,
    shares: Vec<f64>,
    /// How many takers are left. The last gets all that remains.
    last: usize,
}

impl Division {
    fn take(&mut self, shares: &[f64]) -> Vec<i128> {
        self.last -= 1;
        let take = |((cost, left), &share): ((&mut i128, &mut f64), &f64)| {
            let is_all = self.last == 0 || share > 0.0 && share >= *left;
            let part = if is_all { *cost } else { (*cost as f64 * share / *left).round() as i128 };
            let part = part.clamp((*cost).min(0), (*cost).max(0));
            *cost -= part;
            *left -= share;
            part
        };
        self.costs.iter_mut().zip(&mut self.shares).zip(shares).map(take).collect()
    }
}

fn sum_of_shares(paths: &[Path], events: usize) -> Vec<f64> {
    (0..events).map(|event| paths.iter().map(|path| path.shares[event]).sum()).collect()
}

/// How costs enter each function. Each inner list is by event.
struct Flows {
    events: usize,
    /// Callers first.
    order: Vec<usize>,
    /// By node: its position in `order`.
    rank: Vec<usize>,
    /// By node: what no call accounts for, if it is a root.
    uncalled: Vec<Option<Vec<f64>>>,
    /// By node: that, and the costs of the calls to it that close no cycle.
    entering: Vec<Vec<f64>>,
    whole: Vec<f64>,
}

impl Flows {
    fn new(graph: &mut Graph, events: usize) -> Self {
        let add = |sums: &mut [f64], costs: &Costs| {
            sums.iter_mut().zip(&costs.0).for_each(|(sum, &cost)| *sum += cost.max(0) as f64);
        };
        let zeros = vec![vec![0.0; events]; graph.nodes.len()];
        let (mut spent, mut called, mut whole) = (zeros.clone(), zeros, vec![0.0; events]);
        let mut has_caller = vec![false; graph.nodes.len()];
        for (id, node) in graph.nodes.iter().enumerate() {
            for (_, costs) in &node.own {
                add(&mut spent[id], costs);
                add(&mut whole, costs);
            }
            for call in node.calls.iter().filter(|call| call.callee != id) {
                add(&mut spent[id], &call.costs);
                add(&mut called[call.callee], &call.costs);
                has_caller[call.callee] = true;
            }
        }
        // A thread's first function may be called elsewhere too. A small difference is only rounding.
        let uncalled = |id: usize| {
            let rest =
                spent[id].iter().zip(&called[id]).map(|(all, called)| (all - called).max(0.0));
            let rest: Vec<f64> = rest.collect();
            let is_much = rest.first().is_some_and(|&rest| rest > 0.05 * spent[id][0]);
            (!has_caller[id] || is_much && !graph.nodes[id].is_never_root).then_some(rest)
        };
        let mut uncalled: Vec<_> = (0..graph.nodes.len()).map(uncalled).collect();
        let mut roots: Vec<usize> =
            (0..uncalled.len()).filter(|&id| uncalled[id].is_some()).collect();
        roots.sort_by_key(|&id| has_caller[id]);
        let order = graph.callers_first(roots.into_iter());
        let mut rank = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, &id)| rank[id] = position);

        let mut entering = vec![vec![0.0; events]; order.len()];
        let mut is_entered = vec![false; order.len()];
        for &id in &order {
            if !is_entered[id] {
                uncalled[id] = Some(spent[id].iter().map(|cost| cost.max(1.0)).collect());
            }
            let rest = uncalled[id].iter().flatten();
            entering[id].iter_mut().zip(rest).for_each(|(sum, rest)| *sum += rest);
            for call in graph.nodes[id].calls.iter().filter(|call| rank[call.callee] > rank[id]) {
                is_entered[call.callee] = true;
                let sums = entering[call.callee].iter_mut().enumerate();
                sums.for_each(|(event, sum)| *sum += flow(call, event));
            }
        }
        Self { events, order, rank, uncalled, entering, whole }
    }

    fn forward_calls<'a>(&self, id: usize, node: &'a Node) -> Vec<&'a Call> {
        node.calls.iter().filter(|call| self.rank[call.callee] > self.rank[id]).collect()
    }
}

/// Never quite zero, so that a cost which no call accounts for still goes to the callers.
fn flow(call: &Call, event: usize) -> f64 {
    (call.costs.get(event) as f64).max(1e-9)
}

#[derive(Default)]
struct Plan {
    threshold: f64,
    /// Step `n` is row `n - 1`. Step 0 is the empty stack.
    steps: Vec<Step>,
    /// By node, heaviest first.
    paths: Vec<Vec<Path>>,
}

/// A call, made at the end of another step.
struct Step {
    from: usize,
    caller: usize,
    line: u32,
}

#[derive(Clone)]
struct Path {
    step: usize,
    /// By event.
    shares: Vec<f64>,
    /// Its largest share of the whole profile, in any event.
    weight: f64,
    /// Its calls divide this range among them. So paths that part late have starts close together.
    place: Range<u128>,
}

impl Plan {
    /// `None` if it would take more rows than `budget`.
    fn new(graph: &Graph, flows: &Flows, threshold: f64, mut budget: usize) -> Option<Self> {
        let mut plan =
            Self { threshold, steps: Vec::new(), paths: vec![Vec::new(); flows.order.len()] };
        let mut random = Random::default();
        for &id in &flows.order {
            let (node, mut paths) = (&graph.nodes[id], std::mem::take(&mut plan.paths[id]));
            if let Some(rest) = &flows.uncalled[id] {
                let shares = rest.iter().zip(&flows.entering[id]).map(|(rest, all)| rest / all);
                let place = part_of(&(0..u128::MAX), id, flows.order.len());
                paths.push(Path {
                    step: 0,
                    shares: shares.collect(),
                    weight: f64::INFINITY,
                    place,
                });
            }
            // Merging neighbours then leaves the top of the tree as it is.
            paths.sort_by_key(|path| path.place.start);

            let calls = flows.forward_calls(id, node);
            let stride = paths.len().saturating_mul(calls.len()).div_ceil(MAX_PAIRS);
            let weights = paths.iter().map(|path| path.weight.min(1.0));
            let fewer = (stride > 1).then(|| merge(&paths, weights, 0.0, stride, &mut random));
            let handed_on = fewer.as_ref().unwrap_or(&paths);
            for (index, call) in calls.iter().enumerate() {
                let of_whole = |event| (flow(call, event) / flows.whole[event].max(1.0)).min(1.0);
                let of_whole: Vec<f64> = (0..flows.events).map(of_whole).collect();
                let weigh = |path: &Path| {
                    path.shares
                        .iter()
                        .zip(&of_whole)
                        .fold(0.0, |most, (a, b)| f64::max(most, a * b))
                };
                let weights = handed_on.iter().map(weigh);
                for mut path in merge(handed_on, weights, threshold, 1, &mut random) {
                    budget = budget.checked_sub(1)?;
                    plan.steps.push(Step { from: path.step, caller: id, line: call.line });
                    path.step = plan.steps.len();
                    path.place = part_of(&path.place, index, calls.len());
                    for (event, share) in path.shares.iter_mut().enumerate() {
                        *share *= flow(call, event) / flows.entering[call.callee][event];
                    }
                    plan.paths[call.callee].push(path);
                }
            }
            paths.sort_by(|a, b| b.weight.total_cmp(&a.weight));
            budget = budget.checked_sub(plan.detailed(&paths) * node.own.len())?;
            plan.paths[id] = paths;
        }
        Some(plan)
    }

    /// How many of a function's paths get its costs line by line.
    fn detailed(&self, paths: &[Path]) -> usize {
        paths.partition_point(|path| path.weight >= self.threshold).max(1).min(paths.len())
    }
}

fn part_of(range: &Range<u128>, index: usize, parts: usize) -> Range<u128> {
    let width = (range.end - range.start) / parts as u128;
    range.start + width * index as u128..range.start + width * (index as u128 + 1)
}

/// Merges runs of paths until each has the weight `least` and `stride` members. One member stands
/// for a run. It is drawn by weight, since always taking the first would favour some callers.
fn merge(
    paths: &[Path],
    weights: impl Iterator<Item = f64>,
    least: f64,
    stride: usize,
    random: &mut Random,
) -> Vec<Path> {
    let (mut merged, mut members) = (Vec::<Path>::new(), 0);
    for (path, weight) in paths.iter().zip(weights) {
        match merged.last_mut().filter(|run| run.weight < least || members < stride) {
            Some(run) => {
                run.shares.iter_mut().zip(&path.shares).for_each(|(sum, share)| *sum += share);
                run.weight += weight;
                if random.next() * run.weight < weight {
                    (run.step, run.place) = (path.step, path.place.clone());
                }
                members += 1;
            }
            None => {
                merged.push(Path { weight, ..path.clone() });
                members = 1;
            }
        }
    }
    merged
}

/// A fixed sequence, so that a file always gives the same tree.
#[derive(Default)]
struct Random(u64);

impl Random {
    /// From 0 up to 1.
    fn next(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }
}

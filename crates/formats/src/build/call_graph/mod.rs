//! Functions with their own costs, and the calls between them, for files that have no stacks.

pub(crate) mod estimate;

use flamewatch_profile::FunctionId;
use hashbrown::HashMap;

/// A value for each event. Zeros at the end may be left out.
#[derive(Clone, Default)]
pub(crate) struct Costs(pub Vec<i64>);

impl Costs {
    pub fn get(&self, event: usize) -> i64 {
        self.0.get(event).copied().unwrap_or(0)
    }

    pub fn add(&mut self, event: usize, cost: i64) {
        self.0.resize(self.0.len().max(event + 1), 0);
        self.0[event] = self.0[event].saturating_add(cost);
    }
}

#[derive(Default)]
pub(crate) struct Graph {
    pub nodes: Vec<Node>,
    /// A position in the node's `own`, by node and line.
    lines: HashMap<(usize, u32), usize>,
    /// A position in the caller's `calls`, by caller, line and callee.
    calls: HashMap<(usize, u32, usize), usize>,
}

/// Several can be one function: valgrind tells the levels of a recursion apart.
pub(crate) struct Node {
    pub function: FunctionId,
    /// By line.
    pub own: Vec<(u32, Costs)>,
    pub calls: Vec<Call>,
    /// The file says that every call to it has a caller, so no stack starts here.
    pub is_never_root: bool,
}

pub(crate) struct Call {
    pub line: u32,
    pub callee: usize,
    pub count: i64,
    /// Of the callee and all that it called.
    pub costs: Costs,
}

impl Graph {
    pub fn add_node(&mut self, function: FunctionId) -> usize {
        self.nodes.push(Node {
            function,
            own: Vec::new(),
            calls: Vec::new(),
            is_never_root: false,
        });
        self.nodes.len() - 1
    }

    pub fn own_costs(&mut self, node: usize, line: u32) -> &mut Costs {
        let own = &mut self.nodes[node].own;
        let position = *self.lines.entry((node, line)).or_insert_with(|| {
            own.push((line, Costs::default()));
            own.len() - 1
        });
        &mut own[position].1
    }

    pub fn call(&mut self, caller: usize, line: u32, callee: usize) -> &mut Call {
        let calls = &mut self.nodes[caller].calls;
        let position = *self.calls.entry((caller, line, callee)).or_insert_with(|| {
            calls.push(Call { line, callee, count: 0, costs: Costs::default() });
            calls.len() - 1
        });
        &mut calls[position]
    }

    /// For a function that starts the program and is called again further down, as Python's `exec`
    /// is. If one call costs `least` or more, a root of its own makes it, so that the later calls to
    /// the function close no cycle. Add no calls afterwards.
    pub fn split_off_root(&mut self, node: usize, least: i64) {
        let calls = &mut self.nodes[node].calls;
        let is_main = |call: &Call| call.count == 1 && call.costs.get(0) >= least;
        let Some(call) = calls.iter().position(is_main).map(|it| calls.remove(it)) else { return };
        self.nodes[node].is_never_root = true;
        let root = self.add_node(self.nodes[node].function);
        self.nodes[root].calls.push(call);
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Adds an event: a function's own cost in it is how often it was called.
    pub fn count_calls(&mut self, event: usize) {
        for caller in 0..self.nodes.len() {
            for position in 0..self.nodes[caller].calls.len() {
                let call = &mut self.nodes[caller].calls[position];
                call.costs.add(event, call.count);
                let (callee, count) = (call.callee, call.count);
                let first_line = self.nodes[callee].own.first().map_or(0, |&(line, _)| line);
                self.own_costs(callee, first_line).add(event, count);
            }
        }
    }

    /// Callers before their callees, except for the calls that close a cycle. `roots` go first, and
    /// then the dearest calls, so that a cycle is entered where most of its cost came in.
    pub fn callers_first(&mut self, roots: impl Iterator<Item = usize>) -> Vec<usize> {
        self.calls.clear();
        for node in &mut self.nodes {
            node.calls.sort_by_key(|call| std::cmp::Reverse(call.costs.get(0)));
        }
        let (mut is_seen, mut order) = (vec![false; self.nodes.len()], Vec::new());
        let mut visit = |node: usize| {
            let is_new = !std::mem::replace(&mut is_seen[node], true);
            is_new.then(|| (node, self.nodes[node].calls.iter()))
        };
        for root in roots.chain(0..self.nodes.len()) {
            let mut path = Vec::from_iter(visit(root));
            while let Some((node, calls)) = path.last_mut() {
                if let Some(call) = calls.next() {
                    path.extend(visit(call.callee));
                } else {
                    order.push(*node);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }
}

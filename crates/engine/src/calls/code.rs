//! One function's weight by line and by address.

use std::collections::BTreeMap;

use flamewatch_profile::{Address, Classifier, Frame, FrameId, FunctionId, Profile};
use flamewatch_protocol::{CodeWeights, Cost, NodeKey};

use super::{Cache, labels};
use crate::scope::Scope;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Location {
    Function,
    Line(u32),
    Address(u64),
}

#[derive(Default)]
struct Sums {
    total: i64,
    own: i64,
    /// How often the walk's present path holds this location.
    entered: u32,
}

/// By stack.
struct Weights {
    /// The self weight of the stacks that still hold the function after the transforms.
    through: Vec<i64>,
    /// That of the stacks that then end in it.
    ending: Vec<i64>,
}

enum Step {
    Enter(usize),
    Leave(usize),
}

impl Cache {
    pub fn code(
        &mut self,
        scope: &Scope,
        classifier: &mut Classifier,
        function: u32,
    ) -> CodeWeights {
        let profile = scope.profile;
        if function as usize >= profile.functions.len() {
            return CodeWeights::default();
        }
        let (tree, key) = (self.function_tree(scope, classifier), NodeKey::Function(function));
        let mut weights = Weights {
            through: vec![0; profile.stacks.len()],
            ending: vec![0; profile.stacks.len()],
        };
        // Without transforms the frames decide, so that an unnamed function has its figures too.
        let is_plain = scope.filter.transforms.is_empty();
        for leaf in tree.leaves_below(|_, node| is_plain || node.key == key) {
            let ends_in_it = match is_plain {
                true => (profile.frames_of(leaf.stack).next())
                    .is_some_and(|frame| profile[frame].function.0 == function),
                false => tree.nodes[leaf.node as usize].key == key,
            };
            weights.through[leaf.stack.index()] = leaf.weight;
            weights.ending[leaf.stack.index()] = if ends_in_it { leaf.weight } else { 0 };
        }
        let mut code = CodeWeights {
            label: Some(labels::label(profile, key)),
            all: scope.value(tree.total[0]),
            ..CodeWeights::default()
        };
        for (location, sums) in weigh(profile, FunctionId(function), weights) {
            let cost = Cost { total: scope.value(sums.total), own: scope.value(sums.own) };
            match location {
                Location::Function => code.function = cost,
                Location::Line(line) => code.lines.push((line, cost)),
                Location::Address(address) => code.addresses.push((address, cost)),
            }
        }
        code
    }
}

/// A location's total is that of the outermost stacks that hold it, so recursion counts once.
fn weigh(profile: &Profile, function: FunctionId, weights: Weights) -> BTreeMap<Location, Sums> {
    let Weights { through: own, mut ending } = weights;
    let (total, running) = sum_upwards(profile, function, &own);
    let frames = |stack: usize| {
        let chain = profile.inline_chain(profile.stacks[stack].frame).map(|frame| &profile[frame]);
        chain.filter(|frame| frame.function == function)
    };
    // The weight of callees that a transform took away goes to the line that called them.
    for id in (1..ending.len()).rev() {
        if ending[id] != 0 && frames(id).next().is_none() {
            let parent = profile.stacks[id].parent.index();
            ending[parent] = ending[parent].saturating_add(ending[id]);
        }
    }
    // Only the stacks that end in the function are walked. `nearest` links them into a tree.
    let (mut nearest, mut links) = (vec![0; own.len()], Vec::new());
    for (id, stack) in profile.stacks.iter().enumerate().skip(1) {
        nearest[id] = nearest[stack.parent.index()];
        if total[id] != 0 && frames(id).next().is_some() {
            links.push((std::mem::replace(&mut nearest[id], id), id));
        }
    }
    links.sort_unstable();
    let children = |parent: usize| {
        let from_first = links[links.partition_point(|link| link.0 < parent)..].iter();
        from_first.take_while(move |link| link.0 == parent).map(|link| Step::Enter(link.1))
    };
    let mut found: BTreeMap<Location, Sums> = BTreeMap::new();
    let mut steps: Vec<Step> = children(0).collect();
    while let Some(step) = steps.pop() {
        let (Step::Enter(stack) | Step::Leave(stack)) = step;
        for (nth, frame) in frames(stack).enumerate() {
            for location in locations(frame) {
                let sums = found.entry(location).or_default();
                if matches!(step, Step::Leave(_)) {
                    sums.entered -= 1;
                    continue;
                }
                if sums.entered == 0 {
                    sums.total = sums.total.saturating_add(total[stack]);
                }
                sums.entered += 1;
                sums.own = sums.own.saturating_add(match location {
                    _ if nth > 0 => 0,
                    Location::Address(_) if running[stack] != 0 => running[stack],
                    _ => ending[stack],
                });
            }
        }
        if matches!(step, Step::Enter(_)) {
            steps.push(Step::Leave(stack));
            steps.extend(children(stack));
        }
    }
    found
}

fn locations(frame: &Frame) -> impl Iterator<Item = Location> {
    let address = frame.address.and_then(Address::relative_instruction);
    [Location::Function, Location::Line(frame.line)]
        .into_iter()
        .chain(address.map(Location::Address))
}

/// For each stack, the weight with all its callees, and with only those that are inlined into it.
/// The second stops at `function`, which may be inlined into itself and must count once.
fn sum_upwards(profile: &Profile, function: FunctionId, own: &[i64]) -> (Vec<i64>, Vec<i64>) {
    let is_inlined = |frame: FrameId| {
        let mut chain = profile.inline_chain(frame).map(|frame| &profile[frame]);
        chain.all(|frame| frame.inline_depth > 0 && frame.function != function)
    };
    let (mut total, mut running) = (own.to_vec(), own.to_vec());
    for id in (1..own.len()).rev() {
        let (frame, parent) = (profile.stacks[id].frame, profile.stacks[id].parent.index());
        total[parent] = total[parent].saturating_add(total[id]);
        if running[id] != 0 && is_inlined(frame) {
            running[parent] = running[parent].saturating_add(running[id]);
        }
    }
    (total, running)
}

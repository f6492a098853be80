//! Finds long trunks of library frames that no rule folds.
//!
//! It looks at samples from all over the profile, whatever is selected, so that a box stays what it
//! is through a drag or a change of metric.

use std::collections::BTreeMap;

use flamewatch_profile::{FoldRole, FoldRules, Profile};
use flamewatch_protocol::NodeKey;
use hashbrown::HashMap;

use super::rule_of;
use crate::calls::nodes::CallNodes;

const PROBES: usize = 512;
/// A trunk has at least this many frames,
const LEAST_LENGTH: u32 = 4;
/// each of which holds this share of all samples
const LEAST_SHARE: f64 = 0.05;
/// and passes this share of its own on to one callee.
const UNBRANCHED: f64 = 0.9;

/// Sorted. `nodes` are from before any transform.
pub fn trunk_functions(profile: &Profile, rules: &FoldRules, nodes: &CallNodes) -> Vec<NodeKey> {
    let rows: usize = profile.threads.iter().map(|thread| thread.samples.len()).sum();
    let step = rows.div_ceil(PROBES).max(1);
    let (mut counts, mut skipped) = (BTreeMap::<u32, u32>::new(), 0);
    for stacks in profile.threads.iter().map(|thread| thread.samples.stacks()) {
        for row in ((step - skipped % step) % step..stacks.len()).step_by(step) {
            *counts.entry(nodes.of_stack[stacks.at(row).index()]).or_default() += 1;
        }
        skipped += stacks.len();
    }
    let least = LEAST_SHARE * rows.div_ceil(step) as f64;

    // Children come last. By node: its heaviest child's count, that child, and the trunk from there.
    let mut below: HashMap<u32, (u32, u32, u32)> = HashMap::new();
    let mut lengths = Vec::new();
    while let Some((id, count)) = counts.pop_last().filter(|&(id, _)| id != 0) {
        let node = nodes.nodes[id as usize];
        *counts.entry(node.parent).or_default() += count;
        if f64::from(count) < least {
            continue;
        }
        let (passed, child, length) = below.remove(&id).unwrap_or_default();
        let is_link = rule_of(rules, node.key).is_some()
            && f64::from(passed) >= UNBRANCHED * f64::from(count);
        let length = if is_link { length + 1 } else { 0 };
        lengths.extend(is_link.then_some((id, child, length)));
        let heaviest = below.entry(node.parent).or_default();
        *heaviest = (count, id, length).max(*heaviest);
    }

    let (mut in_trunk, mut found) = (hashbrown::HashSet::new(), Vec::new());
    for &(id, child, length) in lengths.iter().rev() {
        if length >= LEAST_LENGTH || in_trunk.contains(&id) {
            in_trunk.insert(child);
            found.push(nodes.nodes[id as usize].key);
        }
    }
    found.retain(|&key| rule_of(rules, key).is_some_and(|rule| rule.role() == FoldRole::Library));
    found.sort_unstable();
    found.dedup();
    found
}

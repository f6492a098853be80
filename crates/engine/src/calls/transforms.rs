//! Applies transforms to call nodes. None of them reads a sample.
//!
//! Where a frame's own category or inlining decides, they work on a node for each frame of each
//! stack. Each is one forward loop that says what becomes of a node; siblings merge once, at the end.

use std::sync::Arc;

use flamewatch_profile::{FoldRole, FoldRules, FunctionKind, Profile};
use flamewatch_protocol::{NodeKey, Transform};

use super::folding::{follow_path, rule_of};
use super::labels::{self, kind};
use super::nodes::{CallNode, CallNodes, DROPPED};

/// The nodes after one list of transforms.
pub struct Transformed {
    nodes: Arc<CallNodes>,
    /// The state needed to add new stacks. It is large, so it is kept only for a growing profile.
    progress: Option<(Vec<Stage>, Vec<u32>)>,
    is_from_merged: bool,
}

/// The nodes after one transform.
struct Stage {
    nodes: Vec<CallNode>,
    /// By old node: the new one that takes its callees.
    places: Vec<u32>,
    /// By old node: how much of the path it has matched, or the outermost call above it.
    notes: Vec<Option<u32>>,
    /// By new node: two of its children may have one key, even if none of the old ones did.
    may_clash: Vec<bool>,
}

impl Default for Transformed {
    fn default() -> Self {
        Self { nodes: CallNodes::for_merging().into(), progress: None, is_from_merged: false }
    }
}

/// Whether merged nodes have lost something that a transform goes by.
pub fn need_each_frame(merged: &CallNodes, transforms: &[Transform]) -> bool {
    merged.has_mixed_categories || transforms.contains(&Transform::HideInlined)
}

impl Transformed {
    pub fn update(
        &mut self,
        profile: &Profile,
        rules: &FoldRules,
        source: &CallNodes,
        transforms: &[Transform],
    ) -> Arc<CallNodes> {
        if self.nodes.of_stack.len() == source.of_stack.len() {
            return self.nodes.clone();
        }
        let is_growing = !self.nodes.of_stack.is_empty();
        self.progress.take_if(|_| self.is_from_merged != source.is_merged());
        self.is_from_merged = source.is_merged();
        // A later stage has not seen the marks that an earlier one has since put on old nodes.
        let trusts_marks = source.is_merged() && self.progress.is_none();
        // Starting over numbers the nodes as before, so the trees on them stay true.
        let (mut stages, mut places) = self.progress.take().unwrap_or_else(|| {
            self.nodes = CallNodes::for_merging().into();
            (transforms.iter().map(Stage::new).collect(), Vec::new())
        });
        let mut last: (&[CallNode], &[bool]) = (&source.nodes, &[]);
        for (stage, transform) in stages.iter_mut().zip(transforms) {
            stage.update(profile, rules, last.0, last.1, transform);
            last = (&stage.nodes, &stage.may_clash);
        }
        let last = stages.last().expect("there is a transform");
        let ends = source.of_stack[self.nodes.of_stack.len()..].iter().map(|&end| {
            let mut steps = stages.iter().zip(transforms);
            let end = steps.try_fold(end, |end, (stage, transform)| {
                let place = Some(stage.places[end as usize]).filter(|&place| place != DROPPED)?;
                end_of_stack(rules, &stage.nodes, place, transform)
            });
            end.unwrap_or(DROPPED)
        });
        let may_clash = |node: u32| !trusts_marks || last.may_clash[node as usize];
        Arc::make_mut(&mut self.nodes).merge(&last.nodes, may_clash, &mut places, ends);
        self.progress = is_growing.then_some((stages, places));
        self.nodes.clone()
    }
}

enum Placement {
    /// The node stays, as a child of this new node.
    Below(u32),
    /// The node is removed, and this new node takes its weight.
    Into(u32),
}

impl Stage {
    fn new(transform: &Transform) -> Self {
        use Transform::*;
        let starts_dropped = matches!(transform, FocusFunction(_) | FocusSubtree(_) | FocusSelf(_));
        Self {
            nodes: vec![CallNode::new(NodeKey::All)],
            places: vec![if starts_dropped { DROPPED } else { 0 }],
            notes: vec![matches!(transform, FocusSubtree(_) | MergeNode(_)).then_some(0)],
            may_clash: vec![true],
        }
    }

    /// Takes in the nodes of `old` that are new since the last call.
    fn update(
        &mut self,
        profile: &Profile,
        rules: &FoldRules,
        old: &[CallNode],
        old_may_clash: &[bool],
        transform: &Transform,
    ) {
        use Transform::*;
        let Self { nodes: new, places, notes, may_clash } = self;
        let unseen = &old[places.len()..];
        new.reserve(unseen.len());
        places.reserve(unseen.len());
        notes.reserve(unseen.len());
        for &(mut node) in unseen {
            let old_key = node.key;
            let (caller, mut note) = (places[node.parent as usize], notes[node.parent as usize]);
            let caller_key = new.get(caller as usize).map(|caller| caller.key);
            let unless = |is_gone: bool| {
                if is_gone { Placement::Into(caller) } else { Placement::Below(caller) }
            };
            let mut ends_path = |path: &[NodeKey]| {
                let follow = |matched| follow_path(rules, path, matched as usize, node.key);
                note = note.and_then(follow).map(|matched| matched as u32);
                note == Some(path.len() as u32)
            };
            let placement = match transform {
                FocusFunction(key) if caller == DROPPED && node.key == *key => Placement::Below(0),
                FocusSubtree(path) if ends_path(path) => Placement::Below(0),
                FocusSelf(key) if node.key == *key => Placement::Below(0),
                FocusSelf(_) => Placement::Into(DROPPED),
                Drop(key) if node.key == *key => Placement::Into(DROPPED),
                FocusFunction(_) | FocusSubtree(_) | Drop(_) => unless(caller == DROPPED),
                FocusCategory(category) => {
                    unless(profile.categories.category(node.category).0 != *category)
                }
                MergeFunction(key) => unless(node.key == *key),
                MergeNode(path) => unless(ends_path(path)),
                FocusCallers(key) | CollapseFunction(key) => unless(caller_key == Some(*key)),
                CollapseLibrary(library)
                    if labels::library(profile, node.key).is_some_and(|id| id.0 == *library) =>
                {
                    (node.key, node.inlined) = (NodeKey::Library(*library), false);
                    unless(caller_key == Some(node.key))
                }
                CollapseRecursion(key) if node.key == *key => {
                    let outermost = *note.get_or_insert(new.len() as u32);
                    if outermost as usize == new.len() {
                        Placement::Below(caller)
                    } else {
                        Placement::Into(outermost)
                    }
                }
                CollapseDirectRecursion(key) => {
                    unless(node.key == *key && caller_key == Some(*key))
                }
                HideNative => unless(matches!(
                    kind(profile, node.key),
                    FunctionKind::Native | FunctionKind::Kernel
                )),
                HideScript => unless(kind(profile, node.key).is_script()),
                HideInterpreter => unless(
                    rule_of(rules, node.key).is_some_and(|rule| rule.role() == FoldRole::Glue)
                        && !kind(profile, node.key).is_script(),
                ),
                HideInlined => unless(node.inlined),
                CollapseLibrary(_)
                | CollapseRecursion(_)
                | FocusInvertedSubtree(_)
                | WithinSlices(_)
                | WithinSlicesLasting(..) => Placement::Below(caller),
            };
            places.push(match placement {
                Placement::Into(DROPPED) => DROPPED,
                Placement::Into(place) => {
                    may_clash[place as usize] = true;
                    place
                }
                Placement::Below(parent) => {
                    may_clash[parent as usize] |= node.key != old_key;
                    may_clash.push(old_may_clash.get(places.len()) == Some(&true));
                    new.push(CallNode { parent, ..node });
                    new.len() as u32 - 1
                }
            });
            notes.push(note);
        }
    }
}

/// Some transforms keep a node for its callees' sake, yet drop or shorten the stacks that end there.
fn end_of_stack(
    rules: &FoldRules,
    nodes: &[CallNode],
    place: u32,
    transform: &Transform,
) -> Option<u32> {
    match transform {
        Transform::FocusCallers(key) => (nodes[place as usize].key == *key).then_some(place),
        Transform::FocusCategory(_) => (place != 0).then_some(place),
        Transform::FocusInvertedSubtree(path) => {
            let (mut end, mut matched) = (place, 0);
            while matched < path.len() {
                let node = Some(&nodes[end as usize]).filter(|_| end != 0)?;
                matched = follow_path(rules, path, matched, node.key)?;
                end = if matched < path.len() { node.parent } else { end };
            }
            Some(end)
        }
        _ => Some(place),
    }
}

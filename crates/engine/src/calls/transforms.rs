//! Applies transforms to call nodes. None of them reads a sample.
//!
//! They work on a node for each frame of each stack, so that a frame's own category and inlining
//! decide. Each is one forward loop that says what becomes of a node; siblings merge once, at the end.

use flamewatch_profile::{FunctionKind, Profile};
use flamewatch_protocol::{NodeKey, Transform};

use super::labels;
use super::nodes::{CallNode, CallNodes, DROPPED};

pub fn transformed(profile: &Profile, unmerged: &CallNodes, transforms: &[Transform]) -> CallNodes {
    let (mut nodes, mut of_stack) = (unmerged.nodes.to_vec(), unmerged.of_stack.clone());
    for transform in transforms {
        let places;
        (nodes, places) = apply(profile, &nodes, transform);
        for node in of_stack.iter_mut().filter(|node| **node != DROPPED) {
            *node = places[*node as usize];
        }
    }
    CallNodes::merged(&nodes, &of_stack)
}

enum Fate {
    /// It stays, below this new node.
    Below(u32),
    /// It is no more, and this new node takes its weight.
    Into(u32),
}

/// The new nodes, and for each old one the new one that takes the stacks that end there.
fn apply(profile: &Profile, old: &[CallNode], transform: &Transform) -> (Vec<CallNode>, Vec<u32>) {
    use Transform::*;
    let starts_dropped = matches!(transform, FocusFunction(_) | FocusSubtree(_) | FocusSelf(_));
    let mut new = vec![old[0]];
    let mut places = vec![if starts_dropped { DROPPED } else { 0 }];
    // By old node: how much of the path it has matched, or the outermost call above it.
    let mut notes: Vec<Option<u32>> =
        vec![matches!(transform, FocusSubtree(_) | MergeNode(_)).then_some(0)];
    for &(mut node) in &old[1..] {
        let (caller, mut note) = (places[node.parent as usize], notes[node.parent as usize]);
        let caller_key = new.get(caller as usize).map(|caller| caller.key);
        let unless = |is_gone: bool| if is_gone { Fate::Into(caller) } else { Fate::Below(caller) };
        let mut ends_path = |path: &[NodeKey]| {
            note = note
                .filter(|&matched| path.get(matched as usize) == Some(&node.key))
                .map(|matched| matched + 1);
            note == Some(path.len() as u32)
        };
        let fate = match transform {
            FocusFunction(key) if caller == DROPPED && node.key == *key => Fate::Below(0),
            FocusSubtree(path) if ends_path(path) => Fate::Below(0),
            FocusSelf(key) if node.key == *key => Fate::Below(0),
            FocusSelf(_) => Fate::Into(DROPPED),
            Drop(key) if node.key == *key => Fate::Into(DROPPED),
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
                    Fate::Below(caller)
                } else {
                    Fate::Into(outermost)
                }
            }
            CollapseDirectRecursion(key) => unless(node.key == *key && caller_key == Some(*key)),
            HideNative => unless(matches!(
                kind(profile, node.key),
                FunctionKind::Native | FunctionKind::Kernel
            )),
            HideScript => unless(!matches!(
                kind(profile, node.key),
                FunctionKind::Native | FunctionKind::Kernel | FunctionKind::Label
            )),
            HideInlined => unless(node.inlined),
            CollapseLibrary(_)
            | CollapseRecursion(_)
            | FocusInvertedSubtree(_)
            | WithinSlices(_) => Fate::Below(caller),
        };
        places.push(match fate {
            Fate::Into(place) => place,
            Fate::Below(parent) => {
                new.push(CallNode { parent, ..node });
                new.len() as u32 - 1
            }
        });
        notes.push(note);
    }
    for place in &mut places {
        *place = end_of_stack(&new, *place, transform).unwrap_or(DROPPED);
    }
    (new, places)
}

/// Some transforms keep a node for its callees' sake, yet drop or shorten the stacks that end there.
fn end_of_stack(nodes: &[CallNode], place: u32, transform: &Transform) -> Option<u32> {
    match transform {
        Transform::FocusCallers(key) => (nodes[place as usize].key == *key).then_some(place),
        Transform::FocusCategory(_) => (place != 0).then_some(place),
        Transform::FocusInvertedSubtree(path) => {
            let mut upwards =
                std::iter::successors(Some(place), |&node| Some(nodes[node as usize].parent));
            path.iter().try_fold(place, |_, key| {
                upwards.next().filter(|&node| node != 0 && nodes[node as usize].key == *key)
            })
        }
        _ => Some(place),
    }
}

fn kind(profile: &Profile, key: NodeKey) -> FunctionKind {
    labels::function(profile, key).map_or(FunctionKind::Native, |function| function.kind)
}

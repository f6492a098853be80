//! Finding boxes in a laid-out flame graph.

use flamewatch_protocol::{EventRef, Flame, NodeKey, NodePath};

use crate::keys::Action;

/// `x` is a share of the width.
pub fn at(flame: &Flame, x: f32, depth: u32) -> Option<usize> {
    flame.boxes.iter().position(|b| b.depth == depth && (b.x..b.x + b.width).contains(&x))
}

/// A box of merged narrow siblings stands for their parent.
pub fn path_of(flame: &Flame, index: usize) -> NodePath {
    let upwards =
        std::iter::successors(Some(index), |&index| Some(flame.boxes[index].parent as usize));
    let mut path: NodePath =
        upwards.take_while(|&index| index != 0).filter_map(|index| key(flame, index)).collect();
    path.reverse();
    path
}

/// A stack chart has a box for each time that a path was running. The root is never selected.
pub fn with_path(flame: &Flame, path: &[NodeKey]) -> Vec<usize> {
    // How much of the path each box has matched.
    let mut matched: Vec<Option<usize>> = vec![Some(0)];
    for index in 1..flame.boxes.len() {
        let above = matched[flame.boxes[index].parent as usize];
        let goes_on =
            |&length: &usize| path.get(length).is_some_and(|&next| key(flame, index) == Some(next));
        matched.push(above.filter(goes_on).map(|length| length + 1));
    }
    (1..flame.boxes.len()).filter(|&index| matched[index] == Some(path.len())).collect()
}

pub fn event(flame: &Flame, index: usize) -> Option<EventRef> {
    flame.events.iter().find(|(place, _)| *place as usize == index).map(|&(_, event)| event)
}

/// Up is the caller, down the widest callee, and sideways the next box in the row.
pub fn neighbour(flame: &Flame, index: usize, direction: Action) -> Option<usize> {
    let boxes = &flame.boxes;
    let named = (0..boxes.len()).filter(|&other| boxes[other].label.is_some());
    let row = named.filter(|&other| boxes[other].depth == boxes[index].depth);
    let by_x = |a: &usize, b: &usize| boxes[*a].x.total_cmp(&boxes[*b].x);
    match direction {
        Action::Up => Some(boxes[index].parent as usize),
        Action::Down => {
            children(flame, index).max_by(|&a, &b| boxes[a].total.total_cmp(&boxes[b].total))
        }
        Action::Left => row.filter(|&other| boxes[other].x < boxes[index].x).max_by(by_x),
        Action::Right => row.filter(|&other| boxes[other].x > boxes[index].x).min_by(by_x),
        _ => None,
    }
}

fn children(flame: &Flame, parent: usize) -> impl Iterator<Item = usize> {
    let later = parent + 1..flame.boxes.len();
    later.filter(move |&child| {
        flame.boxes[child].parent as usize == parent && flame.boxes[child].label.is_some()
    })
}

pub fn key(flame: &Flame, index: usize) -> Option<NodeKey> {
    flame.boxes.get(index)?.label.map(|label| flame.labels[label as usize].key)
}

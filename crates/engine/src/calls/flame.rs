//! Lays out the boxes of a flame graph that are at least a pixel wide.

use std::cmp::Reverse;

use flamewatch_protocol::{Flame, FlameBox, FlameWindow, NodeKey};
use hashbrown::HashMap;

use super::labels;
use super::walk::{NarrowChildren, Node, Walk};
use crate::scope::Scope;

const MAX_WIDTH: u32 = 16_384;

pub fn lay_out(scope: &Scope, walk: &Walk, window: &FlameWindow) -> Flame {
    let mut layout = Layout { scope, flame: Flame::default(), labels: HashMap::new(), whole: 1.0 };
    let mut zoomed = walk.root();
    if window.skips_root {
        zoomed =
            walk.children(&zoomed).into_iter().max_by_key(|child| child.total).unwrap_or(zoomed);
    }
    if zoomed.total <= 0 {
        return layout.flame;
    }
    let mut parent = 0;
    for &key in &window.zoom {
        let Some(child) = walk.child(&zoomed, key) else { break };
        layout.whole = zoomed.total as f64;
        parent = layout.add(&zoomed, parent, 0);
        zoomed = child;
    }
    layout.whole = zoomed.total as f64;
    layout.flame.zoomed = layout.flame.boxes.len() as u32;
    let pixel = layout.whole / f64::from(window.width.clamp(1, MAX_WIDTH));

    let mut waiting = vec![(zoomed, parent, 0i64)];
    while let Some((node, parent, start)) = waiting.pop().filter(|_| !scope.is_cancelled()) {
        let index = layout.add(&node, parent, start);
        if layout.flame.boxes[index as usize].depth + 1 >= window.depth {
            layout.flame.deeper |= walk.has_children(&node);
            continue;
        }
        let (mut wide, narrow) = walk.heavy_children(&node, pixel, scope.search);
        wide.sort_by_cached_key(|child| {
            let weight = if window.heaviest_first { child.total } else { 0 };
            (Reverse(weight), labels::name(scope.profile, child.key), child.key)
        });
        let mut end = wide.iter().fold(start, |end, child| end.saturating_add(child.total));
        if let Some(narrow) = narrow.filter(|narrow| narrow.total as f64 >= pixel / 2.0) {
            layout.add_narrow(&narrow, index, end);
        }
        for child in wide.into_iter().rev() {
            end = end.saturating_sub(child.total);
            waiting.push((child, index, end));
        }
    }
    layout.flame
}

struct Layout<'a> {
    scope: &'a Scope<'a>,
    flame: Flame,
    labels: HashMap<NodeKey, u32>,
    /// The weight that fills the width.
    whole: f64,
}

impl Layout<'_> {
    fn add(&mut self, node: &Node, parent: u32, start: i64) -> u32 {
        let label = labels::place_in(
            &mut self.flame.labels,
            &mut self.labels,
            self.scope.profile,
            node.key,
        );
        let flame_box =
            FlameBox { label: Some(label), ..self.flame_box(node, parent, start, node.total) };
        self.flame.boxes.push(flame_box);
        self.flame.boxes.len() as u32 - 1
    }

    /// One box for all the children that are too narrow to draw.
    fn add_narrow(&mut self, narrow: &NarrowChildren, parent: u32, start: i64) {
        let merged = self.flame_box(&narrow.heaviest, parent, start, narrow.total);
        let matches = narrow.has_match;
        self.flame.boxes.push(FlameBox { own: 0.0, inlined: false, matches, ..merged });
    }

    fn flame_box(&self, node: &Node, parent: u32, start: i64, total: i64) -> FlameBox {
        FlameBox {
            label: None,
            parent,
            depth: self.flame.boxes.get(parent as usize).map_or(0, |parent| parent.depth + 1),
            x: (start as f64 / self.whole) as f32,
            width: (total as f64 / self.whole) as f32,
            total: self.scope.value(total),
            own: self.scope.value(node.own),
            category: self.scope.category(node.category).0,
            inlined: node.inlined,
            matches: self.scope.search.matches_node(node.key),
            folded: node.folded,
        }
    }
}

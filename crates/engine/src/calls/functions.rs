//! Self and total weight by function, library, source file or category.

use std::cmp::Reverse;
use std::hash::Hash;

use flamewatch_profile::{CategoryId, LibraryId, Profile, StringId};
use flamewatch_protocol::*;
use hashbrown::HashMap;

use super::labels;
use super::tree::CallTree;
use crate::scope::Scope;

#[derive(Clone, Copy)]
pub struct Sums {
    pub own: i64,
    /// A stack counts once, however many of its frames are in the group.
    pub total: i64,
    pub heaviest_node: usize,
    /// The depth-first index just past the last subtree that `total` counted.
    counted_until: usize,
}

impl Sums {
    /// Of equals, it is the oldest.
    #[inline]
    fn keep_heaviest(&mut self, tree: &CallTree, node: usize) {
        let rank = |node: usize| (tree.total[node], Reverse(node));
        if rank(node) > rank(self.heaviest_node) {
            self.heaviest_node = node;
        }
    }
}

fn sums_by<K: Copy + Eq + Hash>(
    tree: &CallTree,
    group_of: impl FnMut(usize) -> K,
) -> Vec<(K, Sums)> {
    let mut places = HashMap::new();
    sums_at(tree, group_of, |group, next| *places.entry(group).or_insert(next))
}

/// Functions are numbered, and a table of a million is far quicker than a hash map of them.
pub fn sums_by_function(profile: &Profile, tree: &CallTree) -> Vec<(NodeKey, Sums)> {
    let (mut places, mut others) = (vec![None; profile.functions.len()], HashMap::new());
    let place_of = |key, next| match key {
        NodeKey::Function(id) => *places[id as usize].get_or_insert(next),
        _ => *others.entry(key).or_insert(next),
    };
    sums_at(tree, |node| tree.nodes[node].key, place_of)
}

/// Those of [`sums_by_function`] that can be among the `top` by self weight. `None` if they are many.
///
/// A bit for each says whether it is above a node, so the nodes are read in order and only once.
pub fn sums_of_top_functions(
    profile: &Profile,
    tree: &CallTree,
    top: usize,
) -> Option<Vec<(NodeKey, Sums)>> {
    let mut own = vec![0i64; profile.functions.len()];
    for leaf in &tree.leaves {
        (leaf.weight > 0).then_some(())?;
        if let NodeKey::Function(id) = tree.nodes[leaf.node as usize].key {
            own[id as usize] = own[id as usize].saturating_add(leaf.weight);
        }
    }
    let last = top.checked_sub(1).filter(|&last| last < own.len())?;
    let least = *own.clone().select_nth_unstable_by_key(last, |&it| Reverse(it)).1;
    let (mut groups, mut places) = (Vec::new(), vec![u8::MAX; own.len()]);
    for (id, &own) in (0..).zip(&own).filter(|&(_, &own)| own >= least) {
        (own > 0 && groups.len() < u64::BITS as usize).then_some(())?;
        places[id as usize] = groups.len() as u8;
        groups.push((
            NodeKey::Function(id),
            Sums { own, total: 0, heaviest_node: 0, counted_until: 0 },
        ));
    }
    let mut above = vec![0u64; tree.nodes.len()];
    for (id, node) in tree.nodes.iter().enumerate().skip(1) {
        above[id] = above[node.parent as usize];
        let NodeKey::Function(function) = node.key else { continue };
        let place = places[function as usize];
        let Some((_, sums)) = groups.get_mut(usize::from(place)) else { continue };
        if above[id] >> place & 1 == 0 {
            sums.total = sums.total.saturating_add(tree.total[id]);
        }
        above[id] |= 1 << place;
        if sums.heaviest_node == 0 {
            sums.heaviest_node = id;
        }
        sums.keep_heaviest(tree, id);
    }
    Some(groups)
}

/// `place_of` gives a group's place in the result. It is offered the next free one.
fn sums_at<K: Copy>(
    tree: &CallTree,
    mut group_of: impl FnMut(usize) -> K,
    mut place_of: impl FnMut(K, u32) -> u32,
) -> Vec<(K, Sums)> {
    let mut groups = Vec::<(K, Sums)>::new();
    for (step, visit) in depth_first(tree).into_iter().enumerate().skip(1) {
        let node = visit.node as usize;
        let key = group_of(node);
        let place = place_of(key, groups.len() as u32) as usize;
        if place == groups.len() {
            groups.push((key, Sums { own: 0, total: 0, heaviest_node: node, counted_until: 0 }));
        }
        let sums = &mut groups[place].1;
        sums.own = sums.own.saturating_add(tree.own[node]);
        if step >= sums.counted_until {
            sums.total = sums.total.saturating_add(tree.total[node]);
            sums.counted_until = step + visit.subtree_size as usize;
        }
        sums.keep_heaviest(tree, node);
    }
    groups
}

#[derive(Clone, Copy, Default)]
struct Visit {
    node: u32,
    subtree_size: u32,
}

/// The nodes that have a total, oldest child first. To follow the links would be one cache miss
/// after another, while the misses of these passes overlap.
fn depth_first(tree: &CallTree) -> Vec<Visit> {
    let parent = |node: usize| tree.nodes[node].parent as usize;
    let weighed = || (1..tree.nodes.len()).filter(|&node| tree.total[node] != 0);
    // By node: the size of its subtree, and once it has a step, that of its next child.
    let mut slots = vec![0u32; tree.nodes.len()];
    for node in weighed().rev() {
        slots[node] += 1;
        slots[parent(node)] += slots[node];
    }
    let mut visits = vec![Visit::default(); 1 + slots[0] as usize];
    slots[0] = 1;
    for node in weighed() {
        // Weights of both signs can leave a parent with no total.
        if parent(node) != 0 && (tree.total[parent(node)] == 0 || slots[parent(node)] == 0) {
            slots[node] = 0;
            continue;
        }
        let (step, subtree_size) = (slots[parent(node)], slots[node]);
        visits[step as usize] = Visit { node: node as u32, subtree_size };
        slots[parent(node)] += subtree_size;
        slots[node] = step + 1;
    }
    visits
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Group {
    Function(NodeKey),
    Library(Option<LibraryId>),
    File(StringId),
    Category(CategoryId),
}

pub struct Table {
    total: i64,
    rows: Vec<(Group, Sums, CategoryId)>,
}

impl Table {
    pub fn new(scope: &Scope, tree: &CallTree, window: &FunctionWindow) -> Self {
        let mut rows = groups(scope, tree, window.group);
        rows.retain(|&(group, ..)| match group {
            Group::Function(key) => !scope.search.is_active() || scope.search.matches_node(key),
            _ => true,
        });
        match window.sort {
            FunctionColumn::Own => rows.sort_by_key(|(_, sums, _)| Reverse((sums.own, sums.total))),
            FunctionColumn::Total => {
                rows.sort_by_key(|(_, sums, _)| Reverse((sums.total, sums.own)))
            }
            FunctionColumn::Name => {
                rows.sort_by_cached_key(|&(group, ..)| label(scope, group).name.to_lowercase())
            }
        }
        if window.reversed {
            rows.reverse();
        }
        Self { total: tree.total[0], rows }
    }

    pub fn window(&self, scope: &Scope, window: &FunctionWindow) -> Functions {
        let shown = crate::window_of(&window.rows, self.rows.len());
        let row = |&(group, sums, category): &(Group, Sums, CategoryId)| FunctionRow {
            label: label(scope, group),
            category: category.0,
            own: scope.value(sums.own),
            total: scope.value(sums.total),
        };
        let place = |key| self.rows.iter().position(|(group, ..)| *group == Group::Function(key));
        Functions {
            total: scope.value(self.total),
            row_count: self.rows.len() as u32,
            first_row: shown.start as u32,
            rows: self.rows[shown].iter().map(row).collect(),
            selected: window.selected.and_then(place).map(|at| (at as u32, row(&self.rows[at]))),
            changes: Vec::new(),
        }
    }
}

/// Every function, whatever the search. Any other group sums the functions in it that the search
/// matches, or all of them if it matches the group's own name.
pub fn groups(
    scope: &Scope,
    tree: &CallTree,
    grouping: Grouping,
) -> Vec<(Group, Sums, CategoryId)> {
    let (profile, search) = (scope.profile, scope.search);
    let mut is_named = HashMap::new();
    let mut if_found = |group: Group, key: NodeKey| {
        let has_matching_name = || search.matches_text(&label(scope, group).name);
        let is_found = !search.is_active()
            || search.matches_node(key)
            || *is_named.entry(group).or_insert_with(has_matching_name);
        is_found.then_some(group)
    };
    let group_of = |node: usize| {
        let key = tree.nodes[node].key;
        let group = match grouping {
            Grouping::Function => Group::Function(key),
            Grouping::Library => Group::Library(labels::library(profile, key)),
            Grouping::File => Group::File(
                labels::function(profile, key).map_or(StringId::EMPTY, |function| function.file),
            ),
            Grouping::Category => Group::Category(scope.category(tree.category[node])),
        };
        if_found(group, key)
    };
    let mut sums: Vec<_> = if grouping == Grouping::Function {
        let sums = sums_by_function(profile, tree).into_iter();
        sums.map(|(key, sums)| (Group::Function(key), sums)).collect()
    } else {
        sums_by(tree, group_of).into_iter().filter_map(|(it, sums)| Some((it?, sums))).collect()
    };
    if grouping == Grouping::Category {
        let samples = tree.leaves.iter().filter_map(|leaf| {
            let group = Group::Category(scope.category(leaf.category));
            Some((if_found(group, tree.nodes[leaf.node as usize].key)?, leaf.weight))
        });
        by_sample_category(scope, samples, &mut sums);
    }
    let with_category = |(group, sums): (Group, Sums)| match group {
        Group::Category(category) => (group, sums, category),
        _ => (group, sums, scope.category(tree.category[sums.heaviest_node])),
    };
    sums.into_iter().map(with_category).collect()
}

/// A node has one category but its samples may have several, and the legend goes by those.
fn by_sample_category(
    scope: &Scope,
    samples: impl Iterator<Item = (Group, i64)>,
    sums: &mut Vec<(Group, Sums)>,
) {
    let unused = Sums { own: 0, total: 0, heaviest_node: 0, counted_until: 0 };
    let mut by_group: HashMap<Group, Sums> =
        sums.drain(..).map(|(group, sums)| (group, Sums { own: 0, ..sums })).collect();
    for (group, weight) in samples {
        let sums = by_group.entry(group).or_insert(unused);
        sums.own = sums.own.saturating_add(weight);
        sums.total = sums.total.max(sums.own);
    }
    sums.extend(by_group);
    sums.sort_by_cached_key(|&(group, _)| label(scope, group).name);
}

pub fn label(scope: &Scope, group: Group) -> NodeLabel {
    let profile = scope.profile;
    let name = match group {
        Group::Function(key) => return labels::label(profile, key),
        Group::Library(library) => library.map_or("[no library]", |id| &profile[id].name),
        Group::File(StringId::EMPTY) => "[no source file]",
        Group::File(file) => &profile[file],
        Group::Category(category) => profile.categories.label(category),
    };
    let library_id =
        if let Group::Library(library) = group { library.map(|id| id.0) } else { None };
    NodeLabel { name: name.into(), library_id, ..labels::label(profile, NodeKey::All) }
}

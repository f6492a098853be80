//! A profile's stacks, merged by function name: what folded stacks and SVG show.

use std::io;

use flamewatch_profile::{FrameId, Profile, StackId, ThreadId};
use hashbrown::HashMap;

use super::size;

/// Node 0 is the root, and parents come first.
pub(super) struct NameTree {
    /// Makes a name fit for the output.
    spell: fn(&str) -> String,
    names: Vec<String>,
    name_ids: HashMap<String, u32>,
    nodes: Vec<Node>,
    children: HashMap<(u32, u32), u32>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    parent: u32,
    name: u32,
    weight: i64,
}

/// What [`NameTree::add`] has worked out, kept from one thread to the next.
struct Known {
    /// By function.
    names: Vec<Option<u32>>,
    /// By stack: a root, and the stack's node below that root.
    nodes: Vec<Option<(u32, u32)>>,
}

impl NameTree {
    pub fn new(profile: &Profile, by_thread: bool, spell: fn(&str) -> String) -> Self {
        let mut tree = Self {
            spell,
            names: Vec::new(),
            name_ids: HashMap::new(),
            nodes: vec![Node::default()],
            children: HashMap::new(),
        };
        let threads = profile.listed_threads();
        let mut known = Known {
            names: vec![None; profile.functions.len()],
            nodes: vec![None; profile.stacks.len()],
        };
        for threads in threads.chunks(if by_thread { 1 } else { usize::MAX }) {
            let mut root = 0;
            if by_thread {
                let name = tree.name(&profile[threads[0]].label());
                root = tree.child(0, name);
            }
            tree.add(profile, threads, root, &mut known);
        }
        tree
    }

    fn add(&mut self, profile: &Profile, threads: &[ThreadId], root: u32, known: &mut Known) {
        // A map, since a table of all stacks for each of many threads would be mostly zeros.
        let mut weights: HashMap<StackId, i64> = HashMap::new();
        for &thread in threads {
            profile.each_weight(profile.meta.default_metric, thread, None, |stack, weight| {
                let sum = weights.entry(stack).or_default();
                *sum = sum.saturating_add(weight);
            });
        }
        // In the order of the table, neighbouring stacks are read and added together.
        let mut weights: Vec<_> = weights.into_iter().filter(|&(_, weight)| weight > 0).collect();
        weights.sort_unstable();
        known.nodes[StackId::ROOT.index()] = Some((root, root));
        let (mut unseen, mut chain): (Vec<StackId>, Vec<FrameId>) = Default::default();
        for (mut stack, weight) in weights {
            let mut node = loop {
                match known.nodes[stack.index()] {
                    Some((its_root, node)) if its_root == root => break node,
                    _ => unseen.push(stack),
                }
                stack = profile[stack].parent;
            };
            while let Some(stack) = unseen.pop() {
                chain.extend(profile.inline_chain(profile[stack].frame));
                while let Some(frame) = chain.pop() {
                    let name = known.names[profile[frame].function.index()]
                        .get_or_insert_with(|| self.name(profile.frame_name(frame)));
                    node = self.child(node, *name);
                }
                known.nodes[stack.index()] = Some((root, node));
            }
            if node == 0 {
                let name = self.name("[no stack]");
                node = self.child(0, name);
            }
            let total = &mut self.nodes[node as usize].weight;
            *total = total.saturating_add(weight);
        }
    }

    fn name(&mut self, name: &str) -> u32 {
        *self.name_ids.entry((self.spell)(name)).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() as u32 - 1
        })
    }

    fn child(&mut self, parent: u32, name: u32) -> u32 {
        *self.children.entry((parent, name)).or_insert_with(|| {
            self.nodes.push(Node { parent, name, weight: 0 });
            self.nodes.len() as u32 - 1
        })
    }

    /// Refuses if the stacks that [`Self::fold`] gives would be too large.
    pub fn check_size(&self, most_bytes: u64) -> io::Result<()> {
        let (mut lengths, mut bytes) = (vec![0u64; self.nodes.len()], 0u64);
        for (id, node) in self.nodes.iter().enumerate().skip(1) {
            let name = self.names[node.name as usize].len() as u64;
            lengths[id] = lengths[node.parent as usize] + name + 1;
            bytes = bytes.saturating_add(if node.weight > 0 { lengths[id] } else { 0 });
        }
        size::check(bytes, most_bytes)?;
        size::check_line(lengths.into_iter().max().unwrap_or(0))
    }

    /// Gives each stack that has weight, as names joined by `;`, in order of name.
    pub fn fold(&self, mut line: impl FnMut(&str, i64) -> io::Result<()>) -> io::Result<()> {
        let refuse = |cause: &str| {
            let message = format!("{cause}. Choose another metric, range or format");
            Err(io::Error::new(io::ErrorKind::InvalidInput, message))
        };
        match self.nodes.iter().try_fold(0i64, |total, node| total.checked_add(node.weight)) {
            Some(0) => return Err(super::nothing_to_write()),
            None => return refuse("the weights add up to more than 2^63"),
            Some(_) => {}
        }
        let node = |id: u32| self.nodes[id as usize];
        let name = |id: u32| self.names[node(id).name as usize].as_str();
        let mut order: Vec<u32> = (1..self.nodes.len() as u32).collect();
        order.sort_unstable_by(|&a, &b| {
            node(a).parent.cmp(&node(b).parent).then_with(|| name(a).cmp(name(b)))
        });
        // By node, where its children start in `order`. They end where the next node's start.
        let mut starts = vec![0usize; self.nodes.len() + 1];
        order.iter().for_each(|&id| starts[node(id).parent as usize + 1] += 1);
        (1..starts.len()).for_each(|id| starts[id] += starts[id - 1]);
        let children =
            |id: u32| order[starts[id as usize]..starts[id as usize + 1]].iter().copied();
        let mut text = String::new();
        let mut open = vec![(children(0), 0)];
        while let Some((siblings, length)) = open.last_mut() {
            let Some(id) = siblings.next() else {
                open.pop();
                continue;
            };
            text.truncate(*length);
            text.push_str(name(id));
            if node(id).weight > 0 {
                line(&text, node(id).weight)?;
            }
            text.push(';');
            open.push((children(id), text.len()));
        }
        Ok(())
    }
}

/// The format has no escapes: `;` would split the name, and a control character the line.
pub(super) fn foldable(name: &str) -> String {
    let name = name
        .replace(';', ":")
        .replace(|c: char| c.is_control() || c > '\u{fffd}' && c <= '\u{ffff}', " ");
    if name.trim().is_empty() { "[unknown]".into() } else { name.trim().into() }
}

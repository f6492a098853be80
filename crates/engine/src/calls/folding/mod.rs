//! Folds runs of runtime frames, so that the program's own functions come first.
//!
//! It is the last step before weighing, so transforms and the function table see every function.
//! The call that the program made and the frame that was running stay:
//!
//! ```text
//! main collect from_iter extend fold parse    becomes    main collect [iterators] parse
//! main collect from_iter extend fold          becomes    main collect [iterators] fold
//! ```

mod choice;
mod trunk;

use std::sync::Arc;

use flamewatch_profile::{FoldRole, FoldRule, FoldRules, FunctionId, FunctionKind, LibraryId};
use flamewatch_profile::{Profile, StackId};
use flamewatch_protocol::NodeKey;

pub use choice::Choice;
pub use trunk::trunk_functions;

use super::labels;
use super::nodes::{CallNode, CallNodes, DROPPED};
use super::siblings::Siblings;

pub fn rule_of(rules: &FoldRules, key: NodeKey) -> Option<FoldRule> {
    match key {
        NodeKey::Function(id) => rules.of(FunctionId(id)),
        NodeKey::Unnamed(library) => rules.of_unnamed_in(LibraryId(library?)),
        _ => None,
    }
}

/// The nodes after folding. They are numbered in the order of their source, however it arrived.
pub struct Folded {
    nodes: Arc<CallNodes>,
    siblings: Siblings,
    /// By source node.
    places: Vec<Place>,
}

#[derive(Clone, Copy)]
struct Place {
    /// The node of a stack that ends here.
    end: u32,
    /// The run that a callee would go on with.
    run: Option<Run>,
}

#[derive(Clone, Copy)]
struct Run {
    /// The last node that stays.
    caller: u32,
    /// Where the run has got to if every frame is shown. It moves only where a box is open.
    shown: u32,
    frames: u8,
    rule: FoldRule,
    is_glue: bool,
}

impl Run {
    fn below(caller: u32) -> Self {
        Self { caller, shown: caller, frames: 0, rule: FoldRule(u8::MAX), is_glue: true }
    }
}

impl Default for Folded {
    fn default() -> Self {
        Self {
            nodes: Arc::new(CallNodes::for_merging()),
            siblings: Siblings::default(),
            places: vec![Place { end: 0, run: Some(Run::below(0)) }],
        }
    }
}

impl Folded {
    /// Takes in what `source` has gained. The choice must be the same each time.
    pub fn update(
        &mut self,
        profile: &Profile,
        rules: &FoldRules,
        source: &CallNodes,
        choice: &Choice,
    ) -> Arc<CallNodes> {
        if self.nodes.of_stack.len() == source.of_stack.len() {
            return self.nodes.clone();
        }
        let result = Arc::make_mut(&mut self.nodes);
        let unseen = &source.nodes[self.places.len()..];
        let mut folder = Folder {
            profile,
            rules,
            choice,
            folds: choice.folds(profile, rules),
            nodes: Arc::make_mut(&mut result.nodes),
            siblings: &mut self.siblings,
            has_mixed_categories: source.has_mixed_categories,
        };
        folder.nodes.reserve(unseen.len());
        self.places.reserve(unseen.len());
        for &node in unseen {
            self.places.push(folder.place(self.places[node.parent as usize], node));
        }
        result.has_mixed_categories |= folder.has_mixed_categories;
        let first = StackId::new(result.of_stack.len());
        let end_of = |node: u32| self.places.get(node as usize).map_or(DROPPED, |place| place.end);
        result.follow_stacks(source, first, end_of);
        self.nodes.clone()
    }
}

struct Folder<'a> {
    profile: &'a Profile,
    rules: &'a FoldRules,
    choice: &'a Choice,
    /// By function: its rule, if it may fold in this view.
    folds: Vec<Option<FoldRule>>,
    nodes: &'a mut Vec<CallNode>,
    siblings: &'a mut Siblings,
    has_mixed_categories: bool,
}

impl Folder<'_> {
    #[inline]
    fn place(&mut self, parent: Place, node: CallNode) -> Place {
        let rule = match node.key {
            NodeKey::Function(id) => self.folds[id as usize],
            key => rule_of(self.rules, key).filter(|&rule| self.choice.allows(key, rule)),
        };
        match rule.filter(|rule| parent.run.is_some() || rule.role() != FoldRole::Plumbing) {
            Some(rule) => self.go_on(parent, node, rule),
            None => {
                let end = self.add_after(parent, node);
                // A label such as `[truncated]` is as good as the root.
                let is_root = parent.end == 0 && self.kind(node.key) == FunctionKind::Label;
                Place { end, run: is_root.then(|| Run::below(end)) }
            }
        }
    }

    fn go_on(&mut self, parent: Place, node: CallNode, rule: FoldRule) -> Place {
        let end = self.add_after(parent, node);
        let (caller, is_glue) = (self.nodes[parent.end as usize], rule.role() == FoldRole::Glue);
        let run = match parent.run {
            // A script makes its calls through the interpreter.
            Some(run) if run.is_glue && !is_glue && self.is_own_script(run.caller) => {
                return Place { end, run: Some(Run::below(end)) };
            }
            Some(run) => run,
            // The entry point of a stripped program has no name.
            None if caller.parent == 0 && matches!(caller.key, NodeKey::Unnamed(_)) => {
                Run { shown: parent.end, frames: 1, ..Run::below(0) }
            }
            None if !is_glue && self.is_own(caller.key) => {
                return Place { end, run: Some(Run::below(end)) };
            }
            None => Run::below(parent.end),
        };
        // Frames from all along the run now become children of its caller.
        self.siblings.join(run.caller);
        let may_be_open = self.choice.opens_below(self.function_at(run.caller));
        let run = Run {
            caller: run.caller,
            shown: if may_be_open { self.add(run.shown, node, false) } else { run.shown },
            frames: run.frames.saturating_add(1),
            // Glue lies between frames of every kind, so it names only a box that holds nothing else.
            rule: (run.is_glue, run.rule).min((is_glue, rule)).1,
            is_glue: run.is_glue && is_glue,
        };
        Place { end, run: Some(run) }
    }

    /// Ends the parent's run, if it is in one, and adds a node that stays.
    #[inline]
    fn add_after(&mut self, parent: Place, node: CallNode) -> u32 {
        let Some(run) = parent.run else { return self.add(parent.end, node, true) };
        let key = NodeKey::Folded { rule: run.rule.0, caller: self.function_at(run.caller) };
        let is_script = self.kind(self.nodes[run.caller as usize].key).is_script();
        let (above, folded) = match run.frames {
            0 => (run.caller, 0),
            _ if run.is_glue && is_script => (run.caller, run.frames),
            // One frame says more than a box in its place would.
            1 => (parent.end, 0),
            _ if self.choice.opened.contains(&key) => (run.shown, 0),
            _ => {
                let like = CallNode { category: node.category, ..CallNode::new(key) };
                (self.siblings.find_or_add(self.nodes, run.caller, like, false), run.frames)
            }
        };
        // What is added here may meet the children of another stack.
        self.siblings.join(above);
        let id = self.add(above, node, false);
        let known = &mut self.nodes[id as usize].folded;
        *known = folded.max(*known);
        id
    }

    #[inline]
    fn add(&mut self, parent: u32, node: CallNode, is_distinct: bool) -> u32 {
        let id = self.siblings.find_or_add(self.nodes, parent, node, is_distinct);
        self.has_mixed_categories |= self.nodes[id as usize].category != node.category;
        id
    }

    fn function_at(&self, node: u32) -> Option<u32> {
        match self.nodes[node as usize].key {
            NodeKey::Function(id) => Some(id),
            _ => None,
        }
    }

    fn kind(&self, key: NodeKey) -> FunctionKind {
        labels::kind(self.profile, key)
    }

    fn is_own_script(&self, node: u32) -> bool {
        let key = self.nodes[node as usize].key;
        self.kind(key).is_script() && self.is_own(key)
    }

    fn is_own(&self, key: NodeKey) -> bool {
        rule_of(self.rules, key).is_none() && self.kind(key) != FunctionKind::Label
    }
}

/// How much of a path is matched once `key` follows the first `matched` keys, or `None` if the stack
/// has left the path. A path comes from the screen, so a box in it stands for any foldable frames.
pub fn follow_path(
    rules: &FoldRules,
    path: &[NodeKey],
    matched: usize,
    key: NodeKey,
) -> Option<usize> {
    let next = *path.get(matched)?;
    if next == key {
        return Some(matched + 1);
    }
    let role = rule_of(rules, key).map(FoldRule::role);
    let may_fold = role.is_some() || matches!(key, NodeKey::Unnamed(_));
    if may_fold && next.is_box() {
        return Some(matched + 1);
    }
    let last = path[..matched].last()?;
    (may_fold && last.is_box() || role == Some(FoldRole::Glue)).then_some(matched)
}

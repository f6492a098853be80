//! What one view folds.

use flamewatch_profile::{FoldRole, FoldRule, FoldRules, FunctionId, LibraryId, Profile};
use flamewatch_protocol::{NodeKey, Transform};

use super::rule_of;
use crate::scope::Scope;

/// It holds only what changes the result, so that most searches keep the tree that they had.
#[derive(Clone, PartialEq)]
pub struct Choice {
    pub opened: Vec<NodeKey>,
    /// Library frames that fold, sorted.
    trunk: Vec<NodeKey>,
    /// What would fold, but the user is looking for, sorted.
    wanted: Vec<NodeKey>,
}

impl Choice {
    /// `None` if nothing folds.
    pub fn new(scope: &Scope, rules: &FoldRules, trunk: &[NodeKey]) -> Option<Self> {
        let mut choice =
            Self { opened: scope.filter.opened.clone(), trunk: trunk.into(), wanted: Vec::new() };
        let functions = (0..rules.all().len() as u32).map(NodeKey::Function);
        let libraries = (0..scope.profile.libraries.len()).map(LibraryId::new);
        let keys = functions.chain(libraries.map(|id| NodeKey::Unnamed(Some(id.0))));
        let mut foldable = keys
            .filter(|&key| rule_of(rules, key).is_some_and(|rule| choice.allows(key, rule)))
            .peekable();
        foldable.peek()?;
        let named: Vec<NodeKey> = scope.filter.transforms.iter().filter_map(subject).collect();
        let is_wanted = |key: &NodeKey| scope.search.matches_node(*key) || named.contains(key);
        choice.wanted = foldable.filter(is_wanted).collect();
        Some(choice)
    }

    /// By function: its rule, if it may fold.
    pub(super) fn folds(&self, profile: &Profile, rules: &FoldRules) -> Vec<Option<FoldRule>> {
        let ids = (0..profile.functions.len()).map(FunctionId::new);
        ids.map(|id| rules.of(id).filter(|&rule| self.allows(NodeKey::Function(id.0), rule)))
            .collect()
    }

    pub(super) fn allows(&self, key: NodeKey, rule: FoldRule) -> bool {
        (rule.role() != FoldRole::Library || self.trunk.binary_search(&key).is_ok())
            && self.wanted.binary_search(&key).is_err()
    }

    pub(super) fn opens_below(&self, function: Option<u32>) -> bool {
        let mut opened = self.opened.iter();
        opened.any(|key| matches!(key, NodeKey::Folded { caller, .. } if *caller == function))
    }
}

/// The function that a transform leaves in sight.
fn subject(transform: &Transform) -> Option<NodeKey> {
    use Transform::*;
    match transform {
        FocusFunction(key) | FocusCallers(key) | FocusSelf(key) | CollapseFunction(key) => {
            Some(*key)
        }
        FocusSubtree(path) | FocusInvertedSubtree(path) => path.last().copied(),
        _ => None,
    }
}

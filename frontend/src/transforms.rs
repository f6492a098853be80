//! Turns a menu item or key, and what is selected, into a transform.

use flamewatch_protocol::{NodeKey, NodeLabel, NodePath, Transform};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    FocusFunction,
    FocusSubtree,
    FocusSelf,
    FocusCategory,
    MergeFunction,
    MergeNode,
    CollapseFunction,
    CollapseLibrary,
    CollapseRecursion,
    CollapseDirectRecursion,
    Drop,
    WithinSlices,
}

/// What the user has selected.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// `path` is empty for a row of the function table, which is no one node.
    Node {
        label: NodeLabel,
        category: (u16, String),
        path: NodePath,
        inverted: bool,
    },
    Slice {
        name: String,
    },
}

impl Target {
    pub fn name(&self) -> &str {
        match self {
            Self::Node { label, .. } => &label.name,
            Self::Slice { name } => name,
        }
    }

    pub fn function(&self) -> Option<u32> {
        match self {
            Self::Node { label: NodeLabel { key: NodeKey::Function(id), .. }, .. } => Some(*id),
            _ => None,
        }
    }

    /// The transform and its name in the breadcrumb, or `None` where it makes no sense.
    pub fn transform(&self, operation: Operation) -> Option<(Transform, String)> {
        let Self::Node { label, category, path, inverted } = self else {
            let within =
                (Transform::WithinSlices(self.name().into()), format!("Inside: {}", self.name()));
            return (operation == Operation::WithinSlices).then_some(within);
        };
        // Transforms come before the roots for threads, processes and tags.
        let path = Some(path.iter().copied().filter(|key| key.is_code()).collect::<NodePath>());
        let key = Some(label.key).filter(|key| key.is_code() && !key.is_box());
        let path = path.filter(|path| !path.is_empty() && key.is_some());
        let (transform, verb) = match operation {
            Operation::FocusFunction => (Transform::FocusFunction(key?), "Focus"),
            Operation::FocusSubtree if *inverted => {
                (Transform::FocusInvertedSubtree(path?), "Subtree")
            }
            Operation::FocusSubtree => (Transform::FocusSubtree(path?), "Subtree"),
            Operation::FocusSelf => (Transform::FocusSelf(key?), "Self"),
            Operation::MergeFunction => (Transform::MergeFunction(key?), "Merge"),
            Operation::MergeNode => {
                (Transform::MergeNode(path.filter(|_| !inverted)?), "Merge node")
            }
            Operation::CollapseFunction => (Transform::CollapseFunction(key?), "Collapse"),
            Operation::CollapseRecursion => (Transform::CollapseRecursion(key?), "Recursion"),
            Operation::CollapseDirectRecursion => {
                (Transform::CollapseDirectRecursion(key?), "Direct recursion")
            }
            Operation::Drop => (Transform::Drop(key?), "Drop"),
            Operation::FocusCategory => {
                return Some((
                    Transform::FocusCategory(category.0),
                    format!("Category: {}", category.1),
                ));
            }
            Operation::CollapseLibrary => {
                let library = if label.library.is_empty() { &label.name } else { &label.library };
                return Some((
                    Transform::CollapseLibrary(label.library_id?),
                    format!("Collapse: {library}"),
                ));
            }
            Operation::WithinSlices => return None,
        };
        Some((transform, format!("{verb}: {}", label.name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(path: &[NodeKey], inverted: bool) -> Target {
        let label = NodeLabel {
            key: path[path.len() - 1],
            name: "f".into(),
            library: String::new(),
            library_id: None,
            source: String::new(),
            is_script: false,
        };
        Target::Node { label, category: (0, "Idle".into()), path: path.into(), inverted }
    }

    #[test]
    fn a_path_loses_its_thread_and_keeps_its_direction() {
        let (thread, function) = (NodeKey::Thread(1), NodeKey::Function(7));
        let subtree = |target: Target| {
            target.transform(Operation::FocusSubtree).map(|(transform, _)| transform)
        };
        assert_eq!(
            subtree(node(&[thread, function], false)),
            Some(Transform::FocusSubtree(vec![function]))
        );
        assert_eq!(
            subtree(node(&[function], true)),
            Some(Transform::FocusInvertedSubtree(vec![function]))
        );
        assert_eq!(subtree(node(&[function, thread], true)), None);
        assert_eq!(node(&[function], true).transform(Operation::MergeNode), None);
        assert_eq!(node(&[function], false).transform(Operation::CollapseLibrary), None);
    }
}

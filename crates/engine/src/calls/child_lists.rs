//! Caches the children of nodes that have many, as contiguous lists.
//!
//! To follow the links of a thousand siblings is a thousand cache misses in a row, and each layout
//! would do it again.

use std::sync::{Mutex, PoisonError};

use hashbrown::HashMap;

use super::nodes::{CallNode, children};

const MIN_CACHED_CHILDREN: usize = 8;

/// For nodes that keep their numbers and only gain children. Oldest child first.
#[derive(Default)]
pub struct ChildLists(Mutex<HashMap<u32, Vec<u32>>>);

impl Clone for ChildLists {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl ChildLists {
    pub fn with<T>(&self, nodes: &[CallNode], parent: u32, read: impl FnOnce(&[u32]) -> T) -> T {
        let mut lists = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut list = lists.remove(&parent).unwrap_or_default();
        let (known, newest) = (list.len(), list.last().copied());
        list.extend(children(nodes, parent).take_while(|&child| Some(child) != newest));
        list[known..].reverse();
        let answer = read(&list);
        if list.len() >= MIN_CACHED_CHILDREN {
            lists.insert(parent, list);
        }
        answer
    }
}

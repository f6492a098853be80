//! The stacks that an export uses, with inline frames as rows of their own and a category on each.

use flamewatch_profile::{Classifier, FrameId, PairId, Profile, StackId};
use hashbrown::HashMap;

pub(super) struct FrameTree<'a> {
    profile: &'a Profile,
    classifier: Classifier,
    /// Parents come first.
    pub rows: Vec<Row>,
    row_of: HashMap<StackId, u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Row {
    pub parent: Option<u32>,
    pub frame: FrameId,
    pub category: PairId,
}

impl<'a> FrameTree<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let classifier = Classifier::new(profile);
        Self { profile, classifier, rows: Vec::new(), row_of: HashMap::new() }
    }

    /// `None` for the stack with no frames.
    pub fn row(&mut self, mut stack: StackId) -> Option<u32> {
        let (profile, mut unseen) = (self.profile, Vec::new());
        while stack != StackId::ROOT && !self.row_of.contains_key(&stack) {
            unseen.push(stack);
            stack = profile[stack].parent;
        }
        let mut parent = self.row_of.get(&stack).copied();
        for stack in unseen.into_iter().rev() {
            let chain: Vec<FrameId> = profile.inline_chain(profile[stack].frame).collect();
            let frames = chain.iter().rev().map(|&frame| &profile[frame]);
            let categories = self.classifier.along(profile, profile[stack].parent, frames);
            for (&frame, category) in chain.iter().rev().zip(categories) {
                self.rows.push(Row { parent, frame, category });
                parent = Some(self.rows.len() as u32 - 1);
            }
            self.row_of.extend(parent.map(|row| (stack, row)));
        }
        parent
    }

    pub fn clear(&mut self) {
        self.rows.clear();
        self.row_of.clear();
    }
}

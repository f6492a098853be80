//! A tree of numbered nodes that samples refer to. Nodes come in any order.

use flamewatch_profile::{
    Builder, CategoryPair, Frame, FrameId, Function, FunctionKind, Library, StackId,
};
use hashbrown::HashMap;
use serde::Deserialize;

use crate::input::Str;
use crate::names::{self, ANONYMOUS};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Node<'a> {
    pub id: i64,
    #[serde(borrow)]
    pub call_frame: CallFrame<'a>,
    pub parent: Option<i64>,
    pub children: Vec<i64>,
    pub hit_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CallFrame<'a> {
    #[serde(borrow)]
    pub function_name: Str<'a>,
    pub url: Option<Str<'a>>,
    /// Counted from 0.
    pub line_number: Option<i64>,
    /// flamewatch's own export adds these two. The second is label, colour and subcategory.
    pub library: Option<Str<'a>>,
    pub category: Option<[Str<'a>; 3]>,
}

#[derive(Default)]
pub(crate) struct CallTree(HashMap<i64, Entry>);

#[derive(Clone, Copy, Default)]
struct Entry {
    parent: Option<i64>,
    is_defined: bool,
    /// The root has none.
    frame: Option<FrameId>,
    stack: Option<StackId>,
}

impl CallTree {
    pub fn add(&mut self, id: i64, parent: Option<i64>, frame: Option<FrameId>) {
        let entry = self.0.entry(id).or_default();
        *entry = Entry { parent: parent.or(entry.parent), is_defined: true, frame, stack: None };
    }

    pub(super) fn add_node(&mut self, builder: &mut Builder, node: &Node) {
        self.add(node.id, node.parent, node.call_frame.frame(builder));
        for &child in &node.children {
            self.0.entry(child).or_default().parent = Some(node.id);
        }
    }

    /// Call it only once all nodes are known.
    pub fn stack(&mut self, builder: &mut Builder, id: i64) -> StackId {
        let (mut path, mut next, mut stack) = (Vec::new(), Some(id), StackId::ROOT);
        while let Some(id) = next {
            let entry = self.0.entry(id).or_default();
            if let Some(known) = entry.stack {
                stack = known;
                break;
            }
            // Until its real stack is known, this ends a cycle.
            entry.stack = Some(StackId::ROOT);
            path.push(id);
            next = entry.parent;
        }
        for id in path.into_iter().rev() {
            let entry = self.0.entry(id).or_default();
            let frame =
                if entry.is_defined { entry.frame } else { Some(names::missing_frame(builder)) };
            stack = frame.map_or(stack, |frame| builder.stack(stack, frame));
            entry.stack = Some(stack);
        }
        stack
    }
}

impl CallFrame<'_> {
    pub fn frame(&self, builder: &mut Builder) -> Option<FrameId> {
        let (name, kind, category) = match &*self.function_name {
            "(root)" if self.category.is_none() => return None,
            name @ "(idle)" => (name, FunctionKind::Label, Some(CategoryPair::Idle)),
            name @ "(program)" => (name, FunctionKind::Label, Some(CategoryPair::Other)),
            name @ "(garbage collector)" => (name, FunctionKind::Label, Some(CategoryPair::GCCC)),
            "" => (ANONYMOUS, FunctionKind::JavaScript, None),
            name => (name, FunctionKind::JavaScript, None),
        };
        let mut function = Function { name: builder.string(name), kind, ..Function::default() };
        if let Some(path) = &self.library {
            let library = builder.library(Library::at(path));
            function = names::native_function(builder, name, Some(library));
        }
        function.file = builder.string(self.url.as_deref().unwrap_or_default());
        let line = self.line_number.and_then(|line| u32::try_from(line).ok());
        function.line = line.map_or(0, |line| line.saturating_add(1));
        let given = self.category.as_ref().map(|[c, color, sub]| builder.category(c, color, sub));
        let frame = Frame::of(builder.function(function));
        Some(builder.frame(Frame { category: given.or(category.map(Into::into)), ..frame }))
    }
}

//! A tree of numbered nodes that samples refer to. Nodes come in any order.

use flamewatch_profile::{
    Builder, CategoryPair, Frame, FrameId, Function, FunctionKind, Library, StackId,
};
use hashbrown::HashMap;
use serde::Deserialize;

use crate::build::names::{self, ANONYMOUS};
use crate::input::Str;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Node<'a> {
    pub id: i64,
    #[serde(borrow)]
    pub call_frame: CallFrame<'a>,
    pub parent: Option<i64>,
    pub children: Vec<i64>,
    pub hit_count: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct CallFrame<'a> {
    #[serde(borrow)]
    pub function_name: Str<'a>,
    pub url: Option<Str<'a>>,
    /// Counted from 0, as is the column.
    pub line_number: Option<i64>,
    pub column_number: Option<i64>,
    /// flamewatch's own export adds these two. The second is label, colour and subcategory.
    pub library: Option<Str<'a>>,
    pub category: Option<[Str<'a>; 3]>,
}

#[derive(Default)]
pub(crate) struct CallTree {
    /// By id. Most files number their nodes from 1 with no gaps.
    low: Vec<Entry>,
    /// Those with other ids.
    scattered: HashMap<i64, Entry>,
    added: usize,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    parent: Option<i64>,
    state: State,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Missing,
    /// The root has no frame.
    Defined(Option<FrameId>),
    Resolved(StackId),
}

impl CallTree {
    pub fn add(&mut self, id: i64, parent: Option<i64>, frame: Option<FrameId>) {
        self.added += 1;
        let entry = self.entry(id);
        *entry = Entry { parent: parent.or(entry.parent), state: State::Defined(frame) };
    }

    pub(crate) fn add_node(&mut self, builder: &mut Builder, node: &Node) {
        self.add(node.id, node.parent, node.call_frame.frame(builder));
        self.adopt(node.id, &node.children);
    }

    pub(crate) fn adopt(&mut self, parent: i64, children: &[i64]) {
        children.iter().for_each(|&child| self.entry(child).parent = Some(parent));
    }

    /// Call it only once all nodes are known.
    #[inline]
    pub fn stack(&mut self, builder: &mut Builder, id: i64) -> StackId {
        match self.entry(id).state {
            State::Resolved(stack) => stack,
            _ => self.resolve(builder, id),
        }
    }

    fn resolve(&mut self, builder: &mut Builder, id: i64) -> StackId {
        let (mut path, mut next, mut stack) = (Vec::with_capacity(16), Some(id), StackId::ROOT);
        while let Some(id) = next {
            let entry = self.entry(id);
            match entry.state {
                State::Resolved(known) => {
                    stack = known;
                    break;
                }
                State::Defined(frame) => path.push((id, frame)),
                State::Missing => path.push((id, Some(names::missing_frame(builder)))),
            }
            // Until its real stack is known, this ends a cycle.
            entry.state = State::Resolved(StackId::ROOT);
            next = entry.parent;
        }
        for (id, frame) in path.into_iter().rev() {
            stack = frame.map_or(stack, |frame| builder.stack(stack, frame));
            self.entry(id).state = State::Resolved(stack);
        }
        stack
    }

    /// The list grows only with the number of nodes, whatever their ids.
    #[inline]
    fn entry(&mut self, id: i64) -> &mut Entry {
        let Some(row) = usize::try_from(id).ok().filter(|&row| row < 4 * self.added) else {
            return self.scattered.entry(id).or_default();
        };
        while self.low.len() <= row {
            self.low.push(self.scattered.remove(&(self.low.len() as i64)).unwrap_or_default());
        }
        &mut self.low[row]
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
        [function.line, function.column] = [self.line_number, self.column_number].map(|number| {
            number.and_then(|it| u32::try_from(it).ok()?.checked_add(1)).unwrap_or(0)
        });
        let given = self.category.as_ref().map(|[c, color, sub]| builder.category(c, color, sub));
        let frame = Frame::of(builder.function(function));
        Some(builder.frame(Frame { category: given.or(category.map(Into::into)), ..frame }))
    }
}

//! The generated code that one process has named.

use std::collections::BTreeMap;
use std::rc::Rc;

use flamewatch_profile::{Builder, Frame, FrameId, Function, Library};

use crate::NamedCode;

/// More than a sound program's log can hold.
const MOST_BYTES: usize = 64 << 20;

#[derive(Clone, Default)]
pub(crate) struct LoadedCode {
    /// By start; never overlapping. Forked children share it until they change it.
    functions: Rc<BTreeMap<u64, Rc<NamedCode>>>,
    bytes: usize,
}

impl LoadedCode {
    /// Replaces what it overlaps. Says whether there was room.
    pub fn load(&mut self, code: NamedCode) -> bool {
        while let Some((&start, old)) = self.functions.range(..code.addresses.end).next_back()
            && old.addresses.end > code.addresses.start
        {
            self.unload(start);
        }
        let has_room = self.bytes < MOST_BYTES;
        if has_room {
            self.bytes += code.bytes();
            Rc::make_mut(&mut self.functions).insert(code.addresses.start, code.into());
        }
        has_room
    }

    pub fn unload(&mut self, start: u64) {
        self.bytes -= Rc::make_mut(&mut self.functions).remove(&start).map_or(0, |it| it.bytes());
    }

    pub fn at(&self, address: u64) -> Option<&NamedCode> {
        let (_, code) = self.functions.range(..=address).next_back()?;
        code.addresses.contains(&address).then_some(code)
    }
}

impl NamedCode {
    pub(crate) fn frame(&self, builder: &mut Builder, address: u64) -> FrameId {
        let offset = address - self.addresses.start;
        let passed = self.lines.partition_point(|&(start, _)| u64::from(start) <= offset);
        let name = [&*self.name, &self.alias].into_iter().find(|name| !name.is_empty());
        let alias = Library { name: self.alias.clone(), ..Library::default() };
        let function = Function {
            name: builder.string(name.unwrap_or("[generated code]")),
            library: (!self.alias.is_empty()).then(|| builder.library(alias)),
            file: builder.string(&self.source_file),
            line: self.lines.first().map_or(0, |&(_, line)| line),
            column: 0,
            kind: self.kind,
            unnamed: name.is_none(),
        };
        let line = self.lines[..passed].last().map_or(0, |&(_, line)| line);
        let function = builder.function(function);
        builder.frame(Frame { line, ..Frame::of(function) })
    }

    fn bytes(&self) -> usize {
        let names = self.name.len() + self.alias.len() + self.source_file.len();
        size_of::<Self>() + names + size_of_val(&self.lines[..])
    }
}

//! Finds the class of a method in 3.8 to 3.10, whose code objects have only a bare name.
//!
//! A function object has the qualified name. One counts only if it has that very code, and is
//! looked for under the bare name in each class of the frame's module.

use hashbrown::HashMap;

use super::objects::{Objects, TYPE_SUBCLASS};
use super::walk::RawFrame;
use crate::memory::Fields;

const F_GLOBALS: u64 = 48;
const MOST_MODULES: usize = 4096;
const MOST_CLASSES: usize = 512;
const MOST_CELLS: usize = 8;
/// How many decorators deep a method is still found.
const MOST_WRAPPERS: u32 = 2;

#[derive(Default)]
pub(super) struct Classes {
    /// By the address of a module's globals: how many there were, and the classes among them.
    modules: HashMap<u64, (usize, Vec<u64>)>,
}

impl Classes {
    /// The bare name, unless a better one is found. `None` if the frame runs other code by now.
    pub fn qualified_name(
        &mut self,
        objects: Objects<'_>,
        frame: &RawFrame,
        (key, bare): (u64, String),
    ) -> Option<String> {
        let head = objects.memory.bytes(frame.address, F_GLOBALS as usize + 8)?;
        (head.u64_at(objects.layout.frame.code)? == frame.code).then_some(())?;
        let name = self.search(objects, head.u64_at(F_GLOBALS)?, key, frame.code);
        Some(name.filter(|name| name.rsplit('.').next() == Some(&bare)).unwrap_or(bare))
    }

    fn search(
        &mut self,
        objects: Objects<'_>,
        globals: u64,
        key: u64,
        code: u64,
    ) -> Option<String> {
        let search_in = |items: &[(u64, u64)]| {
            let value = items.iter().find(|item| item.0 == key)?.1;
            name_of(objects, value, code, MOST_WRAPPERS)
        };
        let items = objects.items(globals)?;
        if let found @ Some(_) = search_in(&items) {
            return found;
        }
        if self.modules.len() == MOST_MODULES {
            self.modules.clear();
        }
        let (count, classes) = self.modules.entry(globals).or_default();
        if std::mem::replace(count, items.len()) != items.len() {
            *classes = classes_among(objects, &items);
        }
        classes.iter().find_map(|&class| search_in(&objects.class_items(class)?))
    }
}

fn classes_among(objects: Objects<'_>, items: &[(u64, u64)]) -> Vec<u64> {
    let type_field = |item: &(u64, u64)| (item.1.wrapping_add(objects.layout.ob_type()), 8);
    let types = objects.memory.gather(&items.iter().map(type_field).collect::<Vec<_>>());
    let mut flags = HashMap::new();
    let typed = items.iter().zip(types.as_chunks().0).filter(|(_, class)| {
        let class = u64::from_le_bytes(**class);
        *flags.entry(class).or_insert_with(|| objects.type_flags(class).unwrap_or(0))
            & TYPE_SUBCLASS
            != 0
    });
    // A module's own classes come after those that it imports.
    typed.map(|(item, _)| item.1).rev().take(MOST_CLASSES).collect()
}

/// `object` may be the function, a descriptor such as `classmethod` or `property` that holds it in
/// one of its first two fields, or a decorator's function that has it in its closure.
fn name_of(objects: Objects<'_>, object: u64, code: u64, wrappers: u32) -> Option<String> {
    let [func_code, func_closure, func_qualname] = objects.layout.function();
    if objects.field(object, func_code) == Some(code) {
        return objects.string(objects.field(object, func_qualname)?);
    }
    let wrappers = wrappers.checked_sub(1)?;
    let cells = objects.field(object, func_closure).and_then(|closure| objects.tuple(closure));
    let closed = cells.into_iter().flatten().take(MOST_CELLS).map(|cell| objects.body(cell, 0));
    let mut inner = [0, 8].into_iter().map(|offset| objects.body(object, offset)).chain(closed);
    inner.find_map(|inner| name_of(objects, inner?, code, wrappers))
}

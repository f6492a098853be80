//! What an experiment's addresses mean: `map.xml`, and the copies of binaries in `archives/`.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use flamewatch_assemble::{Map, NamedCode};
use flamewatch_profile::{FunctionKind, Library, Time};
use flamewatch_symbols::{Binary, FileId, Located, Names};
use hashbrown::HashMap;

use super::log::{Element, Log, elements};
use super::read_member;
use crate::archive::Members;
use crate::build::code_source::{CodeSource, Machine};
use crate::input::time;

/// After a copy's name come `_` and this many characters, which stand for its folder.
const SUFFIX_CHARACTERS: usize = 11;

/// Looks among the experiment's copies, and then wherever the caller does.
pub(super) struct Copies<'a, 'm> {
    members: &'a RefCell<&'m mut dyn Members>,
    /// By file name. `None` if several have it, and so cannot be told apart.
    by_name: HashMap<String, Option<usize>>,
    elsewhere: &'a dyn CodeSource,
}

impl<'a, 'm> Copies<'a, 'm> {
    pub fn new(
        members: &'a RefCell<&'m mut dyn Members>,
        root: &str,
        elsewhere: &'a dyn CodeSource,
    ) -> Self {
        let mut by_name = HashMap::new();
        for (copy, index) in members.borrow().listing().under(&format!("{root}archives/")) {
            let name = copy.get(..copy.len().saturating_sub(SUFFIX_CHARACTERS));
            if let Some(name) = name.and_then(|name| name.strip_suffix('_')) {
                by_name.entry(name.into()).and_modify(|known| *known = None).or_insert(Some(index));
            }
        }
        Self { members, by_name, elsewhere }
    }

    fn copy(&self, path: &str) -> Option<Located> {
        let index = (*self.by_name.get(&Library::at(path).name)?)?;
        let binary =
            Binary::from_bytes(read_member(*self.members.borrow_mut(), index).ok()?, path)?;
        Some(Located { binary: binary.into(), path: path.into(), modified: None })
    }
}

impl CodeSource for Copies<'_, '_> {
    fn binary(&self, machine: &Machine, path: &str, id: &FileId) -> Option<Located> {
        self.copy(path).or_else(|| self.elsewhere.binary(machine, path, id))
    }

    fn names(&self, binary: Arc<Binary>) -> Names {
        self.elsewhere.names(binary)
    }

    fn kallsyms(&self, machine: &Machine, build_id: &str) -> Option<String> {
        self.elsewhere.kallsyms(machine, build_id)
    }

    fn jit_file(&self, machine: &Machine, path: &str) -> Option<Vec<u8>> {
        self.elsewhere.jit_file(machine, path)
    }
}

/// The executable mappings in `map.xml`, in time order.
pub(super) fn mappings(text: &str, log: &Log) -> Vec<(Time, Map)> {
    let segments = elements(text).filter(|it| it.get("object") == Some("segment"));
    let mut mappings = Vec::from_iter(segments.filter_map(|it| mapping(it, log)));
    mappings.sort_by_key(|&(time, _)| time);
    mappings
}

fn mapping(element: Element, log: &Log) -> Option<(Time, Map)> {
    const EXECUTABLE: u64 = 4;
    element.number("modes").filter(|modes| modes & EXECUTABLE != 0)?;
    let (start, size) = (element.number("vaddr")?, element.number("size")?);
    // The time of the run is rounded down.
    let ran = UNIX_EPOCH.checked_add(Duration::from_secs(log.unix_seconds.saturating_add(1)));
    let map = Map {
        start,
        end: start.checked_add(size)?,
        offset: element.number("foffset")?,
        path: element.get("name")?.into(),
        file: ran.map_or(FileId::Unknown, FileId::UnchangedSince),
    };
    Some((time::add(log.start, element.time()?)?, map))
}

/// The functions in `map.xml` that are in no file: the program's generated ones, and the vDSO's.
pub(super) fn named_code(text: &str) -> impl Iterator<Item = NamedCode> {
    elements(text).filter_map(|function| {
        let kind = match function.get("object")? {
            "function" => FunctionKind::Script,
            "dynfunc" => FunctionKind::Native,
            _ => return None,
        };
        let start = function.number("vaddr")?;
        let addresses = start..start.checked_add(function.number("size")?)?;
        let name = function.get("funcname").or(function.get("name"))?.into();
        let (alias, source_file, lines) = Default::default();
        Some(NamedCode { addresses, name, alias, source_file, lines, kind })
    })
}

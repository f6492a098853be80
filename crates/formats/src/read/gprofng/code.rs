//! What an experiment's addresses mean: `map.xml`, and the copies of binaries in `archives/`.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::{FunctionKind, Library, Time};
use flamewatch_symbols::{Binary, JitFormat, JitReader, Names};
use hashbrown::HashMap;

use super::log::{Element, Log, elements};
use super::read_member;
use crate::archive::Members;
use crate::build::native_code::{CodeSource, Evidence, Machine, ModuleId, Modules, ProcessCode};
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

    fn copy(&self, library: &Library) -> Option<Arc<Binary>> {
        let bytes = read_member(*self.members.borrow_mut(), (*self.by_name.get(&library.name)?)?);
        Binary::from_bytes(bytes.ok()?, &library.path).map(Arc::new)
    }
}

impl CodeSource for Copies<'_, '_> {
    fn binary(&self, library: &Library, evidence: &Evidence) -> Option<Arc<Binary>> {
        self.copy(library).or_else(|| self.elsewhere.binary(library, evidence))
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

/// One process's code over time.
pub(super) struct Mappings {
    pub code: ProcessCode,
    /// In time order.
    coming: VecDeque<Segment>,
}

struct Segment {
    time: Time,
    addresses: Range<u64>,
    offset: u64,
    module: ModuleId,
}

impl Mappings {
    pub fn parse(text: &str, log: &Log, modules: &mut Modules) -> Self {
        let mut code = ProcessCode::new(FunctionKind::Native);
        let of_kind = |kind| elements(text).filter(move |it| it.get("object") == Some(kind));
        let mut coming =
            Vec::from_iter(of_kind("segment").filter_map(|it| segment(it, log, modules)));
        coming.sort_by_key(|segment| segment.time);
        // The collector notices a mapping late, so the first at each address counts from the start.
        for segment in coming.iter().rev() {
            code.map(segment.addresses.clone(), segment.offset, Some(segment.module));
        }
        let mut functions = JitReader::new(JitFormat::PerfMap);
        for line in of_kind("function").chain(of_kind("dynfunc")).filter_map(as_perf_map_line) {
            functions.feed(line.as_bytes(), 0, &mut code.generated);
        }
        code.generated.advance(Time::MAX);
        Self { code, coming: coming.into() }
    }

    /// Says whether anything was mapped on the way.
    pub fn advance(&mut self, time: Time) -> bool {
        let before = self.coming.len();
        while let Some(segment) = self.coming.pop_front_if(|segment| segment.time <= time) {
            self.code.map(segment.addresses, segment.offset, Some(segment.module));
        }
        self.coming.len() < before
    }
}

fn segment(element: Element, log: &Log, modules: &mut Modules) -> Option<Segment> {
    const EXECUTABLE: u64 = 4;
    element.number("modes").filter(|modes| modes & EXECUTABLE != 0)?;
    let (start, size) = (element.number("vaddr")?, element.number("size")?);
    let evidence = Evidence::Ran { host: log.host.into(), unix_seconds: log.unix_seconds };
    Some(Segment {
        time: time::add(log.start, element.time()?)?,
        addresses: start..start.checked_add(size)?,
        offset: element.number("foffset")?,
        module: modules.add(Library::at(element.get("name")?), evidence),
    })
}

fn as_perf_map_line(function: Element) -> Option<String> {
    let name = function.get("funcname").or(function.get("name"))?;
    Some(format!("{:x} {:x} {name}\n", function.number("vaddr")?, function.number("size")?))
}

//! Qualified names for inlined C++ functions that have no symbol.
//!
//! GCC gives no linkage name to a function that only one file can call, such as a lambda or a
//! method in an anonymous namespace. Its scope is then only in the entries around its declaration.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, Reader as _, Unit, UnitOffset, UnitRef};

use super::dwarf::Reader;
use super::symbol_table::SymbolTable;

/// Damaged entries can refer to each other in a circle.
const MOST_STEPS: usize = 64;

const SCOPE_TAGS: [gimli::DwTag; 5] = [
    gimli::DW_TAG_namespace,
    gimli::DW_TAG_class_type,
    gimli::DW_TAG_structure_type,
    gimli::DW_TAG_union_type,
    gimli::DW_TAG_subprogram,
];

/// A file of debug information, by its address in memory. No file is dropped before [`Scopes`].
type FileKey = usize;

/// A unit, by its file and its start.
type UnitKey = (FileKey, usize);

#[derive(Default)]
pub(super) struct Scopes {
    /// Where the units of a file start.
    starts: RefCell<HashMap<FileKey, Vec<usize>>>,
    units: RefCell<HashMap<UnitKey, Option<Arc<Outline>>>>,
}

/// What one pass over a unit's entries finds.
struct Outline {
    unit: Unit<Reader>,
    /// Each namespace, class and function that is inside another, in order, with that other.
    parents: Vec<(UnitOffset, UnitOffset)>,
    /// For a function that is also compiled on its own, the address of that copy.
    copies: HashMap<UnitOffset, u64>,
}

impl Scopes {
    /// The name of the function that the entry at `offset` is an inlined copy of.
    pub fn name(
        &self,
        unit: UnitRef<'_, Reader>,
        mut offset: UnitOffset,
        symbols: &SymbolTable,
    ) -> Option<String> {
        let mut file = unit.dwarf;
        let mut outline = self.outline(file, unit.header.offset().0, Some(unit.unit))?;
        // Innermost first.
        let mut parts: Vec<String> = Vec::new();
        let (mut name, mut symbol) = (None, None);
        for _ in 0..MOST_STEPS {
            let (unit, entry) = (outline.unit.unit_ref(file), outline.unit.entry(offset).ok()?);
            let text = |attribute| {
                let text = unit.attr_string(entry.attr_value(attribute)?).ok()?;
                Some(text.to_string_lossy().ok()?.into_owned())
            };
            name = name.or_else(|| text(gimli::DW_AT_name));
            let copy = || {
                let address = *outline.copies.get(&offset)?;
                Some(symbols.at(address).filter(|it| it.addresses.start == address)?.name.into())
            };
            if entry.tag() == gimli::DW_TAG_subprogram {
                symbol = symbol.or_else(|| text(gimli::DW_AT_linkage_name)).or_else(copy);
            }
            let declaration = [gimli::DW_AT_abstract_origin, gimli::DW_AT_specification];
            if let Some(reference) = declaration.into_iter().find_map(|it| entry.attr_value(it)) {
                let at = match reference {
                    AttributeValue::UnitRef(at) => at.to_unit_section_offset(&unit.header).0,
                    AttributeValue::DebugInfoRef(at) => at.0,
                    AttributeValue::DebugInfoRefSup(at) => {
                        file = file.sup()?;
                        at.0
                    }
                    _ => return None,
                };
                let start = self.start_of_unit(file, at)?;
                (outline, offset) = (self.outline(file, start, None)?, UnitOffset(at - start));
                continue;
            }
            // A linker can fold equal functions into one, whose symbol is then another's.
            let own = name.as_deref().and_then(|name: &str| name.split('<').next());
            let whole = symbol.take().map(|symbol: String| symbols.function_name(&symbol));
            if let Some(whole) = whole.filter(|it| own.is_some_and(|own| it.contains(own))) {
                parts.push(whole);
                break;
            }
            let number = |attribute| entry.attr(attribute).and_then(|it| it.udata_value());
            parts.push(name.take().unwrap_or_else(|| {
                if entry.tag() == gimli::DW_TAG_namespace {
                    return "(anonymous namespace)".into();
                }
                let is_lambda = parts.last().is_some_and(|it| it.starts_with("operator()"));
                let [line, column] = [gimli::DW_AT_decl_line, gimli::DW_AT_decl_column]
                    .map(|attribute| number(attribute).unwrap_or(0));
                format!("{{{}@{line}:{column}}}", if is_lambda { "lambda" } else { "unnamed" })
            }));
            match outline.parents.binary_search_by_key(&offset, |&(child, _)| child) {
                Ok(row) => offset = outline.parents[row].1,
                Err(_) => break,
            }
        }
        parts.reverse();
        Some(parts.join("::")).filter(|name| !name.is_empty())
    }

    /// The line on which the function of the entry at `offset` is declared.
    pub fn declared_line(&self, unit: UnitRef<'_, Reader>, offset: UnitOffset) -> Option<u32> {
        let entry = unit.entry(offset).ok()?;
        let entry = match entry.attr_value(gimli::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(at)) => unit.entry(at).ok()?,
            Some(AttributeValue::DebugInfoRef(at)) => {
                let start = self.start_of_unit(unit.dwarf, at.0)?;
                self.outline(unit.dwarf, start, None)?.unit.entry(UnitOffset(at.0 - start)).ok()?
            }
            _ => entry,
        };
        entry.attr(gimli::DW_AT_decl_line)?.udata_value()?.try_into().ok()
    }

    fn start_of_unit(&self, file: &gimli::Dwarf<Reader>, offset: usize) -> Option<usize> {
        let mut starts = self.starts.borrow_mut();
        let starts = starts.entry(std::ptr::from_ref(file).addr()).or_insert_with(|| {
            file.units().map_while(Result::ok).map(|header| header.offset().0).collect()
        });
        starts[..starts.partition_point(|&start| start <= offset)].last().copied()
    }

    /// A split unit needs what its skeleton gave to `known` to find its addresses.
    fn outline(
        &self,
        file: &gimli::Dwarf<Reader>,
        start: usize,
        known: Option<&Unit<Reader>>,
    ) -> Option<Arc<Outline>> {
        let read = || {
            let mut unit = file.unit(file.unit_header(DebugInfoOffset(start)).ok()?).ok()?;
            known.inspect(|known| unit.copy_relocated_attributes(known));
            Outline::read(file, unit).ok().map(Arc::new)
        };
        let key = (std::ptr::from_ref(file).addr(), start);
        self.units.borrow_mut().entry(key).or_insert_with(read).clone()
    }
}

impl Outline {
    fn read(file: &gimli::Dwarf<Reader>, unit: Unit<Reader>) -> gimli::Result<Self> {
        let (mut parents, mut copies) = (Vec::new(), HashMap::new());
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        let mut entries = unit.entries_raw(None)?;
        while !entries.is_empty() {
            let (depth, offset) = (entries.next_depth(), entries.next_offset());
            let Some(shape) = entries.read_abbreviation()? else { continue };
            entries.skip_attributes(shape.attributes())?;
            while open.pop_if(|(outer, _)| *outer >= depth).is_some() {}
            if !SCOPE_TAGS.contains(&shape.tag()) {
                continue;
            }
            parents.extend(open.last().map(|&(_, parent)| (offset, parent)));
            open.push((depth, offset));
            let code = [gimli::DW_AT_low_pc, gimli::DW_AT_ranges];
            if shape.attributes().iter().any(|it| code.contains(&it.name())) {
                let entry = unit.entry(offset)?;
                let origin = match entry.attr_value(gimli::DW_AT_abstract_origin) {
                    Some(AttributeValue::UnitRef(origin)) => origin,
                    _ => offset,
                };
                let code = file.die_ranges(&unit, &entry).and_then(|mut ranges| ranges.next());
                copies.extend(code.ok().flatten().map(|code| (origin, code.begin)));
            }
        }
        Ok(Self { unit, parents, copies })
    }
}

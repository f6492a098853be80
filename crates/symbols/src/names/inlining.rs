//! Finds where a function has been inlined, by walking all of the debug information.

use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, UnitRef};
use hashbrown::HashSet;

use super::Names;
use super::dwarf::Reader;

/// Many functions can share the last part of a name.
const MOST_CANDIDATES: usize = 256;

type Entry = DebuggingInformationEntry<Reader>;

impl Names {
    /// A compiled function that holds an inlined copy of the function of this name, or whose name
    /// ends so.
    pub fn inlined_into(&self, name: &str) -> Option<String> {
        let (sections, binary) = (&self.dwarf.as_ref()?.sections, self.binary.as_ref()?);
        let last_part = name.rsplit("::").next()?;
        let (mut named, mut copies) = (HashSet::<usize>::new(), Vec::<u64>::new());
        each_entry(sections, gimli::DW_TAG_subprogram, |unit, entry| {
            let own = entry.attr_value(gimli::DW_AT_name).and_then(|it| unit.attr_string(it).ok());
            let declared = referent(unit, entry, gimli::DW_AT_specification);
            if own.is_some_and(|own| *own == *last_part.as_bytes())
                || declared.is_some_and(|it| named.contains(&it))
            {
                named.insert(entry.offset().to_unit_section_offset(&unit.header).0);
            }
        });
        if named.is_empty() {
            return None;
        }
        each_entry(sections, gimli::DW_TAG_inlined_subroutine, |unit, entry| {
            let origin = referent(unit, entry, gimli::DW_AT_abstract_origin);
            if copies.len() < MOST_CANDIDATES && origin.is_some_and(|it| named.contains(&it)) {
                let Ok(mut ranges) = unit.die_ranges(entry) else { return };
                let mut ranges = std::iter::from_fn(|| ranges.next().ok()?);
                copies.extend(ranges.find(|it| it.begin < it.end).map(|it| it.begin));
            }
        });
        copies.into_iter().find_map(|address| {
            let places = self.places(address.wrapping_sub(binary.base), "");
            let (outer, inlined) = places.split_first()?;
            let is_it = |whole: &str| whole == name || whole.ends_with(&format!("::{name}"));
            inlined.iter().any(|place| is_it(&place.name)).then(|| outer.name.clone())
        })
    }
}

fn each_entry(
    sections: &gimli::Dwarf<Reader>,
    tag: gimli::DwTag,
    mut look: impl FnMut(UnitRef<'_, Reader>, &Entry),
) {
    let mut headers = sections.units();
    while let Ok(Some(header)) = headers.next() {
        let Ok(unit) = sections.unit(header) else { continue };
        let mut entries = unit.entries();
        while let Ok(Some(entry)) = entries.next_dfs() {
            if entry.tag() == tag {
                look(unit.unit_ref(sections), entry);
            }
        }
    }
}

/// The offset in the section of the entry that an attribute names.
fn referent(unit: UnitRef<'_, Reader>, entry: &Entry, attribute: DwAt) -> Option<usize> {
    match entry.attr_value(attribute)? {
        AttributeValue::UnitRef(at) => Some(at.to_unit_section_offset(&unit.header).0),
        AttributeValue::DebugInfoRef(at) => Some(at.0),
        _ => None,
    }
}

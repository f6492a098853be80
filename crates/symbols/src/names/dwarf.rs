//! Inline frames, files and lines.

use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;

use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{DwarfPackage, EndianReader, LittleEndian, Reader as _, SectionId};

use super::scopes::Scopes;
use super::symbol_table::SymbolTable;
use crate::Place;
use crate::binary::elf::Elf;
use crate::locate::debug_files::Search;

pub(super) type Reader = EndianReader<LittleEndian, SectionBytes>;

/// An `Arc<[u8]>` would take a second copy of each section, and some have a gigabyte.
#[derive(Clone, Debug)]
pub(super) struct SectionBytes(Arc<Vec<u8>>);

impl std::ops::Deref for SectionBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

#[allow(unsafe_code)]
// SAFETY: nothing changes the vector, so its bytes stay in place when this is moved.
unsafe impl gimli::StableDeref for SectionBytes {}
#[allow(unsafe_code)]
// SAFETY: a clone shares the same vector.
unsafe impl gimli::CloneStableDeref for SectionBytes {}

/// Large, and about variables and types only.
const UNUSED: [SectionId; 5] = [
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugMacinfo,
    SectionId::DebugMacro,
    SectionId::DebugTypes,
];

/// Their names are whole without the scopes around them.
const FLAT_LANGUAGES: [gimli::DwLang; 6] = [
    gimli::DW_LANG_C89,
    gimli::DW_LANG_C,
    gimli::DW_LANG_C99,
    gimli::DW_LANG_C11,
    gimli::DW_LANG_C17,
    gimli::DW_LANG_Go,
];

pub(crate) struct Dwarf {
    pub(super) sections: Arc<gimli::Dwarf<Reader>>,
    context: Context<Reader>,
    package: Option<DwarfPackage<Reader>>,
    scopes: Scopes,
}

impl Dwarf {
    pub fn load(elf: &Elf, path: &Path, search: &Search<'_>) -> Option<Self> {
        elf.section(".debug_info")?;
        let Ok(mut sections) = gimli::Dwarf::load(|id| section(elf, id, Some(id.name())));
        if let Some(shared) = search.shared_file(elf, path) {
            let Ok(()) = sections.load_sup(|id| section(&shared, id, Some(id.name())));
        }
        let packages = search.places_of(&search.binary.path.with_added_extension("dwp"));
        let package = packages.iter().find_map(|path| Elf::open(path)).and_then(|file| {
            let load = |id| section(&file, id, id.dwo_name()).map_err(|never| match never {});
            DwarfPackage::load::<_, gimli::Error>(load, reader(Vec::new())).ok()
        });
        let sections = Arc::new(sections);
        Some(Self {
            context: Context::from_arc_dwarf(sections.clone()).ok()?,
            sections,
            package,
            scopes: Scopes::default(),
        })
    }

    /// Innermost first. A place's name is empty where only the line is known.
    pub fn places(&self, address: u64, symbols: &SymbolTable, search: &Search<'_>) -> Vec<Place> {
        let mut lookup = self.context.find_frames(address);
        let frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load, search).map(Arc::new));
                }
            }
        };
        let mut places = Vec::new();
        let Ok(mut frames) = frames else { return places };
        let mut frames = std::iter::from_fn(|| frames.next().ok()?).peekable();
        while let Some(frame) = frames.next() {
            let function = frame.function.as_ref();
            let symbol = function.and_then(|it| it.raw_name().ok()).unwrap_or_default();
            let is_whole = ["_Z", "_R"].iter().any(|start| symbol.starts_with(start))
                || function
                    .and_then(|it| it.language)
                    .is_some_and(|it| FLAT_LANGUAGES.contains(&it));
            // The outermost function is named by the symbol table.
            let entry = frame.dw_die_offset.filter(|_| !is_whole && frames.peek().is_some());
            let qualified = entry.and_then(|entry| {
                let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
                self.scopes.name(unit, entry, symbols)
            });
            let (file, line) = frame.location.map_or((None, None), |at| (at.file, at.line));
            let name = qualified.unwrap_or_else(|| symbols.function_name(&symbol));
            // Rust's older symbols give all the closures of a function one name.
            let closure = frame.dw_die_offset.filter(|_| name.ends_with("{{closure}}"));
            let first_line = closure.and_then(|entry| {
                let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
                self.scopes.declared_line(unit, entry)
            });
            places.push(Place {
                name,
                first_line: first_line.unwrap_or(0),
                file: file.unwrap_or_default().into(),
                line: line.unwrap_or(0),
                unnamed: false,
            });
        }
        places
    }

    /// The MD5 of a file in the line table of the unit that holds `address`.
    pub fn source_digest(&self, address: u64, file: &str) -> Option<[u8; 16]> {
        let unit = self.context.find_dwarf_and_unit(address).skip_all_loads()?;
        let header = Some(unit.line_program.as_ref()?.header()).filter(|it| it.file_has_md5())?;
        let text = |value| Some(unit.attr_string(value).ok()?.to_string().ok()?.into_owned());
        // In DWARF 5 the first folder is the one that the compiler ran in.
        let base = text(header.directory(0)?)?;
        header.file_names().iter().find_map(|entry| {
            let folder = Path::new(&base).join(text(entry.directory(header)?)?);
            folder.join(text(entry.path_name())?).ends_with(file).then(|| *entry.md5())
        })
    }

    fn split_unit(
        &self,
        load: &SplitDwarfLoad<Reader>,
        search: &Search<'_>,
    ) -> Option<gimli::Dwarf<Reader>> {
        if let Some(package) = &self.package
            && let Ok(Some(unit)) = package.find_cu(load.dwo_id, &load.parent)
        {
            return Some(unit);
        }
        let text = |part: &Option<Reader>| Some(part.as_ref()?.to_string().ok()?.into_owned());
        let path = Path::new(&text(&load.comp_dir).unwrap_or_default()).join(text(&load.path)?);
        search.places_of(&path).iter().find_map(|path| {
            let file = Elf::open(path)?;
            let Ok(mut unit) = gimli::Dwarf::load(|id| section(&file, id, id.dwo_name()));
            let id = unit.unit(unit.units().next().ok()??).ok()?.dwo_id;
            unit.make_dwo(&load.parent);
            (id == Some(load.dwo_id)).then_some(unit)
        })
    }
}

fn section(elf: &Elf, id: SectionId, name: Option<&str>) -> Result<Reader, Infallible> {
    // A package's index gives each unit a part of every section, so none of those may be missing.
    let wanted = name.filter(|name| name.ends_with(".dwo") || !UNUSED.contains(&id));
    Ok(reader(wanted.and_then(|name| elf.bytes_of(name)).unwrap_or_default()))
}

fn reader(bytes: Vec<u8>) -> Reader {
    Reader::new(SectionBytes(bytes.into()), LittleEndian)
}

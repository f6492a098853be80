//! Converts the frame and stack tables of either Firefox format.

use flamewatch_profile::{
    Address, Builder, CategoryPair, Frame, FrameId, Function, FunctionKind, Library, LibraryId,
    PairId, StackId,
};
use hashbrown::HashMap;
use serde_json::Value;

use super::file::{Lib, StringArray, Tables};
use crate::build::names::{self, ANONYMOUS, UNKNOWN};
use crate::input::text_map::TextMap;

/// Each of Gecko's threads lists its frames anew. This holds the first frame at each location,
/// with the category and the line that the file gave it.
pub(super) type KnownFrames = TextMap<((Option<PairId>, u32), FrameId)>;

/// The file's categories, by index, each with its subcategories.
pub(super) struct Categories(Vec<Vec<PairId>>);

impl Categories {
    pub fn new(builder: &mut Builder, meta: &Value) -> Self {
        let text = |value| Value::as_str(value).unwrap_or_default();
        let categories = meta["categories"].as_array().into_iter().flatten().map(|category| {
            let (name, color) = (text(&category["name"]), text(&category["color"]));
            let listed = category["subcategories"].as_array().filter(|list| !list.is_empty());
            let subcategories = listed.map_or(&[Value::Null][..], Vec::as_slice).iter();
            subcategories.map(|label| builder.category(name, color, text(label))).collect()
        });
        Self(categories.collect())
    }

    pub fn get(&self, category: Option<usize>, subcategory: Option<usize>) -> Option<PairId> {
        match &self.0[..] {
            [] => from_bit_flag(category?).map(PairId::from),
            // One category says nothing, and would keep the pattern rules from saying more.
            [only] if only.len() == 1 => None,
            categories => {
                let pairs = categories.get(category?)?;
                pairs.get(subcategory.unwrap_or(0)).or(pairs.first()).copied()
            }
        }
    }
}

/// Before Gecko 11, a frame's category was one bit.
fn from_bit_flag(flag: usize) -> Option<CategoryPair> {
    Some(match flag {
        0x10 | 0x800 | 0x1000 => CategoryPair::Other,
        0x20 => CategoryPair::Layout,
        0x40 => CategoryPair::JavaScript,
        0x80 | 0x100 => CategoryPair::GCCC,
        0x200 => CategoryPair::Network,
        0x400 => CategoryPair::Graphics,
        _ => return None,
    })
}

/// What one stack table refers to.
#[derive(Clone, Copy)]
pub(super) struct StackSource<'a> {
    pub tables: &'a Tables,
    pub shared: &'a Tables,
    pub strings: &'a StringArray,
    /// In a Gecko profile, sorted by address.
    pub libs: &'a [Lib],
    pub categories: &'a Categories,
}

impl StackSource<'_> {
    /// The profile's stack for each row of the stack table.
    pub fn convert(&self, builder: &mut Builder, known: &mut KnownFrames) -> Vec<StackId> {
        let is_processed = self.tables.frames.has("func");
        let frames = match is_processed {
            true => self.processed_frames(builder),
            false => self.gecko_frames(builder, known),
        };
        let has_address = |&frame: &FrameId| builder.profile()[frame].address.is_some();
        let has_callers = !is_processed && frames.iter().any(has_address);
        let table = &self.tables.stacks;
        let (frame, prefix, offset) = (&table["frame"], &table["prefix"], &table["prefixOffset"]);
        let (mut stacks, mut broken) = (Vec::<StackId>::with_capacity(frame.len()), 0);
        for row in 0..frame.len() {
            let parent = match (offset.index(row), prefix.index(row)) {
                (Some(0), _) | (None, None) => Some(StackId::ROOT),
                (Some(offset), _) => row.checked_sub(offset).map(|parent| stacks[parent]),
                (None, Some(parent)) => stacks.get(parent).copied(),
            };
            let frame = frame.index(row).and_then(|frame| frames.get(frame).copied());
            broken += u64::from(parent.is_none() || frame.is_none());
            let frame = frame.unwrap_or_else(|| native_frame(builder, UNKNOWN, None, None));
            let parent = parent.unwrap_or(StackId::ROOT);
            let parent =
                if has_callers { names::as_caller(builder, parent, frame) } else { parent };
            stacks.push(builder.stack(parent, frame));
        }
        warn_of_broken_links(builder, broken);
        stacks
    }

    fn gecko_frames(&self, builder: &mut Builder, known: &mut KnownFrames) -> Vec<FrameId> {
        let table = &self.tables.frames;
        let (location, line) = (&table["location"], &table["line"]);
        let (category, subcategory) = (&table["category"], &table["subcategory"]);
        let mut libraries = Libraries::new(self.libs);
        let frames = (0..location.len()).map(|row| {
            let location = self.strings.get(location.index(row));
            if let Some(address) = names::hex_address(location) {
                return self.address_frame(builder, &mut libraries, address);
            }
            let category = self.categories.get(category.index(row), subcategory.index(row));
            let line = line.line(row);
            let mut parse = || {
                let function = parse_location(builder, location, category.is_some());
                let category = category_of(&function, category);
                let frame = Frame::of(builder.function(function));
                builder.frame(Frame { line, category, ..frame })
            };
            match known.get_or_insert_with(location, || ((category, line), parse())) {
                (given, frame) if given == (category, line) => frame,
                _ => parse(),
            }
        });
        frames.collect()
    }

    fn address_frame(
        &self,
        builder: &mut Builder,
        libraries: &mut Libraries,
        address: u64,
    ) -> FrameId {
        let index = self.libs.partition_point(|lib| lib.start <= address).checked_sub(1);
        let (library, address) = match index.filter(|&index| address < self.libs[index].end) {
            Some(index) => {
                let lib = &self.libs[index];
                (
                    libraries.get(builder, Some(index)),
                    (address - lib.start).wrapping_add(lib.offset),
                )
            }
            None => (None, address),
        };
        native_frame(builder, &format!("{address:#x}"), library, Some(address))
    }

    fn processed_frames(&self, builder: &mut Builder) -> Vec<FrameId> {
        let mut libraries = Libraries::new(self.libs);
        let functions = self.processed_functions(builder, &mut libraries);
        let table = &self.tables.frames;
        let [function, lib, address, line, depth, category, subcategory] =
            ["func", "lib", "address", "line", "inlineDepth", "category", "subcategory"]
                .map(|name| &table[name]);
        let frames = (0..function.len()).map(|row| {
            let Some(&function) = function.index(row).and_then(|index| functions.get(index)) else {
                warn_of_broken_links(builder, 1);
                return native_frame(builder, UNKNOWN, None, None);
            };
            let library = libraries.get(builder, lib.index(row)).or(function.library);
            let category = self.categories.get(category.index(row), subcategory.index(row));
            let frame = Frame {
                line: line.line(row),
                address: address.index(row).map(|address| Address::relative(address as u64)),
                category: category_of(&function, category),
                inline_depth: depth.index(row).map_or(0, |depth| depth as u16),
                ..Frame::of(builder.function(Function { library, ..function }))
            };
            builder.frame(frame)
        });
        frames.collect()
    }

    fn processed_functions(
        &self,
        builder: &mut Builder,
        libraries: &mut Libraries,
    ) -> Vec<Function> {
        const LIBRARY_RESOURCE: usize = 1;
        let (table, resources) = (&self.tables.functions, &self.tables.resources);
        let [name, is_js, resource, file, source, line] =
            ["name", "isJS", "resource", "fileName", "source", "lineNumber"].map(|c| &table[c]);
        let column = &table["columnNumber"];
        let source_files = &self.shared.sources["filename"];
        let functions = (0..name.len()).map(|row| {
            let library = resource.index(row).and_then(|resource| {
                libraries.get(builder, resources["lib"].index(resource)).or_else(|| {
                    let path = self.strings.get(resources["name"].index(resource));
                    (resources["type"].index(resource) == Some(LIBRARY_RESOURCE))
                        .then(|| builder.library(Library::at(path)))
                })
            });
            let name = self.strings.get(name.index(row));
            let file = file.index(row).or_else(|| source_files.index(source.index(row)?));
            let function = names::native_function(builder, name, library);
            Function {
                file: builder.string(self.strings.get(file)),
                line: line.line(row),
                column: column.line(row),
                kind: if is_js.flag(row) { FunctionKind::JavaScript } else { function.kind },
                ..function
            }
        });
        functions.collect()
    }
}

/// Adds a library to the profile when it is first used: a file lists all that were loaded.
struct Libraries<'a> {
    libs: &'a [Lib],
    ids: HashMap<usize, LibraryId>,
}

impl<'a> Libraries<'a> {
    fn new(libs: &'a [Lib]) -> Self {
        Self { libs, ids: HashMap::new() }
    }

    fn get(&mut self, builder: &mut Builder, index: Option<usize>) -> Option<LibraryId> {
        let lib = self.libs.get(index?)?;
        Some(*self.ids.entry(index?).or_insert_with(|| {
            let path = lib.path.as_ref().filter(|path| !path.is_empty()).or(lib.name.as_ref());
            let build_id = lib.code_id.clone().filter(|id| !id.is_empty());
            let build_id = build_id.or_else(|| build_id_start(lib.breakpad_id.as_deref()?));
            let build_id = build_id.unwrap_or_default().to_ascii_lowercase();
            builder.library(Library { build_id, ..Library::at(path.map_or("", String::as_str)) })
        }))
    }
}

/// An ELF file's Breakpad id is its build id's first 16 bytes as a little-endian GUID, and a 0.
fn build_id_start(breakpad_id: &str) -> Option<String> {
    let is_guid = |guid: &&str| guid.len() == 32 && guid.bytes().any(|digit| digit != b'0');
    let guid = breakpad_id.strip_suffix('0').filter(is_guid)?;
    let bytes = [3, 2, 1, 0, 5, 4, 7, 6].into_iter().chain(8..16);
    bytes.map(|byte| guid.get(2 * byte..2 * byte + 2)).collect()
}

#[inline]
pub(super) fn warn_of_broken_links(builder: &mut Builder, count: u64) {
    if count > 0 {
        builder.warn("broken_references", count, || {
            "Rows name stacks, frames or functions that the file lacks. Those stacks are cut short."
                .into()
        });
    }
}

/// Without a category of its own, script would take that of the label that called it.
fn category_of(function: &Function, given: Option<PairId>) -> Option<PairId> {
    given.or((function.kind == FunctionKind::JavaScript).then(|| CategoryPair::JavaScript.into()))
}

fn native_frame(
    builder: &mut Builder,
    name: &str,
    library: Option<LibraryId>,
    address: Option<u64>,
) -> FrameId {
    let function = names::native_function(builder, name, library);
    let function = builder.function(function);
    builder.frame(Frame { address: address.map(Address::relative), ..Frame::of(function) })
}

/// `name (in library) + offset`, `name (url:line:column)[source]`, `url:line`, or a label.
fn parse_location(builder: &mut Builder, location: &str, has_category: bool) -> Function {
    if let Some((name, rest)) = location.split_once(" (in ")
        && let Some((library, _)) = rest.split_once(')')
    {
        let library = builder.library(Library::at(library));
        return names::native_function(builder, name, Some(library));
    }
    if let Some((name, (url, line, column))) = script_location(location) {
        // Code that a script loader ran has a chain of URLs, and the last is its own.
        let file = builder.string(url.rsplit(" -> ").next().unwrap_or(url));
        let name = builder.string(if name.is_empty() { ANONYMOUS } else { name });
        return Function {
            name,
            file,
            line,
            column,
            kind: FunctionKind::JavaScript,
            ..Function::default()
        };
    }
    let function = names::native_function(builder, location, None);
    Function { kind: if has_category { FunctionKind::Label } else { function.kind }, ..function }
}

fn script_location(location: &str) -> Option<(&str, (&str, u32, u32))> {
    let source = location.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
    let source = source.filter(|(_, index)| index.parse::<u32>().is_ok());
    let location = source.map_or(location, |(location, _)| location);
    let (name, position) = match location.strip_suffix(')') {
        Some(rest) => rest.split_once(" (").or_else(|| Some(("", rest.strip_prefix('(')?)))?,
        None if location.split(" -> ").next()?.contains(' ') => return None,
        None => ("", location),
    };
    let parts = names::split_position(position);
    (parts.0 != position).then_some((name, parts))
}

//! The tables that all threads of a processed profile share, with only the rows that are used.

use std::hash::Hash;
use std::io::{self, Write};

use flamewatch_profile::{
    Address, CategoryId, CategoryPair, FrameId, FunctionId, FunctionKind, Library, LibraryId,
    PairId, Profile, StringId,
};
use hashbrown::HashMap;
use serde_json::{Value, json};

use super::Table;
use crate::write::frame_tree::Row;

const LIBRARY_RESOURCE: u8 = 1;

/// Numbers things in the order in which they are first met.
pub(super) struct Numbered<T> {
    pub rows: Vec<T>,
    numbers: HashMap<T, usize>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Clone + Eq + Hash> Numbered<T> {
    pub fn of(&mut self, row: T) -> usize {
        *self.numbers.entry(row).or_insert_with_key(|row| {
            self.rows.push(row.clone());
            self.rows.len() - 1
        })
    }
}

pub(super) struct Tables<'a> {
    profile: &'a Profile,
    pub strings: Numbered<&'a str>,
    /// Each with its subcategories.
    categories: Numbered<CategoryId>,
    subcategories: Vec<Numbered<&'a str>>,
    libraries: Numbered<LibraryId>,
}

impl<'a> Tables<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let (strings, categories, subcategories, libraries) = Default::default();
        let mut tables = Self { profile, strings, categories, subcategories, libraries };
        // The Firefox Profiler takes the first grey category as its default, and needs one.
        tables.category(CategoryPair::Other.into());
        tables
    }

    pub fn category(&mut self, pair: PairId) -> (usize, usize) {
        let index = self.categories.of(self.profile.categories.category(pair));
        if index == self.subcategories.len() {
            self.subcategories.push(Numbered::default());
            self.subcategories[index].of("Other");
        }
        (index, self.subcategories[index].of(self.profile.categories.subcategory_label(pair)))
    }

    /// Writes the member `shared`. Call it after all threads, since they add strings.
    pub fn write(&mut self, stacks: &[Row], out: &mut dyn Write) -> io::Result<()> {
        let mut frames = Numbered::default();
        write!(out, r#","shared":{{"stackTable":"#)?;
        Table::begin(out, stacks.len())?
            .column("prefix", stacks.iter().map(|row| row.parent))?
            .column("frame", stacks.iter().map(|row| frames.of((row.frame, row.category))))?
            .end()?;
        let functions = self.write_frames(&frames.rows, out)?;
        let files = self.write_functions(&functions, out)?;

        let profile = self.profile;
        write!(out, r#","resourceTable":"#)?;
        let libraries = &self.libraries.rows;
        Table::begin(out, libraries.len())?
            .column("lib", 0..libraries.len())?
            .column("name", libraries.iter().map(|&id| self.strings.of(&profile[id].name)))?
            .constant("host", ())?
            .constant("type", LIBRARY_RESOURCE)?
            .end()?;
        write!(out, r#","sources":"#)?;
        Table::begin(out, files.len())?
            .column("filename", files.iter().map(|&file| self.strings.of(&profile[file])))?
            .constant("id", ())?
            .constant("sourceMapURL", ())?
            .constant("startLine", 1)?
            .constant("startColumn", 1)?
            .end()?;
        let no_symbols =
            json!({ "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [] });
        write!(out, r#","nativeSymbols":{no_symbols},"stringArray":"#)?;
        serde_json::to_writer(&mut *out, &self.strings.rows)?;
        write!(out, "}}")
    }

    fn write_frames(
        &mut self,
        rows: &[(FrameId, PairId)],
        out: &mut dyn Write,
    ) -> io::Result<Vec<FunctionId>> {
        let (profile, mut functions) = (self.profile, Numbered::default());
        let frames = || rows.iter().map(|&(frame, _)| &profile[frame]);
        let addresses = frames().map(|frame| {
            let address = frame.address.filter(|_| profile[frame.function].library.is_some());
            let relative = address.and_then(Address::relative_instruction);
            relative.and_then(|address| i32::try_from(address).ok()).unwrap_or(-1)
        });
        write!(out, r#","frameTable":"#)?;
        Table::begin(out, rows.len())?
            .column("func", frames().map(|frame| functions.of(frame.function)))?
            .column("address", addresses)?
            .column("inlineDepth", frames().map(|frame| frame.inline_depth))?
            .column("line", frames().map(|frame| known_line(frame.line)))?
            .column("category", rows.iter().map(|&(_, pair)| self.category(pair).0))?
            .column("subcategory", rows.iter().map(|&(_, pair)| self.category(pair).1))?
            .constant("column", ())?
            .constant("nativeSymbol", ())?
            .constant("innerWindowID", 0)?
            .end()?;
        Ok(functions.rows)
    }

    fn write_functions(
        &mut self,
        rows: &[FunctionId],
        out: &mut dyn Write,
    ) -> io::Result<Vec<StringId>> {
        let (profile, mut files) = (self.profile, Numbered::default());
        let functions = || rows.iter().map(|&id| &profile[id]);
        let resources =
            functions().map(|f| f.library.map_or(-1, |id| self.libraries.of(id) as i64));
        write!(out, r#","funcTable":"#)?;
        Table::begin(out, rows.len())?
            .column("resource", resources)?
            .column("name", functions().map(|f| self.strings.of(&profile[f.name])))?
            .column("isJS", functions().map(|f| f.kind == FunctionKind::JavaScript))?
            .column(
                "source",
                functions().map(|f| (f.file != StringId::EMPTY).then(|| files.of(f.file))),
            )?
            .column("lineNumber", functions().map(|f| known_line(f.line)))?
            .column("columnNumber", functions().map(|f| known_line(f.column)))?
            .constant("relevantForJS", false)?
            .end()?;
        Ok(files.rows)
    }

    pub fn libraries(&self) -> Value {
        let describe = |library: &Library| {
            json!({
                "name": library.name,
                "path": library.path,
                "debugName": library.name,
                "debugPath": library.path,
                "breakpadId": breakpad_id(&library.build_id),
                "codeId": Some(&library.build_id).filter(|id| !id.is_empty()),
                "arch": "",
            })
        };
        self.libraries.rows.iter().map(|&id| describe(&self.profile[id])).collect()
    }

    pub fn categories(&self) -> Value {
        let all = &self.profile.categories;
        let describe = |(&id, subcategories): (&CategoryId, &Numbered<&str>)| {
            let color = firefox_color(all.color(id), id);
            json!({ "name": all.label(id), "color": color, "subcategories": subcategories.rows })
        };
        self.categories.rows.iter().zip(&self.subcategories).map(describe).collect()
    }
}

fn known_line(line: u32) -> Option<u32> {
    (line > 0).then_some(line)
}

/// The Firefox Profiler draws any colour that it does not know as grey.
fn firefox_color(color: &str, id: CategoryId) -> &str {
    const HUES: [&str; 8] =
        ["blue", "green", "orange", "purple", "yellow", "magenta", "lightblue", "brown"];
    match color {
        "teal" | "lightgreen" => "green",
        "slate" => "lightblue",
        "" => HUES[usize::from(id.0) % HUES.len()],
        known => known,
    }
}

/// An ELF build id's first 16 bytes as a little-endian GUID, and an age of 0.
fn breakpad_id(build_id: &str) -> String {
    let bytes = [3, 2, 1, 0, 5, 4, 7, 6].into_iter().chain(8..16);
    let digits = bytes.map(|byte| build_id.get(2 * byte..2 * byte + 2).unwrap_or("00"));
    digits.chain(["0"]).collect::<String>().to_ascii_uppercase()
}

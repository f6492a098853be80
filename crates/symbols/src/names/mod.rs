//! Names for the addresses of a binary, or of the kernel.

pub(crate) mod boundaries;
mod cpp20;
pub(crate) mod demangle;
mod dwarf;
pub(crate) mod go;
mod inlining;
pub(crate) mod java;
pub(crate) mod jit;
pub(crate) mod jit_symbol;
mod listing;
mod scopes;
pub(crate) mod site;
mod symbol_table;
pub(crate) mod variables;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use self::dwarf::Dwarf;
use self::go::for_each_go_function;
use self::symbol_table::SymbolTable;
pub(crate) use self::symbol_table::exports;
use crate::Binary;
use crate::binary::instructions::jump_targets;
use crate::locate::debug_files::{Search, mini_debug_info};

/// The most code that is searched for tail calls. It takes in the C and C++ libraries.
const SEARCHED_CODE_BYTES: u64 = 4 << 20;

/// The default has no names.
#[derive(Default)]
pub struct Names {
    binary: Option<Arc<Binary>>,
    symbol_dirs: Vec<PathBuf>,
    symbols: SymbolTable,
    dwarf: Option<Dwarf>,
    /// By its start, the name and the file of each function met so far.
    functions: RefCell<HashMap<u64, (String, String)>>,
    /// For an unnamed function, the start of the only named one that jumps to it.
    jumpers: HashMap<u64, Option<u64>>,
}

/// A line in a function.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub name: String,
    pub file: String,
    /// Counted from 1; 0 if unknown.
    pub line: u32,
    /// Where the function starts, if only that tells it from others of its name; otherwise 0.
    pub first_line: u32,
    /// The name is made from an address, which is the same throughout one function.
    pub unnamed: bool,
}

impl Names {
    /// Finds and reads the debug files, which can take seconds.
    pub fn load(binary: Arc<Binary>, symbol_dirs: &[PathBuf]) -> Self {
        Self::read(binary, symbol_dirs, true)
    }

    /// Without inline frames and lines, which is much quicker.
    pub fn load_symbols(binary: Arc<Binary>, symbol_dirs: &[PathBuf]) -> Self {
        Self::read(binary, symbol_dirs, false)
    }

    fn read(binary: Arc<Binary>, symbol_dirs: &[PathBuf], wants_lines: bool) -> Self {
        let (elf, search) = (&binary.elf, Search { binary: &binary, symbol_dirs });
        let mut symbols = SymbolTable::default();
        symbols.is_go = elf.section(".go.buildinfo").is_some();
        symbols.add_section(elf, ".dynsym");
        let mut has_all = symbols.add_section(elf, ".symtab");
        let lines = |elf: &_, path: &_| wants_lines.then(|| Dwarf::load(elf, path, &search))?;
        let mut dwarf = lines(elf, &binary.path);
        if (wants_lines && dwarf.is_none() || !has_all)
            && let Some((debug, path)) = search.debug_file()
        {
            has_all = has_all || symbols.add_section(&debug, ".symtab");
            dwarf = dwarf.or_else(|| lines(&debug, &path));
        }
        has_all = has_all
            || mini_debug_info(elf).is_some_and(|mini| symbols.add_section(&mini, ".symtab"))
            || for_each_go_function(elf, |at, name| symbols.add(at, name, true, true)).is_some();
        symbols.settle();
        let jumpers = if has_all { HashMap::new() } else { find_jumpers(&binary, &symbols) };
        symbols.add_stubs(&binary);
        let (binary, symbol_dirs) = (Some(binary), symbol_dirs.into());
        Self { binary, symbol_dirs, symbols, dwarf, functions: RefCell::default(), jumpers }
    }

    /// From the text of `/proc/kallsyms`. Its addresses are looked up as they are.
    pub fn of_kernel(kallsyms: &str) -> Self {
        let mut symbols = SymbolTable::default();
        for line in kallsyms.lines() {
            let mut fields = line.split_ascii_whitespace();
            if let (Some(address), Some(kind @ ("t" | "T" | "w" | "W")), Some(name)) =
                (fields.next(), fields.next(), fields.next())
                && let Ok(address @ 1..) = u64::from_str_radix(address, 16)
            {
                symbols.add(address..u64::MAX, name, false, kind != "t");
            }
        }
        symbols.settle();
        Self { symbols, ..Self::default() }
    }

    /// The function at a relative address, then each one inlined there, innermost last.
    /// Never empty: `library` makes a name where none is known.
    pub fn places(&self, relative: u64, library: &str) -> Vec<Place> {
        let address = self.binary.as_ref().map_or(relative, |binary| binary.linked(relative));
        let mut places = self.dwarf_places(address);
        let mut outer = places.pop().unwrap_or_default();
        if let Some(symbol) = self.symbols.at(address) {
            let (start, mut functions) = (symbol.addresses.start, self.functions.borrow_mut());
            let (name, file) = functions.entry(start).or_insert_with(|| {
                let file = self.dwarf_places(start).pop().unwrap_or_default().file;
                (self.symbols.function_name(symbol.name), file)
            });
            outer.name.clone_from(name);
            // A function that includes lines of another file must stay one function.
            if *file != outer.file {
                (outer.file, outer.line) = (file.clone(), 0);
            }
        }
        if outer.name.is_empty() {
            outer = Place { name: self.made_up_name(relative, library), unnamed: true, ..outer };
        }
        places.retain(|inlined| !inlined.name.is_empty());
        places.push(outer);
        places.reverse();
        places
    }

    fn dwarf_places(&self, address: u64) -> Vec<Place> {
        let (Some(dwarf), Some(binary)) = (&self.dwarf, &self.binary) else { return Vec::new() };
        dwarf.places(address, &self.symbols, &Search { binary, symbol_dirs: &self.symbol_dirs })
    }

    fn made_up_name(&self, relative: u64, library: &str) -> String {
        let Some(binary) = &self.binary else { return library.into() };
        let address = binary.linked(relative);
        let start = binary.tables().function_at(address).map_or(address, |f| f.addresses.start);
        let name = format!("{library}+{:#x}", start.wrapping_sub(binary.base));
        match self.jumpers.get(&start).and_then(|&jumper| self.symbols.at(jumper?)) {
            Some(jumper) => format!("{name} via {}", self.symbols.function_name(jumper.name)),
            None => name,
        }
    }
}

/// In a stripped library `pthread_mutex_unlock` jumps to an unnamed function, and so leaves no
/// frame of its own. The jump is the only clue to what that function does.
fn find_jumpers(binary: &Binary, symbols: &SymbolTable) -> HashMap<u64, Option<u64>> {
    let mut jumpers = HashMap::new();
    let small = |text: &&crate::binary::elf::Section| {
        text.addresses.end - text.addresses.start <= SEARCHED_CODE_BYTES
    };
    let Some(text) = binary.elf.section(".text").filter(small) else { return jumpers };
    let code = binary.elf.bytes(text).unwrap_or_default();
    let offset = |address: u64| address.wrapping_sub(text.addresses.start) as usize;
    for addresses in symbols.sized() {
        let (start, end) = (addresses.start, addresses.end);
        let code = code.get(offset(start)..offset(end)).unwrap_or_default();
        for target in jump_targets(binary.arch, code, start) {
            let starts_function =
                || binary.tables().function_at(target).is_some_and(|f| f.addresses.start == target);
            if !addresses.contains(&target) && starts_function() {
                let jumper = jumpers.entry(target).or_insert(Some(start));
                *jumper = jumper.filter(|&jumper| jumper == start);
            }
        }
    }
    jumpers
}

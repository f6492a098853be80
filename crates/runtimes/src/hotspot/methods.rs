//! The names, files and lines of Java methods.

use std::ops::Range;
use std::sync::Arc;

use flamewatch_profile::FunctionKind;
use flamewatch_symbols::{is_generated_class, java_name};
use hashbrown::HashMap;

use super::Vm;
use super::sighting::Sighting;
use super::streams::line_table;
use super::unloading::{ClassCounts, Unloading};
use crate::{Function, NamedFrame};

const MOST_METHODS: usize = 100_000;
const HAS_LINE_TABLE: u64 = 1;
/// A method has at most 64 KiB of bytecode, and a line takes a few bytes.
const LONGEST_LINE_TABLE: u64 = 256 << 10;

pub struct Method {
    pub function: Arc<Function>,
    /// Empty for a native method.
    pub bytecode: Range<u64>,
    lines: Vec<(u32, u32)>,
    class: Arc<Class>,
    /// Its `ConstMethod`, by which it is recognised.
    header: Vec<u8>,
}

#[derive(PartialEq, Eq)]
struct Class {
    /// With slashes.
    name: String,
    /// Without a folder. Empty if it was compiled without one.
    file: String,
    pool_cache: u64,
    pool_length: u64,
}

#[derive(Default)]
pub struct Methods {
    /// By the address of the `Method`.
    methods: HashMap<u64, (Sighting, Arc<Method>)>,
    /// By the address of the constant pool, with the counts at its last read.
    classes: HashMap<u64, (Sighting, Arc<Class>, ClassCounts)>,
    pub unloading: Unloading,
}

impl Method {
    /// Each interpreted frame of it holds this address.
    pub fn pool_cache(&self) -> u64 {
        self.class.pool_cache
    }

    pub fn frame(&self, bci: Option<u32>, inline_depth: u16) -> NamedFrame {
        let line = |bci| self.lines[..self.lines.partition_point(|pair| pair.0 <= bci)].last();
        let line = bci.and_then(line).map_or(0, |pair| pair.1);
        NamedFrame { function: self.function.clone(), line, inline_depth }
    }
}

impl Methods {
    pub fn at(&mut self, vm: Vm<'_>, address: u64) -> Option<Arc<Method>> {
        let known = self.methods.get(&address).cloned();
        let (seen, method) = match known {
            Some(known) if !known.0.wants_read(vm) => known,
            _ => self.read_again(vm, address, known)?,
        };
        seen.holds(vm).then_some(method)
    }

    fn read_again(
        &mut self,
        vm: Vm<'_>,
        address: u64,
        known: Option<(Sighting, Arc<Method>)>,
    ) -> Option<(Sighting, Arc<Method>)> {
        let Some((class_seen, method)) = self.read(vm, address, known.as_ref().map(|it| &it.1))
        else {
            return known.filter(|known| !known.0.needs_read(vm) || known.0.is_last_word(vm));
        };
        let seen = match known {
            Some((seen, known)) if known.function == method.function => seen.renewed(vm),
            Some(known) if !known.0.needs_read(vm) => return Some(known),
            // Compiled code keeps its names, so a method can run for long without being read.
            Some(_) => Sighting::of_successor(vm),
            None => Sighting::new(vm),
        };
        if self.methods.len().max(self.classes.len()) >= MOST_METHODS {
            (self.methods, self.classes) = Default::default();
        }
        let entry = (seen.with_part(class_seen), method);
        self.methods.insert(address, entry.clone());
        Some(entry)
    }

    /// With the sighting of its class.
    fn read(
        &mut self,
        vm: Vm<'_>,
        at: u64,
        known: Option<&Arc<Method>>,
    ) -> Option<(Sighting, Arc<Method>)> {
        let layout = &vm.layout.method;
        let constant = layout.const_method.at(vm.memory, at)?;
        let header = vm.memory.bytes(constant, layout.const_size as usize)?;
        let pool = layout.pool.of(&header);
        let (seen, class) = self.class(vm, pool)?;
        let start = constant.checked_add(layout.const_size)?;
        let bytecode = start..start.checked_add(layout.code_size.of(&header))?;
        let is_same =
            |it: &&Arc<Method>| it.bytecode == bytecode && it.header == header && it.class == class;
        if let Some(method) = known.filter(is_same) {
            return Some((seen, method.clone()));
        }

        let name = pool_symbol(vm, pool, class.pool_length, layout.name_index.of(&header))?;
        let mut lines = Vec::new();
        if layout.flags.of(&header) & HAS_LINE_TABLE != 0 {
            let end = constant.wrapping_add(layout.const_words.of(&header).wrapping_mul(8));
            let length = end.checked_sub(bytecode.end)?.min(LONGEST_LINE_TABLE);
            lines = line_table(&vm.memory.bytes(bytecode.end, length as usize)?, vm.layout.coding)?;
        }
        let function = Arc::new(Function {
            name: java_name(&class.name, &name),
            file: class.path(),
            // Overloads are one function, so none of their lines is its first.
            first_line: 0,
            kind: FunctionKind::Java,
        });
        Some((seen, Arc::new(Method { function, bytecode, lines, class, header })))
    }

    fn class(&mut self, vm: Vm<'_>, pool: u64) -> Option<(Sighting, Arc<Class>)> {
        if let Some(known) = self.classes.get(&pool).filter(|known| !known.0.wants_read(vm)) {
            return Some((known.0, known.1.clone()));
        }
        let class = Class::read(vm, pool)?;
        let (counts, settled) = self.unloading.settled(vm)?;
        let (seen, class) = match self.classes.remove(&pool).filter(|known| *known.1 == class) {
            Some((seen, known, earlier)) if !counts.allow_two_swaps(earlier) => (seen, known),
            Some((seen, known, _)) => (seen.not_before(settled), known),
            None => (Sighting::new(vm).not_before(settled), Arc::new(class)),
        };
        self.classes.insert(pool, (seen.renewed(vm), class.clone(), counts));
        Some((seen.renewed(vm), class))
    }
}

impl Class {
    fn read(vm: Vm<'_>, pool: u64) -> Option<Self> {
        let layout = &vm.layout.method;
        let header = vm.memory.bytes(pool, layout.pool_size as usize)?;
        let (holder, pool_length) =
            (layout.pool_holder.of(&header), layout.pool_length.of(&header));
        let file_index = match layout.is_file_in_pool {
            true => layout.file_index.of(&header),
            false => layout.file_index.at(vm.memory, holder)?,
        };
        let file = match file_index {
            0 => String::new(),
            index => pool_symbol(vm, pool, pool_length, index)?,
        };
        let name = symbol(vm, layout.class_name.at(vm.memory, holder)?)?;
        Some(Self { name, file, pool_cache: layout.pool_cache.of(&header), pool_length })
    }

    /// A source file lies in its package's folder.
    fn path(&self) -> String {
        // JDK 11 does not mark the classes of method handles, but gives them files with no ending.
        if is_generated_class(&self.name) || !self.file.contains('.') {
            return String::new();
        }
        match self.name.rsplit_once('/') {
            Some((package, _)) if !self.file.contains('/') => format!("{package}/{}", self.file),
            _ => self.file.clone(),
        }
    }
}

fn pool_symbol(vm: Vm<'_>, pool: u64, length: u64, index: u64) -> Option<String> {
    let entry = vm.layout.method.pool_size.wrapping_add(index.wrapping_mul(8));
    symbol(vm, vm.memory.u64(pool.wrapping_add(entry)).filter(|_| index < length)?)
}

fn symbol(vm: Vm<'_>, address: u64) -> Option<String> {
    let layout = &vm.layout.method;
    let mut bytes = vec![0; 128];
    let count = vm.memory.read(address, &mut bytes);
    let length = layout.symbol_length.of(&bytes[..count]) as u16;
    let text =
        layout.symbol_body as usize..(layout.symbol_body as usize).checked_add(length.into())?;
    let text = match bytes[..count].get(text) {
        Some(text) => text.to_vec(),
        None => vm.memory.bytes(address.wrapping_add(layout.symbol_body), length.into())?,
    };
    (length > 0).then(|| String::from_utf8_lossy(&text).into_owned())
}

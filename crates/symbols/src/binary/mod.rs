//! An executable or shared library, held open.

pub(crate) mod address_index;
pub(crate) mod compression;
pub(crate) mod disassembly;
pub(crate) mod elf;
pub(crate) mod instructions;
pub(crate) mod regular_file;

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use self::elf::{Elf, Source, hex, span};
use crate::names::variables::Variable;
use crate::unwind::UnwindTables;

/// It stays readable after the file is deleted or replaced.
pub struct Binary {
    pub(crate) elf: Elf,
    pub(crate) arch: Arch,
    /// The linked address of the file's first byte.
    pub(crate) base: u64,
    /// As its process sees it.
    pub(crate) path: PathBuf,
    /// The folder that is `/` to its process.
    pub(crate) root: PathBuf,
    tables: OnceLock<UnwindTables>,
    pub(crate) variables: OnceLock<Vec<Variable>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    pub const NATIVE: Self =
        if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };
}

impl Binary {
    /// `None` unless it is ELF for a known [`Arch`]. `root` and `path` only lead to debug files.
    pub fn from_file(file: File, root: &Path, path: &Path) -> Option<Self> {
        Self::new(Source::file(file)?, root, path)
    }

    /// For code that has no file, such as the vDSO.
    pub fn from_bytes(bytes: Vec<u8>, name: &str) -> Option<Self> {
        Self::new(Source::Memory(bytes), Path::new("/"), Path::new(name))
    }

    fn new(source: Source, root: &Path, path: &Path) -> Option<Self> {
        let elf = Elf::parse(source)?;
        let arch = match elf.machine {
            object::elf::EM_X86_64 => Arch::X86_64,
            object::elf::EM_AARCH64 => Arch::Aarch64,
            _ => return None,
        };
        let first = elf.segments.first()?;
        let base = first.address.checked_sub(first.offsets.start)?;
        let (root, path) = (root.into(), path.into());
        Some(Self {
            elf,
            arch,
            base,
            path,
            root,
            tables: OnceLock::new(),
            variables: OnceLock::new(),
        })
    }

    /// Lower-case hex; empty if it has none.
    pub fn build_id(&self) -> String {
        hex(&self.elf.build_id)
    }

    /// Whether `other` can stand in for it. A stripped copy keeps the build id, but not the size.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        let (own, other) = (&self.elf, &other.elf);
        !own.build_id.is_empty()
            && own.build_id == other.build_id
            && own.source.len() == other.source.len()
            && other.source.read(0, 1).is_some()
    }

    /// The relative address of the first byte of an executable mapping of these file offsets.
    ///
    /// A mapping starts on a page, and so perhaps in the segment before the executable one, which
    /// lld links at another distance from its offset.
    pub fn relative_start(&self, mapped: Range<u64>) -> Option<u64> {
        let touched = self.elf.segments.iter().filter(|segment| {
            segment.offsets.start < mapped.end && mapped.start < segment.offsets.end
        });
        let segment = touched.min_by_key(|segment| !segment.executable)?;
        let distance = segment.address.wrapping_sub(segment.offsets.start);
        Some(mapped.start.wrapping_add(distance).wrapping_sub(self.base))
    }

    /// Whether an executable segment holds this offset in the file.
    pub fn has_code_at(&self, offset: u64) -> bool {
        self.elf.segments.iter().any(|it| it.executable && it.offsets.contains(&offset))
    }

    /// The relative addresses of a section.
    pub fn section(&self, name: &str) -> Option<Range<u64>> {
        let section = self.elf.sections.iter().find(|section| section.name == name)?;
        self.relative(section.addresses.clone())
    }

    /// The relative addresses of each of these functions and variables, if it is exported.
    pub fn exports<const N: usize>(&self, names: [&str; N]) -> [Option<Range<u64>>; N] {
        crate::names::exports(&self.elf, names).map(|linked| self.relative(linked?))
    }

    /// What the file holds for these relative addresses.
    pub fn initial_bytes(&self, relative: Range<u64>) -> Option<Vec<u8>> {
        self.elf.bytes_at(self.linked(relative.start)..self.linked(relative.end))
    }

    /// The relative addresses from the start of its machine code to the end.
    pub fn code(&self) -> Range<u64> {
        let segments = self.elf.segments.iter().filter(|segment| segment.executable);
        let spans = segments.map(|it| span(it.address, it.offsets.end - it.offsets.start));
        let all = spans.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end));
        all.and_then(|linked| self.relative(linked)).unwrap_or_default()
    }

    /// The relative addresses of the `.cold` parts of a large function, even if they have no names.
    ///
    /// Such a part has an unwind entry of its own, and jumps back into the function in many places.
    pub fn moved_parts(&self, function: Range<u64>) -> Vec<Range<u64>> {
        const FEWEST_JUMPS: usize = 8;
        let function = self.linked(function.start)..self.linked(function.end);
        let targets = |part: &Range<u64>| {
            let code = self.elf.bytes_at(part.clone()).unwrap_or_default();
            Vec::from_iter(instructions::jump_targets(self.arch, &code, part.start))
        };
        let outside = targets(&function).into_iter().filter(|target| !function.contains(target));
        let entries = outside.filter_map(|target| self.tables().function_at(target));
        let mut parts: Vec<_> = entries.map(|entry| entry.addresses.clone()).collect();
        parts.sort_unstable_by_key(|part| part.start);
        parts.dedup();
        let is_inside = |target: &&u64| function.contains(target) && **target != function.start;
        parts.retain(|part| targets(part).iter().filter(is_inside).count() >= FEWEST_JUMPS);
        parts.into_iter().filter_map(|linked| self.relative(linked)).collect()
    }

    fn relative(&self, linked: Range<u64>) -> Option<Range<u64>> {
        Some(linked.start.checked_sub(self.base)?..linked.end.checked_sub(self.base)?)
    }

    pub(crate) fn linked(&self, relative: u64) -> u64 {
        relative.wrapping_add(self.base)
    }

    pub(crate) fn tables(&self) -> &UnwindTables {
        self.tables.get_or_init(|| UnwindTables::read(self))
    }
}

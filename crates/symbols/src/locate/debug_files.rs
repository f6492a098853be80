//! Finds a binary's separate debug files. A file counts only if its build id or checksum matches.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{SYSTEM_DEBUG_FILES, by_build_id, in_client_cache, under};
use crate::Binary;
use crate::binary::compression;
use crate::binary::elf::{Elf, Source, hex, string_at, u32_at};

pub(crate) struct Search<'a> {
    pub binary: &'a Binary,
    pub symbol_dirs: &'a [PathBuf],
}

/// The build ids in a binary or a debug file, as lower-case hex.
pub struct DebugIds {
    pub own: String,
    /// Of the file into which `dwz` moved a part of it.
    pub shared: Option<String>,
}

impl DebugIds {
    pub fn of(file: &File) -> Option<Self> {
        let elf = Elf::parse(Source::file(file.try_clone().ok()?)?)?;
        Some(Self { own: hex(&elf.build_id), shared: elf.shared_file_link().map(|it| hex(&it.1)) })
    }
}

impl Binary {
    /// Whether DWARF is in it, or in a debug file on this machine.
    pub fn has_debug_info(&self, symbol_dirs: &[PathBuf]) -> bool {
        let has_dwarf = |elf: &Elf| elf.section(".debug_info").is_some();
        let separate = || Search { binary: self, symbol_dirs }.debug_file();
        has_dwarf(&self.elf) || separate().is_some_and(|(elf, _)| has_dwarf(&elf))
    }
}

impl Search<'_> {
    /// The file that holds what was stripped from the binary, and its path.
    pub fn debug_file(&self) -> Option<(Elf, PathBuf)> {
        let Binary { elf, path, .. } = self.binary;
        let link = elf.bytes_of(".gnu_debuglink").unwrap_or_default();
        let linked_name = string_at(&link, 0);
        let crc = u32_at(&link, (linked_name.len() + 1).next_multiple_of(4));

        let mut paths = self.by_build_id(&elf.build_id);
        let name = path.file_name()?.to_string_lossy();
        for name in [linked_name, &format!("{name}.debug"), &name] {
            let folder = path.parent()?;
            let system = under(Path::new(SYSTEM_DEBUG_FILES), folder);
            for folder in [folder, &folder.join(".debug"), &system] {
                paths.extend(self.in_each_root(&folder.join(name)));
            }
            paths.extend(self.symbol_dirs.iter().map(|folder| folder.join(name)));
        }
        let matches = |file: &Elf| match elf.build_id[..] {
            [] => crc.is_some() && file.crc() == crc,
            _ => file.build_id == elf.build_id,
        };
        let found = paths.into_iter().filter_map(|path| Some((Elf::open(&path)?, path)));
        let adds = |file: &Elf, name| file.section(name).is_some() && elf.section(name).is_none();
        found
            .filter(|(file, _)| adds(file, ".debug_info") || adds(file, ".symtab"))
            .find(|(file, _)| matches(file))
    }

    /// The file into which `dwz` moved what several debug files share.
    pub fn shared_file(&self, debug: &Elf, debug_path: &Path) -> Option<Elf> {
        let (name, build_id) = debug.shared_file_link()?;
        let real_path = debug_path.canonicalize().unwrap_or_else(|_| debug_path.into());
        let mut paths = self.by_build_id(&build_id);
        paths.extend(self.in_each_root(&real_path.parent()?.join(name)));
        paths.iter().filter_map(|path| Elf::open(path)).find(|file| file.build_id == build_id)
    }

    /// Where a split-DWARF file that was written to `path` may be now.
    pub fn places_of(&self, path: &Path) -> Vec<PathBuf> {
        let beside = self.binary.path.with_file_name(path.file_name().unwrap_or_default());
        let given =
            self.symbol_dirs.iter().filter_map(|folder| Some(folder.join(path.file_name()?)));
        self.in_each_root(path).into_iter().chain(self.in_each_root(&beside)).chain(given).collect()
    }

    fn by_build_id(&self, build_id: &[u8]) -> Vec<PathBuf> {
        let (id, system) = (hex(build_id), self.in_each_root(Path::new(SYSTEM_DEBUG_FILES)));
        let paths = self.symbol_dirs.iter().chain(&system).filter_map(|it| by_build_id(it, &id));
        let fetched = in_client_cache(self.symbol_dirs, &id, "debuginfo");
        paths.map(|path| path.with_added_extension("debug")).chain(fetched).collect()
    }

    /// The process's root is gone once it has exited. A symbol folder may be a copy of a root.
    fn in_each_root(&self, path: &Path) -> Vec<PathBuf> {
        let copies = self.symbol_dirs.iter().map(|root| under(root, path));
        [under(&self.binary.root, path), path.into()].into_iter().chain(copies).collect()
    }
}

/// The xz-compressed symbols that Fedora and Android leave in stripped binaries.
pub(crate) fn mini_debug_info(elf: &Elf) -> Option<Elf> {
    Elf::parse(Source::Memory(compression::xz(&elf.bytes_of(".gnu_debugdata")?)?))
}

//! Reads parts of a 64-bit little-endian ELF file on demand.
//!
//! Nothing is memory-mapped: a file that is overwritten meanwhile would then kill us with SIGBUS.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, NoteIterator};
use object::{LittleEndian as LE, Pod, pod};

use super::compression;
use crate::{Link, open_regular};

/// No real section is larger, and a made-up size must not be allocated.
pub(super) const LARGEST_SECTION: u64 = 4 << 30;

#[derive(Debug)]
pub(crate) struct Elf {
    pub source: Source,
    pub machine: u16,
    pub entry: u64,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    pub build_id: Vec<u8>,
}

#[derive(Debug)]
pub(crate) enum Source {
    File { file: File, len: u64, modified: Option<SystemTime> },
    Memory(Vec<u8>),
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub offsets: Range<u64>,
    pub address: u64,
    pub executable: bool,
}

#[derive(Debug)]
pub(crate) struct Section {
    pub name: String,
    pub addresses: Range<u64>,
    pub header: SectionHeader64<LE>,
    /// Its name in the file starts with `.zdebug`, as `-gz=zlib-gnu` writes it.
    is_gnu_compressed: bool,
}

/// The libraries and symbols that a program imports or exports, each ended by a NUL.
pub fn dynamic_names(program: &Path) -> Option<Vec<u8>> {
    Elf::open(program)?.bytes_of(".dynstr")
}

impl Source {
    pub fn file(file: File) -> Option<Self> {
        let metadata = file.metadata().ok()?;
        Some(Self::File { file, len: metadata.len(), modified: metadata.modified().ok() })
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::File { len, .. } => *len,
            Self::Memory(bytes) => bytes.len() as u64,
        }
    }

    pub fn read(&self, offset: u64, count: u64) -> Option<Vec<u8>> {
        let end = offset.checked_add(count).filter(|&end| end <= self.len())?;
        match self {
            Self::Memory(bytes) => Some(bytes[offset as usize..end as usize].to_vec()),
            Self::File { file, modified, .. } => {
                let mut bytes = vec![0; usize::try_from(count.min(LARGEST_SECTION)).ok()?];
                read_exact_at(file, &mut bytes, offset).ok()?;
                // Bytes of a newer build would give wrong names.
                (file.metadata().ok()?.modified().ok() == *modified).then_some(bytes)
            }
        }
    }

    fn table<T: Pod>(&self, offset: u64, rows: u16) -> Option<Vec<T>> {
        let bytes = self.read(offset, u64::from(rows) * size_of::<T>() as u64)?;
        Some(pod::slice_from_all_bytes(&bytes).ok()?.to_vec())
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn read_exact_at(mut file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    static CURSOR: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _only_reader = CURSOR.lock();
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Read::read_exact(&mut file, bytes)
}

impl Elf {
    pub fn open(path: &Path) -> Option<Self> {
        Self::parse(Source::file(open_regular(path, Link::Follow).ok()?)?)
    }

    pub fn parse(source: Source) -> Option<Self> {
        let header = *source.table::<FileHeader64<LE>>(0, 1)?.first()?;
        if !header.is_supported() || !header.is_little_endian() {
            return None;
        }
        let programs: Vec<ProgramHeader64<LE>> =
            source.table(header.e_phoff.get(LE), header.e_phnum.get(LE))?;
        let segments = programs.iter().filter(|program| program.p_type.get(LE) == elf::PT_LOAD);
        let segments = segments.map(|program| Segment {
            offsets: span(program.p_offset.get(LE), program.p_filesz.get(LE)),
            address: program.p_vaddr.get(LE),
            executable: program.p_flags.get(LE) & elf::PF_X != 0,
        });
        let sections = read_sections(&source, &header).unwrap_or_default();
        // A separate debug file keeps its note sections, but not always its segments' offsets.
        let note_sections = sections.iter().map(|section| &section.header);
        let note_sections = note_sections
            .filter(|header| header.sh_type.get(LE) == elf::SHT_NOTE)
            .map(|h| (h.sh_offset.get(LE), h.sh_size.get(LE), h.sh_addralign.get(LE)));
        let note_segments = programs
            .iter()
            .filter(|program| program.p_type.get(LE) == elf::PT_NOTE)
            .map(|p| (p.p_offset.get(LE), p.p_filesz.get(LE), p.p_align.get(LE)));
        let build_id = note_sections.chain(note_segments).find_map(|(offset, size, alignment)| {
            build_id_in(&source.read(offset, size.min(1 << 16))?, alignment)
        });
        let mut file = Self {
            machine: header.e_machine.get(LE),
            entry: header.e_entry.get(LE),
            segments: segments.collect(),
            build_id: build_id.unwrap_or_default(),
            sections,
            source,
        };
        if let Some((_, id)) = file.debug_sup(true) {
            file.build_id = id;
        }
        Some(file)
    }

    /// A section that has bytes in this file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        let has_bytes = |section: &Section| section.header.sh_type.get(LE) != elf::SHT_NOBITS;
        self.sections.iter().find(|section| section.name == name && has_bytes(section))
    }

    pub fn bytes_of(&self, name: &str) -> Option<Vec<u8>> {
        self.bytes(self.section(name)?)
    }

    /// Decompressed, if need be.
    pub fn bytes(&self, Section { header, is_gnu_compressed, .. }: &Section) -> Option<Vec<u8>> {
        let bytes = self.source.read(header.sh_offset.get(LE), header.sh_size.get(LE))?;
        if header.sh_flags.get(LE) & u64::from(elf::SHF_COMPRESSED) != 0 {
            return compression::section(&bytes);
        }
        if *is_gnu_compressed { compression::gnu_section(&bytes) } else { Some(bytes) }
    }

    /// The bytes that are linked at these addresses.
    pub fn bytes_at(&self, addresses: Range<u64>) -> Option<Vec<u8>> {
        let count = addresses.end.checked_sub(addresses.start)?;
        self.segments.iter().find_map(|Segment { offsets, address, .. }| {
            let offset = offsets.start.checked_add(addresses.start.checked_sub(*address)?)?;
            offsets.contains(&offset).then(|| self.source.read(offset, count))?
        })
    }

    /// The name and the id of the file into which `dwz` moved what this one shares with others.
    pub fn shared_file_link(&self) -> Option<(String, Vec<u8>)> {
        let Some(link) = self.bytes_of(".gnu_debugaltlink") else { return self.debug_sup(false) };
        let name = string_at(&link, 0);
        Some((name.into(), link.get(name.len() + 1..)?.into()))
    }

    /// DWARF 5 has that link in both files: a version, whether this is the shared file, a name,
    /// and an id after its length.
    fn debug_sup(&self, is_shared: bool) -> Option<(String, Vec<u8>)> {
        let link = self.bytes_of(".debug_sup").filter(|it| it.get(2) == Some(&is_shared.into()))?;
        let name = string_at(&link, 3);
        Some((name.into(), link.get(3 + name.len() + 2..)?.into()))
    }

    /// The checksum that `.gnu_debuglink` gives for this file.
    pub fn crc(&self) -> Option<u32> {
        const STEP: u64 = 1 << 20;
        let mut hasher = crc32fast::Hasher::new();
        for offset in (0..self.source.len()).step_by(STEP as usize) {
            hasher.update(&self.source.read(offset, STEP.min(self.source.len() - offset))?);
        }
        Some(hasher.finalize())
    }
}

fn read_sections(source: &Source, header: &FileHeader64<LE>) -> Option<Vec<Section>> {
    let headers: Vec<SectionHeader64<LE>> =
        source.table(header.e_shoff.get(LE), header.e_shnum.get(LE))?;
    let names = headers.get(usize::from(header.e_shstrndx.get(LE)))?;
    let names = source.read(names.sh_offset.get(LE), names.sh_size.get(LE))?;
    let section = |header: SectionHeader64<LE>| {
        let name = string_at(&names, header.sh_name.get(LE) as usize);
        let compressed = name.strip_prefix(".zdebug");
        Section {
            name: compressed.map_or_else(|| name.into(), |rest| format!(".debug{rest}")),
            addresses: span(header.sh_addr.get(LE), header.sh_size.get(LE)),
            header,
            is_gnu_compressed: compressed.is_some(),
        }
    };
    Some(headers.into_iter().map(section).collect())
}

fn build_id_in(notes: &[u8], alignment: u64) -> Option<Vec<u8>> {
    NoteIterator::<FileHeader64<LE>>::new(LE, alignment, notes)
        .ok()?
        .map_while(Result::ok)
        .find(|note| note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID)
        .map(|note| note.desc().to_vec())
}

pub(crate) fn span(start: u64, len: u64) -> Range<u64> {
    start..start.saturating_add(len)
}

/// The text up to the next NUL; empty if there is none, or it is not UTF-8.
pub(crate) fn string_at(table: &[u8], offset: usize) -> &str {
    let text = std::ffi::CStr::from_bytes_until_nul(table.get(offset..).unwrap_or_default());
    text.ok().and_then(|text| text.to_str().ok()).unwrap_or_default()
}

pub(crate) fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

pub(crate) fn u64_at(bytes: &[u8], offset: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A build id as text.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

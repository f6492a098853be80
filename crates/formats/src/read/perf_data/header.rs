//! What a recording says about itself. A pipe sends these parts as records; a file has sections:
//!
//! ```text
//! magic, header size, attribute size, attributes*, data*, unused*, 256 feature bits
//! attribute: perf_event_attr, ids*         after the data: a section* for each feature bit
//! ```
//! where * is an offset and a size.

use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use flamewatch_profile::Time;
use flamewatch_symbols::{Arch, hex};
use hashbrown::HashMap;

use super::attribute::Attribute;
use super::records::Record;
use crate::build::code_source::Machine;
use crate::error::{ImportError, Result};
use crate::input::{Fields, time};
use crate::limits;

const HEADER_BYTES: u64 = 104;

mod feature {
    pub const BUILD_IDS: u64 = 2;
    pub const HOST: u64 = 3;
    pub const KERNEL_RELEASE: u64 = 4;
    pub const PERF_VERSION: u64 = 5;
    pub const ARCH: u64 = 6;
    pub const CPU: u64 = 8;
    pub const COMMAND: u64 = 11;
    pub const EVENT_NAMES: u64 = 12;
    pub const FOLDER: u64 = 24;
    pub const CLOCK: u64 = 29;
}

#[derive(Default)]
pub(super) struct Header {
    pub attributes: Vec<Attribute>,
    /// An index into `attributes`, by the id that records carry.
    pub events: HashMap<u64, usize>,
    /// By path.
    pub build_ids: HashMap<String, String>,
    pub machine: Machine,
    arch: String,
    cpu: String,
    command: String,
    perf_version: String,
    is_part_of_folder: bool,
    pub has_hardware_trace: bool,
    /// Only `perf record -k` gives it.
    pub wall_clock_offset: Option<Time>,
    /// The file ends before the last of its sections.
    pub is_cut_off: bool,
}

impl Header {
    /// Gives where the data lies, and leaves `file` at its start.
    pub fn read(file: &mut (impl Read + Seek)) -> Result<(Self, Range<u64>)> {
        let mut sections = Sections { file, bytes_read: 0 };
        let start = sections.read(0..HEADER_BYTES)?;
        let cut_off = || ImportError::CutOff { place: "in its header".into() };
        let mut start = Fields(&start).at(16);
        let (Some(attribute_size), Some(attributes), Some(data), Some(_), Some(features)) =
            (start.u64(), section(&mut start), section(&mut start), start.words(2), start.u64())
        else {
            return Err(cut_off());
        };
        let mut header = Self::default();
        let attributes = sections.read(attributes)?;
        for entry in attributes.chunks_exact(attribute_size.clamp(16, 1 << 16) as usize) {
            let (attribute, ids) = entry.split_at(entry.len() - 16);
            let ids = sections.read(section(&mut Fields(ids)).ok_or_else(cut_off)?)?;
            header.add_event(Fields(attribute), Fields(&ids))?;
        }
        if !data.is_empty() {
            let table = sections.read(data.end..data.end.saturating_add(64 * 16))?;
            let (mut table, length) = (Fields(&table), sections.file.seek(SeekFrom::End(0))?);
            for feature in (0..64).filter(|bit| features >> bit & 1 == 1) {
                let place = section(&mut table);
                header.is_cut_off |= place.as_ref().is_none_or(|place| place.end > length);
                let Some(place) = place else { break };
                if matches!(feature, feature::BUILD_IDS..=feature::EVENT_NAMES | feature::CLOCK) {
                    header.add_feature(feature, Fields(&sections.read(place)?));
                }
            }
        }
        header.is_part_of_folder = features >> feature::FOLDER & 1 == 1;
        sections.seek(data.start)?;
        Ok((header, data))
    }

    /// Takes one of perf's own records.
    pub fn take(&mut self, mut record: Record) -> Result<()> {
        const ATTRIBUTE: u32 = 64;
        const BUILD_ID: u32 = 67;
        const AUXTRACE: u32 = 71;
        const FEATURE: u32 = 80;
        match record.kind {
            ATTRIBUTE => {
                let size = record.body.at(4).u32().unwrap_or(0);
                let attribute = record.body.bytes(size.into()).unwrap_or_default();
                self.add_event(Fields(attribute), record.body)?;
            }
            BUILD_ID => _ = self.add_build_id(record),
            AUXTRACE => self.has_hardware_trace = true,
            FEATURE => _ = record.body.u64().map(|feature| self.add_feature(feature, record.body)),
            _ => {}
        }
        Ok(())
    }

    /// `None` if its stacks cannot be unwound.
    pub fn arch(&self) -> Option<Arch> {
        match self.arch.as_str() {
            "x86_64" => Some(Arch::X86_64),
            "aarch64" | "arm64" => Some(Arch::Aarch64),
            "" => Some(Arch::NATIVE),
            _ => None,
        }
    }

    pub fn facts(&self) -> Vec<(String, String)> {
        let facts = [
            ("Command", &self.command),
            ("Host", &self.machine.host),
            ("Kernel", &self.machine.kernel_release),
            ("CPU", &self.cpu),
            ("perf", &self.perf_version),
        ];
        let known = facts.into_iter().filter(|(_, value)| !value.is_empty());
        known.map(|(label, value)| (label.into(), value.clone())).collect()
    }

    pub fn why_no_samples(&self) -> ImportError {
        let label = match (self.is_part_of_folder, self.has_hardware_trace) {
            (true, _) => "one part of a recording made with `perf record --threads`",
            (_, true) => "a hardware trace",
            _ => return ImportError::NoData { what: "this perf.data file has no samples" },
        };
        let cure = "Run `perf script -i RECORDING > profile.txt`, and open that";
        ImportError::Unsupported { label, cure }
    }

    fn add_event(&mut self, attribute: Fields, ids: Fields) -> Result<()> {
        limits::PERF_EVENTS.check(self.attributes.len() + 1)?;
        self.events.extend(ids.each_u64().map(|id| (id, self.attributes.len())));
        self.attributes.push(Attribute::parse(attribute).ok_or_else(|| ImportError::Damaged {
            place: "in its header".into(),
            cause: "an event's description is too short".into(),
        })?);
        Ok(())
    }

    /// Samples can be read without any of these, so a damaged one is read as far as it goes.
    fn add_feature(&mut self, feature: u64, mut body: Fields) -> Option<()> {
        match feature {
            feature::BUILD_IDS => loop {
                self.add_build_id(Record::split_off(&mut body)?);
            },
            feature::HOST => self.machine.host = string(&mut body)?,
            feature::KERNEL_RELEASE => self.machine.kernel_release = string(&mut body)?,
            feature::PERF_VERSION => self.perf_version = string(&mut body)?,
            feature::ARCH => self.arch = string(&mut body)?,
            feature::CPU => self.cpu = string(&mut body)?,
            feature::CLOCK => {
                let (date, own) = (body.at(8).u64()?, body.at(16).u64()?);
                self.wall_clock_offset = time::checked(i128::from(date) - i128::from(own));
            }
            feature::COMMAND => {
                let words = (0..body.u32()?).map_while(|_| string(&mut body));
                self.command = words.collect::<Vec<_>>().join(" ");
            }
            feature::EVENT_NAMES => {
                let (count, attribute_size) = (body.u32()?, body.u32()?);
                for attribute in self.attributes.iter_mut().take(count as usize) {
                    body.bytes(attribute_size.into())?;
                    let ids = body.u32()?;
                    attribute.name = string(&mut body)?;
                    body.words(ids.into())?;
                }
            }
            _ => {}
        }
        Some(())
    }

    fn add_build_id(&mut self, Record { misc, body, .. }: Record) -> Option<()> {
        const HAS_SIZE: u16 = 1 << 15;
        let (mut id, rest) = body.at(4).bytes(24)?.split_at(20);
        if misc & HAS_SIZE != 0 {
            id = id.get(..rest[0].into())?;
        } else {
            while let Some(shorter) = id.strip_suffix(&[0; 4]) {
                id = shorter;
            }
        }
        self.build_ids.insert(body.at(28).text(), hex(id));
        Some(())
    }
}

fn section(fields: &mut Fields) -> Option<Range<u64>> {
    let (offset, size) = (fields.u64()?, fields.u64()?);
    Some(offset..offset.saturating_add(size))
}

fn string(fields: &mut Fields) -> Option<String> {
    let size = fields.u32()?;
    Some(Fields(fields.bytes(size.into())?).text())
}

struct Sections<'a, F> {
    file: &'a mut F,
    /// Of all sections together, since they may overlap.
    bytes_read: usize,
}

impl<F: Read + Seek> Sections<'_, F> {
    /// An offset past the end leads to the end.
    fn seek(&mut self, offset: u64) -> Result<()> {
        let end = self.file.seek(SeekFrom::End(0))?;
        self.file.seek(SeekFrom::Start(offset.min(end)))?;
        Ok(())
    }

    /// As much of it as the file has.
    fn read(&mut self, place: Range<u64>) -> Result<Vec<u8>> {
        self.seek(place.start)?;
        let bytes = limits::PERF_HEADER.read_all(self.file.take(place.end - place.start))?;
        self.bytes_read += bytes.len();
        limits::PERF_HEADER.check(self.bytes_read)?;
        Ok(bytes)
    }
}

//! gprofng experiments. Each is a folder, with one more inside it for each fork and exec.

mod code;
mod log;
mod packets;
mod weights;

use std::cell::RefCell;
use std::io::Read;
use std::path::Path;

use flamewatch_assemble::{Annotation, Assembler, Event, Kind, Sample, UNKNOWN_ID, Weight};
use flamewatch_profile::{Library, Profile, TagsId, Time};

use self::code::Copies;
use self::log::Log;
use self::packets::Stacks;
use self::weights::add_samples;
use crate::archive::{Listing, Members};
use crate::build::code_source::CodeSource;
use crate::build::cut_off::keep_if_cut_off;
use crate::build::file_host::FileHost;
use crate::error::{ImportError, Result};
use crate::input::time;
use crate::limits;

const LOG: &str = "log.xml";
const MAP: &str = "map.xml";
const TRUNCATED: &str = "Stacks that gprofng could not follow to their root are under [truncated].";

/// Whether this folder is one profile.
pub fn is_experiment(path: &Path) -> bool {
    [LOG, MAP].iter().all(|name| path.join(name).is_file())
}

pub(crate) fn recognise_log(head: &[u8]) -> bool {
    head.starts_with(b"<experiment version=")
}

pub(crate) fn refuse_log(_: &mut dyn Read) -> Result<Profile> {
    let cure = "Open the whole folder, whose name ends in .er";
    Err(ImportError::Unsupported { label: "one file of a gprofng experiment", cure })
}

/// Their folders, at `root` and below it. Each is empty or ends in `/`.
pub(crate) fn experiments(listing: &Listing, root: &str) -> Vec<String> {
    let logs = listing.under(root).filter_map(|(path, _)| path.strip_suffix(LOG));
    let folders =
        logs.filter(|it| it.is_empty() || it.ends_with('/')).map(|it| format!("{root}{it}"));
    let mut folders =
        Vec::from_iter(folders.filter(|it| listing.paths.contains_key(&format!("{it}{MAP}"))));
    folders.sort();
    folders
}

pub(crate) fn read(
    members: &mut dyn Members,
    root: &str,
    code: &dyn CodeSource,
) -> Result<Profile> {
    let folders = experiments(members.listing(), root);
    let members = RefCell::new(members);
    let copies = Copies::new(&members, root, code);
    let mut reader = Reader {
        assembler: FileHost::assembler("gprofng", &copies, TRUNCATED),
        program: String::new(),
        is_cut_off: false,
    };
    for folder in folders {
        reader.add_process(&|name| {
            let index = members.borrow().listing().paths.get(&format!("{folder}{name}")).copied();
            index.map_or(Ok(Vec::new()), |index| read_member(*members.borrow_mut(), index))
        })?;
    }
    reader.finish()
}

fn read_member(members: &mut dyn Members, index: usize) -> Result<Vec<u8>> {
    limits::PART.read_all(members.open(index)?)
}

struct Reader<'a> {
    assembler: Assembler<FileHost<'a>>,
    /// The first process's. A fork does not say what it runs.
    program: String,
    is_cut_off: bool,
}

impl Reader<'_> {
    /// `file` gives nothing for a file that is not there.
    fn add_process(&mut self, file: &dyn Fn(&str) -> Result<Vec<u8>>) -> Result<()> {
        let text = |name| file(name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (log, map, frames) = (text(LOG)?, text(MAP)?, file("data.frameinfo")?);
        let (mut log, stacks) = (Log::parse(&log), Stacks::parse(&frames));
        let (builder, mut samples) = (self.assembler.builder(), Vec::new());
        // The clock's table comes first, so that its metric is the default.
        log.tables.sort_by_key(|table| (table.name != "profile", table.name));
        log.tables.dedup_by_key(|table| table.name);
        for table in &log.tables {
            let packets = file(table.name)?;
            self.is_cut_off |= packets::is_cut_off(&packets) || packets::is_cut_off(&frames);
            let is_known = add_samples(builder, table, &packets, &mut samples);
            builder.warn("unread_data", (!is_known).into(), || {
                format!(
                    "The experiment's {} data was left out. `gprofng display text` shows it.",
                    table.name
                )
            });
        }
        builder.warn("java_stacks", stacks.has_java.into(), || {
            "Java frames were left out. `gprofng display text` shows them.".into()
        });
        let pid = log.pid.map_or(UNKNOWN_ID, id_of);
        self.start_process(pid, &log);
        let mut apply = |time, tid, kind| self.assembler.apply(Event { time, pid, tid, kind });
        for code in code::named_code(&map) {
            apply(log.start, pid, Kind::Annotation(Annotation::Load(code).into()));
        }
        let mappings = code::mappings(&map, &log);
        // The collector notices a mapping late, so the first at each address counts from the start.
        for (_, map) in mappings.iter().rev() {
            apply(log.start, pid, Kind::Map(map.clone().into()));
        }
        let mut mappings = mappings.into_iter().peekable();
        samples.sort_by_key(|sample| sample.time);
        for weights::Sample { time, tid, stack, weights, age } in samples {
            while let Some((time, map)) = mappings.next_if(|&(mapped, _)| mapped <= time) {
                apply(time, pid, Kind::Map(map.into()));
            }
            let weight = match age {
                Some(age) => Weight::GivenBack(weights, age),
                None => Weight::Given(weights, TagsId::NONE),
            };
            let sample = Sample { weight, ..call_chain(stacks.addresses(stack, log.is_32_bit)) };
            apply(time, id_of(tid), Kind::Sample(sample.into()));
        }
        apply(log.start, pid, Kind::Exit);
        Ok(())
    }

    /// With the sample points as its markers.
    fn start_process(&mut self, pid: u32, log: &Log) {
        self.assembler.host.machine.host = log.host.into();
        let builder = self.assembler.builder();
        let name = match log.command.split(' ').next().unwrap_or_default() {
            "(fork)" => format!("{} (fork)", self.program),
            path => Library::at(path).name,
        };
        let is_first = builder.profile().processes.is_empty();
        if is_first {
            let facts = [
                ("Command", log.command),
                ("Host", log.host),
                ("System", log.system),
                ("gprofng", log.version),
            ];
            builder.meta().facts = facts.map(|(label, fact)| (label.into(), fact.into())).into();
            let date = time::checked(u128::from(log.unix_seconds) * 1_000_000_000);
            builder.meta().wall_clock_offset =
                date.filter(|&date| date > 0).and_then(|date| time::add(date, -log.start));
            self.program.clone_from(&name);
        }
        let mut apply = |time, kind| self.assembler.apply(Event { time, pid, tid: pid, kind });
        apply(log.start, Kind::Fork { parent_pid: UNKNOWN_ID, parent_tid: UNKNOWN_ID });
        apply(log.start, Kind::Rename(name));
        let mut pauses = Vec::new();
        let mut paused: Option<Time> = None;
        for event in &log.events {
            let Some(time) = event.time().and_then(|time| time::add(log.start, time)) else {
                continue;
            };
            match event.get("kind") {
                Some("sample") => {
                    let label = event.get("label").filter(|label| !label.is_empty());
                    apply(time, Kind::Marker(label.unwrap_or("sample point").into()));
                }
                Some("pause") if is_first => paused = paused.or(Some(time)),
                Some("resume" | "exit") => {
                    pauses.extend(paused.take().filter(|&at| at < time).map(|at| at..time));
                }
                _ => {}
            }
        }
        self.assembler.builder().paused().extend(pauses);
    }

    fn finish(self) -> Result<Profile> {
        let mut builder = FileHost::finish(self.assembler);
        let has_data = builder.profile().threads.iter().any(|thread| !thread.is_empty());
        if self.is_cut_off {
            let cut_off = ImportError::CutOff { place: "among its packets".into() };
            keep_if_cut_off(&mut builder, Err(cut_off), has_data)?;
        }
        if !has_data {
            return Err(ImportError::NoData { what: "this gprofng experiment has no samples" });
        }
        Ok(builder.finish())
    }
}

fn id_of(number: u64) -> u32 {
    number.try_into().unwrap_or(UNKNOWN_ID)
}

fn call_chain(mut chain: Vec<u64>) -> Sample {
    const LEAF_MARK: u64 = -1i64 as u64;
    const TOO_DEEP: u64 = -2i64 as u64;
    const LOST: u64 = -3i64 as u64;
    chain.retain(|address| !matches!(*address, 0 | LEAF_MARK));
    let cut = chain.iter().position(|address| matches!(*address, TOO_DEEP | LOST));
    chain.truncate(cut.unwrap_or(chain.len()));
    // gprofng has moved each return address back into its call.
    chain.iter_mut().skip(1).for_each(|address| *address += 1);
    Sample { chain, is_chain_cut: cut.is_some(), ..Sample::default() }
}

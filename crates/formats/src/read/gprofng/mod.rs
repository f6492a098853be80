//! gprofng experiments. Each is a folder, with one more inside it for each fork and exec.

mod code;
mod log;
mod packets;
mod weights;

use std::cell::RefCell;
use std::io::Read;
use std::path::Path;

use flamewatch_profile::{
    Builder, FunctionKind, Library, Marker, Profile, StackId, StringId, TagsId, ThreadId,
};
use hashbrown::HashMap;

use self::code::{Copies, Mappings};
use self::log::Log;
use self::packets::Stacks;
use self::weights::add_samples;
use crate::archive::{Listing, Members};
use crate::build::names::{UNKNOWN, truncated_frame};
use crate::build::native_code::{CodeSource, Modules, ProcessCode};
use crate::error::{ImportError, Result};
use crate::input::time;
use crate::limits;

const LOG: &str = "log.xml";
const MAP: &str = "map.xml";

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
        builder: Builder::new("gprofng", true),
        modules: Modules::new(&copies),
        program: String::new(),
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
    builder: Builder,
    modules: Modules<'a>,
    /// The first process's. A fork does not say what it runs.
    program: String,
}

impl Reader<'_> {
    /// `file` gives nothing for a file that is not there.
    fn add_process(&mut self, file: &dyn Fn(&str) -> Result<Vec<u8>>) -> Result<()> {
        let text = |name| file(name).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (log, map, frames) = (text(LOG)?, text(MAP)?, file("data.frameinfo")?);
        let (mut log, stacks) = (Log::parse(&log), Stacks::parse(&frames));
        let mut mappings = Mappings::parse(&map, &log, &mut self.modules);
        let mut samples = Vec::new();
        // The clock's table comes first, so that its metric is the default.
        log.tables.sort_by_key(|table| (table.name != "profile", table.name));
        log.tables.dedup_by_key(|table| table.name);
        for table in &log.tables {
            let is_known = add_samples(&mut self.builder, table, &file(table.name)?, &mut samples);
            self.builder.warn("unread_data", (!is_known).into(), || {
                format!(
                    "The experiment's {} data was left out. `gprofng display text` shows it.",
                    table.name
                )
            });
        }
        self.builder.warn("java_stacks", stacks.has_java.into(), || {
            "Java frames were left out. `gprofng display text` shows them.".into()
        });
        let main = self.add_main_thread(&log);
        let process = self.builder.profile()[main].process;
        let mut threads = HashMap::<_, _>::from_iter(log.pid.map(|pid| (pid, main)));
        let mut known = HashMap::new();
        samples.sort_by_key(|sample| sample.time);
        for sample in samples {
            if mappings.advance(sample.time) {
                known = HashMap::new();
            }
            let stack = *known.entry(sample.stack).or_insert_with(|| {
                self.stack(&stacks.addresses(sample.stack, log.is_32_bit), &mappings.code)
            });
            let new = || self.builder.add_thread(process, sample.tid.try_into().ok(), "");
            let thread = *threads.entry(sample.tid).or_insert_with(new);
            self.builder.thread(thread).samples.push(
                sample.time,
                stack,
                &sample.weights,
                TagsId::NONE,
            );
        }
        Ok(())
    }

    /// With the sample points as its markers.
    fn add_main_thread(&mut self, log: &Log) -> ThreadId {
        let builder = &mut self.builder;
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
            self.program.clone_from(&name);
        }
        let pid = log.pid.and_then(|pid| pid.try_into().ok());
        let process = builder.add_process(pid, &name);
        let thread = builder.add_thread(process, pid, &name);
        let mut paused = None;
        for event in &log.events {
            let Some(time) = event.time().and_then(|time| time::add(log.start, time)) else {
                continue;
            };
            match event.get("kind") {
                Some("sample") => {
                    let label = event.get("label").filter(|label| !label.is_empty());
                    let frame = builder.named_frame(
                        label.unwrap_or("sample point"),
                        FunctionKind::Label,
                        None,
                    );
                    builder.thread(thread).markers.push(Marker {
                        time,
                        frame,
                        args: StringId::EMPTY,
                    });
                }
                Some("pause") if is_first => paused = paused.or(Some(time)),
                Some("resume" | "exit") => {
                    builder
                        .paused()
                        .extend(paused.take().filter(|&at| at < time).map(|at| at..time));
                }
                _ => {}
            }
        }
        thread
    }

    fn stack(&mut self, addresses: &[u64], code: &ProcessCode) -> StackId {
        const LEAF_MARK: u64 = -1i64 as u64;
        const TOO_DEEP: u64 = -2i64 as u64;
        const LOST: u64 = -3i64 as u64;
        let (builder, mut stack) = (&mut self.builder, StackId::ROOT);
        for &address in addresses.iter().rev() {
            let frame = match address {
                0 | LEAF_MARK => continue,
                TOO_DEEP | LOST => truncated_frame(builder),
                _ => self.modules.frame(builder, code, address),
            };
            stack = builder.stack(stack, frame);
        }
        if stack == StackId::ROOT {
            let frame = builder.named_frame(UNKNOWN, FunctionKind::Native, None);
            stack = builder.stack(stack, frame);
        }
        stack
    }

    fn finish(mut self) -> Result<Profile> {
        let threads = &self.builder.profile().threads;
        if threads.iter().all(|thread| thread.is_empty()) {
            return Err(ImportError::NoData { what: "this gprofng experiment has no samples" });
        }
        self.modules.warn_of_missing(&mut self.builder);
        Ok(self.builder.finish())
    }
}

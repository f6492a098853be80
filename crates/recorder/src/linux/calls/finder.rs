//! Finds a function, and the code that calls it, in the binaries that a process has mapped.

use std::path::{Path, PathBuf};

use flamewatch_assemble::{FileId, Map};
use flamewatch_profile::Profile;
use flamewatch_symbols::{Boundaries, Names, Untimable};
use hashbrown::HashMap;

use crate::Error;
use crate::linux::host::mapped_binary;
use crate::linux::proc;

/// A build can run any number of programs.
const MOST_ANSWERS: usize = 4096;
/// Each copy takes two of the four slots.
const MOST_COPIES: usize = 2;

pub(super) struct Finder {
    symbol_dirs: Vec<PathBuf>,
    /// By the function's name and the file.
    answers: HashMap<(String, String, FileId), Option<Result<Boundaries, Untimable>>>,
}

/// The executable mappings of a process's files.
pub(super) struct Code {
    tid: u32,
    maps: Vec<Map>,
}

impl Code {
    pub fn of(pid: u32) -> Self {
        // The main thread may have exited.
        let tids = [pid].into_iter().chain(proc::tids(pid));
        let found = tids.map(|tid| (tid, proc::maps(tid))).find(|(_, maps)| !maps.is_empty());
        let (tid, mut maps) = found.unwrap_or_default();
        maps.retain(|map| map.path.starts_with('/') && !map.path.starts_with("/memfd:"));
        Self { tid, maps }
    }
}

impl Finder {
    pub fn new(symbol_dirs: Vec<PathBuf>) -> Self {
        Self { symbol_dirs, answers: HashMap::new() }
    }

    /// With the process's own addresses. `None` if it has no such function.
    pub fn function(&mut self, code: &Code, name: &str) -> Result<Option<Boundaries>, Error> {
        let (mut all, mut copies) = (Boundaries::default(), Vec::new());
        for map in &code.maps {
            let library =
                Path::new(map.file_path()).file_name().unwrap_or_default().to_string_lossy();
            let key = (name.to_owned(), map.path.clone(), map.file.clone());
            if self.answers.len() > MOST_ANSWERS {
                self.answers.clear();
            }
            let find = || {
                let binary = mapped_binary(code.tid, map, &self.symbol_dirs)?.binary;
                Names::load_symbols(binary, &self.symbol_dirs).boundaries(name, &library)
            };
            let Some(found) = self.answers.entry(key).or_insert_with(find).clone() else {
                continue;
            };
            let found = found.map_err(|cause| refusal(name, &explain(cause)))?;
            let Some(base) = self.base(code, map) else { continue };
            let moved =
                |addresses: Vec<u64>| addresses.into_iter().map(move |it| it.wrapping_add(base));
            // A file can have several executable mappings.
            if !moved(found.entries.clone()).any(|it| (map.start..map.end).contains(&it)) {
                continue;
            }
            copies.extend(found.entries.iter().map(|entry| format!("{library}+{entry:#x}")));
            all.entries.extend(moved(found.entries));
            all.returns.extend(moved(found.returns));
            all.tail_returns.extend(moved(found.tail_returns));
            all.direct_sites.extend(moved(found.direct_sites));
            all.has_tail_calls |= found.has_tail_calls;
        }
        if copies.len() > MOST_COPIES {
            let (count, some) = (copies.len(), copies[..=MOST_COPIES].join(", "));
            return Err(refusal(
                name,
                &format!(
                    "{count} compiled functions have that name, and there are breakpoints for \
                 {MOST_COPIES}. Time their caller, or name one by its address, such as {some}"
                ),
            ));
        }
        Ok(Some(all).filter(|all| !all.entries.is_empty()))
    }

    /// The guards of an address that the function returns to.
    pub fn guards(&self, code: &Code, name: &str, site: u64, is_direct: bool) -> Option<Vec<u64>> {
        let map = code.maps.iter().find(|map| (map.start..map.end).contains(&site))?;
        let (binary, base) =
            (mapped_binary(code.tid, map, &self.symbol_dirs)?.binary, self.base(code, map)?);
        let names = Names::load_symbols(binary, &self.symbol_dirs);
        let ways = names.other_ways_to(site.wrapping_sub(base), name, is_direct)?;
        Some(ways.into_iter().map(|way| way.wrapping_add(base)).collect())
    }

    /// A function of the program's own file into which the named one is inlined.
    pub fn inlined_into(&self, code: &Code, name: &str) -> Option<String> {
        let program = std::fs::read_link(format!("/proc/{}/exe", code.tid)).ok()?;
        let map = code.maps.iter().find(|map| program == Path::new(&map.path))?;
        let binary = mapped_binary(code.tid, map, &self.symbol_dirs)?.binary;
        Names::load(binary, &self.symbol_dirs).inlined_into(name)
    }

    /// Added to a relative address, it gives the process's.
    fn base(&self, code: &Code, map: &Map) -> Option<u64> {
        let binary = mapped_binary(code.tid, map, &self.symbol_dirs)?.binary;
        let offsets = map.offset..map.offset.saturating_add(map.end - map.start);
        Some(map.start.wrapping_sub(binary.relative_start(offsets)?))
    }
}

/// A function into which the samples so far show the named one inlined.
pub(super) fn seen_inlined_into(profile: &Profile, name: &str) -> Option<String> {
    let mut inlined = profile.frames.iter().filter(|frame| frame.outer.is_some());
    let frame = inlined.find(|frame| &profile[profile[frame.function].name] == name)?;
    Some(
        profile
            .frame_name(std::iter::successors(frame.outer, |&it| profile[it].outer).last()?)
            .into(),
    )
}

/// `cause` completes the sentence, and holds the cure.
pub(super) fn refusal(name: &str, cause: &str) -> Error {
    Error::Target(format!("The calls of {name:?} cannot be timed: {cause}."))
}

pub(super) fn missing(name: &str, inlined_into: Option<String>) -> Error {
    match inlined_into {
        Some(caller) => refusal(
            name,
            &format!(
                "the compiler has inlined it, so it is never called. Time its caller {caller:?}, or \
             mark it noinline (#[inline(never)] in Rust)"
            ),
        ),
        None => refusal(
            name,
            "no native function has that name. Check its spelling against the flame graph. It may \
             be inlined, or its symbol stripped: build with -g, or give --symbol-dir. For Python, \
             Java or JavaScript, put a label around the call",
        ),
    }
}

fn explain(cause: Untimable) -> String {
    match cause {
        Untimable::Ambiguous(names) => {
            format!(
                "several functions end in that name. Give a whole one, such as {:?} or {:?}",
                names[0], names[1]
            )
        }
        Untimable::Go => "Go moves its stacks, so a return cannot be matched with its call. Put a \
                          label around the call"
            .into(),
        Untimable::Resolver => {
            "it only picks one of several versions for this CPU. Time the version \
                                that the flame graph shows"
                .into()
        }
        Untimable::StartsWithLoop => "it jumps back to its first instruction, which looks like \
                                      another call. Time its caller"
            .into(),
        Untimable::NeverReturns => "it never returns. Time a function that it calls".into(),
        Untimable::Fragment => "only a piece of it has code of its own, and the rest is inlined. \
                                Time its caller, or mark it noinline"
            .into(),
    }
}

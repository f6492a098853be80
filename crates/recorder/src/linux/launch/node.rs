//! Asks Node.js for the names of its code, and undoes what else that brings about.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flamewatch_assemble::Trouble;
use flamewatch_profile::Time;
use flamewatch_symbols::{Link, open_regular};
use hashbrown::{HashMap, HashSet};

use crate::Launch;
use crate::linux::{now, proc};

pub(super) const VARIABLE: &str = "NODE_OPTIONS";
/// It has V8 write a perf map.
const OPTION: &str = "--perf-basic-prof-only-functions";
/// A script that holds one of these handles V8's code caches itself.
const CACHE_WORDS: [&str; 3] = ["cachedDataRejected", "createCachedData", "bytenode"];
/// Options with which the user asks for a log.
const LOG_OPTIONS: [&str; 4] = ["--prof", "--log", "--trace-ic", "--trace-maps"];
/// How the lines start that are in a log that nobody asked for.
const EMPTY_LOG: [&str; 4] = ["v8-", "new,", "delete,", "heap-"];
const LARGEST_FILE: u64 = 1 << 20;
const MOST_SCRIPTS: usize = 32;
const MOST_FOLDERS: usize = 256;
const MOST_PROCESSES: usize = 1 << 16;

/// Adds [`OPTION`] to `options`, the value of [`VARIABLE`], or says why the recording has no names.
pub(super) fn add_option(
    launch: &Launch,
    program: Option<&Path>,
    options: &mut OsString,
) -> Option<Trouble> {
    let folder = launch.cwd.clone().unwrap_or_default();
    if uses_code_cache(launch, &scripts_of(launch, program, &folder)) {
        return Some(Trouble::NodeCodeCache);
    }
    options.extend([if options.is_empty() { "" } else { " " }, OPTION].map(OsStr::new));
    None
}

/// Whether the command names a script that would notice [`OPTION`]. V8 rejects a code cache that
/// was made under any other options, and bytecode that is shipped without source then cannot run.
fn uses_code_cache(launch: &Launch, scripts: &[String]) -> bool {
    launch.command.iter().any(|word| word.as_encoded_bytes().ends_with(b".jsc"))
        || scripts.iter().any(|text| CACHE_WORDS.iter().any(|word| text.contains(word)))
}

/// The starts of the JavaScript files that the command names, and of the nearest that those name.
fn scripts_of(launch: &Launch, program: Option<&Path>, folder: &Path) -> Vec<String> {
    let is_script = |path: &PathBuf| {
        path.extension().is_some_and(|it| ["js", "cjs", "mjs"].map(OsStr::new).contains(&it))
    };
    let words = launch.command.iter().map(|word| folder.join(word));
    let scripts = words.chain(program.and_then(|it| it.canonicalize().ok())).filter(is_script);
    let (mut paths, mut texts) = (Vec::from_iter(scripts), Vec::new());
    for next in 0..MOST_SCRIPTS {
        let Some(path) = paths.get(next).cloned() else { break };
        let Some(text) = start_of(&path) else { continue };
        let is_relative = |word: &&str| word.starts_with("./") || word.starts_with("../");
        for name in text.split(['"', '\'']).filter(is_relative).take(MOST_SCRIPTS) {
            let files =
                ["", ".js", "/index.js"].map(|end| path.with_file_name(format!("{name}{end}")));
            let file = files.iter().filter_map(|it| it.canonicalize().ok()).find(is_script);
            paths.extend(file.filter(|file| !paths.contains(file)));
        }
        texts.push(text);
    }
    texts
}

/// With [`OPTION`], Node.js 24 and later write an `isolate-ADDRESS-PID-v8.log` for each process
/// and worker, in the current folder. No option that `NODE_OPTIONS` takes prevents it.
pub(crate) struct Logs {
    /// Each with its time of change when it was last searched.
    folders: HashMap<PathBuf, Option<SystemTime>>,
    /// Every process that has started a program, and those that still run Node.js.
    ours: HashSet<u32>,
    running: HashSet<u32>,
    /// Holds the cost down for a huge folder that keeps changing.
    rest_until: Time,
}

impl Logs {
    pub(super) fn new(launch: &Launch) -> Self {
        let folder = launch.cwd.clone().unwrap_or_else(|| ".".into());
        let folders = folder.canonicalize().into_iter().map(|it| (it, None)).collect();
        Self { folders, ours: HashSet::new(), running: HashSet::new(), rest_until: 0 }
    }

    /// For a process that has started a program, which may be gone already.
    pub(super) fn expect(&mut self, pid: u32) {
        if self.ours.len() == MOST_PROCESSES {
            self.ours.clone_from(&self.running);
        }
        self.ours.insert(pid);
        let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
        if program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("node")) {
            self.running.insert(pid);
        }
        // A shell's folder counts too, for a child that is gone before we hear of it.
        self.add_folder_of(pid);
    }

    pub(super) fn may_appear(&self) -> bool {
        !self.running.is_empty()
    }

    /// Node.js keeps a log open and never reads it, so removing it at once is harmless.
    pub(super) fn sweep(&mut self, is_last: bool) {
        let start = now();
        if !is_last && (start < self.rest_until || !self.may_appear()) {
            return;
        }
        for pid in std::mem::take(&mut self.running) {
            let is_running = self.add_folder_of(pid);
            self.running.extend(is_running.then_some(pid));
        }
        for (folder, searched) in &mut self.folders {
            search(folder, searched, &self.ours, is_last);
        }
        self.rest_until = start + 20 * (now() - start);
    }

    fn add_folder_of(&mut self, pid: u32) -> bool {
        let Ok(folder) = fs::read_link(format!("/proc/{pid}/cwd")) else { return false };
        if self.folders.len() == MOST_FOLDERS && !self.folders.contains_key(&folder) {
            for (folder, mut searched) in self.folders.drain() {
                search(&folder, &mut searched, &self.ours, true);
            }
        }
        self.folders.entry(folder).or_default();
        true
    }
}

fn search(folder: &Path, searched: &mut Option<SystemTime>, ours: &HashSet<u32>, is_last: bool) {
    let changed = folder.metadata().and_then(|it| it.modified()).ok();
    // A folder's time is coarse, so a fresh one may hide a second change.
    let is_settled = |time: &SystemTime| time.elapsed().is_ok_and(|age| age.as_millis() > 200);
    if std::mem::replace(searched, changed.filter(is_settled)) == changed && !is_last {
        return;
    }
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let ids =
            name.to_str().and_then(|it| it.strip_prefix("isolate-0x")?.strip_suffix("-v8.log"));
        let pid = ids.and_then(|ids| ids.split_once('-')?.1.parse().ok());
        if pid.is_some_and(|pid| ours.contains(&pid) && is_unwanted(pid, &entry.path())) {
            fs::remove_file(entry.path()).ok();
        }
    }
}

fn is_unwanted(pid: u32, log: &Path) -> bool {
    let starts = |text: &str, starts: [&str; 4]| starts.iter().any(|it| text.starts_with(it));
    let is_runtime_option =
        |word: &String| !word.starts_with("--loglevel") && !word.starts_with("--profile");
    !proc::command_line(pid)
        .into_iter()
        .filter(is_runtime_option)
        .any(|word| starts(&word, LOG_OPTIONS))
        && start_of(log).is_some_and(|text| {
            let whole_lines = text.rsplit_once('\n').map_or("", |(lines, _)| lines);
            whole_lines.lines().all(|line| starts(line, EMPTY_LOG))
        })
}

fn start_of(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    open_regular(path, Link::Follow).ok()?.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

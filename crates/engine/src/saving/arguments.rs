//! Takes programs' arguments and the host's name out of a profile that is made for other people.
//!
//! Every id stays, and names that differed still differ.

use std::sync::{Arc, LazyLock};

use flamewatch_profile::{Meta, Process, Profile, StringId, Strings, Thread};
use hashbrown::{HashMap, HashSet};
use regex::Regex;

use super::distinct_names::DistinctNames;
use super::wait_targets::{private_kind, split_task};

/// The facts that hold neither. Any other may be free text from a file, such as a pprof comment.
const SAFE_FACTS: &[&str] = &[
    Meta::ENDED_WITH,
    Meta::IDLE_SHOWN.0,
    "Build",
    "Clock",
    "CPU",
    "Device",
    "Duration",
    "Entries",
    "Event",
    "Features",
    "gprofng",
    "Imported from",
    "Interval",
    "JVM",
    "Kernel",
    "Machine",
    "Mode",
    "perf",
    "Process ids",
    "Recorded",
    "Sampled every",
    "Sampler",
    "System",
    "Version",
    "Written by",
];

/// The keys under which tags, markers and slices hold a command line or a host's name.
const KEYS: &str = r"(?i:(?:\w+\.)*(?:(?:exec_?)?argv|(?:exec|command)_?args|cmd|cmd_?line|command(?:[_ -]?line)?|host(?:[_ .-]?name)?))";
/// Under this key only a list of strings is a command line, as in Node.js's traces.
const LIST_KEY: &str = "args";
/// A shorter word may be part of an argument by chance.
const SHORTEST_SECRET: usize = 3;
const JSON_STRING: &str = r#""(?:[^"\\]|\\.)*""#;
const LEFT_OUT: &str = "[left out]";

static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{KEYS}$")));
/// Such a member of a JSON object, if its value is a string or a flat list.
static PRIVATE_MEMBER: LazyLock<Regex> = LazyLock::new(|| {
    let list = format!(r#"\[(?:{JSON_STRING}|[^\[\]"])*\]"#);
    let words = format!(r"\[\s*{JSON_STRING}(?:\s*,\s*{JSON_STRING})*\s*\]");
    let key = |keys| format!(r#"([{{,]\s*"{keys}"\s*:\s*)"#);
    compile(&format!("{}(?:{JSON_STRING}|{list})|{}{words}", key(KEYS), key(LIST_KEY)))
});
/// py-spy's root frames: `process 7:"python serve.py --key x"`.
static PY_SPY_PROCESS: LazyLock<Regex> =
    LazyLock::new(|| compile(r#"(?s)^([Pp]rocess \d+: ?"\S+)\s.*"#));
/// A script that was given as an argument, as in `node --import data:text/javascript,…`.
static INLINE_SCRIPT: LazyLock<Regex> =
    LazyLock::new(|| compile(r"(?s)(\bdata:(?:text|application)/[\w;=+-]*,).+"));

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is constant")
}

pub fn without_arguments(profile: &Profile) -> Profile {
    let commands = Commands::of(profile);
    let mut result = profile.clone();
    let names = commands.short_names(profile);
    for process in &mut result.processes {
        let name = names.get(process.name.as_str()).unwrap_or(&process.name).clone();
        // A program that sets its title puts all of it in the first word.
        let command = process.command.iter().take(1).map(|word| program_of(word).into()).collect();
        *process = Arc::new(Process { name, command, ..Process::clone(process) });
    }
    for thread in &mut result.threads {
        if let Some(name) = names.get(thread.name.as_str()) {
            *thread = Arc::new(Thread { name: name.clone(), ..Thread::clone(thread) });
        }
    }
    // Many formats give the whole command line as the title.
    if !result.processes.iter().any(|process| process.name == profile.meta.product) {
        result.meta.product = program_of(&profile.meta.product).into();
    }
    result.meta.facts.retain(|(label, _)| SAFE_FACTS.contains(&label.as_str()));
    for warning in &mut result.warnings {
        // A warning about skipped input may quote it.
        let quotes_input = warning.kind.starts_with("skipped") && warning.message.contains('"');
        if quotes_input || commands.lines.iter().any(|line| warning.message.contains(line)) {
            warning.message = super::purge::without_details(&warning.kind);
        }
    }
    let changes = changed_strings(profile, &commands, &names);
    if !changes.is_empty() {
        result.strings = Strings::default();
        for id in (1..profile.strings.count()).map(StringId::new) {
            result.strings.push(changes.get(&id).map_or(&profile[id], String::as_str));
        }
    }
    result
}

/// The command lines that a profile states, if they have arguments.
struct Commands {
    lines: Vec<String>,
}

impl Commands {
    fn of(profile: &Profile) -> Self {
        let facts = profile.meta.facts.iter().filter(|(label, _)| label == "Command");
        let of_processes = profile.processes.iter().map(|process| process.command.join(" "));
        let all = facts.map(|(_, line)| line.clone()).chain(of_processes);
        let mut lines: Vec<String> = all.filter(|line| line.contains(' ')).collect();
        lines.sort_unstable();
        lines.dedup();
        Self { lines }
    }

    /// New names for the processes and threads that are named by a command line.
    fn short_names<'a>(&self, profile: &'a Profile) -> HashMap<&'a str, String> {
        let processes = profile.processes.iter().map(|process| (process.name.as_str(), true));
        let threads = profile.threads.iter().map(|thread| (thread.name.as_str(), false));
        let is_main = |thread: &&Arc<Thread>| {
            thread.tid.is_some() && thread.tid == profile[thread.process].pid
        };
        let titles = profile.threads.iter().filter(is_main).map(|thread| thread.name.as_str());
        let titles: HashSet<&str> = titles.chain(processes.clone().map(|it| it.0)).collect();
        let mut is_command = HashMap::new();
        let mut names = Vec::new();
        // Processes come first, so a main thread follows the process whose name it has.
        for (name, is_process) in processes.chain(threads) {
            is_command.entry(name).or_insert_with(|| {
                names.push(name);
                self.is_command(name, is_process)
                    || titles.contains(name) && self.is_quoted_in(name)
            });
        }
        // The names that stay go first, so that only the others get a number.
        let (changed, kept): (Vec<&str>, _) = names.into_iter().partition(|name| is_command[name]);
        let mut distinct = DistinctNames::default();
        for name in kept {
            distinct.give(name, name, |_| name.into());
        }
        let shorten = |name: &'a str| {
            let short = without_py_spy_arguments(name).unwrap_or_else(|| program_of(name).into());
            (name, distinct.give(name, &short, |number| format!("{short} ({number})")))
        };
        changed.into_iter().map(shorten).collect()
    }

    /// Whether a title that a program has given itself holds some of an argument.
    fn is_quoted_in(&self, title: &str) -> bool {
        let arguments = self.lines.iter().filter_map(|line| Some(line.split_once(' ')?.1));
        let mut words = title.split_whitespace().skip(1).filter(|it| it.len() >= SHORTEST_SECRET);
        words.any(|word| arguments.clone().any(|arguments| arguments.contains(word)))
    }

    /// `GPU Process` and `Thread-1 (app.serve)` are names, and `python serve.py` is a command line.
    fn is_command(&self, name: &str, is_process: bool) -> bool {
        let Some((program, rest)) = name.split_once(' ') else { return false };
        let is_option = |word: &str| {
            word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic)
        };
        // Browsers have the processes `file:// Content` and `Service: network.mojom.Network`.
        let is_label = program.ends_with([':', '/']) && !rest.contains(['/', '=', ' ']);
        let has_path_or_value =
            !is_label && !rest.starts_with('(') && name.contains(['/', '\\', '=', '.']);
        rest.split(' ').any(is_option)
            || program.starts_with(['/', '.'])
            || is_process && has_path_or_value
            || PY_SPY_PROCESS.is_match(name)
            || self.lines.iter().any(|line| line.contains(name))
    }
}

/// The first word that is no variable's assignment. Empty if that is an option.
fn program_of(command: &str) -> &str {
    let word = command.split_whitespace().find(|word| !word.contains('='));
    let is_first = !command.trim_start().starts_with('-');
    word.filter(|word| is_first && !word.starts_with('-')).unwrap_or_default()
}

fn without_py_spy_arguments(name: &str) -> Option<String> {
    PY_SPY_PROCESS.captures(name).map(|parts| format!("{}\"", &parts[1]))
}

/// The names of frames, the values of tags, and the arguments of markers and slices that change.
fn changed_strings(
    profile: &Profile,
    commands: &Commands,
    names: &HashMap<&str, String>,
) -> HashMap<StringId, String> {
    let (mut changes, mut distinct) = (HashMap::new(), DistinctNames::default());
    let mut rename = |text: &str, short: &str| {
        distinct.give(text, short, |number| format!("{short} ({number})"))
    };
    for tag in profile.tag_sets.iter().flat_map(|set| set.iter()) {
        if PRIVATE_KEY.is_match(&profile[tag.key]) && tag.value != StringId::EMPTY {
            changes.entry(tag.value).or_insert_with(|| rename(&profile[tag.value], LEFT_OUT));
        } else if let Some(kind) = private_kind(profile, tag) {
            let short = format!("[{kind}]");
            changes.entry(tag.value).or_insert_with(|| rename(&profile[tag.value], &short));
        } else if let Some((start, name, is_process)) = split_task(profile, tag)
            // A process that was not recorded has no command line to tell its title by.
            && (is_process && name.contains(' ') || names.contains_key(name))
        {
            let short = format!("{start}{}", program_of(name));
            changes.entry(tag.value).or_insert_with(|| rename(&profile[tag.value], &short));
        }
    }
    let replacement = format!("${{1}}${{2}}\"{LEFT_OUT}\"");
    for id in (1..profile.strings.count()).map(StringId::new) {
        let text = &profile[id];
        let changed = if text.starts_with('{') && PRIVATE_MEMBER.is_match(text) {
            Some(PRIVATE_MEMBER.replace_all(text, &replacement).into())
        } else if let Some(name) = names.get(text) {
            Some(name.clone())
        } else if commands.lines.binary_search_by(|line| line.as_str().cmp(text)).is_ok() {
            Some(rename(text, program_of(text)))
        } else if !text.starts_with('{') && INLINE_SCRIPT.is_match(text) {
            Some(rename(text, &INLINE_SCRIPT.replace(text, "${1}…")))
        } else {
            without_py_spy_arguments(text).map(|short| rename(text, &short))
        };
        changes.extend(changed.map(|text| (id, text)));
    }
    changes
}

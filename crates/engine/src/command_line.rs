//! Short forms of a process's command line, for the timeline.

use flamewatch_profile::Process;

/// In characters. A command line that is no longer than this is its own title.
const SHORT: usize = 20;
const LONGEST_TITLE: usize = 80;
const LONGEST_COMMAND: usize = 400;
/// Options whose value says what a process works on, better than any file does.
const NAMING_OPTIONS: [&str; 2] = ["--crate-name", "--type"];
const SOURCE_EXTENSIONS: [&str; 21] = [
    "c", "cc", "cpp", "cxx", "C", "m", "mm", "cu", "f", "f90", "rs", "go", "zig", "swift", "java",
    "kt", "py", "js", "ts", "rb", "sh",
];

/// The program and what it works on, such as `cc1 slow.c`. With no arguments, the process's name.
pub fn title(process: &Process) -> String {
    let words: Vec<&str> = match &process.command[..] {
        // A process that rewrites its command line leaves one string.
        [line] => line.split_whitespace().collect(),
        words => words.iter().map(String::as_str).collect(),
    };
    let [program, arguments @ ..] = &words[..] else { return process.name.clone() };
    if arguments.is_empty() {
        return process.name.clone();
    }
    let program = file_name(program);
    let whole = joined([program].iter().chain(arguments).copied(), LONGEST_TITLE);
    match subject(arguments).filter(|_| whole.chars().count() > SHORT) {
        Some(subject) => joined([program, subject], LONGEST_TITLE),
        None => whole,
    }
}

/// The start of the command line. A compiler's can take many kilobytes.
pub fn start(process: &Process) -> String {
    joined(process.command.iter().map(String::as_str), LONGEST_COMMAND)
}

fn subject<'a>(arguments: &[&'a str]) -> Option<&'a str> {
    let value_of = |option: &str| {
        let apart = arguments.windows(2).find(|pair| pair[0] == option).map(|pair| pair[1]);
        apart.or_else(|| arguments.iter().find_map(|it| it.strip_prefix(option)?.strip_prefix('=')))
    };
    let is_source = |word: &&str| {
        word.rsplit_once('.').is_some_and(|(_, end)| SOURCE_EXTENSIONS.contains(&end))
            && !word.starts_with('-')
            && !word.contains(' ')
    };
    let named = NAMING_OPTIONS.into_iter().find_map(value_of);
    let source = || arguments.iter().copied().find(is_source);
    named.or_else(source).or_else(|| value_of("-o")).map(file_name)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// On one line, and cut after `most` characters.
fn joined<'a>(words: impl IntoIterator<Item = &'a str>, most: usize) -> String {
    let spaced = words.into_iter().flat_map(|word| " ".chars().chain(word.chars())).skip(1);
    let mut letters = spaced.map(|letter| if letter.is_control() { ' ' } else { letter });
    let mut line: String = letters.by_ref().take(most).collect();
    line.extend(letters.next().map(|_| '…'));
    line
}

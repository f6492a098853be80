//! Takes home paths and URLs out of text.

use flamewatch_profile::Meta;
use hashbrown::HashMap;
use regex::{Captures, Regex};

use super::distinct_names::DistinctNames;

/// The facts that say how a profile was made, and nothing of who made it or with what arguments.
const PUBLIC_FACTS: &[&str] = &[
    Meta::ENDED_WITH,
    Meta::IDLE_SHOWN.0,
    "Sampler",
    "Event",
    "Interval",
    "Features",
    "Entries",
    "CPU",
    "Kernel",
    "perf",
];
/// What follows these is published code. It stays, since the category rules go by it.
const PUBLISHED: [&str; 6] = [
    "/.cargo/registry/",
    "/rustlib/src/",
    "/pkg/mod/",
    "/library/std/src/",
    "/library/core/src/",
    "/library/alloc/src/",
];
/// The category rules go by this folder too, but what is in it may be private.
const GO_SOURCE: &str = "/go/src/";
/// In a function's name, only a file with one of these extensions, or with none, counts as code.
const CODE_EXTENSIONS: &str = "asm bash c cc cjs class clj cpp cs cts cu cuh cxx d dart dll dylib erl ex exe exs \
    f f90 go groovy h hh hpp hs hxx inc inl ipp jar java jl js jsx kt lua m mjs ml mm mts nim node o php pl pm \
    py pyc pyx r rb rs s scala sh so svelte swift tcc tcl ts tsx vue wasm zig";
/// After one of these, `/users/list` is a route.
const HTTP_METHODS: [&str; 7] = ["GET ", "HEAD ", "POST ", "PUT ", "PATCH ", "DELETE ", "OPTIONS "];
/// A URL goes up to a space or a quotation mark, but for the brackets that may close around it.
const URL: &str = r#"(?i)(?:[a-z][a-z0-9+.-]*(?:://|:\\/\\/|%3A%2F%2F)|\bdata:[a-z]+/)(?:[^\s"<>]*[^\s"'<>)\],;])?"#;
const HOME: &str =
    r"(?:(?:\b[a-z]:)?[/\\]+(?:home|users|root|documents and settings)|~[\w.-]*)[/\\]";

/// Equal text gets an equal stand-in and different text another, so what was apart stays apart.
pub struct Redactor {
    url: Regex,
    home: Regex,
    own_home: String,
    numbers: HashMap<String, usize>,
    short_paths: DistinctNames,
}

impl Redactor {
    /// `own_home` is the user's home folder, which may be anywhere.
    pub fn new(own_home: Option<&str>) -> Self {
        let own = own_home.map(|home| home.trim_end_matches('/')).filter(|home| home.len() > 1);
        let home = own.map_or(HOME.into(), |own| format!(r"{}\b|{HOME}", regex::escape(own)));
        let compile = |pattern: &str| Regex::new(pattern).expect("the folder is escaped");
        Self {
            url: compile(URL),
            home: compile(&format!("(?i){home}")),
            own_home: own.unwrap_or_default().into(),
            numbers: HashMap::new(),
            short_paths: DistinctNames::default(),
        }
    }

    /// For names that a program or a person chose.
    pub fn text(&mut self, text: &str) -> String {
        self.replace(text, |redactor, path| stand_in(&mut redactor.numbers, "path", path))
    }

    /// For the names of functions and programs. A path keeps a file name that says what code it is.
    pub fn code(&mut self, name: &str) -> String {
        self.replace(name, |redactor, path| {
            let file = path.rsplit(['/', '\\']).next().unwrap_or_default();
            match is_code(file) || redactor.is_person(path) {
                true => redactor.shortened(path),
                false => stand_in(&mut redactor.numbers, "path", path),
            }
        })
    }

    /// For the path or URL of a source file or library, which is all of the text.
    pub fn path(&mut self, path: &str) -> String {
        match path {
            _ if self.url.is_match(path) => stand_in(&mut self.numbers, "URL", path),
            _ if self.find_home(path, true).is_some() => self.shortened(path),
            _ => path.into(),
        }
    }

    /// For text that is private as a whole.
    pub(super) fn hide(&mut self, kind: &str, text: &str) -> String {
        stand_in(&mut self.numbers, kind, text)
    }

    pub fn allows_fact(&self, label: &str) -> bool {
        PUBLIC_FACTS.contains(&label)
    }

    fn replace(&mut self, text: &str, for_path: fn(&mut Self, &str) -> String) -> String {
        let numbers = &mut self.numbers;
        let text = self.url.replace_all(text, |url: &Captures| stand_in(numbers, "URL", &url[0]));
        let (mut rest, mut redacted) = (&*text, String::new());
        while let Some(start) = self.find_home(rest, false) {
            let (before, mut path) = (&rest[..start], path_at(&rest[start..]));
            // What follows published code stays, and may hold another path.
            if let Some(published) = start_of_published(path) {
                path =
                    &path[..path[published..].find(' ').map_or(path.len(), |end| published + end)];
            }
            redacted.extend([before, &for_path(self, path)]);
            rest = &rest[start + path.len()..];
        }
        redacted + rest
    }

    /// Where the first path with a home folder starts. `app/users/store.Get` and `/api/users/7` hold none.
    fn find_home(&self, text: &str, is_path: bool) -> Option<usize> {
        let is_in_path = |c: char| c.is_alphanumeric() || "._-/\\".contains(c);
        let start_of_path = |found: regex::Match| {
            let (before, home) = (&text[..found.start()], found.as_str());
            let folders = &before[before.trim_end_matches(is_in_path).len()..];
            // WSL and Cygwin give a drive as a folder of one letter.
            let is_drive = matches!(folders.as_bytes(), [.., b'/', _]);
            let is_relative = folders.starts_with(char::is_alphanumeric);
            let is_spelled_so = matches!(home.trim_matches(['/', '\\']), "home" | "Users" | "root")
                || home == self.own_home;
            let is_route =
                HTTP_METHODS.iter().any(|method| before.ends_with(method)) && home == "/users/";
            let is_home = !folders.contains(char::is_alphanumeric)
                || is_drive
                || home.contains(':')
                || is_spelled_so && (is_path || !is_relative);
            // The folders above it belong to the path, but the `-I` of an option does not.
            let above = if folders.starts_with(['/', '\\', '.']) { folders.len() } else { 0 };
            (is_home && !is_route).then_some(found.start() - above)
        };
        self.home.find_iter(text).find_map(start_of_path)
    }

    /// The last part of `/home/alice` names a person.
    fn is_person(&self, path: &str) -> bool {
        let folder = path.rsplit(['/', '\\']).nth(1).unwrap_or_default();
        ["home", "users"].iter().any(|home| folder.eq_ignore_ascii_case(home))
            || path.eq_ignore_ascii_case(&self.own_home)
    }

    fn shortened(&mut self, path: &str) -> String {
        let file = path.rsplit(['/', '\\']).next().unwrap_or_default();
        // `job.py:12 [hot]` is a file of code and a remark, and `My Tax Return.pdf` is private.
        let is_document = file
            .split_once(' ')
            .is_some_and(|(first, rest)| !first.contains('.') || rest.contains('.'));
        let (start, end) = match start_of_published(path) {
            Some(start) => ("~", path[start..].to_owned()),
            None if self.is_person(path) => ("~", String::new()),
            None if is_document => return stand_in(&mut self.numbers, "path", path),
            None if path.contains(GO_SOURCE) => ("~/go/src/…", format!("/{file}")),
            None => ("~/…", format!("/{file}")),
        };
        let numbered = |number| format!("{start}{number}{end}");
        self.short_paths.give(path, &format!("{start}{end}"), numbered)
    }
}

fn start_of_published(path: &str) -> Option<usize> {
    PUBLISHED.iter().find_map(|folder| path.find(folder))
}

/// For a file's name, with any line or remark in brackets behind it: `job.py:12 [hot]`.
fn is_code(file: &str) -> bool {
    let (name, remark) = file.split_once(' ').unwrap_or((file, ""));
    let name = name.split([':', '+', '(', ')', ',']).next().unwrap_or_default();
    // A library's version follows its extension.
    let extension = name.split('.').skip(1).filter(|part| part.parse::<u32>().is_err()).last();
    let is_known =
        |it: &str| CODE_EXTENSIONS.split(' ').any(|known| known.eq_ignore_ascii_case(it));
    !remark.starts_with(char::is_alphabetic) && extension.is_none_or(is_known)
}

/// A name may hold spaces, so a path goes on to the end of its line, quotation or brackets.
fn path_at(text: &str) -> &str {
    let line = text.split(['\n', '\r', '"', '<', '>']).next().unwrap_or_default();
    let is_unopened = |(open, close)| line.matches(close).count() > line.matches(open).count();
    let closes = [('(', ')'), ('[', ']')].into_iter().filter(|&pair| is_unopened(pair));
    closes.fold(line.trim_end(), |path, (_, close)| path.strip_suffix(close).unwrap_or(path))
}

fn stand_in(numbers: &mut HashMap<String, usize>, kind: &str, text: &str) -> String {
    let next = numbers.len() + 1;
    format!("[{kind} {}]", numbers.entry_ref(text).or_insert(next))
}

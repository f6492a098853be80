//! Takes home paths, URLs and command lines out of text.

use hashbrown::HashMap;
use regex::{Captures, Regex};

/// The facts that say how a profile was made, and nothing of who made it or with what arguments.
const PUBLIC_FACTS: [&str; 8] =
    ["Sampler", "Event", "Interval", "Features", "Entries", "CPU", "Kernel", "perf"];
/// What follows these is published code, and tells the category rules so.
const PUBLISHED: [&str; 3] = ["/.cargo/registry/", "/rustlib/src/", "/pkg/mod/"];
/// A URL goes up to a space or a quotation mark, but for the brackets that may close around it.
const URL: &str = r#"(?i)(?:[a-z][a-z0-9+.-]*(?:://|:\\/\\/|%3A%2F%2F)|\bdata:[a-z]+/)(?:[^\s"<>]*[^\s"'<>)\],;])?"#;
const HOME: &str = r"(?:(?:\b[A-Za-z]:)?[/\\]+(?:home|Users|root)|~[\w.-]*)[/\\]";
/// A folder's name may hold spaces. A file's cannot be told from what follows it, if it does.
const REST_OF_PATH: &str = r#"(?:[^\n"<>]*[/\\])?[^\s"'<>()\[\],;]*"#;

/// Equal text gets an equal stand-in and different text another, so what was apart stays apart.
pub struct Redactor {
    url: Regex,
    home: Regex,
    home_path: Regex,
    /// py-spy's root frames: `process 7:"python serve.py --key x"`.
    quoted_command: Regex,
    own_home: String,
    numbers: HashMap<String, usize>,
}

impl Redactor {
    /// `own_home` is the user's home folder, which may be anywhere.
    pub fn new(own_home: Option<&str>) -> Self {
        let own = own_home.map(|home| home.trim_end_matches('/')).filter(|home| home.len() > 1);
        let home = own.map_or(HOME.into(), |own| format!(r"(?:{}\b|{HOME})", regex::escape(own)));
        let compile = |pattern: &str| Regex::new(pattern).expect("the folder is escaped");
        Self {
            url: compile(URL),
            home_path: compile(&format!("{home}{REST_OF_PATH}")),
            home: compile(&home),
            quoted_command: compile(r#"(?s)^(process \d+:"\S+)\s.*"#),
            own_home: own.unwrap_or_default().into(),
            numbers: HashMap::new(),
        }
    }

    /// For names that a program or a person chose.
    pub fn text(&mut self, text: &str) -> String {
        let Self { url, home_path, numbers, .. } = self;
        let text = url.replace_all(text, |url: &Captures| stand_in(numbers, "URL", &url[0]));
        home_path.replace_all(&text, |path: &Captures| stand_in(numbers, "path", &path[0])).into()
    }

    /// For the names of functions. A path keeps its file name, which says what code it is.
    pub fn code(&mut self, name: &str) -> String {
        let Self { url, home_path, quoted_command, own_home, numbers, .. } = self;
        let name = quoted_command.replace(name, "$1\"");
        let name = url.replace_all(&name, |url: &Captures| stand_in(numbers, "URL", &url[0]));
        home_path.replace_all(&name, |path: &Captures| shortened(&path[0], own_home)).into()
    }

    /// For the path or URL of a source file or library, which is all of the text.
    pub fn path(&mut self, path: &str) -> String {
        match path {
            _ if self.url.is_match(path) => stand_in(&mut self.numbers, "URL", path),
            _ if self.home.is_match(path) => shortened(path, &self.own_home),
            _ => path.into(),
        }
    }

    /// For the names of programs, processes and threads, which some tools take from the command
    /// line. `GPU Process` is a name, and `python serve.py` is not.
    pub fn program(&mut self, name: &str, command: &str) -> String {
        let Some((program, arguments)) = name.split_once(' ') else { return self.code(name) };
        let is_command = program.contains('/')
            || arguments.split(' ').any(|word| {
                word.starts_with('-') && word.len() > 1 || word.contains(['/', '\\', '=', '.'])
            })
            || command.contains(&format!(" {arguments}"));
        self.code(if is_command { program } else { name })
    }

    pub fn allows_fact(&self, label: &str) -> bool {
        PUBLIC_FACTS.contains(&label)
    }
}

fn stand_in(numbers: &mut HashMap<String, usize>, kind: &str, text: &str) -> String {
    let next = numbers.len() + 1;
    format!("[{kind} {}]", numbers.entry_ref(text).or_insert(next))
}

fn shortened(path: &str, own_home: &str) -> String {
    if let Some(start) = PUBLISHED.iter().find_map(|folder| path.find(folder)) {
        return format!("~{}", &path[start..]);
    }
    let mut parts = path.rsplit(['/', '\\']);
    let (file, folder) = (parts.next().unwrap_or_default(), parts.next());
    // The last part of `/home/alice` names a person.
    let is_home = matches!(folder, Some("home" | "Users")) || path == own_home;
    if is_home { "~".into() } else { format!("~/…/{file}") }
}

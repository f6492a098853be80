//! The start page's fields, and the request that they make.

use flamewatch_protocol::control::Start;

use crate::shell;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartForm {
    pub target: Target,
    pub command: String,
    pub folder: String,
    pub variables: String,
    pub rate: String,
    pub entries: String,
    pub threads: String,
    pub time_calls: String,
    pub features_off: Vec<String>,
    pub memory: bool,
}

/// What Start records. A command that was left in its field runs only once the user is back there.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Target {
    #[default]
    Command,
    /// The user is searching the processes, and has picked none of the matches.
    Searching,
    Process {
        pid: u32,
        name: String,
    },
    /// The picked process, by name, is no longer running.
    Exited(String),
}

impl StartForm {
    pub fn has_target(&self) -> bool {
        match self.target {
            Target::Command => !self.command.trim().is_empty(),
            Target::Process { .. } => true,
            Target::Searching | Target::Exited(_) => false,
        }
    }

    /// What Start will do, or why it cannot.
    pub fn outlook(&self) -> String {
        match &self.target {
            Target::Process { pid, name } => {
                format!("Attaches to {name}, pid {pid}. Stopping leaves it running.")
            }
            Target::Exited(name) => format!("{name} has exited. Pick another process."),
            Target::Searching => "Pick one of the matches. Enter picks the first.".into(),
            Target::Command if !self.has_target() => "Pick a process or type a command.".into(),
            Target::Command if self.needs_shell() => {
                "Runs the command with sh, and records all that it starts.".into()
            }
            Target::Command => "Launches the command, and records it and its children.".into(),
        }
    }

    /// `allowed` are the machine's features.
    pub fn request(&self, allowed: &[String]) -> Result<Start, String> {
        let start = self.settings(allowed)?;
        match self.target {
            Target::Process { pid, .. } => Ok(Start { pids: vec![pid], ..start }),
            Target::Command => self.launch(start),
            Target::Searching | Target::Exited(_) => Err(self.outlook()),
        }
    }

    /// A request with no target yet.
    pub fn settings(&self, allowed: &[String]) -> Result<Start, String> {
        let on = allowed.iter().filter(|feature| !self.features_off.contains(feature));
        let threads = self.threads.split(',').map(str::trim).filter(|name| !name.is_empty());
        Ok(Start {
            interval_ms: positive(&self.rate, "Rate")?.map(|hertz| 1000.0 / hertz),
            entries: positive(&self.entries, "Keep only the last")?.map(|it| it.ceil() as u64),
            features: (!self.features_off.is_empty()).then(|| on.cloned().collect()),
            threads: threads.map(String::from).collect(),
            memory: self.memory,
            time_calls: Vec::from_iter(
                Some(self.time_calls.trim().to_owned()).filter(|it| !it.is_empty()),
            ),
            ..Start::default()
        })
    }

    /// The settings that differ from the defaults, in a few words each.
    pub fn changed_settings(&self) -> Vec<String> {
        let (rate, entries, threads) = (self.rate.trim(), self.entries.trim(), self.threads.trim());
        let off = self.features_off.join(", ");
        let changes = [
            (rate, format!("{rate} Hz")),
            (entries, format!("the last {entries} samples")),
            (threads, format!("only threads named {threads}")),
            (self.time_calls.trim(), format!("timing {}", self.time_calls.trim())),
            (&off, format!("without {off}")),
        ];
        changes.into_iter().filter(|(typed, _)| !typed.is_empty()).map(|(_, text)| text).collect()
    }

    pub fn reset_settings(&mut self) {
        self.time_calls.clear();
        (self.rate, self.entries, self.threads, self.features_off) = Default::default();
    }

    fn needs_shell(&self) -> bool {
        shell::is_needed(&self.command) || shell::is_needed(&self.variables)
    }

    fn launch(&self, mut start: Start) -> Result<Start, String> {
        let mut command = words(&self.command, "command")?;
        // As in a shell, the command may start with variables.
        let leading = command.iter().take_while(|word| shell::variable(word).is_some()).count();
        for word in words(&self.variables, "variables")?.into_iter().chain(command.drain(..leading))
        {
            let (name, value) = shell::variable(&word)
                .ok_or_else(|| format!("“{word}” is not a variable. Write NAME=value."))?;
            start.env.insert(name.into(), value.into());
        }
        if command.is_empty() {
            return Err("There is nothing to record. Pick a process or type a command.".into());
        }
        if self.needs_shell() {
            let script = match self.variables.trim() {
                "" => self.command.trim().to_owned(),
                variables => format!("export {variables}; {}", self.command.trim()),
            };
            // The shell sets the variables, once it has expanded them.
            start.env.clear();
            start.name = shell::first_program(&self.command);
            command = vec!["sh".into(), "-c".into(), script];
        }
        let cwd = Some(self.folder.trim().to_owned()).filter(|folder| !folder.is_empty());
        Ok(Start { command, cwd, ..start })
    }
}

fn words(line: &str, field: &str) -> Result<Vec<String>, String> {
    shlex::split(line).ok_or_else(|| {
        format!("A quote is not closed in the {field}. Close it, or put a backslash before it.")
    })
}

/// Thousands may be grouped, as the page writes them. `1,5` is refused, since it may mean 1.5.
fn positive(text: &str, field: &str) -> Result<Option<f64>, String> {
    let groups: Vec<&str> = text.trim().split([',', '_', ' ']).collect();
    let is_grouped =
        groups[1..].iter().all(|it| it.split('.').next().is_some_and(|it| it.len() == 3));
    match groups.concat().parse::<f64>() {
        _ if text.trim().is_empty() => Ok(None),
        Ok(value) if is_grouped && value > 0.0 && value.is_finite() => Ok(Some(value)),
        _ => Err(format!(
            "In Settings, “{field}” takes a number above 0, not “{text}”. Correct it, or leave it empty."
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(command: &str, variables: &str) -> Result<Start, String> {
        StartForm { command: command.into(), variables: variables.into(), ..StartForm::default() }
            .request(&[])
    }

    #[test]
    fn quotes_and_variables_work_as_in_a_shell() {
        let start = request(r#"B=2 ./run "a b;" '$c|d' e\ f \| x=1"#, "A='1 1'").unwrap();
        assert_eq!(start.command, ["./run", "a b;", "$c|d", "e f", "|", "x=1"]);
        assert_eq!(start.env, [("A".into(), "1 1".into()), ("B".into(), "2".into())].into());
    }

    #[test]
    fn what_needs_a_shell_gets_one() {
        let lines =
            ["x a|wc", "x a >f", "~/x", "P=$PATH:/y x", "cd y && ./x", "x *.c", r#"x "$A""#];
        for line in lines {
            let start = request(line, "").unwrap();
            assert_eq!(start.command, ["sh", "-c", line]);
            assert_eq!((start.name.as_deref(), start.env.len()), (Some("x"), 0), "{line}");
        }
        assert_eq!(request("x", "P=$PATH:/y").unwrap().command[2], "export P=$PATH:/y; x");
    }

    #[test]
    fn mistakes_are_named() {
        assert!(request("echo 'a", "").unwrap_err().contains("quote is not closed in the command"));
        assert!(request("ls", "oops").unwrap_err().contains("NAME=value"));
        assert!(request("A=1", "").unwrap_err().contains("nothing to record"));
        assert!(positive("1,5", "Rate").unwrap_err().contains("“Rate” takes a number"));
    }

    #[test]
    fn settings_reach_the_request() {
        let form = StartForm {
            target: Target::Process { pid: 7, name: "app".into() },
            rate: "250".into(),
            entries: "100,000".into(),
            threads: "a, b,".into(),
            features_off: vec!["jit".into()],
            ..StartForm::default()
        };
        let start = form.request(&["jit".into(), "kernel".into()]).unwrap();
        assert_eq!(
            (start.pids, start.interval_ms, start.entries),
            (vec![7], Some(4.0), Some(100_000))
        );
        assert_eq!(
            (start.features.unwrap(), start.threads),
            (vec!["kernel".into()], vec!["a".into(), "b".into()])
        );
    }
}

//! The start page's fields, and the request that they make.

use flamewatch_protocol::control::Start;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StartForm {
    /// The picked process's pid and name. It wins over `command`.
    pub picked: Option<(u32, String)>,
    pub command: String,
    pub folder: String,
    pub variables: String,
    pub rate: String,
    pub entries: String,
    pub threads: String,
    pub features_off: Vec<String>,
}

impl StartForm {
    pub fn has_target(&self) -> bool {
        self.picked.is_some() || !self.command.trim().is_empty()
    }

    /// `allowed` are the machine's features.
    pub fn request(&self, allowed: &[String]) -> Result<Start, String> {
        let mut start = self.settings(allowed)?;
        if let Some((pid, _)) = self.picked {
            start.pids.push(pid);
            return Ok(start);
        }
        let mut command = words(&self.command, "command")?;
        // As in a shell, the command may start with variables.
        let leading = command.iter().take_while(|word| variable(word).is_some()).count();
        for word in words(&self.variables, "variables")?.into_iter().chain(command.drain(..leading))
        {
            let (name, value) = variable(&word)
                .ok_or_else(|| format!("“{word}” is not a variable. Write NAME=value."))?;
            start.env.insert(name.into(), value.into());
        }
        if command.is_empty() {
            return Err("There is nothing to record. Pick a process or type a command.".into());
        }
        if let Some(operator) = self.shell_operator(&command) {
            return Err(format!(
                "“{operator}” needs a shell, and the command runs without one. Write sh -c '…'."
            ));
        }
        start.command = command;
        start.cwd = Some(self.folder.trim().to_owned()).filter(|folder| !folder.is_empty());
        Ok(start)
    }

    /// A request with no target yet.
    pub fn settings(&self, allowed: &[String]) -> Result<Start, String> {
        let on = allowed.iter().filter(|feature| !self.features_off.contains(feature));
        let threads = self.threads.split(',').map(str::trim).filter(|name| !name.is_empty());
        Ok(Start {
            interval_ms: positive(&self.rate, "rate")?.map(|hertz| 1000.0 / hertz),
            entries: positive(&self.entries, "buffer size")?.map(|entries| entries.ceil() as u64),
            features: (!self.features_off.is_empty()).then(|| on.cloned().collect()),
            threads: threads.map(String::from).collect(),
            ..Start::default()
        })
    }

    /// Passing one on as an argument would silently do something else than a shell does.
    fn shell_operator(&self, command: &[String]) -> Option<&'static str> {
        let is_unquoted =
            |operator: &str| self.command.split_whitespace().any(|word| word == operator);
        let operators = ["|", "||", "&&", "&", ";", "<", ">", ">>", "2>", "2>&1"];
        operators
            .into_iter()
            .find(|operator| command.iter().any(|word| word == operator) && is_unquoted(operator))
    }
}

fn words(line: &str, field: &str) -> Result<Vec<String>, String> {
    shlex::split(line).ok_or_else(|| {
        format!("A quote is not closed in the {field}. Close it, or put a backslash before it.")
    })
}

fn variable(word: &str) -> Option<(&str, &str)> {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    word.split_once('=').filter(|(name, _)| is_name(name))
}

fn positive(text: &str, field: &str) -> Result<Option<f64>, String> {
    match text.trim().parse::<f64>() {
        _ if text.trim().is_empty() => Ok(None),
        Ok(value) if value > 0.0 && value.is_finite() => Ok(Some(value)),
        _ => Err(format!(
            "The {field} “{text}” is not a number above 0. Correct it, or leave it empty."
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
        let start = request(r#"B=2 ./run "a b" 'c|d' e\ f '|' x=1"#, "A='1 1'").unwrap();
        assert_eq!(start.command, ["./run", "a b", "c|d", "e f", "|", "x=1"]);
        assert_eq!(start.env, [("A".into(), "1 1".into()), ("B".into(), "2".into())].into());
    }

    #[test]
    fn mistakes_are_named() {
        assert!(request("echo 'a", "").unwrap_err().contains("quote is not closed in the command"));
        assert!(request("ls", "oops").unwrap_err().contains("NAME=value"));
        assert!(request("ls | wc", "").unwrap_err().contains("sh -c"));
        assert!(request("A=1", "").unwrap_err().contains("nothing to record"));
    }

    #[test]
    fn settings_reach_the_request() {
        let form = StartForm {
            picked: Some((7, "app".into())),
            rate: "250".into(),
            threads: "a, b,".into(),
            features_off: vec!["jit".into()],
            ..StartForm::default()
        };
        let start = form.request(&["jit".into(), "kernel".into()]).unwrap();
        assert_eq!((start.pids, start.interval_ms), (vec![7], Some(4.0)));
        assert_eq!(
            (start.features.unwrap(), start.threads),
            (vec!["kernel".into()], vec!["a".into(), "b".into()])
        );
    }
}

//! `flamewatch ctl`: the recorder's routes, from a shell.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use flamewatch_protocol::control::{Refusal, Start};
use serde_json::{Value, json};

use super::record::Sampling;
use crate::failure::Failure;
use crate::terminal;
use crate::user::running_dashboards::{self, Address};

#[derive(Args)]
pub struct Ctl {
    /// The dashboard to drive [default: the newest]
    #[arg(long, value_name = "N", global = true)]
    port: Option<u16>,
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Launch a command in this folder, or attach to running processes
    #[command(group(ArgGroup::new("target").required(true).args(["pids", "command"])))]
    Start {
        /// Attach to these processes
        #[arg(short, long = "pid", value_name = "PID,PID…", value_delimiter = ',')]
        pids: Vec<u32>,
        #[command(flatten)]
        sampling: Sampling,
        /// The command to launch
        #[arg(value_name = "CMD", trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// End the recording; its targets run on
    Stop,
    /// Take no samples until `resume`
    Pause,
    /// Take samples again
    Resume,
    /// Print the recorder's state
    Status,
    /// Put a named instant on the timeline
    Marker { name: String },
    /// Write the profile so far, in the format that the extension names
    Dump {
        #[arg(value_name = "FILE")]
        path: PathBuf,
    },
}

impl Ctl {
    pub fn run(self) -> Result<(), Failure> {
        let (route, body) = match self.action {
            Action::Status => ("", None),
            Action::Stop => ("/stop", Some(json!({}))),
            Action::Pause => ("/pause", Some(json!({}))),
            Action::Resume => ("/resume", Some(json!({}))),
            Action::Marker { name } => ("/marker", Some(json!({"name": name}))),
            Action::Dump { path } => ("/dump", Some(json!({"path": absolute(&path)?}))),
            Action::Start { pids, sampling, command } => {
                let start = Start {
                    pids,
                    command,
                    cwd: Some(absolute(Path::new("."))?),
                    interval_ms: sampling.interval().map(|interval| interval.as_secs_f64() * 1e3),
                    entries: sampling.entries.map(|entries| entries as u64),
                    features: sampling
                        .features
                        .map(|all| all.iter().map(ToString::to_string).collect()),
                    threads: sampling.threads,
                    ..Start::default()
                };
                ("/start", Some(json!(start)))
            }
        };
        terminal::print_json(&call(&find_dashboard(self.port)?, route, body)?)
    }
}

/// The dashboard has a working folder of its own.
fn absolute(path: &Path) -> Result<String, Failure> {
    let absolute =
        std::path::absolute(path).map_err(|e| Failure::io(format!("find {path:?}"), &e))?;
    let not_text = |path| Failure::Usage(format!("{path:?} is not UTF-8. Use another path."));
    absolute.into_os_string().into_string().map_err(not_text)
}

fn find_dashboard(port: Option<u16>) -> Result<Address, Failure> {
    let running = running_dashboards::running()
        .map_err(|error| Failure::io("look for dashboards", &error))?;
    running.into_iter().find(|found| port.is_none_or(|port| port == found.port)).ok_or_else(|| {
        let place = port.map(|port| format!(" on port {port}")).unwrap_or_default();
        Failure::Missing(format!(
            "No dashboard of yours is running{place}. Start one with `flamewatch`."
        ))
    })
}

fn call(
    Address { port, token }: &Address,
    route: &str,
    body: Option<Value>,
) -> Result<Value, Failure> {
    // No proxy, whatever the environment says: it would see the token.
    let agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let url = format!("http://127.0.0.1:{port}/api/recorder{route}?token={token}");
    let failed = |error: &dyn std::fmt::Display| {
        Failure::System(format!("The dashboard on port {port} gave no answer: {error}."))
    };
    let response = match body {
        Some(body) => agent.post(url).send(body.to_string()),
        None => agent.get(url).call(),
    };
    let mut response = response.map_err(|error| failed(&error))?;
    let answer =
        serde_json::from_reader(response.body_mut().as_reader()).map_err(|e| failed(&e))?;
    if response.status().is_success() {
        return Ok(answer);
    }
    let Refusal { error } = serde_json::from_value(answer).map_err(|error| failed(&error))?;
    Err(Failure::Input(error))
}

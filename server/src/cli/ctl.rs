//! `flamewatch ctl`: the recorder's routes, from a shell.

use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args, Subcommand};
use flamewatch_protocol::control::{Refusal, Start};
use serde_json::{Value, json};

use super::record::Sampling;
use super::report::Reporting;
use crate::code::Trust;
use crate::code::debuginfod::{CLIENT, libraries_without_lines};
use crate::failure::Failure;
use crate::files;
use crate::terminal::{self, debug_files, shell};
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
    /// Report on the recording so far, with the options of `flamewatch report`
    Report(Box<Reporting>),
    /// Put a named instant on the timeline
    Marker { name: String },
    /// Make each call of these functions a slice from now on; with none, stop timing
    TimeCalls {
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
    /// Write the profile so far, in the format that the extension names
    Dump {
        #[arg(value_name = "FILE")]
        path: PathBuf,
    },
}

impl Ctl {
    pub fn run(self) -> Result<(), Failure> {
        let (route, body) = match self.action {
            Action::Report(reporting) => return report(self.port, *reporting),
            Action::Status => ("", None),
            Action::Stop => ("/stop", Some(json!({}))),
            Action::Pause => ("/pause", Some(json!({}))),
            Action::Resume => ("/resume", Some(json!({}))),
            Action::Marker { name } => ("/marker", Some(json!({"name": name}))),
            Action::TimeCalls { names } => ("/time-calls", Some(json!({"names": names}))),
            Action::Dump { path } => ("/dump", Some(json!({"path": absolute(&path)?}))),
            Action::Start { pids, sampling, command } => {
                let start = Start {
                    memory: sampling.memory,
                    wakers: sampling.wakers,
                    pids,
                    command,
                    cwd: Some(absolute(Path::new("."))?),
                    interval_ms: sampling.interval().map(|interval| interval.as_secs_f64() * 1e3),
                    entries: sampling.entries.map(|entries| entries as u64),
                    features: sampling
                        .features
                        .map(|all| all.iter().map(ToString::to_string).collect()),
                    threads: sampling.threads,
                    time_calls: sampling.time_calls,
                    dump_over_ms: sampling.dump_over,
                    ..Start::default()
                };
                ("/start", Some(json!(start)))
            }
        };
        terminal::print_json(&call(&find_dashboard(self.port)?, route, body)?)
    }
}

/// From a copy of the recording, so that the options and the output are those of a file.
fn report(port: Option<u16>, reporting: Reporting) -> Result<(), Failure> {
    let dashboard = find_dashboard(port)?;
    let id = call(&dashboard, "", None)?["profile"].as_u64().ok_or_else(|| {
        let cure = "Start one with `flamewatch ctl start`.";
        Failure::Missing(format!("The dashboard has no recording open. {cure}"))
    })?;
    let copy = request(&dashboard, &format!("/api/profiles/{id}/export"), None)?;
    let folders = &reporting.folders;
    let mut profile = files::import_all("the recording", copy, folders)?.remove(0).profile;
    if folders.debuginfod {
        CLIENT.check_servers()?;
        let lacking = libraries_without_lines(&profile);
        debug_files::fetch(&lacking, folders, || false);
        profile = folders.name_libraries(profile, &lacking)?;
    }
    let mut start = Vec::from(["flamewatch", "ctl", "report"].map(String::from));
    start.extend(port.iter().flat_map(|port| shell::option("port", &port.to_string())));
    let trust = Trust::of_own_recording(&profile);
    reporting.print(profile, &trust, "The recording", start)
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

fn call(dashboard: &Address, route: &str, body: Option<Value>) -> Result<Value, Failure> {
    let answer = request(dashboard, &format!("/api/recorder{route}"), body)?;
    serde_json::from_reader(answer).map_err(|error| no_answer(dashboard, &error))
}

fn request(
    dashboard: &Address,
    route: &str,
    body: Option<Value>,
) -> Result<ureq::BodyReader<'static>, Failure> {
    // No proxy, whatever the environment says: it would see the token.
    let agent =
        ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    let url = format!("http://127.0.0.1:{}{route}?token={}", dashboard.port, dashboard.token);
    let response = match body {
        Some(body) => agent.post(url).send(body.to_string()),
        None => agent.get(url).call(),
    };
    let (head, body) = response.map_err(|error| no_answer(dashboard, &error))?.into_parts();
    if head.status.is_success() {
        return Ok(body.into_reader());
    }
    let Refusal { error } =
        serde_json::from_reader(body.into_reader()).map_err(|e| no_answer(dashboard, &e))?;
    Err(Failure::Input(error))
}

fn no_answer(Address { port, .. }: &Address, error: &dyn std::fmt::Display) -> Failure {
    Failure::System(format!("The dashboard on port {port} gave no answer: {error}."))
}

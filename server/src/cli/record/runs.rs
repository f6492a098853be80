//! `flamewatch record --runs`: one command several times, so that `diff` can see how runs vary.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Runtime;

use crate::cli::dashboard::with_runtime;
use crate::cli::signals::{self, Signal};
use crate::failure::Failure;
use crate::files;
use crate::files::output_file::create_private_folder;
use crate::terminal::note;
use crate::user::sudo;

/// What a shell gives after Ctrl+C.
const INTERRUPTED: u8 = 130;

#[derive(clap::Args)]
#[command(next_help_heading = "Several runs")]
pub struct Runs {
    /// Run the command N times, with no dashboard, into the folder that -o names
    #[arg(long = "runs", value_name = "N", value_parser = clap::value_parser!(u32).range(1..),
        requires = "output", conflicts_with_all = ["pids", "paused"])]
    pub count: Option<u32>,
    /// Add to the runs that the folder already holds
    #[arg(long, requires = "count")]
    append: bool,
}

impl Runs {
    /// Calls `record` with each run's file, until one fails or a signal says to quit.
    pub fn record(
        &self,
        folder: &Path,
        record: impl Fn(&Runtime, &Path) -> Result<ExitCode, Failure>,
    ) -> Result<ExitCode, Failure> {
        let (count, earlier) = (self.count.unwrap_or(1), self.prepare(folder)?);
        with_runtime(|runtime| {
            let is_quitting = Arc::new(AtomicBool::new(false));
            let quit = is_quitting.clone();
            signals::listen(runtime, move |signal| {
                quit.fetch_or(signal != Signal::Save, Ordering::Relaxed);
            })?;
            let unused =
                (earlier + 1..).map(|number| folder.join(format!("run-{number:02}.flamewatch")));
            for (run, path) in (1..=count).zip(unused.filter(|path| !path.exists())) {
                note(format_args!("Run {run} of {count}"));
                let status = record(runtime, &path)?;
                let (fate, status) = match is_quitting.load(Ordering::Relaxed) {
                    true => ("was cut short", ExitCode::from(INTERRUPTED)),
                    false if status != ExitCode::SUCCESS => ("failed", status),
                    false => continue,
                };
                note(format_args!("Run {run} {fate}, so no more follow.{}", set_aside(&path)));
                return Ok(status);
            }
            Ok(ExitCode::SUCCESS)
        })
    }

    /// Gives the number of runs in the folder. Those of another build must not mix in unnoticed.
    fn prepare(&self, folder: &Path) -> Result<usize, Failure> {
        let name = folder.display();
        if files::is_standard_stream(folder) || folder.is_file() {
            return Err(Failure::Usage(format!(
                "With --runs, -o names a folder, and {name} is none."
            )));
        }
        let entries = sudo::with_user_access(|| create_private_folder(folder))
            .flatten()
            .and_then(|()| folder.read_dir())
            .map_err(|error| Failure::io(format!("make the folder {name}"), &error))?;
        let is_run =
            |entry: &std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("run-");
        match entries.flatten().filter(is_run).count() {
            1.. if !self.append => Err(Failure::Input(format!(
                "The folder {name} already holds runs. Remove them, name another folder, \
                 or add to them with --append."
            ))),
            earlier => Ok(earlier),
        }
    }
}

/// A partial run would pass for a fast one, and `diff` leaves hidden files out. Says where it went.
fn set_aside(path: &Path) -> String {
    let hidden: PathBuf = path.with_file_name(format!(".partial-{}", files::short_name(path)));
    match sudo::with_user_access(|| std::fs::rename(path, &hidden)).flatten() {
        Ok(()) => format!(" Its recording is now {}, which diff leaves out.", hidden.display()),
        Err(_) => String::new(),
    }
}

//! `flamewatch [FILE…]`, and the dashboard that `record` shares with it.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use clap::Args;
use tokio::runtime::{self, Runtime};

use super::signals::{self, Signal};
use crate::code::Folders;
use crate::failure::Failure;
use crate::files;
use crate::http::Server;
use crate::state::App;
use crate::state::open_profiles::Open;
use crate::terminal::{self, note};
use crate::user::browser;
#[cfg(target_os = "linux")]
use crate::user::running_dashboards::{Address, Registration};
use flamewatch_formats::UnreadPages;
use flamewatch_profile::Profile;
use flamewatch_protocol::control::ProfileId;

#[derive(Args)]
pub struct View {
    /// Profiles to open, in any format; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    dashboard: DashboardOptions,
}

#[derive(Args)]
pub struct DashboardOptions {
    /// The dashboard's port; 0 takes any free one [default: 7979, or the next free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the dashboard's link, and open no browser
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    pub folders: Folders,
}

impl View {
    pub fn run(self) -> Result<(), Failure> {
        let app = App::new(self.dashboard.folders.clone())?;
        for path in &self.files {
            if let Some((profile, pages)) = files::load_lazily(path, &app.code.folders)? {
                let id = app.profiles.add(
                    files::distinct_name(path, &self.files),
                    profile.into(),
                    false,
                );
                let (app, path) = (app.clone(), path.clone());
                std::thread::spawn(move || read_the_rest(&app, id, &path, &pages));
                continue;
            }
            for file in files::load_all(path, &app.code.folders)? {
                let is_member = file.name != files::short_name(path);
                let name =
                    if is_member { file.name } else { files::distinct_name(path, &self.files) };
                app.profiles.add(name, file.profile.into(), false);
            }
        }
        self.dashboard.serve(&app, "")
    }
}

/// The file may change later, so the pages that no answer has needed yet are read too.
fn read_the_rest(app: &App, id: ProfileId, path: &Path, pages: &UnreadPages) {
    app.profiles.prepare_first_view(id);
    let Ok(Open { profile, .. }) = app.profiles.get(id) else { return };
    profile.threads.iter().for_each(|thread| thread.samples.read_pages());
    if !pages.have_failed() {
        return;
    }
    match files::load(path, &app.code.folders) {
        Ok(kept) => {
            let kept = Profile { revision: profile.revision + 1, ..kept };
            app.profiles.update(id, kept.into(), false);
        }
        Err(failure) => {
            note(failure);
            app.profiles.close(id).ok();
        }
    }
}

impl DashboardOptions {
    /// Until a signal says to quit. `view` is empty, or the fragment of the address to open.
    pub fn serve(&self, app: &App, view: &str) -> Result<(), Failure> {
        with_runtime(|runtime| {
            let (sender, signals) = mpsc::channel();
            signals::listen(runtime, move |signal| _ = sender.send(signal))?;
            let dashboard =
                Dashboard { view: view.into(), ..Dashboard::start(runtime, app, self)? };
            terminal::print(|out| writeln!(out, "{}", dashboard.link()))?;
            note("The dashboard is at the link above. Press Ctrl+C to quit.");
            dashboard.show()?;
            signals.iter().find(|&signal| signal != Signal::Save);
            app.recorder.shut_down(false, || signals.try_iter().any(|it| it != Signal::Save));
            Ok(())
        })
    }
}

pub fn with_runtime<T>(work: impl FnOnce(&Runtime) -> Result<T, Failure>) -> Result<T, Failure> {
    // These threads only move bytes. Parsing and queries get threads of their own.
    let mut builder = runtime::Builder::new_multi_thread();
    // All real work is done on blocking threads, and each message would wake a second worker in vain.
    builder.worker_threads(1);
    // Each upload and download holds a blocking thread, so with a cap stalled ones would starve the rest.
    let runtime = builder.max_blocking_threads(1 << 20).enable_all().build();
    let runtime = runtime.map_err(|error| Failure::io("start", &error))?;
    let result = work(&runtime);
    // Quitting does not wait for an import or a query.
    runtime.shutdown_background();
    result
}

pub struct Dashboard {
    server: Server,
    opens_browser: bool,
    view: String,
    #[cfg(target_os = "linux")]
    registration: std::io::Result<Registration>,
}

impl Dashboard {
    pub fn start(
        runtime: &Runtime,
        app: &App,
        options: &DashboardOptions,
    ) -> Result<Self, Failure> {
        // The status lists the machine's features from the first request on.
        app.recorder.capabilities();
        let server = Server::start(runtime, app.clone(), options.port)?;
        Ok(Self {
            #[cfg(target_os = "linux")]
            registration: Registration::new(&Address {
                port: server.port,
                token: server.token().into(),
            }),
            opens_browser: !options.no_open,
            view: String::new(),
            server,
        })
    }

    pub fn link(&self) -> String {
        self.server.link() + &self.view
    }

    /// Comes after the link, which must be the first line.
    pub fn show(&self) -> Result<(), Failure> {
        #[cfg(target_os = "linux")]
        if let Err(error) = &self.registration {
            note(format_args!("warning: `flamewatch ctl` will not find this dashboard: {error}."));
        }
        if let Some(tunnel) = browser::ssh_tunnel(self.server.port) {
            note("This is an SSH session. On your own machine, run this and open the link there:");
            note(format_args!("  {tunnel}"));
        } else if self.opens_browser {
            browser::open(self.server.single_use_link()? + &self.view);
        }
        Ok(())
    }
}

//! Fetches debug files and source by build id, when the user has asked for that.
//!
//! Each server has a thread that goes through the libraries in order, so one that
//! hangs holds up no other. The first to deliver a library ends the others' work on it.

pub mod cache;
mod server;
mod wanted;

use std::fs::File;
use std::path::PathBuf;
use std::sync::{LazyLock, Once, mpsc};
use std::thread;

use flamewatch_profile::Library;
use flamewatch_protocol::{DebugFetch, DebugFetches, FetchState};
use flamewatch_symbols::DebugIds;
use parking_lot::{Condvar, Mutex};

use self::cache::Artifact;
use self::server::{Miss, Server};
pub use self::wanted::libraries_without_lines;
use super::{Folders, as_user};
use crate::failure::Failure;

pub struct Client {
    servers: Vec<Server>,
    jobs: Mutex<Vec<Job>>,
    has_work: Condvar,
    threads: Once,
}

struct Job {
    library: Library,
    folders: Folders,
    /// Its place in the latest request. A recording's hottest library changes as it goes on.
    rank: usize,
    state: FetchState,
    /// The positions of the servers that have yet to answer.
    due: Vec<usize>,
    trouble: Option<String>,
    /// Its own debug file has come.
    is_partly_here: bool,
}

/// Making it sends nothing.
pub static CLIENT: LazyLock<Client> = LazyLock::new(|| Client {
    servers: Server::from_environment(),
    jobs: Mutex::default(),
    has_work: Condvar::new(),
    threads: Once::new(),
});

impl Client {
    pub fn check_servers(&self) -> Result<(), Failure> {
        let cure = "Set DEBUGINFOD_URLS to the address of your distribution's debuginfod server, and \
                    start flamewatch again. sudo drops that variable unless told to keep it.";
        let none =
            || Failure::Usage(format!("There is no server to fetch debug files from. {cure}"));
        self.servers.first().map(drop).ok_or_else(none)
    }

    /// Queues the builds that have not been asked for, and returns at once.
    pub fn request(&'static self, libraries: &[Library], folders: &Folders) {
        let mut jobs = self.jobs.lock();
        for (rank, library) in libraries.iter().enumerate() {
            if let Some(job) = jobs.iter_mut().find(|it| it.library.build_id == library.build_id) {
                job.rank = rank;
                continue;
            }
            let (library, folders, state) = (library.clone(), folders.clone(), FetchState::Waiting);
            let (due, trouble, is_partly_here) = ((0..self.servers.len()).collect(), None, false);
            jobs.push(Job { library, folders, rank, state, due, trouble, is_partly_here });
        }
        self.threads.call_once(|| {
            (0..self.servers.len())
                .for_each(|server| _ = thread::spawn(move || self.serve(server)));
        });
        self.has_work.notify_all();
    }

    /// As [`Self::request`], even if this build has failed before.
    pub fn retry(&'static self, library: Library, folders: &Folders) {
        self.servers.iter().for_each(Server::ask_again);
        let is_same = |job: &&mut Job| job.library.build_id == library.build_id;
        for job in self.jobs.lock().iter_mut().filter(is_same) {
            if matches!(job.state, FetchState::Failed { .. }) {
                (job.state, job.trouble) = (FetchState::Waiting, None);
                job.due = (0..self.servers.len()).collect();
            }
        }
        self.request(&[library], folders);
    }

    pub fn status(&self) -> DebugFetches {
        let fetch = |job: &Job| {
            let Library { name, build_id, .. } = job.library.clone();
            DebugFetch { name, build_id, state: job.state.clone() }
        };
        let servers = self.servers.iter().map(Server::to_string).collect();
        DebugFetches { servers, fetches: self.jobs.lock().iter().map(fetch).collect() }
    }

    /// Blocks until one server has sent the file, or all have failed.
    pub fn source(&'static self, build_id: &str, file: &str) -> Option<PathBuf> {
        let (found, answers) = mpsc::channel();
        for server in &self.servers {
            let (found, build_id, file) = (found.clone(), build_id.to_owned(), file.to_owned());
            thread::spawn(move || {
                if let Ok(path) = server.fetch(&build_id, Artifact::Source(&file), &|_, _| true) {
                    _ = found.send(path);
                }
            });
        }
        drop(found);
        answers.recv().ok()
    }

    pub fn was_asked_for(&self, build_id: &str) -> bool {
        self.jobs.lock().iter().any(|job| job.library.build_id == build_id)
    }

    fn serve(&self, server: usize) {
        let mut jobs = self.jobs.lock();
        loop {
            let due = (0..jobs.len()).filter(|&at| jobs[at].due.contains(&server));
            let Some(at) = due.min_by_key(|&at| jobs[at].rank) else {
                self.has_work.wait(&mut jobs);
                continue;
            };
            let (library, folders) = (jobs[at].library.clone(), jobs[at].folders.clone());
            drop(jobs);
            let outcome = self.fetch_library(&self.servers[server], at, &library, &folders);
            jobs = self.jobs.lock();
            jobs[at].settle(server, outcome);
        }
    }

    fn fetch_library(
        &self,
        server: &Server,
        job: usize,
        library: &Library,
        folders: &Folders,
    ) -> Result<(), Miss> {
        let progress = |received, size| {
            let job = &mut self.jobs.lock()[job];
            let is_wanted = !job.state.is_over();
            if is_wanted {
                job.state = FetchState::Fetching { received, size };
            }
            is_wanted
        };
        let is_described = || {
            let found = folders.binary(library, None).ok()?;
            Some(found.binary.has_debug_info(&folders.search_dirs()))
        };
        let was_cached = cache::has_debug_file(&library.build_id);
        match as_user(is_described).ok().flatten() {
            // Another server may have just sent it, and still be sending the part that it shares.
            Some(true) if !was_cached => return Ok(()),
            Some(_) => {}
            // Only the binary itself has the code, and the tables that unwind it.
            None => _ = server.fetch(&library.build_id, Artifact::Executable, &progress),
        }
        let path = server.fetch(&library.build_id, Artifact::DebugFile, &progress)?;
        let shared = as_user(|| DebugIds::of(&File::open(path).ok()?)?.shared).ok().flatten();
        if let Some(shared) = shared {
            // Another server may have that part. If none has, the rest is still of use.
            self.jobs.lock()[job].is_partly_here = true;
            server.fetch(&shared, Artifact::DebugFile, &progress)?;
        }
        Ok(())
    }
}

impl Job {
    fn settle(&mut self, server: usize, outcome: Result<(), Miss>) {
        let is_complete = outcome.is_ok();
        self.due.retain(|&due| due != server && !is_complete);
        if let Err(Miss::Failed(trouble)) = outcome {
            self.trouble = Some(trouble);
        }
        if self.state.is_over() || !self.due.is_empty() {
            return;
        }
        self.state = if !is_complete && !self.is_partly_here {
            let reason = self.trouble.take().unwrap_or_else(|| "No server has this build.".into());
            FetchState::Failed { reason }
        } else if self.state == FetchState::Waiting {
            FetchState::Present
        } else {
            FetchState::Fetched
        };
    }
}

//! Downloads from one debuginfod server into the cache.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fmt};

use flamewatch_symbols::DebugIds;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::tls::{RootCerts, TlsConfig};

use super::cache::{self, Artifact};
use crate::code::{as_user, source};
use crate::files::output_file::{OutputFile, create_private_folder};

const DEFAULT_TIMEOUT_SECONDS: u64 = 15;
const DEFAULT_LARGEST_FILE: u64 = 4 << 30;
/// A download that brings less than this within the timeout has stalled.
const LEAST_PROGRESS: u64 = 100 << 10;
const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

pub struct Server {
    url: String,
    agent: ureq::Agent,
    timeout: Duration,
    largest_file: u64,
    health: Mutex<Health>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Health {
    /// It has not answered yet, or not the last time.
    Doubtful,
    Answering,
    /// It is asked no more, so that its timeout is not paid for each library.
    Silent,
}

pub enum Miss {
    Absent,
    Failed(String),
}

/// Gets the bytes so far and the whole size, if known. It answers false to give up.
pub type Progress<'a> = &'a dyn Fn(u64, Option<u64>) -> bool;

impl Server {
    /// Those of `DEBUGINFOD_URLS`, which may hold other words too.
    pub fn from_environment() -> Vec<Self> {
        let number = |name| env::var(name).ok()?.parse::<u64>().ok().filter(|&value| value > 0);
        let seconds = number("DEBUGINFOD_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let timeout = Duration::from_secs(seconds.min(u32::MAX.into()));
        #[allow(
            deprecated,
            reason = "only for want of post-quantum ciphers, whose provider is slow to build"
        )]
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
        let config = ureq::Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("flamewatch/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_per_read(Some(timeout))
            .build();
        let server = |url: &str| Self {
            url: url.trim_end_matches('/').into(),
            agent: config.new_agent(),
            timeout,
            largest_file: number("DEBUGINFOD_MAXSIZE").unwrap_or(DEFAULT_LARGEST_FILE),
            health: Health::Doubtful.into(),
        };
        let urls = env::var("DEBUGINFOD_URLS").unwrap_or_default();
        let is_url = |word: &&str| word.starts_with("http://") || word.starts_with("https://");
        urls.split_whitespace().filter(is_url).map(server).collect()
    }

    pub fn ask_again(&self) {
        *self.health.lock() = Health::Doubtful;
    }

    /// Gives the path in the cache. Nothing is sent if the file is there already.
    pub fn fetch(
        &self,
        build_id: &str,
        artifact: Artifact,
        progress: Progress,
    ) -> Result<PathBuf, Miss> {
        let no_cache = || Miss::Failed("There is no cache. Set DEBUGINFOD_CACHE_PATH.".into());
        let path = cache::path(build_id, artifact).ok_or_else(no_cache)?;
        let fetch = || match File::open(&path) {
            Ok(file) if is_right(&file, build_id, artifact) => Ok(()),
            _ => self.download(build_id, artifact, &path, progress),
        };
        as_user(fetch).map_err(|failure| Miss::Failed(failure.to_string()))??;
        Ok(path)
    }

    fn download(
        &self,
        build_id: &str,
        artifact: Artifact,
        path: &Path,
        progress: Progress,
    ) -> Result<(), Miss> {
        let (end, limit) = match artifact {
            Artifact::DebugFile => ("debuginfo".into(), self.largest_file),
            Artifact::Executable => ("executable".into(), self.largest_file),
            Artifact::Source(file) => {
                (format!("source{}", utf8_percent_encode(file, IN_PATH)), source::LARGEST_FILE)
            }
        };
        let body = self.get(&format!("buildid/{build_id}/{end}"))?;
        let (size, mut body) = (body.content_length(), body.into_reader());
        let too_large = || self.failed(format_args!("has a file of more than {limit} bytes"));
        if size.is_some_and(|size| size > limit) {
            return Err(too_large());
        }
        let unwritable = |error| Miss::Failed(format!("Cannot write {}: {error}.", path.display()));
        path.parent().map_or(Ok(()), create_private_folder).map_err(unwritable)?;
        let draft = OutputFile::create(path).map_err(unwritable)?;
        let (mut buffer, mut received, mut checked) = (vec![0; 1 << 16], 0, (Instant::now(), 0));
        loop {
            let count = body.read(&mut buffer).map_err(|error| self.broke(error.into()))?;
            received += count as u64;
            if count == 0 {
                break;
            } else if received > limit {
                return Err(too_large());
            } else if !progress(received, size) {
                return Err(Miss::Absent);
            } else if received >= checked.1 + LEAST_PROGRESS {
                checked = (Instant::now(), received);
            } else if checked.0.elapsed() > self.timeout {
                return Err(self.timed_out());
            }
            draft.file().write_all(&buffer[..count]).map_err(unwritable)?;
        }
        *self.health.lock() = Health::Answering;
        if !is_right(draft.file(), build_id, artifact) {
            return Err(self.failed("sent a file of another build"));
        }
        draft.commit().map(drop).map_err(unwritable)
    }

    fn get(&self, path: &str) -> Result<ureq::Body, Miss> {
        if *self.health.lock() == Health::Silent {
            return Err(self.timed_out());
        }
        match self.agent.get(format!("{}/{path}", self.url)).call() {
            Ok(response) => Ok(response.into_body()),
            Err(ureq::Error::StatusCode(404)) => {
                *self.health.lock() = Health::Answering;
                Err(Miss::Absent)
            }
            Err(error) => Err(self.broke(error)),
        }
    }

    fn broke(&self, error: ureq::Error) -> Miss {
        match error {
            ureq::Error::Timeout(_) => self.timed_out(),
            ureq::Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => self.timed_out(),
            error => self.failed(format_args!("failed: {error}")),
        }
    }

    fn timed_out(&self) -> Miss {
        let mut health = self.health.lock();
        *health = if *health == Health::Answering { Health::Doubtful } else { Health::Silent };
        let seconds = self.timeout.as_secs();
        self.failed(format_args!("stalled for {seconds} s. DEBUGINFOD_TIMEOUT can allow it longer"))
    }

    fn failed(&self, cause: impl fmt::Display) -> Miss {
        Miss::Failed(format!("{self} {cause}."))
    }
}

/// Without the user and password that a URL may hold.
impl fmt::Display for Server {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = self.url.split('/').nth(2).unwrap_or_default();
        formatter.write_str(host.rsplit('@').next().unwrap_or(host))
    }
}

/// elfutils marks a miss with an empty file. Source has no build id of its own.
fn is_right(file: &File, build_id: &str, artifact: Artifact) -> bool {
    match artifact {
        Artifact::Source(_) => file.metadata().is_ok_and(|metadata| metadata.len() > 0),
        _ => DebugIds::of(file).is_some_and(|ids| ids.own.eq_ignore_ascii_case(build_id)),
    }
}

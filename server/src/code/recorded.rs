//! Gives the importers of perf.data and gprofng what this machine has of the code that was recorded.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use flamewatch_formats::{CodeSource, Evidence, Machine};
use flamewatch_profile::Library;
use flamewatch_symbols::{Binary, Link, Names, hex, open_regular};

use super::{Folders, as_user};

const MAX_LISTING_BYTES: u64 = 1 << 30;

impl CodeSource for Folders {
    fn binary(&self, library: &Library, evidence: &Evidence) -> Option<Arc<Binary>> {
        let path = Path::new(&library.path);
        let by_evidence = || {
            (library.build_id.is_empty() && path.is_absolute()).then_some(())?;
            let file = open_regular(path, Link::Follow).ok()?;
            fits(&file, evidence)?.then_some(())?;
            Binary::from_file(file, Path::new("/"), path).map(Arc::new)
        };
        let by_build_id = || Folders::binary(self, library, None).ok().map(|found| found.binary);
        as_user(|| by_evidence().or_else(by_build_id)).ok()?
    }

    fn names(&self, binary: Arc<Binary>) -> Names {
        as_user(|| Names::load(binary, &self.symbol_dirs)).unwrap_or_default()
    }

    fn kallsyms(&self, machine: &Machine, build_id: &str) -> Option<String> {
        let is_running = match build_id {
            "" => is_here(&machine.host) && kernel_says("osrelease") == machine.kernel_release,
            id => fs::read("/sys/kernel/notes").is_ok_and(|notes| hex(&notes).contains(id)),
        };
        let cached = self.cached_builds(build_id).into_iter().map(|folder| folder.join("kallsyms"));
        let running = is_running.then(|| fs::read("/proc/kallsyms").ok()).flatten();
        // Without the right to see them, every address is zero.
        let running = running.filter(|text| !hides_addresses(text));
        String::from_utf8(running.or_else(|| first_of(cached))?).ok()
    }

    fn jit_file(&self, machine: &Machine, path: &str) -> Option<Vec<u8>> {
        let name = Path::new(path).file_name()?;
        let given = self.symbol_dirs.iter().map(|folder| folder.join(name));
        // A recording that was cut off does not name its host.
        let may_be_here = machine.host.is_empty() || is_here(&machine.host);
        first_of(given.chain(may_be_here.then(|| path.into())))
    }
}

fn hides_addresses(kallsyms: &[u8]) -> bool {
    let mut lines = kallsyms.split(|&byte| byte == b'\n');
    lines.all(|line| line.iter().take_while(|&&byte| byte != b' ').all(|&digit| digit == b'0'))
}

fn first_of(mut paths: impl Iterator<Item = PathBuf>) -> Option<Vec<u8>> {
    let read = |path: PathBuf| {
        let mut bytes = Vec::new();
        let file = open_regular(&path, Link::Follow).ok()?;
        file.take(MAX_LISTING_BYTES).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    };
    as_user(|| paths.find_map(read)).ok()?
}

fn kernel_says(name: &str) -> String {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).unwrap_or_default().trim_end().into()
}

fn is_here(host: &str) -> bool {
    !host.is_empty() && kernel_says("hostname") == host
}

fn fits(file: &File, evidence: &Evidence) -> Option<bool> {
    match evidence {
        Evidence::None => None,
        &Evidence::Inode { number, generation } => is_inode(file, number, generation),
        // That time is rounded down.
        Evidence::Ran { host, unix_seconds } => {
            let written = file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
            Some(is_here(host) && written < Duration::from_secs(unix_seconds.saturating_add(1)))
        }
    }
}

/// A rebuilt program often gets its old inode number back, but with another generation.
#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn is_inode(file: &File, number: u64, generation: u64) -> Option<bool> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    use nix::libc;

    // Overlay file systems put a layer in the high bits.
    if file.metadata().ok()?.ino() as u32 != number as u32 {
        return Some(false);
    }
    let mut actual: libc::c_long = 0;
    // SAFETY: the descriptor is open, and this request writes at most one `long`.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &mut actual) };
    Some(result != 0 || generation == 0 || actual as u32 == generation as u32)
}

#[cfg(not(target_os = "linux"))]
fn is_inode(_: &File, _: u64, _: u64) -> Option<bool> {
    None
}

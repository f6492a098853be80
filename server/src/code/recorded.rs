//! Gives the importers of perf.data and gprofng what this machine has of the code that was recorded.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flamewatch_formats::{CodeSource, Machine};
use flamewatch_symbols::{
    Binary, FileId, Link, Located, Names, Wanted, cached_builds, hex, locate, open_regular,
};

use super::{Folders, as_user};

const MAX_LISTING_BYTES: u64 = 1 << 30;

impl CodeSource for Folders {
    fn binary(&self, machine: &Machine, path: &str, id: &FileId) -> Option<Located> {
        let is_foreign_time = matches!(id, FileId::UnchangedSince(_)) && !is_here(&machine.host);
        let (path, id) = (Path::new(path), if is_foreign_time { &FileId::Unknown } else { id });
        let wanted = Wanted { path, name: path, id, process: None };
        as_user(|| locate(&wanted, &self.search_dirs()).ok()).ok()?
    }

    fn names(&self, binary: Arc<Binary>) -> Names {
        as_user(|| Names::load(binary, &self.search_dirs())).unwrap_or_default()
    }

    fn kallsyms(&self, machine: &Machine, build_id: &str) -> Option<String> {
        let is_running = match build_id {
            "" => is_here(&machine.host) && kernel_says("osrelease") == machine.kernel_release,
            id => fs::read("/sys/kernel/notes").is_ok_and(|notes| hex(&notes).contains(id)),
        };
        let cached = cached_builds(build_id, &self.symbol_dirs)
            .into_iter()
            .map(|folder| folder.join("kallsyms"));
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

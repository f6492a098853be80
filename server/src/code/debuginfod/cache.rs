//! The client cache that elfutils, gdb and perf share: a folder for each build id.

use std::env;
use std::path::PathBuf;

use flamewatch_symbols::is_build_id;

use crate::code::user_home;

/// What a server has for a build id.
#[derive(Clone, Copy)]
pub enum Artifact<'a> {
    DebugFile,
    Executable,
    /// With its absolute path at the build.
    Source(&'a str),
}

pub fn folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let old = || Some(user_home()?.join(".debuginfod_client_cache")).filter(|it| it.is_dir());
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(user_home()?.join(".cache")));
    variable("DEBUGINFOD_CACHE_PATH")
        .or_else(old)
        .or_else(|| Some(caches()?.join("debuginfod_client")))
}

/// `None` if the id, which comes from outside, is not hex.
pub fn path(build_id: &str, artifact: Artifact) -> Option<PathBuf> {
    let name = match artifact {
        Artifact::DebugFile => "debuginfo".into(),
        Artifact::Executable => "executable".into(),
        Artifact::Source(path) => source_name(path),
    };
    is_build_id(build_id).then(|| Some(folder()?.join(build_id).join(name)))?
}

/// elfutils marks a miss with an empty file.
pub fn has_debug_file(build_id: &str) -> bool {
    let metadata = path(build_id, Artifact::DebugFile).and_then(|path| path.metadata().ok());
    metadata.is_some_and(|metadata| metadata.len() > 0)
}

/// As elfutils 0.192 and later name it: the path's djb2 hash, and the end of the path.
fn source_name(path: &str) -> String {
    const END_BYTES: usize = 117;
    let step = |hash: u32, byte: u8| hash.wrapping_mul(33).wrapping_add(byte as i8 as u32);
    let plain =
        |byte: u8| if byte.is_ascii_alphanumeric() || b"._-".contains(&byte) { byte } else { b'#' };
    let end = path.bytes().skip(path.len().saturating_sub(END_BYTES)).map(plain).map(char::from);
    format!("source-{:08x}-{}", path.bytes().fold(5381, step), end.collect::<String>())
}

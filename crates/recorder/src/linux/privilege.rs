//! Programs that gain privileges at `exec`, which an ordinary user may not observe.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::sys::statvfs::{FsFlags, statvfs};

use super::proc;
use crate::User;

/// Whether the file grants a user, a group or capabilities that the thread does not have, or
/// will not have once it has become `user`.
pub(super) fn is_withheld(tid: u32, user: Option<&User>, program: &Path) -> bool {
    let Ok(file) = program.metadata() else { return false };
    let has_capabilities = program
        .to_str()
        .is_some_and(|path| proc::attribute(path, c"security.capability").is_some());
    if file.mode() & (libc::S_ISUID | libc::S_ISGID) == 0 && !has_capabilities {
        return false;
    }
    let Some(status) = proc::Status::of(tid) else { return false };
    let uid = user.map(|user| user.uid).or(status.last_number("Uid"));
    let gid = user.map(|user| user.gid).or(status.last_number("Gid"));
    let is_ordinary = user.map_or(status.mask("CapPrm") == Some(0), |user| user.uid != 0);
    let grants = |bit, own, id| file.mode() & bit != 0 && own != Some(id);
    let has_effect = status.last_number("NoNewPrivs") != Some(1)
        && statvfs(program).is_ok_and(|disk| !disk.flags().contains(FsFlags::ST_NOSUID));
    has_effect
        && (grants(libc::S_ISUID, uid, file.uid())
            || grants(libc::S_ISGID, gid, file.gid())
            || (has_capabilities && is_ordinary))
}

/// The kernel gives the `/proc` files of a process that has gained privileges to root.
pub(super) fn has_gained(pid: u32) -> bool {
    let status = proc::Status::of(pid);
    let real_user = status.as_ref().and_then(|it| it.field("Uid")?.split_whitespace().next());
    real_user.is_some_and(|uid| uid != "0")
        && std::fs::metadata(format!("/proc/{pid}/status")).is_ok_and(|file| file.uid() == 0)
}

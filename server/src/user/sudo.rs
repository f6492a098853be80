//! Under `sudo`, root's rights serve for sampling alone. The rest belongs to the invoking user.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use nix::unistd::{self, Gid, Uid, User};

pub struct Invoker {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    account: Option<User>,
}

/// `None` unless an ordinary user ran flamewatch through `sudo`.
pub fn invoker() -> Option<&'static Invoker> {
    static INVOKER: LazyLock<Option<Invoker>> = LazyLock::new(Invoker::find);
    INVOKER.as_ref()
}

/// Whom flamewatch works for.
pub fn owner_uid() -> u32 {
    invoker().map_or(unistd::geteuid().as_raw(), |user| user.uid)
}

pub fn runtime_folder() -> PathBuf {
    format!("/run/user/{}", owner_uid()).into()
}

pub fn hand_over(file: &File) {
    if let Some(user) = invoker() {
        // A file system without owners, such as FAT, refuses; the file is as good without.
        _ = std::os::unix::fs::fchown(file, Some(user.uid), Some(user.gid));
    }
}

pub fn demote(command: &mut Command) {
    let Some(user) = invoker() else { return };
    command.uid(user.uid).gid(user.gid).envs(user.environment());
}

/// Runs `work` with the invoking user's access to files, on this thread only. For paths that do not
/// come from the command line: holding the token must not be a way to write as root.
pub fn with_user_access<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    struct Restore(Uid, Gid);
    impl Drop for Restore {
        fn drop(&mut self) {
            unistd::setfsuid(self.0);
            unistd::setfsgid(self.1);
        }
    }

    let Some(user) = invoker() else { return Ok(work()) };
    // Groups are the whole process's, but root has no use for its own.
    unistd::setgroups(&user.groups.iter().map(|&gid| gid.into()).collect::<Vec<Gid>>())?;
    let gid = unistd::setfsgid(user.gid.into());
    let _restore = Restore(unistd::setfsuid(user.uid.into()), gid);
    // The call reports no failure, only the id in force before it.
    if unistd::setfsuid(user.uid.into()).as_raw() != user.uid {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    Ok(work())
}

impl Invoker {
    fn find() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
        let uid = id("SUDO_UID").filter(|&uid| uid != 0 && unistd::geteuid().is_root())?;
        let account = User::from_uid(uid.into()).ok().flatten();
        let gid = id("SUDO_GID").or(account.as_ref().map(|user| user.gid.as_raw())).unwrap_or(uid);
        let name = account.as_ref().and_then(|user| CString::new(user.name.as_str()).ok());
        let groups = name.and_then(|name| unistd::getgrouplist(&name, gid.into()).ok());
        let groups = groups.unwrap_or_default().into_iter().map(Gid::as_raw).collect();
        Some(Self { uid, gid, groups, account })
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.account.as_ref().map(|user| user.dir.clone())
    }

    /// What `sudo` replaced or removed, and programs need to find the user's files and desktop.
    pub fn environment(&self) -> Vec<(OsString, OsString)> {
        let mut variables: Vec<(&str, OsString)> = Vec::new();
        if let Some(User { name, dir, .. }) = &self.account {
            variables.extend([
                ("HOME", dir.into()),
                ("USER", name.into()),
                ("LOGNAME", name.into()),
            ]);
        }
        let runtime = runtime_folder();
        if runtime.join("bus").exists() {
            let address = format!("unix:path={}/bus", runtime.display());
            variables.push(("DBUS_SESSION_BUS_ADDRESS", address.into()));
        }
        if runtime.is_dir() {
            variables.push(("XDG_RUNTIME_DIR", runtime.into()));
        }
        variables.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }
}

//! Gets the dashboard in front of the user: in their browser, or through their SSH connection.

use std::env;
use std::process::{Command, Stdio};

use crate::terminal::note;

/// The command that forwards `port`, if this is an SSH session.
pub fn ssh_tunnel(port: u16) -> Option<String> {
    let set = |name| env::var(name).ok().filter(|value| !value.is_empty());
    ["SSH_CONNECTION", "SSH_CLIENT", "SSH_TTY"].into_iter().find_map(set)?;
    // The client's address and port, then the server's.
    let connection = set("SSH_CONNECTION").unwrap_or_default();
    let mut server = connection.split(' ').skip(2);
    let host = server.next().unwrap_or("HOST");
    let ssh_port = server.next().filter(|&port| port != "22").map(|port| format!(" -p {port}"));
    let user = set("SUDO_USER").or_else(|| set("USER")).map(|user| user + "@");
    let (ssh_port, user) = (ssh_port.unwrap_or_default(), user.unwrap_or_default());
    Some(format!("ssh -L {port}:127.0.0.1:{port}{ssh_port} {user}{host}"))
}

/// Returns at once, since a launcher may last as long as the browser that it starts.
pub fn open(link: String) {
    std::thread::spawn(move || {
        let preferred = env::var_os("BROWSER")
            .map(|program| open::with_command(&link, program.to_string_lossy()));
        if !preferred.into_iter().chain(open::commands(&link)).any(succeeds) {
            note("No browser could be opened. Open the link above yourself.");
        }
    });
}

fn succeeds(mut launcher: Command) -> bool {
    #[cfg(target_os = "linux")]
    crate::user::sudo::demote(&mut launcher);
    // Ctrl+C is for flamewatch, not for the browser.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut launcher, 0);
    launcher.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    launcher.status().is_ok_and(|status| status.success())
}

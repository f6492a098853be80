//! Root, with the variables that `sudo` sets for an ordinary user.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use serde_json::json;

use crate::dashboard::Dashboard;
use crate::sandbox::{NOBODY, Outcome, Sandbox};

pub fn sudo(sandbox: &Sandbox, arguments: &str) -> Option<Command> {
    if !nix::unistd::geteuid().is_root() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "this test needs root");
        eprintln!("skipped: this test needs root");
        return None;
    }
    let mut command = sandbox.bare(&[sandbox.binary.to_str().unwrap()]);
    command
        .args(arguments.split(' '))
        .envs(["SUDO_UID", "SUDO_GID"].map(|name| (name, NOBODY.to_string())));
    command.env("USER", "root");
    Some(command)
}

fn owner(sandbox: &Sandbox, name: &str) -> [u32; 2] {
    fs::metadata(sandbox.path(name)).map(|file| [file.uid(), file.gid()]).unwrap()
}

#[test]
fn the_program_and_the_file_belong_to_the_invoking_user() {
    let sandbox = Sandbox::new();
    let Some(mut record) = sudo(&sandbox, "record --no-ui -o out sh -c") else { return };
    let output = Outcome::of(record.arg("id -u; id -G; echo $USER")).succeeded();
    assert_eq!(output, format!("{NOBODY}\n{NOBODY}\nnobody\n"));
    assert_eq!(owner(&sandbox, "out"), [NOBODY; 2]);
}

#[test]
fn the_token_gives_no_more_than_the_invoking_user_has() {
    let sandbox = Sandbox::new();
    let Some(mut command) = sudo(&sandbox, "--port 0") else { return };
    let dashboard = Dashboard::of(&sandbox, command.env("BROWSER", sandbox.fake_browser()), "out");
    assert!(sandbox.line_of("opened").starts_with(&format!("{NOBODY} http://")));

    // Without sudo, ctl finds it.
    let mut start = sandbox.flamewatch("ctl start sh -c");
    Outcome::of(start.arg("id -u > who; exec sleep 600")).succeeded();
    assert_eq!(sandbox.line_of("who"), NOBODY.to_string());
    let dump = |path| dashboard.send("POST /api/recorder/dump", json!({"path": path}));
    dump("mine").json();
    assert_eq!(owner(&sandbox, "mine"), [NOBODY; 2]);
    fs::create_dir(sandbox.path("roots")).unwrap();
    dump("roots/file").refused(400, "Permission denied");

    dashboard.send("POST /api/recorder/marker", json!({"name": "worth keeping"})).json();
    dashboard.call("POST /api/recorder/stop").json();
    let kept = dashboard.call("GET /api/recent").json()["recordings"][0]["id"].clone();
    let file = format!("data/flamewatch/recordings/{}.flamewatch", kept.as_str().unwrap());
    assert_eq!([owner(&sandbox, "data"), owner(&sandbox, &file)], [[NOBODY; 2]; 2]);
}

#[test]
fn another_user_cannot_redeem_or_use_up_the_browsers_code() {
    use std::os::unix::process::CommandExt;

    let sandbox = Sandbox::new();
    let Some(mut command) = sudo(&sandbox, "--port 0") else { return };
    let dashboard = Dashboard::of(&sandbox, command.env("BROWSER", sandbox.fake_browser()), "out");
    let body =
        json!({"code": sandbox.line_of("opened").split_once("/?code=").unwrap().1}).to_string();
    let request = format!(
        "POST /api/login HTTP/1.0\r\nHost: localhost\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let script =
        format!(r#"exec 3<>/dev/tcp/127.0.0.1/{}; printf %s "$0" >&3; cat <&3"#, dashboard.port);
    let login_as = |uid| {
        let mut client = sandbox.bare(&["bash", "-c", &script, &request]);
        Outcome::of(client.current_dir("/").uid(uid)).succeeded()
    };
    assert!(login_as(NOBODY - 1).contains("for the user who started flamewatch"));
    assert!(login_as(NOBODY).contains(&dashboard.token));
}

//! The server answers its owner, and no one else.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use crate::dashboard::Dashboard;
use crate::sandbox::Sandbox;

const LOGIN: &str = "POST /api/login";

/// Every path that the server's source routes, with `{…}` for its variable parts.
fn routed_paths() -> Vec<String> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/http")).unwrap();
    let source: String = files.map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    let path = |call: &str| {
        let path = call.trim_start().strip_prefix('"').expect("a route's path is a literal");
        path.split_once('"').unwrap().0.to_owned()
    };
    source.split(".route(").skip(1).map(path).collect()
}

/// Each method on each route, and on one that does not exist yet.
fn requests() -> Vec<String> {
    let paths = routed_paths().into_iter().chain(["/of/tomorrow".into()]);
    let paths = paths.map(|path| path.replace("{id}", "1").replace("{function}", "1"));
    let methods = ["GET", "POST", "DELETE", "OPTIONS"];
    paths.flat_map(|path| methods.map(|method| format!("{method} {path}"))).collect()
}

#[test]
fn every_route_is_in_the_manual_and_every_route_of_the_manual_exists() {
    let manual = include_str!("../../../docs/api.md");
    for path in routed_paths() {
        let written = path.replace("{id}", "ID").replace("{function}", "N");
        let is_listed = ['`', '?'].iter().any(|end| manual.contains(&format!(" {written}{end}")));
        assert!(is_listed, "docs/api.md lacks {written}");
    }
    let sandbox = Sandbox::new();
    let (dashboard, tried) = (Dashboard::start(&sandbox, ""), requests());
    let is_route =
        |code: &&str| ["GET /", "POST /", "DELETE /"].iter().any(|m| code.starts_with(m));
    for route in manual.split('`').filter(is_route) {
        let route = route.split('?').next().unwrap().replace("/ID", "/1").replace("/N", "/1");
        let answer = dashboard.call(&route);
        let exists = answer.status != 405 && !answer.text().contains(&format!("no {route}"));
        assert!(exists && tried.contains(&route), "{route}");
    }
    dashboard.call("GET /api/recorder/stop").refused(405, "does not take GET");
    dashboard.call("GET /ws").refused(400, "WebSocket");
}

#[test]
fn every_route_needs_the_token() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let prefix = &dashboard.token[..31];
    for route in requests().into_iter().filter(|route| route != LOGIN) {
        dashboard.request(&route, &[], b"").refused(401, "link");
        dashboard.request(&format!("{route}?token="), &[], b"").refused(401, "token");
        dashboard.request(&format!("{route}?token={prefix}"), &[], b"").refused(401, "token");
        dashboard.request(&route, &[("Authorization", "Bearer wrong")], b"").refused(401, "token");
    }
    let with_token = format!("GET /api/profiles/1/report?token={}", dashboard.token);
    assert_eq!(dashboard.request(&with_token, &[], b"").json()["samples"], 10);
    assert_ne!(dashboard.token, Dashboard::start(&sandbox, "").token);
}

#[test]
fn every_route_refuses_a_foreign_host_or_origin() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let other_name = format!("http://localhost:{}", dashboard.port);
    let hosts = [
        "other.example",
        "localhost.other.example",
        "127.0.0.1.other.example",
        "a@localhost",
        "192.0.2.1",
    ];
    let origins =
        ["http://other.example", "null", "http://127.0.0.1:1", "http://127.0.0.1", &other_name];
    for route in requests().into_iter().chain(["GET /".into()]) {
        let line = format!("{route}?token={}", dashboard.token);
        for host in hosts {
            dashboard.request(&line, &[("Host", host)], b"").refused(403, "Host");
        }
        for origin in origins {
            dashboard.request(&line, &[("Origin", origin)], b"").refused(403, "Origin");
        }
    }
}

#[test]
fn a_tunnel_may_use_any_loopback_name_and_port() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let line = format!("GET /api/recorder?token={}", dashboard.token);
    for host in ["localhost:9", "127.0.0.1:8080", "[::1]:1234", "LOCALHOST"] {
        let headers = [("Host", host), ("Origin", &format!("http://{host}"))];
        assert_eq!(dashboard.request(&line, &headers, b"").status, 200, "{host}");
    }
}

#[test]
fn a_real_handshake_from_another_origin_is_refused() {
    use tungstenite::client::ClientRequestBuilder;

    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let handshake = |origin: String| {
        let url = format!("ws://127.0.0.1:{}/ws?token={}", dashboard.port, dashboard.token);
        tungstenite::connect(
            ClientRequestBuilder::new(url.parse().unwrap()).with_header("Origin", origin),
        )
        .map(drop)
    };
    assert!(handshake(format!("http://127.0.0.1:{}", dashboard.port)).is_ok());
    let refusal = handshake("http://other.example".into());
    assert!(matches!(refusal, Err(tungstenite::Error::Http(response)) if response.status() == 403));
}

#[test]
fn it_listens_on_loopback_alone() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let loopback = u32::from_ne_bytes([127, 0, 0, 1]);
    let listening = format!("{loopback:08X}:{:04X} 00000000:0000 0A", dashboard.port);
    assert!(fs::read_to_string("/proc/net/tcp").unwrap().contains(&listening));
}

#[test]
fn the_page_needs_no_token_and_has_a_strict_policy() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let page = dashboard.request("GET /", &[], b"");
    let header = |name: &str| page.headers[name].to_str().unwrap();
    assert!(page.status == 200 && header("content-type").starts_with("text/html"));
    assert!(!page.text().contains(&dashboard.token));
    let policy = header("content-security-policy");
    assert!(policy.starts_with("default-src 'none'; script-src 'self' 'wasm-unsafe-eval';"));
    assert!(policy.contains("frame-ancestors 'none'") && !policy.contains("inline"));
    assert_eq!([header("referrer-policy"), header("cache-control")], ["no-referrer", "no-cache"]);
    assert_eq!(dashboard.request("GET /", &[("If-None-Match", header("etag"))], b"").status, 304);
    let packed = dashboard.request("GET /", &[("Accept-Encoding", "br, gzip")], b"");
    assert_eq!(packed.headers["content-encoding"], "gzip");
    let unpacked = std::io::read_to_string(flate2::read::GzDecoder::new(&packed.body[..]));
    assert_eq!(unpacked.unwrap(), page.text());
    dashboard.call("GET /../Cargo.toml").refused(404, "There is no");
}

#[test]
fn the_browser_gets_a_code_that_works_once() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.flamewatch("--port 0");
    let dashboard = Dashboard::of(&sandbox, command.env("BROWSER", sandbox.fake_browser()), "out");
    let opened = sandbox.line_of("opened");
    assert!(!opened.contains(&dashboard.token));
    let code = opened.split_once("/?code=").unwrap().1;
    let login = |code| dashboard.request(LOGIN, &[], json!({"code": code}).to_string().as_bytes());
    dashboard.request(&format!("GET /api/recorder?token={code}"), &[], b"").refused(401, "token");
    login("guess").refused(401, "code");
    assert_eq!(login(code).json()["token"], *dashboard.token);
    login(code).refused(401, "code");
}

#[test]
fn the_token_is_kept_only_in_a_private_folder() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let mode = |name: &str| fs::metadata(sandbox.path(name)).unwrap().mode() & 0o777;
    assert_eq!(
        [mode("flamewatch"), mode(&format!("flamewatch/{}.json", dashboard.port))],
        [0o700, 0o600]
    );
    drop(dashboard);

    fs::set_permissions(sandbox.path("flamewatch"), fs::Permissions::from_mode(0o755)).unwrap();
    let _dashboard = Dashboard::start(&sandbox, "");
    assert_eq!(fs::read_dir(sandbox.path("flamewatch")).unwrap().count(), 0);
    sandbox.run("ctl status").exited(1, "not private");
}

#[test]
fn whatever_the_umask_only_the_user_can_read_what_is_written() {
    let sandbox = Sandbox::new();
    let script = format!(
        r#"umask 0; mkdir out; cd out; export XDG_DATA_HOME=$PWD/data; flamewatch={}
           busy='i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done'
           $flamewatch record --no-ui sh -c "$busy"
           $flamewatch record --no-ui -o ring.json.gz --entries 9 sh -c "$busy"
           $flamewatch record --runs 1 -o new/runs true
           $flamewatch record --no-ui -o /dev/full sh -c "$busy" || true
           touch public.svg; $flamewatch convert ../a.folded -o public.svg
           find . -mindepth 1 -printf '%m %P\n' | sed 's/[.][0-9][0-9]*[.]/./' | sort"#,
        sandbox.binary.display()
    );
    let expected = [
        "600 data/flamewatch/recordings/sh.flamewatch",
        "600 new/runs/run-01.flamewatch",
        "600 public.svg",
        "600 ring.json.gz",
        "600 sh.flamewatch",
        "700 data",
        "700 data/flamewatch",
        "700 data/flamewatch/recordings",
        "700 new",
        "700 new/runs",
    ];
    assert_eq!(Vec::from_iter(sandbox.shell(&script).lines()), expected);
}

#[test]
fn a_json_body_has_a_limit() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let body = |length: usize| {
        let json = r#"{"profiles": [1]}"#;
        " ".repeat(length - json.len()) + json
    };
    dashboard.send("POST /api/profiles/merge", body(2 << 20)).json();
    dashboard.send("POST /api/profiles/merge", body((2 << 20) + 1)).refused(413, "at most 2 MiB");
    dashboard.request(LOGIN, &[], body(1025).as_bytes()).refused(413, "at most 1 KiB");
}

//! The server answers its owner, and no one else.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use serde_json::json;

use crate::dashboard::Dashboard;
use crate::sandbox::Sandbox;

const ROUTES: [&str; 19] = [
    "GET /ws",
    "GET /api/capabilities",
    "GET /api/processes",
    "GET /api/profiles",
    "POST /api/profiles",
    "POST /api/profiles/merge",
    "DELETE /api/profiles/1",
    "GET /api/profiles/1/report",
    "GET /api/profiles/1/export",
    "GET /api/recorder",
    "POST /api/recorder/start",
    "POST /api/recorder/stop",
    "POST /api/recorder/pause",
    "POST /api/recorder/resume",
    "POST /api/recorder/terminate",
    "POST /api/recorder/marker",
    "POST /api/recorder/dump",
    "GET /api/recorder/profile",
    "GET /api/recorder/libraries",
];

#[test]
fn every_route_needs_the_token() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let prefix = &dashboard.token[..31];
    for route in ROUTES {
        dashboard.request(route, &[], b"").refused(401, "link");
        dashboard.request(&format!("{route}?token="), &[], b"").refused(401, "token");
        dashboard.request(&format!("{route}?token={prefix}"), &[], b"").refused(401, "token");
        dashboard.request(route, &[("Authorization", "Bearer wrong")], b"").refused(401, "token");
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
    for route in ROUTES.into_iter().chain(["GET /", "POST /api/login"]) {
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
    dashboard.request("GET /../Cargo.toml", &[], b"").refused(404, "There is no");
}

#[test]
fn the_browser_gets_a_code_that_works_once() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.flamewatch("--port 0");
    let dashboard = Dashboard::of(&sandbox, command.env("BROWSER", sandbox.fake_browser()), "out");
    let opened = sandbox.line_of("opened");
    assert!(!opened.contains(&dashboard.token));
    let code = opened.split_once("/?code=").unwrap().1;
    let login = |code| {
        dashboard.request("POST /api/login", &[], json!({"code": code}).to_string().as_bytes())
    };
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

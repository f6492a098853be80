//! The routes under `/api/profiles`.

use serde_json::json;

use crate::dashboard::Dashboard;
use crate::sandbox::{FOLDED, PERF_SCRIPT, Sandbox, each};

#[test]
fn an_upload_reports_as_the_command_does() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    assert_eq!(dashboard.send("POST /api/profiles?name=p", PERF_SCRIPT).json()["id"], 1);
    let report = dashboard.call("GET /api/profiles/1/report?top=0&thread=reader&range=5..").json();
    assert_eq!(report, sandbox.report("perf.txt --thread reader --range 5.."));
    assert_eq!(report["samples"], 2);
    dashboard.call("GET /api/profiles/1/report?range=soon").refused(400, "FROM..TO");
    dashboard.call("GET /api/profiles/1/report?thraed=x").refused(400, "thraed");
    dashboard.call("GET /api/profiles/2/report").refused(404, "No profile 2");
}

#[test]
fn a_large_upload_is_taken_whole() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard.send("POST /api/profiles", FOLDED.repeat(100_000)).json();
    assert_eq!(dashboard.call("GET /api/profiles/1/report").json()["samples"], 1_000_000);
}

#[test]
fn a_failed_upload_says_why_and_leaves_the_rest_open() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    dashboard.call("POST /api/profiles?name=nothing").refused(400, "nothing: the file is empty");
    // Far more than the socket holds, so the answer is lost unless the server reads it all.
    let letter = "Dear reader,\n".repeat(2_000_000);
    dashboard.send("POST /api/profiles?name=letter", letter).refused(400, "letter: unknown format");
    assert_eq!(each(&dashboard.call("GET /api/profiles").json(), "name"), ["a.folded"]);
}

#[test]
fn an_export_is_a_download_with_a_safe_name() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard.send("POST /api/profiles?name=..%2Fmy%22%0D%0Aapp.txt.gz", PERF_SCRIPT).json();
    let folded = dashboard.call("GET /api/profiles/1/export?to=folded&thread=paint&by-thread");
    assert_eq!(folded.text(), "painter;main;paint 1\n");
    assert_eq!(folded.headers["content-disposition"], "attachment; filename=\"my___app.folded\"");
    let saved = dashboard.call("GET /api/profiles/1/export?to=flamewatch");
    std::fs::write(sandbox.path("saved"), saved.body).unwrap();
    assert_eq!(sandbox.report("saved")["functions"], sandbox.report("perf.txt")["functions"]);
    dashboard.call("GET /api/profiles/1/export?to=gif").refused(400, "folded");
    dashboard.call("GET /api/profiles/1/export?to=html&with-source=no").refused(400, "or false");
}

#[test]
fn profiles_merge_and_close() {
    let sandbox = Sandbox::new();
    sandbox.write("later.txt", &PERF_SCRIPT.replace(" 5.0", " 7.0"));
    let dashboard = Dashboard::start(&sandbox, "perf.txt later.txt");
    let duration_of = |request| {
        let id = &dashboard.send("POST /api/profiles/merge", request).json()["id"];
        dashboard.call(&format!("GET /api/profiles/{id}/report")).json()["duration_ms"].clone()
    };
    assert_eq!(duration_of(json!({"profiles": [1, 2]})), 2030.0);
    assert_eq!(
        duration_of(json!({"profiles": [1, 2], "align_starts": true, "offsets_ms": [0, 5]})),
        35.0
    );
    dashboard.send("POST /api/profiles/merge", json!({"profiles": [1, 9]})).refused(404, "9");
    dashboard.send("POST /api/profiles/merge", "{").refused(400, "JSON");

    assert_eq!(dashboard.call("DELETE /api/profiles/1").status, 204);
    dashboard.call("DELETE /api/profiles/1").refused(404, "No profile");
    assert_eq!(each(&dashboard.call("GET /api/profiles").json(), "id"), [2, 3, 4]);
}

//! The WebSocket: queries, commands, and what every tab is told.

use std::io::Write;

use flamewatch_protocol::*;
use serde_json::json;
use tungstenite::Message;

use crate::dashboard::{Client, Dashboard};
use crate::sandbox::{FOLDED, SPIN, Sandbox, each, exists, number, wait_for};

fn ask(client: &mut Client, id: u32, profile: u32) -> Result<Answer, String> {
    let request = Request { id, profile, query: Query::Summary { merge_kernel: false } };
    client.0.send(Message::binary(encode(&FromPage::Ask(request.into())))).unwrap();
    reply_to(client, id)
}

fn reply_to(client: &mut Client, id: u32) -> Result<Answer, String> {
    let frame =
        std::iter::repeat_with(|| client.0.read().unwrap()).find(Message::is_binary).unwrap();
    let reply: Reply = decode(&frame.into_data()).unwrap();
    assert_eq!(reply.id, id);
    reply.answer
}

#[test]
fn a_new_client_is_told_the_state_and_can_ask_about_it() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let mut client = dashboard.connect();
    assert_eq!(each(&client.next()["profiles"], "name"), ["a.folded"]);
    assert_eq!(client.next()["active"], false);
    assert_eq!(client.next(), json!({"type": "output", "text": "", "reset": true}));
    assert!(matches!(ask(&mut client, 7, 1), Ok(Answer::Summary(_))));
    assert!(ask(&mut client, 8, 2).unwrap_err().contains("No profile 2"));
    dashboard.send("POST /api/profiles?name=second", FOLDED).json();
    assert_eq!(each(&client.next()["profiles"], "name"), ["a.folded", "second"]);
}

#[test]
fn a_long_query_holds_up_no_other_kind_and_can_be_cancelled() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    // Inverted and all open, these make a million rows.
    let stacks = (0..1000).map(|leaf| format!("{}f{leaf} 1\n", "a;".repeat(1000)));
    dashboard.send("POST /api/profiles", stacks.collect::<String>()).json();
    let mut client = dashboard.connect();
    let window =
        TreeWindow { toggles: vec![(Vec::new(), Toggle::OpenAll)], ..TreeWindow::default() };
    let shape = Shape { inverted: true, ..Shape::default() };
    let query = Query::Tree { filter: Filter::default(), shape, window };
    let long = |id| FromPage::Ask(Request { id, profile: 1, query: query.clone() }.into());
    for frame in [long(1), FromPage::Cancel(1)] {
        client.0.write(Message::binary(encode(&frame))).unwrap();
    }
    client.0.flush().unwrap();
    assert_eq!(reply_to(&mut client, 1), Err("Cancelled.".into()));

    client.0.send(Message::binary(encode(&long(2)))).unwrap();
    assert!(ask(&mut client, 3, 1).is_ok());
    let tree = Tree::try_from(reply_to(&mut client, 2).unwrap()).unwrap();
    assert!(tree.row_count >= 1_000_000);
}

#[test]
fn a_bad_frame_gets_an_error_and_the_socket_stays_open() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let mut client = dashboard.connect();
    let frames =
        [Message::text("{"), Message::text(r#"{"type": "stop"}"#), Message::binary(vec![255; 3])];
    for (frame, words) in frames.into_iter().zip(["JSON", "Nothing is being recorded", "Reload"]) {
        client.0.send(frame).unwrap();
        client.until("error", |push| push["error"].as_str().unwrap().contains(words));
    }
    assert!(ask(&mut client, 1, 1).is_ok());
}

#[test]
fn a_message_that_is_too_long_closes_its_socket_before_it_is_read() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let (mut client, mut other) = (dashboard.connect(), dashboard.connect());
    let mut longest = encode(&FromPage::Cancel(1));
    longest.resize(16 << 20, 0);
    client.0.send(Message::binary(longest)).unwrap();
    assert!(ask(&mut client, 1, 1).is_ok());

    // Only the head of a binary frame: its length and its mask.
    let head = [&[0x82, 0xff][..], &((16u64 << 20) + 1).to_be_bytes(), &[0; 4]].concat();
    client.0.get_mut().write_all(&head).unwrap();
    client.until("error", |push| push["error"].as_str().unwrap().contains("16 MiB"));
    assert!(client.0.read().unwrap().is_close());
    assert!(ask(&mut other, 1, 1).is_ok());
}

#[test]
fn a_flood_of_messages_closes_its_socket() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let (mut client, mut other) = (dashboard.connect(), dashboard.connect());
    let empty_pongs = [0x8a, 0x80, 0, 0, 0, 0].repeat(100_000);
    wait_for("the socket to close", || client.0.get_mut().write_all(&empty_pongs).err());
    client.until("error", |push| push["error"].as_str().unwrap().contains("10000 messages"));
    assert!(ask(&mut other, 1, 1).is_ok());
}

#[test]
fn a_client_that_stops_reading_holds_up_no_one_and_catches_up() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "a.folded");
    let (mut asleep, mut awake) = (dashboard.connect(), dashboard.connect());
    // Each push then carries this name, and 400 of them fill the socket and the backlog.
    dashboard.send(&format!("POST /api/profiles?name={}", "x".repeat(50_000)), FOLDED).json();
    for id in 3..203 {
        dashboard.send("POST /api/profiles", FOLDED).json();
        dashboard.call(&format!("DELETE /api/profiles/{id}"));
        assert!(ask(&mut awake, id, 1).is_ok());
    }
    dashboard.send("POST /api/profiles?name=last", FOLDED).json();
    asleep.until("profiles", |push| push["profiles"][2]["name"] == "last");
}

#[test]
fn every_tab_and_the_routes_share_one_recorder() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let mut tabs = [dashboard.connect(), dashboard.connect()];
    tabs.iter_mut().for_each(|tab| drop(tab.until("output", |_| true)));
    let all_see = |tabs: &mut [Client], active: bool, paused: bool| {
        for tab in tabs {
            tab.until("status", |status| status["active"] == active && status["paused"] == paused);
        }
        let status = dashboard.status();
        assert_eq!([&status["active"], &status["paused"]], [active, paused]);
    };
    tabs[0].send(json!({"type": "start", "command": SPIN}));
    all_see(&mut tabs, true, false);
    tabs[1].until("profiles", |push| number(&push["profiles"][0]["generation"]) > 2.0);
    assert!(ask(&mut tabs[1], 1, 1).is_ok());
    tabs[1].send(json!({"type": "pause"}));
    all_see(&mut tabs, true, true);
    dashboard.call("POST /api/recorder/resume").json();
    all_see(&mut tabs, true, false);
    tabs[0].send(json!({"type": "stop"}));
    all_see(&mut tabs, false, false);

    let pid = dashboard.status()["launched"]["pid"].clone();
    assert!(exists(&pid), "a stop never ends the target");
    tabs[0].send(json!({"type": "terminate"}));
    tabs[1].until("status", |status| status["launched"]["signal"] == "SIGTERM");
    assert!(!exists(&pid));
}

#[test]
fn the_page_gets_a_programs_output_and_exit_status() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("inner")).unwrap();
    let dashboard = Dashboard::start(&sandbox, "");
    let script =
        r#"echo "$GREETING from ${PWD##*/}"; printf '\303' >&2; printf '\251\377\n' >&2; exit 3"#;
    let start =
        json!({"command": ["sh", "-c", script], "cwd": "inner", "env": {"GREETING": "hello"}});
    dashboard.send("POST /api/recorder/start", start).json();
    let status = wait_for("the end", || Some(dashboard.status()).filter(|s| s["active"] == false));
    assert_eq!(status["launched"]["exit_code"], 3);
    let output = || dashboard.connect().until("output", |_| true)["text"].clone();
    wait_for("the output", || (output() == "hello from inner\né\u{fffd}\n").then_some(()));
}

#[test]
fn only_the_end_of_a_long_output_is_kept() {
    let sandbox = Sandbox::new();
    let dashboard = Dashboard::start(&sandbox, "");
    let (mut client, mut shown) = (dashboard.connect(), String::new());
    client.send(json!({"type": "start", "command": ["seq", "1000000"]}));
    while !shown.ends_with("\n999999\n1000000\n") {
        let push = client.until("output", |_| true);
        if push["reset"] == true {
            shown.clear();
        }
        shown += push["text"].as_str().unwrap();
        assert!(shown.len() <= 256 << 10);
    }
}

//! The WebSocket: commands and pushes as JSON, queries and answers as binary frames.

use std::time::Duration;

use flamewatch_protocol::control::{Command, ProfileId, Push};
use flamewatch_protocol::{Answer, FromPage, Query, Reply, Request};
use futures_channel::oneshot;
use leptos::prelude::*;
use leptos::task::spawn_local;
use wasm_bindgen::JsCast;
use wasm_bindgen::closure::Closure;
use web_sys::{BinaryType, MessageEvent, MouseEvent, WebSocket};

use super::http::Failure;
use super::{Link, LinkState};

const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Cancels its request when dropped, unless that has been answered.
struct PendingQuery {
    link: Link,
    id: u32,
}

impl Drop for PendingQuery {
    fn drop(&mut self) {
        if self.link.waiting.write_value().remove(&self.id).is_some() {
            self.link.send_frame(&FromPage::Cancel(self.id));
        }
    }
}

impl Link {
    /// A command that is under way is not sent again, since it would only be refused.
    pub fn send(self, command: &Command) {
        if self.unanswered.read_value().as_ref() == Some(command) {
            return;
        }
        let json = serde_json::to_string(command).unwrap_or_default();
        if self.open_socket().is_none_or(|socket| socket.send_with_str(&json).is_err()) {
            return self.report(Failure::Unreachable.to_string());
        }
        self.unanswered.set_value(Some(command.clone()));
    }

    /// The second click of a double click lands on whatever button the first has put there.
    pub fn send_on_click(self, click: &MouseEvent, command: Command) {
        if click.detail() < 2 {
            self.send(&command);
        }
    }

    pub fn follow_output(self, program: ProfileId) {
        self.send_frame(&FromPage::FollowOutput(program));
    }

    /// Every question about a profile goes through here. `None` means that the link was lost.
    /// Dropping the future cancels the question.
    pub async fn ask(self, profile: ProfileId, query: Query) -> Option<Result<Answer, String>> {
        let id = self.last_request.get_value().wrapping_add(1);
        self.last_request.set_value(id);
        self.send_frame(&FromPage::Ask(Box::new(Request { id, profile, query })))?;
        let (sender, receiver) = oneshot::channel();
        self.waiting.write_value().insert(id, sender);
        let _cancels = PendingQuery { link: self, id };
        receiver.await.ok()
    }

    fn send_frame(self, frame: &FromPage) -> Option<()> {
        let frame = flamewatch_protocol::encode(frame);
        super::shared::send(&frame).or_else(|| self.open_socket()?.send_with_u8_array(&frame).ok())
    }

    /// A socket cannot say why it was refused, so a plain request tries the token first.
    pub(super) async fn connect(self) {
        match self.check_capabilities().await {
            Err(Failure::Unauthorised) => return self.state.set(LinkState::Locked),
            Err(_) => return self.retry(),
            Ok(()) => {}
        }
        let host = location().host().unwrap_or_default();
        let Ok(socket) = WebSocket::new(&format!("ws://{host}{}", self.with_token("/ws"))) else {
            return self.retry();
        };
        socket.set_binary_type(BinaryType::Arraybuffer);
        let on_message = Closure::<dyn Fn(MessageEvent)>::new(move |event| self.receive(&event));
        socket.set_onmessage(Some(on_message.into_js_value().unchecked_ref()));
        socket.set_onclose(Some(Closure::once_into_js(move || self.retry()).unchecked_ref()));
        self.socket.set_value(Some(socket));
    }

    fn retry(self) {
        self.state.set(LinkState::Lost);
        self.waiting.write_value().clear();
        set_timeout(move || spawn_local(self.connect()), RETRY_AFTER);
    }

    fn open_socket(self) -> Option<WebSocket> {
        self.socket.get_value().filter(|socket| socket.ready_state() == WebSocket::OPEN)
    }

    pub(super) fn receive(self, event: &MessageEvent) {
        let Some(text) = event.data().as_string() else {
            let frame = js_sys::Uint8Array::new(&event.data()).to_vec();
            if let Ok(Reply { id, answer }) = flamewatch_protocol::decode(&frame)
                && let Some(sender) = self.waiting.write_value().remove(&id)
            {
                _ = sender.send(answer);
            }
            return;
        };
        match serde_json::from_str(&text) {
            Ok(Push::Profiles { profiles }) => self.profiles.set(profiles),
            Ok(Push::Status(status)) => {
                self.unanswered.set_value(None);
                self.status.set(*status);
                // The status is the last of a new client's state to arrive.
                if self.state.get_untracked() != LinkState::Online {
                    // They were about the link, or about a state that is past.
                    self.errors.write().clear();
                    self.state.set(LinkState::Online);
                }
            }
            Ok(Push::Output { text, reset, profile }) => {
                self.output.write().receive(profile, &text, reset)
            }
            Ok(Push::Error { error }) => {
                self.unanswered.set_value(None);
                self.report(error);
            }
            Err(_) => {
                self.report("This page is from another version of flamewatch. Reload it.".into())
            }
        }
    }
}

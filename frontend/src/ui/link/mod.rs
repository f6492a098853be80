//! The page's link to the server, and the state that the server pushes.

pub mod http;
mod live_query;
mod output;
pub mod shared;
mod socket;

use std::collections::HashMap;

use flamewatch_protocol::Answer;
use flamewatch_protocol::control::{Capabilities, Command, OpenProfile, ProfileId, Status};
use futures_channel::oneshot;
use leptos::prelude::*;
use leptos::task::spawn_local;

pub use live_query::LiveQuery;

#[derive(Clone, Copy)]
pub struct Link {
    pub state: RwSignal<LinkState>,
    pub profiles: RwSignal<Vec<OpenProfile>>,
    pub status: RwSignal<Status>,
    pub capabilities: RwSignal<Capabilities>,
    pub output: RwSignal<output::Output>,
    /// Shown until dismissed.
    pub errors: RwSignal<Vec<String>>,
    /// Nobody can see the tab.
    is_hidden: RwSignal<bool>,
    token: StoredValue<String>,
    /// The last command, until the server has answered it with a status or an error.
    unanswered: StoredValue<Option<Command>>,
    socket: StoredValue<Option<web_sys::WebSocket>, LocalStorage>,
    waiting: StoredValue<HashMap<u32, oneshot::Sender<Result<Answer, String>>>>,
    last_request: StoredValue<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkState {
    Connecting,
    /// There is no token, or the server refuses it.
    Locked,
    Online,
    Lost,
}

impl Link {
    pub fn open() -> Self {
        let link = Self {
            state: RwSignal::new(LinkState::Connecting),
            profiles: RwSignal::default(),
            status: RwSignal::default(),
            capabilities: RwSignal::default(),
            output: RwSignal::default(),
            errors: RwSignal::default(),
            is_hidden: RwSignal::new(document().hidden()),
            token: StoredValue::default(),
            unanswered: StoredValue::default(),
            socket: StoredValue::new_local(None),
            waiting: StoredValue::default(),
            last_request: StoredValue::default(),
        };
        window_event_listener_untyped("visibilitychange", move |_| {
            link.is_hidden.set(document().hidden());
        });
        if link.connect_to_worker().is_none() {
            spawn_local(async move {
                link.take_token_from_address().await;
                link.connect().await;
            });
        }
        link
    }

    pub fn name_of(self, profile: ProfileId) -> Option<String> {
        self.profiles.read().iter().find(|open| open.id == profile).map(|open| open.name.clone())
    }

    pub fn report(self, error: String) {
        self.errors.update(|errors| {
            errors.retain(|shown| *shown != error);
            errors.push(error);
        });
    }
}

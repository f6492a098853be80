//! Internal to flamewatch: stands in for the server in a shared page, in a Web Worker.
//!
//! It is a module of its own, so that the served page does not download an engine.

#![cfg(target_arch = "wasm32")]

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use flamewatch_engine::Engine;
use flamewatch_profile::Profile;
use flamewatch_protocol::control::ProfileId;
use flamewatch_protocol::{FromPage, Reply, Request, decode, encode};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
#[derive(Default)]
pub struct Profiles {
    open: BTreeMap<ProfileId, Arc<Profile>>,
    engines: BTreeMap<ProfileId, Engine>,
    waiting: VecDeque<Request>,
}

#[wasm_bindgen]
impl Profiles {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// `file` is a `.flamewatch` file.
    pub fn open(&mut self, id: ProfileId, file: &[u8]) -> Result<(), JsError> {
        self.open.insert(id, flamewatch_store::read(file)?.into());
        Ok(())
    }

    /// Takes a binary frame, as the socket would.
    pub fn receive(&mut self, frame: &[u8]) -> Result<(), JsError> {
        match decode(frame)? {
            FromPage::Ask(request) => self.waiting.push_back(*request),
            FromPage::Cancel(id) => self.waiting.retain(|request| request.id != id),
            FromPage::FollowOutput(_) => {}
        }
        Ok(())
    }

    /// The frame that answers the oldest request, if one waits.
    pub fn answer(&mut self) -> Option<Vec<u8>> {
        let Request { id, profile, query } = self.waiting.pop_front()?;
        let engine = self.engines.entry(profile).or_default();
        let answer = engine.answer_among(profile, |id| self.open.get(&id).cloned(), &query);
        Some(encode(&Reply { id, answer }))
    }
}

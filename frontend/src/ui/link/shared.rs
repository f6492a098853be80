//! In a shared page, what the file holds takes the server's place. `assets/shared/start.js` unpacks it.

use std::sync::LazyLock;

use flamewatch_protocol::Source;
use flamewatch_protocol::control::ProfileId;
use leptos::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{from_value, to_value};
use wasm_bindgen::prelude::*;
use web_sys::{Blob, MessageEvent};

use super::http::Failure;
use super::{Link, LinkState};
use crate::keys::Action;
use crate::tracks::Preference;
use crate::view::View;

type Contents = flamewatch_protocol::save::Shared<View, Preference>;

#[wasm_bindgen]
extern "C" {
    #[derive(Clone)]
    type Host;

    #[wasm_bindgen(thread_local_v2, js_name = flamewatchShared)]
    static HOST: Option<Host>;

    #[wasm_bindgen(method, getter)]
    fn contents(this: &Host) -> String;
    #[wasm_bindgen(method)]
    fn ask(this: &Host, frame: &[u8]);
    #[wasm_bindgen(method)]
    fn listen(this: &Host, listener: &JsValue);
    #[wasm_bindgen(method)]
    fn file(this: &Host, profile: ProfileId) -> Option<Blob>;
}

fn host() -> Option<Host> {
    HOST.with(Clone::clone)
}

/// `None` in the served page.
pub fn contents() -> Option<&'static Contents> {
    static CONTENTS: LazyLock<Option<Contents>> =
        LazyLock::new(|| serde_json::from_str(&host()?.contents()).ok());
    CONTENTS.as_ref()
}

/// The profile as a `.flamewatch` file.
pub fn file(profile: ProfileId) -> Option<Blob> {
    host()?.file(profile)
}

/// Gives a request's frame to the worker. `None` in the served page.
pub(super) fn send(frame: &[u8]) -> Option<()> {
    host().map(|host| host.ask(frame))
}

/// False for what a shared page cannot do at all.
pub fn offers(action: Action) -> bool {
    contents().is_none_or(|contents| match action {
        Action::Open => false,
        Action::Source => !contents.sources.files.is_empty(),
        _ => true,
    })
}

/// Whether the source pane has anything to say about this function.
pub fn offers_source(function: u32) -> bool {
    contents().is_none_or(|contents| contents.sources.of_function.contains_key(&function))
}

/// Answers as the server's routes would.
pub(super) fn get<T: DeserializeOwned>(contents: &Contents, path: &str) -> Result<T, Failure> {
    let source = |profile: &str, function: &str| -> Option<&Source> {
        let sources =
            (profile.parse().ok() == contents.view.profile).then_some(&contents.sources)?;
        sources.files.get(*sources.of_function.get(&function.parse().ok()?)?)
    };
    let answer = match path.split('/').collect::<Vec<_>>()[..] {
        [.., id, "libraries"] => {
            id.parse().ok().and_then(|id| contents.libraries.get(&id)).map(to_value)
        }
        [.., id, "functions", function, "source"] => source(id, function).map(to_value),
        _ => None,
    };
    let answer = answer.and_then(|json| from_value(json.ok()?).ok());
    answer.ok_or_else(|| Failure::Refused("This was not saved with the page.".into()))
}

impl Link {
    /// There is no server, so nothing can be recorded, opened or closed.
    pub fn is_shared(self) -> bool {
        contents().is_some()
    }

    /// `None` in the served page.
    pub(super) fn connect_to_worker(self) -> Option<()> {
        let on_message = Closure::<dyn Fn(MessageEvent)>::new(move |event| self.receive(&event));
        host()?.listen(&on_message.into_js_value());
        let mut profiles = contents()?.profiles.clone();
        profiles.sort_by_key(|open| open.id);
        self.profiles.set(profiles);
        self.state.set(LinkState::Online);
        Some(())
    }
}

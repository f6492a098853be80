//! The token, and requests that carry it.

use std::fmt;

use flamewatch_protocol::control::{LoggedIn, Login, Refusal};
use leptos::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde::de::IgnoredAny;
use wasm_bindgen::{JsCast, JsValue};
use wasm_bindgen_futures::JsFuture;
use web_sys::{Blob, UrlSearchParams, XmlHttpRequest};

use super::{Link, shared};
use crate::ui::browser;

const TOKEN_KEY: &str = "flamewatch.token";

pub enum Failure {
    Unauthorised,
    Unreachable,
    Refused(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Unauthorised => {
                "flamewatch has restarted. Open the link that it printed in the terminal."
            }
            Self::Unreachable => "flamewatch does not answer. Check that it is still running.",
            Self::Refused(reason) => reason,
        })
    }
}

impl Link {
    /// Moves the token, or the single-use code for it, out of the address bar and the history.
    pub(super) async fn take_token_from_address(self) {
        let given = UrlSearchParams::new_with_str(&location().search().unwrap_or_default()).ok();
        let parameter = |name| given.as_ref()?.get(name);
        let address = format!("/{}", location().hash().unwrap_or_default());
        _ = window()
            .history()
            .and_then(|h| h.replace_state_with_url(&JsValue::NULL, "", Some(&address)));
        let mut token = parameter("token");
        if let Some(code) = parameter("code") {
            token =
                self.post("/api/login", &Login { code }).await.ok().map(|LoggedIn { token }| token);
        }
        if let Some(token) = &token {
            browser::store(TOKEN_KEY, token);
        }
        self.token.set_value(token.or_else(|| browser::load(TOKEN_KEY)).unwrap_or_default());
        // Another tab has brought a restarted server's token. Its ids and its page may differ.
        window_event_listener_untyped("storage", move |_| {
            if browser::load::<String>(TOKEN_KEY)
                .is_some_and(|token| token != *self.token.read_value())
            {
                _ = location().replace("/");
            }
        });
    }

    pub async fn check_capabilities(self) -> Result<(), Failure> {
        if self.token.read_value().is_empty() {
            return Err(Failure::Unauthorised);
        }
        self.capabilities.set(self.get("/api/capabilities").await?);
        Ok(())
    }

    /// For addresses that the browser fetches itself, and so cannot have a header.
    pub fn with_token(self, path: &str) -> String {
        let joint = if path.contains('?') { '&' } else { '?' };
        format!("{path}{joint}token={}", js_sys::encode_uri_component(&self.token.read_value()))
    }

    pub async fn get<T: DeserializeOwned>(self, path: &str) -> Result<T, Failure> {
        match shared::contents() {
            Some(contents) => shared::get(contents, path),
            None => finish(&self.request("GET", path)?, XmlHttpRequest::send).await,
        }
    }

    pub async fn post<T: DeserializeOwned>(
        self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Failure> {
        let json = serde_json::to_string(body).unwrap_or_default();
        finish(&self.request("POST", path)?, |request| {
            request.set_request_header("Content-Type", "application/json")?;
            request.send_with_opt_str(Some(&json))
        })
        .await
    }

    /// The name and the bytes of a file, once all of it has come.
    pub async fn download(
        self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<(String, Blob), Failure> {
        let (request, json) = (self.request("POST", path)?, serde_json::to_string(body).ok());
        _ = js_sys::Reflect::set(&request, &"responseType".into(), &"blob".into());
        let status = complete(&request, |request| request.send_with_opt_str(json.as_deref())).await;
        let file = request.response().ok().and_then(|file| file.dyn_into::<Blob>().ok());
        let file = file.ok_or(Failure::Unreachable)?;
        if status != 200 {
            let text = JsFuture::from(file.text()).await.ok().and_then(|text| text.as_string());
            return Err(refusal(status, text.unwrap_or_default()));
        }
        let disposition = request.get_response_header("Content-Disposition").ok().flatten();
        Ok((disposition.unwrap_or_default().split('"').nth(1).unwrap_or("profile").into(), file))
    }

    pub async fn delete(self, path: &str) -> Result<(), Failure> {
        finish::<IgnoredAny>(&self.request("DELETE", path)?, XmlHttpRequest::send).await.map(drop)
    }

    /// XMLHttpRequest, since `fetch` does not tell how far an upload has got.
    pub fn request(self, method: &str, path: &str) -> Result<XmlHttpRequest, Failure> {
        let request = XmlHttpRequest::new().and_then(|request| {
            request.open(method, path)?;
            request.set_request_header(
                "Authorization",
                &format!("Bearer {}", *self.token.read_value()),
            )?;
            Ok(request)
        });
        request.map_err(|_| Failure::Unauthorised)
    }
}

pub async fn finish<T: DeserializeOwned>(
    request: &XmlHttpRequest,
    send: impl FnOnce(&XmlHttpRequest) -> Result<(), JsValue>,
) -> Result<T, Failure> {
    let status = complete(request, send).await;
    let body = request.response_text().ok().flatten().filter(|body| !body.is_empty());
    let body = body.unwrap_or_else(|| "null".into());
    match status {
        200..300 => {
            serde_json::from_str(&body).map_err(|error| Failure::Refused(error.to_string()))
        }
        _ => Err(refusal(status, body)),
    }
}

/// The status, which is 0 if no whole answer came.
async fn complete(
    request: &XmlHttpRequest,
    send: impl FnOnce(&XmlHttpRequest) -> Result<(), JsValue>,
) -> u16 {
    let ended = js_sys::Promise::new(&mut |resolve, _| request.set_onloadend(Some(&resolve)));
    if send(request).is_ok() {
        _ = JsFuture::from(ended).await;
    }
    request.status().unwrap_or(0)
}

fn refusal(status: u16, body: String) -> Failure {
    match status {
        0 => Failure::Unreachable,
        401 => Failure::Unauthorised,
        _ => Failure::Refused(serde_json::from_str(&body).map_or(body, |Refusal { error }| error)),
    }
}

//! The local server.

mod code;
mod connections;
mod download;
mod exchange;
mod export;
mod guard;
mod kept_recordings;
mod options;
mod page;
mod profiles;
mod recorder;
mod socket;

use std::io;
use std::net::Ipv4Addr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use axum::Router;
use axum::middleware::{from_fn, from_fn_with_state};
use axum::routing::{get, post};
use tokio::net::TcpListener;
use tokio::runtime::Runtime;

use crate::failure::Failure;
use crate::state::App;
use connections::{Client, GuardedListener};
use guard::Credentials;

const DEFAULT_PORTS: RangeInclusive<u16> = 7979..=8178;

/// Serves for as long as its runtime lasts.
pub struct Server {
    pub port: u16,
    credentials: Arc<Credentials>,
}

impl Server {
    pub fn start(runtime: &Runtime, app: App, port: Option<u16>) -> Result<Self, Failure> {
        let (listener, port) = runtime.block_on(listen(port))?;
        let credentials = Arc::new(Credentials::new()?);
        let service =
            router(app, credentials.clone()).into_make_service_with_connect_info::<Client>();
        runtime.spawn(axum::serve(GuardedListener::new(listener), service).into_future());
        Ok(Self { port, credentials })
    }

    pub fn token(&self) -> &str {
        &self.credentials.token
    }

    pub fn link(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token())
    }

    pub fn single_use_link(&self) -> Result<String, Failure> {
        Ok(format!("http://127.0.0.1:{}/?code={}", self.port, self.credentials.issue_code()?))
    }
}

async fn listen(wanted: Option<u16>) -> Result<(TcpListener, u16), Failure> {
    let ports = wanted.map_or(DEFAULT_PORTS, |port| port..=port);
    let first = *ports.start();
    for port in ports {
        let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        match bound.and_then(|listener| Ok((listener.local_addr()?.port(), listener))) {
            Ok((port, listener)) => return Ok((listener, port)),
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {}
            Err(error) => return Err(cannot_listen(port, &error.to_string())),
        }
    }
    Err(cannot_listen(first, "it is in use"))
}

fn cannot_listen(port: u16, cause: &str) -> Failure {
    let cure = "Choose another with --port; --port 0 takes any free one.";
    Failure::System(format!("Cannot listen on port {port}: {cause}. {cure}"))
}

/// The guards lie around the whole, so a route cannot be added without them.
fn router(app: App, credentials: Arc<Credentials>) -> Router {
    Router::new()
        .route("/api/login", post(guard::login).with_state(credentials.clone()))
        .route("/ws", get(socket::upgrade))
        .merge(code::routes())
        .merge(export::routes())
        .merge(profiles::routes())
        .merge(kept_recordings::routes())
        .merge(recorder::routes())
        .with_state(app)
        .method_not_allowed_fallback(exchange::wrong_method)
        .fallback(page::serve)
        .layer(from_fn_with_state(credentials, guard::require_token))
        .layer(from_fn(guard::require_own_site))
}

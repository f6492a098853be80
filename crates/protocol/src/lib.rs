//! Internal to flamewatch: what the dashboard asks and is told.
//!
//! [`control`] is the public JSON of the routes and of the socket's text frames. The rest travels as
//! postcard in the socket's binary frames, between a page and the binary that it came from.

mod answer;
mod code;
mod compare;
pub mod control;
mod durations;
mod finding;
pub mod format;
pub mod names;
mod query;
pub mod save;
mod waits;
mod warning;

pub use answer::*;
pub use code::*;
pub use compare::*;
pub use durations::*;
pub use finding::*;
pub use query::*;
pub use waits::*;
pub use warning::*;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A binary frame from the page.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum FromPage {
    Ask(Box<Request>),
    /// The request with this id is no longer wanted. It still gets a reply, which may be an error.
    Cancel(u32),
    /// From now on, push the output of the program that this recording launched, from its start.
    FollowOutput(control::ProfileId),
}

/// Requests are stateless, and may be answered in any order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: u32,
    pub profile: control::ProfileId,
    pub query: Query,
}

/// A binary frame from the server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub id: u32,
    pub answer: Result<Answer, String>,
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("every message has a known length")
}

pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T, postcard::Error> {
    postcard::from_bytes(frame)
}

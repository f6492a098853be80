//! The layers between a caller's reader and a format: compression, text and JSON.

mod json;
mod text;
mod unpack;

pub(crate) use json::{Json, Str, first_value};
pub(crate) use text::Text;
pub(crate) use unpack::unpack;

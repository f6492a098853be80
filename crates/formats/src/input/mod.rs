//! The layers between a caller's reader and a format: compression, text and JSON.

mod binary;
mod budget;
pub(crate) mod decimal;
mod fields;
mod headroom;
mod json;
mod numbers;
pub mod parts;
pub(crate) mod protobuf;
mod scanner;
mod source;
mod text;
pub(crate) mod text_map;
pub(crate) mod time;
mod tree;
mod unpack;

pub(crate) use binary::Binary;
pub(crate) use budget::Budget;
pub(crate) use fields::Fields;
pub(crate) use json::{Json, Str, first_value};
pub(crate) use numbers::Numbers;
pub(crate) use scanner::Scanner;
pub(crate) use source::parse_while_reading;
pub(crate) use text::Text;
pub(crate) use tree::TreeNode;
pub(crate) use unpack::{Caller, Content, unpack};

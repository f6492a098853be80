//! The layers between a caller's reader and a format: compression, text and JSON.

mod ahead;
mod binary;
mod budget;
pub(crate) mod decimal;
mod elements;
mod fields;
mod headroom;
mod json;
mod numbers;
pub(crate) mod protobuf;
mod scanner;
mod source;
mod text;
pub(crate) mod text_map;
pub(crate) mod time;
mod tree;
mod unpack;

pub(crate) use ahead::{Prescan, Scanned, parse_while_reading};
pub(crate) use binary::Binary;
pub(crate) use budget::Budget;
pub(crate) use elements::{Elements, LongArray};
pub(crate) use fields::Fields;
pub(crate) use json::{Json, Str, first_value};
pub(crate) use numbers::{Number, Numbers};
pub(crate) use scanner::Scanner;
pub(crate) use text::Text;
pub(crate) use tree::TreeNode;
pub(crate) use unpack::{Caller, Content, unpack};

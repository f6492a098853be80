//! The layers between a caller's reader and a format: compression, text and JSON.

mod binary;
mod json;
mod numbers;
mod scanner;
mod text;
mod tree;
mod unpack;

pub(crate) use binary::Binary;
pub(crate) use json::{Json, Str, first_value};
pub(crate) use numbers::Numbers;
pub(crate) use scanner::Scanner;
pub(crate) use text::Text;
pub(crate) use tree::TreeNode;
pub(crate) use unpack::unpack;

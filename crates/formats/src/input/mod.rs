//! The layers between a caller's reader and a format: compression, text and JSON.

mod binary;
mod budget;
mod fields;
mod json;
mod numbers;
mod scanner;
mod text;
mod tree;
mod unpack;

pub(crate) use binary::Binary;
pub(crate) use budget::Budget;
pub(crate) use fields::Fields;
pub(crate) use json::{Json, Str, first_value};
pub(crate) use numbers::Numbers;
pub(crate) use scanner::Scanner;
pub(crate) use text::Text;
pub(crate) use tree::TreeNode;
pub(crate) use unpack::{Caller, Content, unpack};

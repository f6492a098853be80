//! What a runtime says of one of its frames.

use std::sync::Arc;

use flamewatch_profile::FunctionKind;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Function {
    pub name: String,
    /// Empty if unknown.
    pub file: String,
    /// Counted from 1; 0 if unknown.
    pub first_line: u32,
    #[serde(with = "Kind")]
    pub kind: FunctionKind,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedFrame {
    /// A runtime should hand out the same allocation each time, which the assembler then
    /// recognises without reading it.
    #[serde(serialize_with = "write_shared", deserialize_with = "read_shared")]
    pub function: Arc<Function>,
    /// Counted from 1; 0 if unknown.
    pub line: u32,
    /// 0 unless a compiler inlined it into its caller.
    pub inline_depth: u16,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "FunctionKind")]
enum Kind {
    Native,
    Kernel,
    JavaScript,
    Python,
    Java,
    Script,
    Label,
}

fn write_shared<S: Serializer>(function: &Arc<Function>, to: S) -> Result<S::Ok, S::Error> {
    Function::serialize(function, to)
}

fn read_shared<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<Function>, D::Error> {
    Function::deserialize(from).map(Arc::new)
}

//! Writes the arguments of a slice or a marker: a JSON object whose members keep their order.

use flamewatch_profile::{Builder, StringId};
use serde::Serialize;

#[derive(Default)]
pub(crate) struct Arguments(Vec<u8>);

impl Arguments {
    pub fn add(&mut self, key: &str, value: &impl Serialize) {
        self.0.push(if self.0.is_empty() { b'{' } else { b',' });
        serde_json::to_writer(&mut self.0, key).expect("a string can be written to memory");
        self.0.push(b':');
        serde_json::to_writer(&mut self.0, value).expect("arguments have only strings as keys");
    }

    pub fn intern(mut self, builder: &mut Builder) -> StringId {
        if self.0.is_empty() {
            return StringId::EMPTY;
        }
        self.0.push(b'}');
        builder.string(&String::from_utf8_lossy(&self.0))
    }
}

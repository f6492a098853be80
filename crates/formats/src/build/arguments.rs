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

    /// Empty if there are none.
    pub fn into_text(mut self) -> String {
        if !self.0.is_empty() {
            self.0.push(b'}');
        }
        String::from_utf8(self.0).expect("JSON is UTF-8")
    }

    pub fn intern(self, builder: &mut Builder) -> StringId {
        builder.string(&self.into_text())
    }
}

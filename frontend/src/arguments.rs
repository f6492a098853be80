//! A slice's arguments as rows of text.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

const MAX_ROWS: usize = 500;
const MAX_NESTING: usize = 8;

/// `{"a": {"b": 1}, "c": ["x"]}` becomes `a.b` = `1` and `c[0]` = `x`, in the file's order.
/// Text that is no JSON object, such as a cut-off preview, is one row with no key.
pub fn flatten(json: &str) -> Vec<(String, String)> {
    let mut rows = Vec::new();
    add("", json, 0, &mut rows);
    rows.retain(|(key, value)| !key.is_empty() || !matches!(value.as_str(), "" | "{}"));
    rows
}

pub fn one_line(json: &str) -> String {
    let rows = flatten(json).into_iter();
    let shown =
        rows.map(|(key, value)| if key.is_empty() { value } else { format!("{key}: {value}") });
    shown.collect::<Vec<_>>().join(", ")
}

fn add(key: &str, json: &str, depth: usize, rows: &mut Vec<(String, String)>) {
    let dot = if key.is_empty() { "" } else { "." };
    let parts: Vec<(String, &RawValue)> = if let Ok(Members(members)) = serde_json::from_str(json) {
        members.into_iter().map(|(name, value)| (format!("{key}{dot}{name}"), value)).collect()
    } else {
        let items: Vec<&RawValue> = serde_json::from_str(json).unwrap_or_default();
        items
            .into_iter()
            .enumerate()
            .map(|(index, item)| (format!("{key}[{index}]"), item))
            .collect()
    };
    if parts.is_empty() || depth == MAX_NESTING {
        rows.push((key.into(), serde_json::from_str(json).unwrap_or_else(|_| json.to_owned())));
        return;
    }
    for (index, (part, value)) in parts.iter().enumerate() {
        if rows.len() >= MAX_ROWS {
            rows.push((format!("{key}…"), format!("{} more", parts.len() - index)));
            return;
        }
        add(part, value.get(), depth + 1, rows);
    }
}

/// An object's members in their order, which a map would lose.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::one_line;

    #[test]
    fn nested_values_keep_their_order_and_digits() {
        let json = r#"{"z": {"id": 18446744073709551616}, "a": ["x\"y", {}], "b": null}"#;
        assert_eq!(one_line(json), r#"z.id: 18446744073709551616, a[0]: x"y, a[1]: {}, b: null"#);
    }

    #[test]
    fn nothing_and_cut_text_are_harmless() {
        assert_eq!(["", "{}", r#"{"a": 1"#].map(one_line), ["", "", r#"{"a": 1"#]);
    }
}

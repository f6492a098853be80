//! Files that release 6b34a44 saved, each with the report that it gave. Never write them anew.

use std::fs;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;

/// Later reports may have more fields.
fn assert_holds(new: &Value, old: &Value, place: &str) {
    match (new, old) {
        (_, Value::Object(fields)) => {
            fields
                .iter()
                .for_each(|(key, old)| assert_holds(&new[key], old, &format!("{place}.{key}")));
        }
        (Value::Array(new), Value::Array(old)) => {
            assert_eq!(new.len(), old.len(), "{place}");
            new.iter().zip(old).for_each(|(new, old)| assert_holds(new, old, place));
        }
        _ => assert_eq!(new, old, "{place}"),
    }
}

#[test]
fn they_give_the_same_report_also_when_saved_again() {
    let sandbox = Sandbox::new();
    for name in ["recording", "trace", "bare-addresses", "estimated"] {
        let saved = format!("{}/tests/binary/version-1/{name}", env!("CARGO_MANIFEST_DIR"));
        fs::copy(format!("{saved}.flamewatch"), sandbox.path("old")).unwrap();
        let mut report: Value =
            serde_json::from_slice(&fs::read(format!("{saved}.json")).unwrap()).unwrap();
        // That release did not look at an import's stacks for what they lack.
        if name == "bare-addresses" {
            report["warnings"] = json!([{"kind": "unnamed_frames", "count": 3}]);
        }
        assert_holds(&sandbox.report("old"), &report, name);
        sandbox.run(&format!("convert old -o {name}.flamewatch")).succeeded();
        assert_holds(&sandbox.report(&format!("{name}.flamewatch")), &report, name);
    }
}

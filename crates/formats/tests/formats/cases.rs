//! Small files of kinds that profilers are known to misread, with their contents in `expected.json`.

use std::fs;
use std::path::Path;

use flamewatch_formats::import;
use flamewatch_profile::{Lane, Metric, Profile, State, Thread};
use serde_json::Value;

use crate::check::weights_by_stack;

pub fn all() -> Vec<(Value, Vec<u8>)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/cases");
    let read = |name: &str| fs::read(folder.join(name)).unwrap();
    let cases: Vec<Value> = serde_json::from_slice(&read("expected.json")).unwrap();
    cases.into_iter().map(|case| (case.clone(), read(case["file"].as_str().unwrap()))).collect()
}

#[test]
fn each_has_its_expected_contents() {
    for (case, bytes) in all() {
        match (import(&bytes[..]), case["error"].as_str()) {
            (Ok(profile), None) => compare(profile, &case),
            (Err(error), Some(word)) => assert!(error.to_string().contains(word), "{error}"),
            (result, _) => panic!("{case}: {:?}", result.err()),
        }
    }
}

fn compare(mut profile: Profile, case: &Value) {
    if let Some(metric) = case["metric"].as_str() {
        profile.meta.default_metric = profile.metric_named(metric).unwrap();
    }
    let scale = match (case["unit"].as_str(), &*profile[profile.meta.default_metric].unit) {
        (Some("ms"), Metric::NANOSECONDS) => 1e6,
        (Some("us"), Metric::NANOSECONDS) => 1e3,
        _ => 1.0,
    };
    let weights = weights_by_stack(&profile);
    let sum = |keep: &dyn Fn(&[&str]) -> bool| {
        weights.iter().filter(|(names, _)| keep(names)).map(|(_, w)| w).sum::<f64>() / scale
    };
    let count =
        |of: fn(&Thread) -> usize| profile.threads.iter().map(|t| of(t)).sum::<usize>() as f64;
    for (key, want) in case.as_object().unwrap() {
        let found = match key.as_str() {
            "samples" => count(|thread| thread.samples.len()),
            "slices" => count(|thread| thread.slice_count(Lane::User)),
            "async_slices" => count(|thread| thread.slice_count(Lane::Async)),
            "kernel_slices" => count(|thread| thread.slice_count(Lane::Kernel)),
            "cpu_slices" => count(|t| {
                t.states.iter().filter(|s| matches!(s.state, State::Running { .. })).count()
            }),
            "markers" => count(|thread| thread.markers.len()),
            "counters" => profile.counters.len() as f64,
            "duration_ms" => profile.bounds().map_or(0.0, |b| (b.end - b.start) as f64 / 1e6),
            "weight" => sum(&|_| true),
            _ => continue,
        };
        assert_eq!(Some(found), want.as_f64(), "{key} of {case}");
    }
    let list = |key: &str| case[key].as_array().into_iter().flatten();
    for pair in list("top_self") {
        assert_eq!(
            Some(sum(&|names| names.first().copied() == pair[0].as_str())),
            pair[1].as_f64(),
            "{case}"
        );
    }
    for pair in list("totals") {
        assert_eq!(
            Some(sum(&|names| names.iter().any(|&name| pair[0] == name))),
            pair[1].as_f64(),
            "{case}"
        );
    }
    for name in list("threads") {
        assert!(profile.threads.iter().any(|thread| *name == *thread.name), "{case}");
    }
    assert_eq!(case["format"], *profile.meta.format);
    assert_eq!(case["warns"] == true, !profile.warnings.is_empty(), "{case}");
}

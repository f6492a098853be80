use flamewatch_engine::{Selection, report, select};

use crate::drawn::drawn;

/// The self weights, or the error.
fn selected(selection: Selection) -> String {
    let profile = drawn(&["main  main  main\nparse draw  draw", "idle"]);
    match select(&profile, &selection) {
        Ok(selected) => {
            let functions =
                report(&selected, 0).functions.into_iter().filter(|f| f.self_weight.as_f64() > 0.0);
            functions
                .map(|f| format!("{} {}", f.name, f.self_weight.as_f64()))
                .collect::<Vec<_>>()
                .join(", ")
        }
        Err(error) => error.to_string(),
    }
}

fn threads(text: &str) -> Selection {
    Selection { threads: vec![text.into()], ..Selection::default() }
}

#[test]
fn options_narrow_the_profile() {
    assert_eq!(selected(Selection::default()), "draw 2, idle 1, parse 1");
    assert_eq!(selected(threads("worker 1")), "idle 1");
    assert_eq!(selected(threads("101")), "draw 2, parse 1");
    assert_eq!(
        selected(Selection { range_ms: Some((Some(1.0), Some(2.0))), ..Selection::default() }),
        "draw 1"
    );
    assert_eq!(
        selected(Selection { search: Some("MAIN".into()), ..Selection::default() }),
        "draw 2, parse 1"
    );
}

#[test]
fn a_wrong_option_lists_the_right_ones() {
    assert_eq!(
        selected(threads("io")),
        r#"no thread matches "io"; choose from: "Worker 0", "Worker 1""#
    );
    let metric = Selection { metric: Some("cpu".into()), ..Selection::default() };
    assert_eq!(selected(metric), r#"there is no metric "cpu"; choose one of: "samples""#);
}

use flamewatch_protocol::{ProcessInfo, Summary, ThreadInfo};

use super::*;

fn summary(processes: &[(&str, &[(&str, u64)])]) -> Summary {
    let mut ids = 0..;
    let mut thread = |&(label, samples): &(&str, u64)| ThreadInfo {
        id: ids.next().unwrap(),
        label: label.into(),
        samples: samples + 1,
        busy_samples: samples,
        ..ThreadInfo::default()
    };
    let processes = processes.iter().map(|(name, threads)| ProcessInfo {
        name: name.to_string(),
        threads: threads.iter().map(&mut thread).collect(),
        ..ProcessInfo::default()
    });
    Summary { processes: processes.collect(), ..Summary::default() }
}

fn labels(tracks: &[Track]) -> Vec<&str> {
    tracks.iter().map(|track| track.label.as_str()).collect()
}

#[test]
fn alike_threads_and_processes_fold_and_idle_ones_hide() {
    let summary = summary(&[
        ("app", &[("main", 900), ("pool-1", 5), ("pool-2", 5), ("timer", 2)]),
        ("cc", &[("cc", 40)]),
        ("cc", &[("cc", 50)]),
        ("sh", &[("sh", 0)]),
    ]);
    let layout = arrange(&summary, &Preferences::new(), false);
    assert_eq!(labels(&layout.tracks), ["app", "main", "pool ×2", "cc ×2"]);
    assert_eq!(labels(&layout.hidden), ["timer", "sh"]);
    assert_eq!(layout.tracks[3].threads, [4, 5]);
    assert!(arrange(&summary, &Preferences::new(), true).hidden.is_empty());
}

#[test]
fn choices_carry_over_to_another_profile_by_name() {
    let first =
        arrange(&summary(&[("app", &[("a", 5), ("b", 5), ("c", 5)])]), &Preferences::new(), false);
    let preferences = Preferences::from([
        (first.tracks[1].key.clone(), Preference { hidden: Some(true), ..Preference::default() }),
        (first.tracks[3].key.clone(), Preference { pinned: true, ..Preference::default() }),
    ]);
    let other = summary(&[("db", &[("a", 5)]), ("app", &[("b", 5), ("c", 5), ("a", 5)])]);
    assert_eq!(labels(&arrange(&other, &preferences, false).tracks), ["c", "db", "a", "app", "b"]);
}

#[test]
fn only_the_strips_on_screen_are_asked_for() {
    let mut summary = summary(&[("app", &[("main", 0)])]);
    let thread = &mut summary.processes[0].threads[0];
    (thread.samples, thread.events, thread.rows) = (0, 1000, [500, 0, 500]);
    let layout = arrange(&summary, &Preferences::new(), false);
    let top = layout.place_of(0, Some((Lane::User, 499))).unwrap().start;
    let sources: Vec<TrackRef> =
        layout.strips_in(top..top + 20.0).map(|(_, strip)| strip.source).collect();
    assert_eq!(
        sources,
        [source_of(0, Some((Lane::User, 499))), source_of(0, Some((Lane::Async, 0)))]
    );
}

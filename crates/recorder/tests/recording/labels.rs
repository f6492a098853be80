//! Labels, tags, markers and counters, in a program that links the C library.

use flamewatch_profile::{Category, Lane, Profile};
use flamewatch_recorder::Settings;

use crate::collector::with_each_sampler;
use crate::reading::{
    Stacks, category_percent, check_order, is_taken, marker_names, slice_names, warning_count,
    weights,
};
use crate::stage::{Stage, stop, wait_until};
use crate::users::as_ordinary_user;

fn stage() -> Stage {
    let stage = Stage::new();
    stage.write_sdk();
    stage.build("labelled", "libflamewatch.a");
    stage
}

fn samples_tagged(profile: &Profile, key: &str, value: &str) -> i64 {
    let metric = profile.metric_named("samples").unwrap();
    let rows =
        profile.threads.iter().flat_map(|it| (0..it.samples.len()).map(move |row| (it, row)));
    rows.filter(|(thread, row)| {
        let mut tags = profile[thread.samples.tags().get(*row)].iter();
        tags.any(|tag| &profile[tag.key] == key && &profile[tag.value] == value)
    })
    .filter(|(thread, row)| is_taken(profile, thread.samples.stacks().at(*row)))
    .map(|(thread, row)| thread.samples.weights(metric).get(row))
    .sum()
}

#[test]
fn the_innermost_label_gives_the_category() {
    with_each_sampler(|settings| {
        let profile = stage().launch("./labelled shares", settings).finish();
        let cpu = Stacks::of(&profile, "cpu");
        let labelled = (cpu.under("outer") + cpu.under("last")) as f64;
        let samples = Stacks::of(&profile, "samples");
        let (inner, last) = (samples.under("outer;inner … main … burn"), samples.under("last"));
        for (path, percent) in [("outer", 90.0), ("outer;inner", 30.0), ("last", 10.0)] {
            let share = 100.0 * cpu.under(path) as f64 / labelled;
            assert!((share - percent).abs() < 3.0, "{path} has {share}%");
        }
        for (category, count) in
            [(Category::Graphics, samples.under("inner")), (Category::Network, last)]
        {
            assert_eq!(category_percent(&profile, category) as i64, 100 * count / samples.total());
        }
        assert!(
            inner > 0 && (inner..inner + 5).contains(&samples_tagged(&profile, "part", "inner"))
        );
        let names = [["outer", "last"].repeat(3), ["inner"].repeat(3)].concat();
        assert_eq!(slice_names(&profile, Lane::User), names);
        assert_eq!(marker_names(&profile), ["round"; 3]);
        assert_eq!(profile.threads[0].rows(Lane::Async).len(), 3, "they overlap");
        let rounds = profile.counters.iter().find(|counter| counter.name == "rounds").unwrap();
        assert!(rounds.points.iter().map(|point| point.value).eq([0.0, 1.0, 2.0]));
    });
}

#[test]
fn a_forked_child_inherits_and_a_program_that_exits_at_once_loses_nothing() {
    with_each_sampler(|settings| {
        let profile = stage().launch("./labelled forks", settings).finish();
        let samples = Stacks::of(&profile, "samples");
        let [child, parent] = ["inherited;child", "inherited;parent"].map(|it| samples.under(it));
        assert!(child > 0 && parent > 0 && child + parent == samples.under("burn"));
        assert!(samples_tagged(&profile, "from", "parent") >= child + parent);
        assert_eq!(marker_names(&profile), ["at once"]);
    });
}

#[test]
fn attaching_finds_what_is_in_force_each_time() {
    with_each_sampler(|settings| {
        let stage = stage();
        let program = stage.spawn("./labelled early");
        stage.wait_for_file("ready");
        for is_first in [true, false] {
            let recording = program.attach(settings.clone());
            if is_first {
                wait_until("the pause", || !recording.snapshot().paused.is_empty());
                stage.touch("go");
            }
            wait_until("labelled samples and live slices", || {
                let snapshot = recording.snapshot();
                check_order(&snapshot);
                let samples = Stacks::of(&snapshot, "samples");
                samples.under("early;late") > 20
                    && (!is_first || samples.under("early;child") > 0)
                    && slice_names(&snapshot, Lane::User).contains(&"early")
            });
            let profile = stop(&recording);
            let samples = Stacks::of(&profile, "samples");
            assert_eq!(samples.under("hidden"), 0);
            assert!(samples_tagged(&profile, "since", "before") >= samples.under("early;late"));
        }
    });
}

#[test]
fn an_attached_program_loses_nothing_of_its_first_call() {
    with_each_sampler(|settings| {
        let stage = stage();
        let program = stage.spawn("./labelled late");
        stage.wait_for_file("ready");
        let recording = program.attach(settings);
        stage.touch("go");
        wait_until("the end", || recording.ending().is_some());
        assert_eq!(marker_names(&stop(&recording)), ["first call"]);
    });
}

#[test]
fn a_flood_of_pauses_ends_in_the_right_state() {
    as_ordinary_user(|| {
        let stage = stage();
        let session = stage.launch("./labelled flicker", Settings::default());
        let samples = || Stacks::of(&session.recording.snapshot(), "samples").under("after");
        wait_until("samples after the last resume", || samples() > 100);
        stage.touch("go");
        assert!(warning_count(&session.finish(), "dropped_annotations") > 0);
    });
}

#[test]
fn a_flood_is_counted_and_leaves_the_state_right() {
    as_ordinary_user(|| {
        let stage = stage();
        let session = stage.launch("./labelled flood", Settings::default());
        wait_until("samples with no label", || {
            let profile = session.recording.snapshot();
            let last =
                profile.threads.first().and_then(|it| weights(&profile, it, "samples").last());
            let names = |stack| profile.frames_of(stack).map(|it| profile.frame_name(it)).collect();
            let names: Vec<&str> = last.map(|(stack, _)| names(stack)).unwrap_or_default();
            !profile.paused.is_empty() && names.contains(&"burn") && !names.contains(&"flood")
        });
        stage.touch("go");
        let profile = session.finish();
        let kept = marker_names(&profile).into_iter().filter(|&name| name == "flood").count();
        let dropped = warning_count(&profile, "dropped_annotations");
        // The pop may have been dropped too.
        assert!(dropped > 0 && (1_000_000..=1_000_001).contains(&(kept as u64 + dropped)));
        assert_eq!(profile.paused.len(), 1);
    });
}

#[test]
fn each_limit_that_is_passed_is_named_and_what_is_within_it_is_kept() {
    as_ordinary_user(|| {
        let profile = stage().record("./labelled limits");
        let kinds = [
            "dropped_annotations",
            "too_many_labels",
            "too_many_tags",
            "too_many_counters",
            "too_many_async_slices",
            "too_much_code",
            "too_many_annotators",
        ];
        assert_eq!(kinds.map(|kind| warning_count(&profile, kind)), [0, 1, 2, 3, 4, 5, 6]);
        assert_eq!(marker_names(&profile), ["x".repeat(255)]);
        let rows = [Lane::User, Lane::Async].map(|lane| profile.threads[0].rows(lane).len());
        assert_eq!(rows, [64, 1024]);
        let own: Vec<_> = profile.counters.iter().filter(|it| it.unit.is_empty()).collect();
        assert_eq!((own.len(), own[0].points.len()), (256, 512));
        let samples = Stacks::of(&profile, "samples");
        assert!(samples.under("deep … burn") > 0 && samples.under("deep;deep … burn") == 0);
        assert!(samples_tagged(&profile, "15", "set") >= samples.under("burn"));
        assert_eq!(samples_tagged(&profile, "16", "set"), 0);
    });
}

#[test]
fn rubbish_is_counted_and_the_recording_ends_as_usual() {
    as_ordinary_user(|| {
        let stage = stage();
        let session = stage.launch("./labelled rubbish", Settings::default());
        let count = || warning_count(&session.recording.snapshot(), "bad_annotations");
        wait_until("the count", || count() == 2);
        stage.touch("go");
        assert!(warning_count(&session.finish(), "bad_annotations") > 2);
    });
}

#[test]
fn what_is_in_force_survives_the_ring_and_its_compaction() {
    as_ordinary_user(|| {
        let stage = stage();
        let settings = Settings { entries: Some(100), ..Settings::default() };
        let session = stage.launch("./labelled names", settings);
        wait_until("a compaction", || {
            let profile = session.recording.snapshot();
            let last = marker_names(&profile).last().map_or(0, |name| name.parse().unwrap());
            last > 10_000 && profile.strings.bytes() < 250 * last / 2
        });
        let profile = stop(&session.recording);
        let samples = Stacks::of(&profile, "samples");
        assert_eq!(samples.under("always"), samples.total());
        assert_eq!(samples_tagged(&profile, "kept", "yes"), samples.total());
        let slices = slice_names(&profile, Lane::User);
        assert!(slices[0] == "always" && slices[1..].iter().all(|&name| name == "round"));
        assert!((2..2000).contains(&slices.len()), "{}", slices.len());
        let own: Vec<_> = profile.counters.iter().filter(|it| it.unit.is_empty()).collect();
        assert!(own.len() == 1 && own[0].points.iter().is_sorted_by(|a, b| a.value < b.value));
        let always = profile.threads[0].rows(Lane::User)[0][0];
        assert!(always.unfinished && always.start > profile.meta.origin);
    });
}

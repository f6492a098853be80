//! Waits are joined to their causes, and their paths and peers are private.

use std::ops::Range;

use flamewatch_engine::saving::{Redactor, purged, without_arguments};
use flamewatch_profile::*;
use flamewatch_protocol::{Filter, Findings, Query, WaitDetails, WaitRef, Waits};

use crate::ask;
use crate::drawn::{MS, frame};

struct Recording(Builder);

impl Recording {
    fn of(threads: &[&str]) -> Self {
        let mut builder = Builder::new("test", true);
        builder.sample_count_metric();
        let process = builder.add_process(Some(1), "app");
        for (tid, name) in (1..).zip(threads) {
            builder.add_thread(process, Some(tid), name);
        }
        Self(builder)
    }

    fn row(
        &mut self,
        thread: u32,
        (metrics, time): (&[&str], &Range<Time>),
        stack: &str,
        on: &str,
    ) {
        let builder = &mut self.0;
        let weight =
            |name: &&str| (builder.metric(name, Metric::NANOSECONDS), (time.end - time.start) * MS);
        let weights: Vec<_> = metrics.iter().map(weight).collect();
        let locks = builder.category(Category::Locks.label(), "red", "");
        let place = |name| {
            let plain = frame(builder, name);
            let category = ["get", "take"].contains(&name).then_some(locks);
            builder.frame(Frame { category, ..builder.profile()[plain] })
        };
        let frames: Vec<FrameId> = stack.split(' ').map(place).collect();
        let tag = Tag { key: builder.string(Tag::WAITS_ON), value: builder.string(on) };
        let (stack, tags) = (builder.stack_of(frames), builder.tags(vec![tag]));
        builder.thread(ThreadId(thread)).samples.push(time.end * MS, stack, &weights, tags);
    }

    fn wait(&mut self, thread: u32, time: Range<Time>, stack: &str, on: &str) {
        let slice =
            StateSlice { start: time.start * MS, end: time.end * MS, state: State::Blocked };
        self.0.thread(ThreadId(thread)).states.push(slice);
        self.row(thread, (&["blocked", "wall"], &time), stack, on);
    }

    fn cause(&mut self, thread: u32, time: Range<Time>, stack: &str, on: &str) {
        self.row(thread, (&[Metric::CAUSED], &time), stack, on);
    }
}

fn first_finding(profile: &Profile) -> String {
    ask::<Findings>(profile, Query::Findings { filter: Filter::default() }).findings.remove(0).text
}

/// The worker's first wait is in two slices, and its second has another cause.
fn contended() -> Profile {
    let mut recording = Recording::of(&["worker", "reloader", "janitor"]);
    for time in [0..100, 100..150] {
        recording.wait(0, time.clone(), "main get", "config");
        recording.cause(1, time, "main reload", "config");
    }
    recording.wait(0, 200..220, "main get", "config");
    recording.cause(2, 200..220, "main sweep", "config");
    recording.wait(0, 300..310, "main fetch", "10.0.0.5:5432");
    recording.0.finish()
}

#[test]
fn each_wait_has_its_own_holder_or_none() {
    let profile = contended();
    let details = |ms: Time| {
        let wait = WaitRef { thread: 0, time: ms * MS };
        let WaitDetails { time, wait, .. } =
            ask(&profile, Query::Wait { filter: Filter::default(), wait });
        let (time, wait) = (time.unwrap(), wait.unwrap());
        let holder = wait.holders.map(|it| format!("{} in {}", it.name, it.function));
        (time.start / MS..time.end / MS, wait.target, holder.unwrap_or_default())
    };
    assert_eq!(details(120), (0..150, "config".into(), "reloader in reload".into()));
    assert_eq!(details(210), (200..220, "config".into(), "janitor in sweep".into()));
    assert_eq!(details(305), (300..310, "10.0.0.5:5432".into(), String::new()));
}

#[test]
fn the_busiest_lock_comes_first_with_its_holder_even_if_that_is_not_selected() {
    let (profile, filter) = (contended(), Filter { threads: vec![0], ..Filter::default() });
    let Waits { total, target_count, targets } = ask(&profile, Query::Waits { filter, most: 1 });
    let holders = targets[0].holders.as_ref().unwrap();
    assert_eq!((total, target_count, targets.len()), (180 * MS, 2, 1));
    assert_eq!((holders.weight, holders.function_weight), (170 * MS, 150 * MS));
    assert!(first_finding(&profile).ends_with("in get: config, held up by reloader in reload"));
}

#[test]
fn a_deadlock_is_found_only_if_it_lasts() {
    for (end, is_deadlock) in [(1000, true), (400, false)] {
        let mut recording = Recording::of(&["north", "south"]);
        for (thread, lock) in [(0, "disk"), (1, "config")] {
            recording.wait(thread, 0..end, "main take", lock);
            recording.cause(1 - thread, 0..end, "main take", lock);
            recording.wait(thread, end..1000, "main rest", "a timer");
            let frame = frame(&mut recording.0, Marker::DEADLOCK);
            let marker = Marker { time: 200 * MS, frame, args: StringId::EMPTY };
            recording.0.thread(ThreadId(thread)).markers.push(marker);
        }
        let expected = "Deadlock: north waits in take for disk, which south holds; \
                        south waits in take for config, which north holds";
        assert_eq!(first_finding(&recording.0.finish()) == expected, is_deadlock);
    }
}

#[test]
fn paths_and_peers_are_private_and_locks_are_not() {
    let private = ["/srv/secret.db", "10.0.0.5:5432", "clients of [::1]:80", "@secret"];
    let mut recording = Recording::of(&["app"]);
    for (ms, target) in (0..).zip(private.iter().chain(&["app::CONFIG"])) {
        recording.wait(0, ms..ms + 1, "main", target);
    }
    let whole = recording.0.finish();
    for shared in
        [without_arguments(&whole), purged(&whole, &whole, Some(&mut Redactor::new(None))).0]
    {
        let waits: Waits = ask(&shared, Query::Waits { filter: Filter::default(), most: 9 });
        let kept = waits.targets.iter().map(|it| &*it.target).filter(|it| !it.starts_with('['));
        assert_eq!((waits.target_count, kept.collect()), (5, vec!["app::CONFIG"]));
        let mut strings = (0..shared.strings.count()).map(|id| &shared[StringId::new(id)]);
        assert!(strings.all(|text| !private.contains(&text)));
    }
}

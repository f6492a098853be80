use std::ops::Range;

use flamewatch_protocol::{CounterInfo, ProcessInfo, Summary, ThreadInfo};

use super::*;

const MILLISECOND: i64 = 1_000_000;

/// A process is its name, and each thread's name and busy samples. All live for ten seconds.
fn summary(processes: &[(&str, &[(&str, u64)])]) -> Summary {
    let mut summary = Summary { interval: Some(MILLISECOND), ..Summary::default() };
    processes
        .iter()
        .for_each(|(title, threads)| _ = add(&mut summary, None, title, 0..10_000, threads));
    summary
}

/// `life` is in milliseconds. Gives the process's id.
fn add(
    summary: &mut Summary,
    parent: Option<u32>,
    title: &str,
    life: Range<i64>,
    threads: &[(&str, u64)],
) -> Option<u32> {
    let first = summary.processes.iter().map(|process| process.threads.len() as u32).sum();
    let thread = |(id, &(label, samples)): (u32, &(&str, u64))| ThreadInfo {
        id,
        label: label.into(),
        samples: samples + 1,
        busy_samples: samples,
        states: 3,
        bounds: life.start * MILLISECOND..life.end * MILLISECOND,
        ..ThreadInfo::default()
    };
    let id = summary.processes.len() as u32;
    summary.processes.push(ProcessInfo {
        id,
        pid: Some(100 + i64::from(id)),
        name: title.split([' ', ':']).next().unwrap().into(),
        title: title.into(),
        parent,
        threads: (first..).zip(threads).map(thread).collect(),
        ..ProcessInfo::default()
    });
    Some(id)
}

fn layout(summary: &Summary, preferences: &Preferences) -> Layout {
    let threads = summary.processes.iter().flat_map(|process| &process.threads);
    arrange(summary, &Vec::from_iter(threads.map(|it| it.busy_samples as f64)), preferences, false)
}

/// Each name, indented as in the page.
fn names(tracks: &[Track]) -> Vec<String> {
    tracks.iter().map(|track| " ".repeat(track.indent.into()) + &track.name()).collect()
}

fn shown(summary: &Summary) -> Vec<String> {
    let layout = layout(summary, &Preferences::new());
    assert!(layout.hidden.is_empty());
    names(&layout.tracks)
}

fn choosing(track: &Track, choose: impl Fn(&mut Preference)) -> Preferences {
    let mut preference = Preference::default();
    choose(&mut preference);
    Preferences::from([(track.key.clone(), preference)])
}

#[test]
fn alike_threads_are_summed_and_sleeping_ones_share_a_line() {
    let threads =
        [("main", 900), ("timer", 2), ("pool-1", 5), ("pool-2", 5), ("io 1", 0), ("io 2", 0)];
    let summary = summary(&[("app", &threads)]);
    assert_eq!(shown(&summary), ["app", " main", " pool ×2", " 3 sleeping threads"]);
    let line = &layout(&summary, &Preferences::new()).tracks[3];
    assert_eq!((line.caption.as_str(), &line.threads[..]), ("timer, io ×2", &[1, 4, 5][..]));
    let expanded = layout(&summary, &choosing(line, |it| it.collapsed = Some(false)));
    assert_eq!(names(&expanded.tracks[4..]), ["  timer", "  io ×2"]);
}

#[test]
fn a_thread_that_works_briefly_or_keeps_waking_has_its_own_track() {
    let threads = [("main", 9000), ("job", 20), ("reloader", 0), ("a", 0), ("b", 0)];
    let mut summary = summary(&[("app", &threads)]);
    summary.processes[0].threads[1].bounds = 0..25 * MILLISECOND;
    summary.processes[0].threads[2].states = 40;
    assert_eq!(shown(&summary), ["app", " main", " job", " reloader", " 2 sleeping threads"]);
}

#[test]
fn shares_and_the_sleepers_follow_the_metric() {
    let summary = summary(&[("app", &[("main", 900), ("a", 0), ("b", 0)])]);
    let waiting = arrange(&summary, &[0.0, 30.0, 10.0], &Preferences::new(), false);
    let shares: Vec<_> = waiting.tracks[1..].iter().map(|it| (&*it.label, &*it.note)).collect();
    assert_eq!(shares, [("main", "0%"), ("a", "75%"), ("b", "25%")]);
}

#[test]
fn a_process_with_one_thread_is_one_track_and_a_counter_gives_its_value() {
    let mut summary = summary(&[("python3", &[("python3", 900)])]);
    let (name, unit) = ("Memory".into(), "bytes".into());
    summary.processes[0].counters.push(CounterInfo { id: 0, name, unit, last_value: 2048.0 });
    assert_eq!(shown(&summary), ["python3", " Memory"]);
    assert_eq!(layout(&summary, &Preferences::new()).tracks[1].note, "2.00 KiB");

    let (name, unit) = ("Heap".into(), "bytes".into());
    summary.processes[0].counters.push(CounterInfo { id: 1, name, unit, last_value: 1024.0 });
    assert_eq!(shown(&summary), ["python3", " Memory"]);
    assert_eq!(layout(&summary, &Preferences::new()).tracks[1].strips().count(), 2);
}

#[test]
fn a_build_is_a_tree_in_which_the_straggler_stands_alone() {
    let mut build = summary(&[("make -j2", &[("make", 3)])]);
    let quick = (0..40).map(|number| (format!("{number}.c"), 50 * number..50 * number + 50));
    for (file, life) in quick.chain([("slow.c".into(), 0..9000)]) {
        let samples = (life.end - life.start) as u64;
        let driver = add(&mut build, Some(0), &format!("cc {file}"), life.clone(), &[("cc", 0)]);
        add(&mut build, driver, &format!("cc1 {file}"), life, &[("cc1", samples)]);
    }
    assert_eq!(shown(&build), ["make -j2", " cc slow.c", "  cc1 slow.c", " cc ×40", "  cc1 ×40"]);
    let compilers = &layout(&build, &Preferences::new()).tracks[4];
    assert_eq!(compilers.graphs.iter().map(|lane| lane.bars.len()).collect::<Vec<_>>(), [40]);

    let expanded = layout(&build, &choosing(compilers, |it| it.collapsed = Some(false)));
    assert_eq!((expanded.tracks.len(), expanded.hidden.len()), (45, 0));
    assert_eq!(expanded.tracks[44].label, "cc1 39.c");
}

#[test]
fn only_the_two_slowest_jobs_of_a_build_stand_alone() {
    let mut build = summary(&[("make", &[("make", 3)])]);
    for (job, samples) in (0..).zip([10; 13].into_iter().chain([300, 500, 400])) {
        let life = 100 * job..100 * job + 100;
        let driver = add(&mut build, Some(0), &format!("cc {job}"), life.clone(), &[("cc", 0)]);
        add(&mut build, driver, &format!("cc1 {job}"), life, &[("cc1", samples)]);
    }
    assert_eq!(shown(&build)[1..6], [" cc 14", "  cc1 14", " cc 15", "  cc1 15", " cc ×14"]);
}

#[test]
fn the_main_thread_is_not_summed_with_those_that_inherit_its_name() {
    let mut summary = summary(&[("node", &[("node", 900), ("node", 400), ("node", 300)])]);
    summary.processes[0].threads[0].tid = Some(100);
    assert_eq!(shown(&summary), ["node", " node 100", " node ×2"]);
}

#[test]
fn the_workers_of_a_server_are_told_apart() {
    let mut server = summary(&[("postgres -D data", &[("postgres", 2)])]);
    let helpers = ["checkpointer", "walwriter", "launcher", "archiver"].map(|job| (job, 0));
    for (job, samples) in helpers.into_iter().chain([("ann", 800), ("ann", 700), ("bob", 900)]) {
        add(&mut server, Some(0), &format!("postgres: {job}"), 0..10_000, &[("postgres", samples)]);
    }
    let workers = [" postgres: ann 105", " postgres: ann 106", " postgres: bob"];
    assert_eq!(shown(&server)[1..], [&workers[..], &[" 4 sleeping processes"]].concat());
}

#[test]
fn the_short_steps_of_a_script_share_a_track() {
    let mut script = summary(&[("sh run.sh", &[("sh", 2)])]);
    script.bounds = Some(0..10_000 * MILLISECOND);
    for (step, name) in (0..).zip(["ls", "sed", "ls", "rm", "git", "cp"]) {
        add(&mut script, Some(0), name, 10 * step..10 * step + 5, &[(name, 2)]);
    }
    add(&mut script, Some(0), "gzip -9", 100..10_000, &[("gzip", 9000)]);
    assert_eq!(shown(&script), ["sh run.sh", " gzip -9", " 6 short processes"]);
}

#[test]
fn a_long_chain_of_processes_needs_no_deep_stack() {
    let mut chain = summary(&[("sh", &[("sh", 1)])]);
    let link = |id: u32| {
        let threads = vec![ThreadInfo { id, ..chain.processes[0].threads[0].clone() }];
        ProcessInfo { id, parent: Some(id - 1), threads, ..chain.processes[0].clone() }
    };
    let links: Vec<_> = (1..50_000).map(link).collect();
    chain.processes.extend(links);
    assert_eq!(shown(&chain).len(), 50_000);
}

#[test]
fn hiding_one_of_several_namesakes_hides_only_that_one() {
    let threads: &[(&str, u64)] = &[("pool", 50), ("pool", 50)];
    let summary = summary(&[("Renderer", threads), ("Renderer", threads)]);
    let first = layout(&summary, &Preferences::new());
    assert_eq!(names(&first.tracks), ["Renderer 100", " pool ×2", "Renderer 101", " pool ×2"]);
    let preferences = choosing(&first.tracks[2], |it| it.hidden = Some(true));
    let after = layout(&summary, &preferences);
    assert_eq!(names(&after.tracks), ["Renderer 100", " pool ×2"]);
    assert_eq!(hidden_threads(&summary, &after, &preferences), [2, 3]);
}

#[test]
fn choices_carry_over_to_another_profile_by_name() {
    let first = layout(&summary(&[("app", &[("a", 5), ("b", 5), ("c", 5)])]), &Preferences::new());
    let mut preferences = choosing(&first.tracks[1], |it| it.hidden = Some(true));
    preferences.extend(choosing(&first.tracks[3], |it| it.pinned = true));
    let other = summary(&[("db", &[("a", 5)]), ("app", &[("b", 5), ("c", 5), ("a", 5)])]);
    assert_eq!(names(&layout(&other, &preferences).tracks), ["c", "a", "app", " b"]);
}

#[test]
fn only_the_strips_on_screen_are_asked_for() {
    let mut summary = summary(&[("app", &[("main", 0)])]);
    let thread = &mut summary.processes[0].threads[0];
    (thread.samples, thread.events, thread.rows) = (0, 1000, [500, 0, 500]);
    let layout = layout(&summary, &Preferences::new());
    let top = layout.place_of(0, Some((Lane::User, 499))).unwrap().start;
    let sources: Vec<TrackRef> =
        layout.strips_in(top..top + 20.0).map(|(_, strip)| strip.source).collect();
    assert_eq!(
        sources,
        [source_of(0, Some((Lane::User, 499))), source_of(0, Some((Lane::Async, 0)))]
    );
}

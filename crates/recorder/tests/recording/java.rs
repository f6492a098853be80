//! A JVM with no flags shows its methods, among its native frames.

use std::collections::BTreeSet;
use std::sync::Arc;

use flamewatch_profile::{Category, FunctionKind, Profile};
use flamewatch_recorder::{Sampler, Settings};

use crate::reading::{
    Stacks, category_percent, sample_count, thread_names, warning_count, weights,
};
use crate::stage::{Stage, stop, tool, wait_until};
use crate::users::as_ordinary_user;

const SOURCE: &str = include_str!("programs/Mixed.java");
const ROOT: &str = "JavaMain … JavaCalls::call_helper;Mixed.main";
const SAMPLERS: [Sampler; 2] = [Sampler::Perf, Sampler::Ptrace];
const TINY_CALLS: &str = "main > calls, calls > Circle.area, calls > Square.area, calls > Star.area, \
    Circle.area > circle, Square.area > square, Star.area > star, star > copy";

struct Jdk {
    stage: Stage,
    java: String,
}

/// The system's JDK, and the newest that flamewatch knows.
fn with_each_jdk(test: impl Fn(&Jdk)) {
    as_ordinary_user(|| {
        ["JAVA", "NEW_JAVA"].into_iter().filter_map(Jdk::new).for_each(|it| test(&it))
    });
}

impl Jdk {
    fn new(variable: &str) -> Option<Self> {
        const JAVAC: &str = "jdk.compiler/com.sun.tools.javac.Main";
        let name = if variable == "JAVA" { "java" } else { "java25" };
        let (java, stage) = (tool(variable, name, &["-m", JAVAC, "--version"])?, Stage::new());
        stage.run(&format!("{java} -m {JAVAC} Mixed.java"));
        Some(Self { stage, java })
    }

    /// Until `path` has this many samples, and then to the JVM's exit.
    fn record(
        &self,
        arguments: &str,
        sampler: Sampler,
        (path, samples): (&str, i64),
    ) -> Arc<Profile> {
        self.stage.run("rm -f stop");
        let settings = Settings { sampler: Some(sampler), ..Settings::default() };
        let session = self.stage.launch(&format!("{} {arguments}", self.java), settings);
        // Deep stacks are slow to spell out, so that waits until enough samples can have come.
        let (mut counted, mut missing) = (0, samples);
        wait_until(path, || {
            let profile = session.recording.snapshot();
            let count = sample_count(&profile) as i64;
            if count >= counted + missing {
                (counted, missing) = (count, samples - Stacks::of(&profile, "samples").under(path));
            }
            missing <= 0
        });
        self.stage.touch("stop");
        let profile = session.finish();
        // A map that the user asked for is still there.
        let map = std::fs::remove_file(format!("/tmp/perf-{}.map", session.child.pid()));
        assert_eq!(map.is_ok(), arguments.contains("PerfMap"));
        profile
    }
}

/// The callers that `Mixed`'s own methods have in any sample, as `Square.area > square`.
fn calls(profile: &Profile) -> BTreeSet<String> {
    let stacks = profile.threads.iter().flat_map(|thread| weights(profile, thread, "samples"));
    let mut calls = BTreeSet::new();
    for stack in stacks.map(|(stack, _)| stack).collect::<BTreeSet<_>>() {
        let names: Vec<_> = profile.frames_of(stack).map(|it| profile.frame_name(it)).collect();
        for pair in
            names.windows(2).filter(|it| it[0].starts_with("Mixed") && it[1] != "[truncated]")
        {
            let short = |name: &str| {
                name.trim_start_matches("Mixed").trim_start_matches(['.', '$']).to_owned()
            };
            calls.insert(format!("{} > {}", short(pair[1]), short(pair[0])));
        }
    }
    calls.retain(|call| !call.starts_with("JavaCalls::call_helper >") && !call.ends_with("init>"));
    calls
}

#[track_caller]
fn assert_only_calls(profile: &Profile, possible: &str) {
    let mut calls = calls(profile);
    calls.retain(|call| !possible.split(", ").any(|possible| possible == call));
    assert_eq!(calls, BTreeSet::new(), "these calls are not in the program");
}

#[track_caller]
fn assert_whole(profile: &Profile, leaf: &str, percent: i64) {
    let stacks = Stacks::of(profile, "samples");
    let (whole, all) = (stacks.under(&format!("{ROOT} … {leaf}")), stacks.under(leaf));
    assert!(100 * whole >= percent * all, "{whole} of {all} stacks of {leaf} are whole");
}

#[test]
fn tiny_calls_give_true_stacks_in_every_tier() {
    with_each_jdk(|jdk| {
        for flags in ["", "-Xint ", "-XX:TieredStopAtLevel=3 ", "-XX:-Inline "] {
            let profile =
                jdk.record(&format!("{flags}Mixed calls"), Sampler::Perf, ("Mixed.calls", 400));
            assert_only_calls(&profile, TINY_CALLS);
            assert_whole(&profile, "Mixed.calls", 99);
            Stacks::of(&profile, "samples").assert_share("[truncated]", 0.0..=5.0);
            assert!(calls(&profile).contains("Star.area > star"));
        }
    });
}

#[test]
fn java_and_c_call_each_other_in_one_stack_with_lines() {
    with_each_jdk(|jdk| {
        jdk.stage.run("cc -O2 -shared -fPIC mixed.c -o libmixed.so");
        for sampler in SAMPLERS {
            let profile = jdk.record("Mixed jni", sampler, ("Mixed.jni", 600));
            let stacks = Stacks::of(&profile, "samples");
            let native = format!(
                "{ROOT};Mixed.jni;Mixed$$Lambda.applyAsLong;Mixed.lambda$jni$0;Mixed.throughC;Java_Mixed_throughC"
            );
            let in_c = stacks.under(&format!("{native};in_c"));
            let in_java =
                stacks.under(&format!("{native} … JavaCalls::call_helper;Mixed.fromC;Mixed.spin"));
            assert!(in_c >= 100 && in_java >= 100, "{in_c} and {in_java}");
            assert_whole(&profile, "Mixed.spin", 98);
            assert!(category_percent(&profile, Category::Java) >= 40);

            let hot = 1 + SOURCE.lines().position(|line| line.ends_with("The hot line.")).unwrap();
            let mut frames = profile.frames.iter().filter(|it| it.line as usize == hot);
            let function = frames.find(|it| &profile[profile[it.function].name] == "Mixed.spin");
            let function = profile[function.unwrap().function];
            assert_eq!(
                (&profile[function.file], function.kind),
                ("Mixed.java", FunctionKind::Java)
            );
        }
    });
}

#[test]
fn a_stack_that_outgrows_its_sample_is_whole() {
    with_each_jdk(|jdk| {
        for sampler in SAMPLERS {
            let profile = jdk.record("Mixed deep", sampler, ("Mixed.spin", 500));
            assert_only_calls(&profile, "main > deep, deep > deep, deep > rounds, rounds > spin");
            let stacks = Stacks::of(&profile, "samples");
            let exact = format!("Mixed.main;{}Mixed.rounds;Mixed.spin", "Mixed.deep;".repeat(3001));
            assert_eq!(stacks.under(&exact), stacks.under("Mixed.main … Mixed.spin"));
            assert_whole(&profile, "Mixed.spin", 60);
        }
    });
}

#[test]
fn attaching_shows_where_threads_wait() {
    with_each_jdk(|jdk| {
        let running = jdk.stage.spawn(&format!("{} Mixed waits", jdk.java));
        jdk.stage.wait_for_file("ready");
        for sampler in SAMPLERS {
            let recording =
                running.attach(Settings { sampler: Some(sampler), ..Settings::default() });
            for path in [
                &format!("{ROOT};Mixed.waits;Mixed.sleeps;java.lang.Thread.sleep"),
                "thread_entry … java.lang.Thread.run … Mixed.enters … InterpreterRuntime::monitorenter",
                "thread_entry … java.lang.Thread.run … Mixed.reads;sun.nio.ch.SourceChannelImpl.read",
            ] {
                wait_until(path, || Stacks::of(&recording.flush(), "blocked").under(path) > 0);
            }
            let profile = stop(&recording);
            let names = thread_names(&profile);
            assert!(names.contains(&"a thread with a long name"), "{sampler:?}: {names:?}");
        }
    });
}

#[test]
fn every_collector_is_garbage_collection_and_leaves_threads_their_names() {
    as_ordinary_user(|| {
        let Some(jdk) = Jdk::new("NEW_JAVA") else { return };
        for collector in ["Serial", "Parallel", "G1", "Z", "Shenandoah"] {
            let arguments = format!("-XX:+Use{collector}GC -Xmx256m Mixed collects");
            let profile = jdk.record(&arguments, Sampler::Perf, ("Thread::call_run", 600));
            let [gc, library] =
                [Category::GCCC, Category::Library].map(|it| category_percent(&profile, it));
            assert!(gc >= 40 && library <= 20, "{collector}: {gc}% and {library}%");
            assert!(thread_names(&profile).contains(&"a thread that makes garbage"), "{collector}");
        }
    });
}

const UNLOADING_CALLS: &str = "main > unloads, unloads > 1.load, unloads > Left.run, \
    unloads > Rite.run, Left.run > left, Rite.run > rite, left > spin, rite > spin, \
    Left.run > isOver, Rite.run > isOver";

#[test]
fn classes_that_swap_faster_than_they_are_read_never_get_each_others_names() {
    with_each_jdk(|jdk| {
        let arguments = "-Xmx16m -XX:+UseSerialGC Mixed swaps";
        let profile = jdk.record(arguments, Sampler::Perf, ("Mixed.spin", 1000));
        assert_only_calls(&profile, UNLOADING_CALLS);
    });
}

#[test]
fn a_class_that_takes_the_memory_of_another_has_its_own_name() {
    with_each_jdk(|jdk| {
        let session = jdk.stage.launch(&format!("{} Mixed unloads", jdk.java), Settings::default());
        let samples = |path| Stacks::of(&session.recording.snapshot(), "samples").under(path);
        for (turn, path) in ["Mixed.left", "Mixed.rite"].repeat(6).into_iter().enumerate() {
            let before = samples(path);
            wait_until(path, || samples(path) > before + 20);
            if turn == 11 {
                jdk.stage.touch("stop");
            }
            jdk.stage.touch("next");
            wait_until("the turn's end", || !jdk.stage.path("next").exists());
        }
        let profile = session.finish();
        assert_only_calls(&profile, UNLOADING_CALLS);
        assert_whole(&profile, "Mixed.spin", 50);
    });
}

#[test]
fn a_virtual_thread_runs_under_its_carrier() {
    as_ordinary_user(|| {
        let Some(jdk) = Jdk::new("NEW_JAVA") else { return };
        let path = "thread_entry … java.util.concurrent.ForkJoinWorkerThread.run … \
                    java.lang.VirtualThread.run … Mixed.rounds;Mixed.spin";
        let stacks =
            Stacks::of(&jdk.record("Mixed virtual", Sampler::Perf, (path, 300)), "samples");
        assert!(100 * stacks.under(path) >= 98 * stacks.under("Mixed.spin"));
    });
}

#[test]
fn a_perf_map_adds_no_frames() {
    let Some(jdk) = Jdk::new("JAVA") else { return };
    let flags = "-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    let profile = jdk.record(&format!("{flags} Mixed calls"), Sampler::Perf, ("Mixed.calls", 300));
    assert_only_calls(&profile, TINY_CALLS);
    assert_whole(&profile, "Mixed.calls", 99);
}

#[test]
fn an_unknown_jvm_says_so_and_gives_native_stacks() {
    let stage = Stage::new();
    stage.run("cc -O2 -shared -fPIC -Dmain=run split.c -o libjvm.so");
    stage.run(
        "echo 'int run(int, char **); int main(int c, char **v) { return run(c, v); }' > java.c",
    );
    stage.run("cc java.c -L. -ljvm -Wl,-rpath,. -o java");
    let profile = stage.record("./java 100");
    Stacks::of(&profile, "samples").assert_mostly("start_thread;worker_main", 80.0);
    assert!(warning_count(&profile, "unknown_jvm") > 0);
}

//! Every version of Python shows its own frames, with no flags.

use std::path::Path;

use flamewatch_profile::{FunctionKind, Profile};
use flamewatch_recorder::{Sampler, Settings};
use flamewatch_runtimes::{Image, python};
use flamewatch_symbols::Binary;

use crate::reading::{Stacks, thread_names, warning_count, weights};
use crate::stage::{Stage, stop, tool, wait_until};
use crate::users::{as_ordinary_user, cannot_run};

const DEBIAN: &str = "/usr/bin/python3";

macro_rules! versions {
    ($($test:ident: $version:expr),*) => {$(
        #[test]
        fn $test() {
            as_ordinary_user(|| installed($version).into_iter().for_each(|it| check(&it)));
        }
    )*};
}

versions!(
    v3_8: "3.8", v3_9: "3.9", v3_10: "3.10", v3_11: "3.11", v3_12: "3.12", v3_13: "3.13",
    v3_14: "3.14", v3_15: "3.15", free_threaded_3_13: "3.13t", free_threaded_3_14: "3.14t",
    debians_which_is_stripped: DEBIAN
);

/// `FLAMEWATCH_TEST_PYTHONS` is a folder that holds an installation for each version.
fn installed(version: &str) -> Option<String> {
    let folder = std::env::var("FLAMEWATCH_TEST_PYTHONS").unwrap_or_default();
    let program =
        if version == DEBIAN { DEBIAN.into() } else { format!("{folder}/{version}/bin/python3") };
    if !Path::new(&program).exists() {
        cannot_run(&format!("Python {version} is missing. scripts/test installs it."));
        return None;
    }
    Some(program)
}

fn with(sampler: Sampler) -> Settings {
    Settings { sampler: Some(sampler), ..Settings::default() }
}

fn check(program: &str) {
    let stage = Stage::new();
    let layout = layout_of(Path::new(program)).unwrap();
    check_layout(&stage, program, &layout);
    for sampler in [Sampler::Perf, Sampler::Ptrace] {
        let profile = stage.launch(&format!("{program} shop.py"), with(sampler)).finish();
        check_stacks(&profile);
        check_lines(&stage, &profile);
        check_threads(&profile, &layout);
    }
    check_short_calls(&stage.record(&format!("{program} calls.py 1")));
}

fn layout_of(program: &Path) -> Option<python::Layout> {
    let binary = Binary::from_file(std::fs::File::open(program).unwrap(), Path::new("/"), program)?;
    python::layout_of(&Image { binary: &binary, name: "python", base: 0, is_program: true })
}

fn check_layout(stage: &Stage, program: &str, layout: &python::Layout) {
    let folder = format!("$({program} -c 'import sysconfig as s; print(s.get_path(\"include\"))')");
    stage.run(&format!(
        "I={folder}; cc -w -I$I -I$I/internal layout.c -o layout; ./layout > layout.txt"
    ));
    let (frame, code, [ascii, compact]) = (layout.frame, layout.code, layout.string_headers());
    let [func_code, func_closure, func_qualname] = layout.function();
    let returns: String = layout.returns().iter().map(|it| format!("returns: {it}, ")).collect();
    let ours = format!(
        "{layout:?} {frame:?} {code:?} ascii: {ascii}, compact: {compact}, func_code: {func_code}, \
         func_closure: {func_closure}, func_qualname: {func_qualname}, {returns}"
    )
    .replace(" }", ",");
    for line in std::fs::read_to_string(stage.path("layout.txt")).unwrap().lines() {
        let field = format!(" {},", line.replace(' ', ": "));
        assert!(ours.contains(&field), "the headers say{field} and we have {ours}");
    }
}

/// The Python frames of each stack, root first, and its samples.
fn python_stacks(profile: &Profile) -> Vec<(Vec<&str>, i64)> {
    let samples = profile.threads.iter().flat_map(|thread| weights(profile, thread, "samples"));
    let names = |stack| {
        let frames = profile.frames_of(stack);
        let frames =
            frames.filter(|&it| profile[profile[it].function].kind == FunctionKind::Python);
        let mut names: Vec<_> = frames.map(|frame| profile.frame_name(frame)).collect();
        names.reverse();
        names
    };
    samples.map(|(stack, weight)| (names(stack), weight)).collect()
}

fn check_stacks(profile: &Profile) {
    let stacks = Stacks::of(profile, "samples");
    for path in [
        "_start … <module> … main … repeat … pack … deflate",
        "main … repeat … rank … Cart.größe … Cart.total",
        "BaseProcess.run … forked … Cart.total",
        "spawn_main … spawned … Cart.total",
        "BaseEventLoop.run_forever … serve … Cart.total",
        "made_a … Cart.total",
        "made_b … Cart.total",
        "made_c … Cart.total",
    ] {
        stacks.assert_share(path, 0.1..=40.0);
    }
    assert_eq!(
        stacks.under("Cart.total … deflate"),
        stacks.under("Cart.total … [a moment earlier] … deflate")
    );
    assert_eq!(stacks.under("_PyEval_EvalFrameDefault"), 0);
    let depths = python_stacks(profile).into_iter().map(|(names, _)| {
        let is_whole = names.starts_with(&["<module>", "main"]);
        names.iter().filter(|&&name| is_whole && name == "descend").count()
    });
    assert_eq!(depths.max(), Some(901));
}

fn check_lines(stage: &Stage, profile: &Profile) {
    let source = std::fs::read_to_string(stage.path("shop.py")).unwrap();
    let line_of = |text| source.lines().position(|line| line.contains(text)).unwrap() as u32 + 1;
    let samples = profile.threads.iter().flat_map(|thread| weights(profile, thread, "samples"));
    let frames = samples.flat_map(|(stack, _)| profile.frames_of(stack));
    let frames: Vec<_> = frames.filter(|&it| profile.frame_name(it) == "Cart.total").collect();
    let hot = frames.iter().filter(|&&it| profile[it].line == line_of("The hot line")).count();
    assert!(hot * 10 >= frames.len() * 7, "{hot} of {}", frames.len());
    let function = profile[profile[frames[0]].function];
    assert_eq!(Path::new(&profile[function.file]), stage.path("shop.py"));
    assert_eq!(function.line, line_of("def total"));
}

fn check_threads(profile: &Profile, layout: &python::Layout) {
    const GIL: &str = "[waiting for the GIL]";
    let name = "a contender with a long name";
    assert!(thread_names(profile).contains(&name), "{:?}", thread_names(profile));
    let napper = Stacks::of_threads(profile, "blocked", "napper");
    napper.assert_mostly("nap … Event.wait … Condition.wait", 50.0);
    napper.assert_share(GIL, 0.0..=50.0);
    let contender = Stacks::of_threads(profile, "blocked", name);
    assert_eq!(contender.under(&format!("contend … {GIL}")) > 0, !layout.is_free_threaded());

    let mut in_task = Vec::new();
    for thread in &profile.threads {
        for (row, stack) in thread.samples.stacks().iter().enumerate() {
            let tags = profile[thread.samples.tags().get(row)].iter();
            let tags: Vec<_> = tags.map(|tag| (&profile[tag.key], &profile[tag.value])).collect();
            let has = |name| profile.frames_of(stack).any(|it| profile.frame_name(it) == name);
            in_task.extend(
                (has("serve") && has("Cart.total")).then(|| tags == [("task", "checkout")]),
            );
            assert!(tags.is_empty() || !has("pack"));
        }
    }
    let tagged = in_task.iter().filter(|&&is_tagged| is_tagged).count();
    assert!(tagged * 10 > in_task.len() * 9, "{tagged} of {}", in_task.len());
}

/// Only these stacks can happen, and the starts of those.
fn check_short_calls(profile: &Profile) {
    let possible = [
        "a1 a2 a3",
        "b1 b2 b3",
        "c1 C.__init__",
        "c1 C.run C.step",
        "d1 D.__init__",
        "d1 D.run D.step",
        "e1 e2",
    ]
    .map(|calls| Vec::from_iter(["<module>"].into_iter().chain(calls.split(' '))));
    let mut stacks = python_stacks(profile);
    stacks.retain(|(names, _)| {
        names.iter().any(|name| possible.iter().any(|it| it[1..].contains(name)))
    });
    let is_possible = |names: &[&str]| possible.iter().any(|whole| whole.starts_with(names));
    let impossible: Vec<_> = stacks.iter().filter(|(names, _)| !is_possible(names)).collect();
    assert!(impossible.len() * 200 < stacks.len(), "of {}: {impossible:?}", stacks.len());
    let stacks = Stacks::of(profile, "samples");
    stacks.assert_share("[Python, not read]", 0.0..=15.0);
    // Dropping the calls that are hard to read would also leave no impossible stack.
    let innermost: i64 = ["a3", "b3", "C.step", "D.step"].map(|it| stacks.under(it)).iter().sum();
    assert!(innermost * 25 > stacks.total(), "{innermost} of {}", stacks.total());
    ["a2", "b2", "C.run", "e2"].into_iter().for_each(|it| stacks.assert_share(it, 1.0..=25.0));
}

#[test]
fn a_running_program_in_a_virtual_environment_and_a_pid_namespace() {
    let Some(program) = installed("3.10") else { return };
    let Some(unshare) = tool("UNSHARE", "unshare", &["-rpf", "true"]) else { return };
    let stage = Stage::new();
    stage.run(&format!("{program} -m venv --without-pip venv; sed -i s/0.6/100/ spin.py"));
    stage.run("sed -i '1i open(\"ready\", \"w\")' spin.py");
    let running = stage.spawn(&format!("{unshare} -rpf venv/bin/python spin.py"));
    stage.wait_for_file("ready");
    for sampler in [Sampler::Perf, Sampler::Ptrace] {
        let recording = running.attach(with(sampler));
        wait_until("names", || {
            Stacks::of(&recording.snapshot(), "samples").under("work … spin") > 30
        });
        stop(&recording);
    }
}

#[test]
fn the_function_that_sleeps_next_gets_no_running_time() {
    let Some(program) = installed(DEBIAN) else { return };
    let profile = Stage::new().record(&format!("{program} naps.py"));
    let stacks = Stacks::of(&profile, "samples");
    stacks.assert_share("nap", 0.0..=10.0);
    assert!(stacks.under("compute") > 4 * stacks.under("nap"));
    Stacks::of(&profile, "blocked").assert_mostly("nap", 50.0);
}

#[test]
fn perf_trampolines_do_not_double_the_frames() {
    let Some(program) = installed("3.13") else { return };
    let stage = Stage::new();
    for (option, start, end) in [("perf", "perf", "map"), ("perf_jit", "jit", "dump")] {
        let session = stage.launch(&format!("{program} -X {option} spin.py"), Settings::default());
        let profile = session.finish();
        // The user asked for this file, so it is still there.
        std::fs::remove_file(format!("/tmp/{start}-{}.{end}", session.child.pid())).unwrap();
        let stacks = Stacks::of(&profile, "samples");
        stacks.assert_mostly("_start … <module> … work … spin", 80.0);
        assert_eq!(stacks.under("spin … spin") + stacks.under("work … work"), 0);
    }
}

#[test]
fn an_unknown_version_says_so_and_gives_native_stacks() {
    let stage = Stage::new();
    stage.build("unknown_python", "-rdynamic");
    let profile = stage.record("./unknown_python");
    Stacks::of(&profile, "samples").assert_mostly("main;_PyEval_EvalFrameDefault", 90.0);
    assert!(warning_count(&profile, "unknown_python") > 0);
    assert!(profile.warnings.iter().any(|warning| warning.message.contains("(3.99)")));
}

#[test]
fn an_interpreter_whose_memory_is_nonsense_gives_no_python_frames() {
    let stage = Stage::new();
    stage.build("unknown_python", "-rdynamic -DMINOR=12");
    for sampler in [Sampler::Perf, Sampler::Ptrace] {
        let profile = stage.launch("./unknown_python", with(sampler)).finish();
        Stacks::of(&profile, "samples").assert_mostly("main;[Python, not read]", 90.0);
        assert!(profile.functions.iter().all(|function| function.kind != FunctionKind::Python));
    }
}

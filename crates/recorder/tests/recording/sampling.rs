//! Shares, stacks and categories of programs whose truth is known.

use flamewatch_profile::{Category, FunctionKind, Profile};
use flamewatch_recorder::{Feature, Settings, capabilities};

use crate::reading::{Stacks, category_percent};
use crate::stage::Stage;
use crate::users::{as_each_user, as_ordinary_user};

pub fn check_split(profile: &Profile, points: f64) {
    let workers = Stacks::of_threads(profile, "samples", "worker");
    for (path, share) in
        [("phase_sixty", 60.0), ("phase_thirty;inlined_mix", 30.0), ("phase_ten", 10.0)]
    {
        workers.assert_share(path, share - points..=share + points);
    }
    workers.assert_mostly("worker_main", 99.0);
    Stacks::of_threads(profile, "blocked", "sleeper")
        .assert_mostly("sleeper_main;wait_for_timer", 90.0);
}

#[test]
fn split_has_its_known_shares_lines_and_blocked_stack() {
    as_ordinary_user(|| {
        let stage = Stage::with("split");
        let profile = stage.record("./split 120");
        check_split(&profile, 3.0);
        assert_eq!(
            (profile.meta.product.as_str(), profile.meta.interval),
            ("split", Some(1_000_000))
        );

        let source = std::fs::read_to_string(stage.path("split.c")).unwrap();
        let line_of = |line: u32| source.lines().nth(line as usize - 1).unwrap();
        let mut frames = profile.frames.iter();
        let inlined =
            frames.find(|frame| &profile[profile[frame.function].name] == "inlined_mix").unwrap();
        assert!(profile[profile[inlined.function].file].ends_with("/split.c"));
        assert!(line_of(inlined.line).contains("MIX(x, 30)"));
        assert!(line_of(profile[inlined.outer.unwrap()].line).contains("return inlined_mix"));
    });
}

/// With the system's C library, and with a copy that no debug file can be found for.
fn check_category(program: &str, arguments: &[&str], category: Category) {
    as_each_user(|| {
        let stage = Stage::with(program);
        stage.run(
            "mkdir bare; objcopy -R .note.gnu.build-id -R .gnu_debuglink --strip-all \
             \"$(cc -print-file-name=libc.so.6)\" bare/libc.so.6",
        );
        for (prefix, arguments) in ["", "env LD_LIBRARY_PATH=bare "]
            .iter()
            .flat_map(|it| arguments.iter().map(move |a| (it, a)))
        {
            let profile = stage.record(&format!("{prefix}./{program} {arguments}"));
            assert!(
                prefix.is_empty() || profile.libraries.iter().any(|it| it.path.contains("/bare/"))
            );
            let percent = category_percent(&profile, category);
            eprintln!("{prefix}{program} {arguments}: {percent}% {category:?}");
            assert!(percent >= 70, "{percent}%");
        }
    });
}

#[test]
fn allocating_is_memory() {
    check_category("alloc", &["5"], Category::Memory);
}

#[test]
fn locking_is_locks() {
    check_category("locks", &["1 30", "4 10"], Category::Locks);
}

#[test]
fn a_function_has_its_public_name() {
    let stacks = Stacks::of(&Stage::with("alloc").record("./alloc 3"), "samples");
    assert!(stacks.under("main;malloc") > 0 && stacks.under("main;free") > 0);
}

#[test]
fn kernel_stacks_continue_user_stacks_where_allowed() {
    let profile = Stage::with("tricks").record("./tricks system-calls 300");
    if !capabilities().features.contains(&Feature::Kernel) {
        assert!(profile.libraries.iter().all(|library| library.name != "[kernel]"));
        return Stacks::of(&profile, "cpu").assert_mostly("[kernel, no stack]", 80.0);
    }
    Stacks::of(&profile, "samples").assert_mostly("main;in_system_calls … vfs_read", 80.0);
    let function = profile.functions.iter().find(|it| &profile[it.name] == "vfs_read").unwrap();
    assert_eq!(function.kind, FunctionKind::Kernel);
}

#[test]
fn another_event_gets_a_metric_of_its_own() {
    as_ordinary_user(|| {
        let settings = Settings { event: Some("page-faults".into()), ..Settings::default() };
        let profile = Stage::with("tricks").launch("./tricks faults 300000", settings).finish();
        let faults = Stacks::of(&profile, "page-faults");
        faults.assert_mostly("main;touch_pages", 95.0);
        assert!((200_000..400_000).contains(&faults.total()), "{}", faults.total());
    });
}

#[test]
fn without_stackwalk_a_sample_is_one_function() {
    let settings = Settings { features: Some(Vec::new()), ..Settings::default() };
    let profile = Stage::with("tricks").launch("./tricks burn 200", settings).finish();
    let stacks = Stacks::of(&profile, "samples");
    stacks.assert_mostly("burn", 90.0);
    assert_eq!(stacks.under("main;burn"), 0);
    assert!(profile.counters.is_empty() && profile.metric_named("blocked").is_none());
}

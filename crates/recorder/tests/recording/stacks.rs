//! Stacks that are known by construction come out whole and true, under both samplers.

use flamewatch_recorder::Sampler;

use crate::reading::{Stacks, warning_count};
use crate::stage::{Stage, tool, with_each_sampler};
use crate::users::as_ordinary_user;

const MAIN: &str = "_start … main";

/// At least `percent` of the samples have the stack, and the others are marked or elsewhere.
#[track_caller]
fn check(stage: &Stage, command: &str, path: &str, percent: f64) {
    with_each_sampler(stage, command, |_, profile| {
        let (stacks, leaf) = (Stacks::of(&profile, "samples"), path.rsplit(';').next().unwrap());
        stacks.assert_mostly(path, percent);
        let marked = stacks.under(&format!("[truncated] … {leaf}"));
        assert_eq!(stacks.under(path) + marked, stacks.under(leaf));
    });
}

#[test]
fn a_rule_may_read_memory() {
    as_ordinary_user(|| {
        let path = format!("{MAIN};outer;realigned;leaf");
        check(&Stage::with("stacks"), "./stacks realigned 400", &path, 95.0);
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_wrong_rule_gives_no_false_root() {
    as_ordinary_user(|| {
        let path = format!("{MAIN};outer;miscounts;long_leaf;leaf");
        check(&Stage::with("stacks"), "./stacks miscounts 400", &path, 95.0);
    });
}

#[test]
fn a_frame_may_be_larger_than_a_sample() {
    as_ordinary_user(|| {
        let path = format!("{MAIN};outer;with_buffer;leaf");
        check(&Stage::with("stacks"), "./stacks buffer 600", &path, 90.0);
    });
}

#[test]
fn a_recursion_of_a_thousand_levels_is_whole() {
    as_ordinary_user(|| {
        let path = format!("{MAIN};deep_root;{}deep_leaf", "deep_recurse;".repeat(1000));
        check(&Stage::with("deep"), "./deep 1000 400", &path, 90.0);
    });
}

#[test]
fn a_deep_thread_is_whole_while_it_runs_and_while_it_sleeps() {
    as_ordinary_user(|| {
        let path = format!("start_thread;in_thread;{}works_and_sleeps", "recurse;".repeat(200));
        with_each_sampler(&Stage::with("stacks"), "./stacks thread 500", |_, profile| {
            Stacks::of(&profile, "samples").assert_mostly(&format!("{path};leaf"), 90.0);
            let blocked = Stacks::of(&profile, "blocked");
            assert!(blocked.under(&format!("{path} … usleep")) > 0);
            assert_eq!(blocked.under("[truncated]"), 0);
        });
    });
}

#[test]
fn a_stack_beyond_the_limit_is_marked_and_counted() {
    as_ordinary_user(|| {
        with_each_sampler(&Stage::with("deep"), "./deep 5000 200", |_, profile| {
            let stacks = Stacks::of(&profile, "samples");
            stacks.assert_mostly("[truncated];deep_recurse", 90.0);
            assert!(warning_count(&profile, "truncated_stacks") > 0);
        });
    });
}

#[test]
fn two_recursions_with_one_layout_keep_their_own_callers() {
    as_ordinary_user(|| {
        let stage = Stage::with("stacks");
        for turn_us in [300, 10_000, 250_000] {
            let command = format!("./stacks twins 1000 {turn_us}");
            with_each_sampler(&stage, &command, |sampler, profile| {
                let stacks = Stacks::of(&profile, "samples");
                let under = |paths: [&str; 2]| paths.map(|it| stacks.under(it)).iter().sum::<i64>();
                let right = under(["main;left … in_left", "main;right … in_right"]);
                let wrong = under(["left … in_right", "right … in_left"]);
                eprintln!("{right} right and {wrong} wrong of {}", stacks.total());
                assert!(wrong * 100 <= stacks.total());
                // Only a thread that is stopped shows callers that change faster than they are read.
                if sampler == Sampler::Ptrace {
                    assert!(wrong == 0 && right * 10 > stacks.total() * 8);
                } else if turn_us > 100_000 {
                    assert!(right * 2 > stacks.total());
                }
            });
        }
    });
}

#[test]
fn a_coroutine_starts_at_its_own_root() {
    as_ordinary_user(|| {
        with_each_sampler(&Stage::with("stacks"), "./stacks coroutine 800 20000", |_, profile| {
            let stacks = Stacks::of(&profile, "samples");
            stacks.assert_share("in_coroutine;leaf", 65.0..=85.0);
            stacks.assert_share(&format!("{MAIN};with_coroutine;leaf"), 15.0..=35.0);
            assert_eq!(stacks.under("[truncated] … leaf") + stacks.under("main … in_coroutine"), 0);
        });
    });
}

#[test]
fn a_handler_on_another_stack_is_under_the_code_that_it_interrupted() {
    as_ordinary_user(|| {
        let stage = Stage::with("stacks");
        with_each_sampler(&stage, "./stacks handler 1000", |_, profile| {
            let path = format!("{MAIN};signalled … on_signal;leaf");
            Stacks::of(&profile, "samples").assert_mostly(&path, 70.0);
        });
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn musl_needs_no_unwind_tables() {
    as_ordinary_user(|| {
        let Some(musl) = tool("MUSL_GCC", "musl-gcc", &["--version"]) else { return };
        let stage = Stage::new();
        for flags in ["", "-static"] {
            stage.run(&format!("{musl} -O2 -g {flags} stacks.c -o stacks"));
            with_each_sampler(&stage, "./stacks library 400", |_, profile| {
                let stacks = Stacks::of(&profile, "samples");
                stacks.assert_mostly("in_library", 95.0);
                stacks.assert_share("[truncated]", 0.0..=5.0);
                stacks.assert_share(&format!("{MAIN};in_library"), 35.0..=65.0);
                let blocked = Stacks::of(&profile, "blocked");
                assert!(blocked.under(&format!("{MAIN};in_library;usleep")) > 0);
            });
        }
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
fn c_and_the_system_stack_are_under_their_goroutine() {
    let Some(go) = tool("GO", "go", &["version"]) else { return };
    let stage = Stage::new();
    stage.run(&format!("CGO_ENABLED=1 CC=cc {go} build -o cgo stacks.go"));
    with_each_sampler(&stage, "./cgo", |_, profile| {
        let stacks = Stacks::of(&profile, "samples");
        for (caller, callee, percent) in [
            ("main.plain … runtime.asmcgocall", "c_plain", 100),
            ("main.busy … runtime.asmcgocall", "c_busy", 50),
            ("main.onSystemStack … runtime.systemstack", "runtime.readmemstats_m", 95),
        ] {
            let path = format!("runtime.goexit;runtime.main;main.main;{caller} … {callee}");
            let (whole, all) = (stacks.under(&path), stacks.under(callee));
            assert!(all > 0 && whole * 100 >= all * percent, "{callee}: {whole} of {all}");
        }
    });
}

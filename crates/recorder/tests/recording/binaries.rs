//! Binaries linked, stripped and lost in every way.

use std::path::Path;

use flamewatch_profile::Profile;
use flamewatch_recorder::Settings;

use crate::reading::{Stacks, sample_count};
use crate::stage::{Stage, stop, tool, wait_until};
use crate::users::{as_ordinary_user, cannot_run};

const WITH_INLINE_FRAME: &str = "_start … main;burn;burn_inline";
const SPLIT_OFF: &str = "objcopy --only-keep-debug tricks kept.debug; strip tricks";

#[track_caller]
fn check(flags: &str, script: &str, path: &str) {
    let stage = Stage::new();
    stage.build("tricks", flags);
    stage.run(script);
    let settings = Settings { symbol_dirs: vec![stage.path("symbols")], ..Settings::default() };
    let profile = stage.launch("./tricks burn 150", settings).finish();
    Stacks::of(&profile, "samples").assert_mostly(path, 90.0);
}

#[test]
fn however_it_is_linked() {
    for flags in ["-static", "-static-pie", "-no-pie", "-Wl,--build-id=none", "-gdwarf-4"] {
        check(flags, "", WITH_INLINE_FRAME);
    }
    for compression in ["zlib", "zlib-gnu", "zstd"] {
        check(
            "",
            &format!("objcopy --compress-debug-sections={compression} tricks"),
            WITH_INLINE_FRAME,
        );
    }
    check("-fno-asynchronous-unwind-tables -fno-unwind-tables", "", "main;burn;burn_inline");
    if tool("LLD", "ld.lld", &["--version"]).is_some() {
        check("-fuse-ld=lld", "", WITH_INLINE_FRAME);
    }
}

#[test]
fn wherever_its_debug_file_is() {
    let link = format!("{SPLIT_OFF}; objcopy --add-gnu-debuglink=kept.debug tricks");
    check("", &link, WITH_INLINE_FRAME);
    check(
        "-Wl,--build-id=none",
        &format!("{link}; mkdir .debug; mv kept.debug .debug"),
        WITH_INLINE_FRAME,
    );
    let by_id = "mkdir -p symbols/.build-id/ab; mv kept.debug symbols/.build-id/ab/cdef01.debug";
    check("-Wl,--build-id=0xabcdef01", &format!("{SPLIT_OFF}; {by_id}"), WITH_INLINE_FRAME);
    check("", "mkdir symbols; cp tricks symbols; strip tricks", WITH_INLINE_FRAME);
    let in_sysroot = "mkdir -p symbols/usr/lib/debug$PWD; mv kept.debug symbols/usr/lib/debug$PWD";
    check("", &format!("{link}; {in_sysroot}"), WITH_INLINE_FRAME);
    check("-gsplit-dwarf", "", WITH_INLINE_FRAME);
    check("-gsplit-dwarf -gdwarf-4", "dwp -o tricks.dwp *.dwo; rm *.dwo", WITH_INLINE_FRAME);
    let mini = "xz kept.debug; objcopy --add-section .gnu_debugdata=kept.debug.xz tricks";
    check("", &format!("{SPLIT_OFF}; {mini}"), "main;burn");
    if let Some(dwz) = tool("DWZ", "dwz", &["--version"]) {
        for version in ["", "-5"] {
            let script = format!("cp tricks twin; {dwz} {version} -m shared.debug tricks twin");
            check("", &script, WITH_INLINE_FRAME);
        }
    }
}

#[test]
fn copies_of_one_build_share_its_debug_file() {
    let stage = Stage::with("tricks");
    stage.run(&format!("{SPLIT_OFF}; mv kept.debug tricks.debug; mkdir far; cp tricks far/twin"));
    stage.run("echo './tricks burn 100; far/twin burn 100; true' > both.sh");
    let profile = stage.record("sh both.sh");
    for name in ["tricks", "twin"] {
        let leaves = leaf_names(&profile, name);
        assert!(leaves.iter().filter(|&it| it == "burn_inline").count() > 50, "{leaves:?}");
    }
}

fn leaf_names(profile: &Profile, library: &str) -> Vec<String> {
    let stacks = profile.threads.iter().flat_map(|thread| thread.samples.stacks().iter());
    let leaves = stacks.map(|stack| profile[profile[stack].frame].function);
    let own =
        leaves.filter(|&it| profile[it].library.is_some_and(|id| profile[id].name == library));
    own.map(|function| profile[profile[function].name].to_owned()).collect()
}

#[test]
fn a_stripped_function_is_one_box_and_a_wrong_debug_file_gives_no_names() {
    let stage = Stage::new();
    stage.build("tricks", "-O1");
    stage.run("objcopy --only-keep-debug tricks tricks.debug");
    stage.build("tricks", "-s");
    let profile = stage.record("./tricks burn 200");
    let mut names = leaf_names(&profile, "tricks");
    names.sort();
    let commonest = &names[names.len() / 2];
    assert!(commonest.starts_with("tricks+0x"), "{commonest}");
    Stacks::of(&profile, "samples")
        .assert_mostly(&format!("__libc_start_main … {commonest}"), 90.0);
    assert!(profile.functions.iter().any(|function| function.unnamed));
}

#[test]
fn a_binary_that_is_rebuilt_or_deleted_meanwhile_keeps_its_names() {
    as_ordinary_user(|| {
        let stage = Stage::with("tricks");
        let session = stage.launch("./tricks wait-then-burn 200", Settings::default());
        stage.run("rm tricks; cc split.c -pthread -o tricks");
        stage.touch("go");
        Stacks::of(&session.finish(), "samples").assert_mostly(WITH_INLINE_FRAME, 80.0);

        stage.build("tricks", "");
        let target = stage.spawn("./tricks burn");
        stage.run("rm tricks; cc split.c -pthread -o tricks");
        let recording = target.attach(Settings::default());
        wait_until("samples", || sample_count(&recording.snapshot()) >= 100);
        Stacks::of(&stop(&recording), "samples").assert_mostly(WITH_INLINE_FRAME, 90.0);
    });
}

#[test]
fn a_binary_in_another_mount_namespace_is_read_there() {
    let stage = Stage::with("tricks");
    let works = |user: &&str| {
        std::process::Command::new("unshare")
            .args([user, "--mount", "true"])
            .status()
            .unwrap()
            .success()
    };
    let Some(user) = ["--map-root-user", "--propagation=private"].into_iter().find(works) else {
        return cannot_run("this user cannot make a mount namespace");
    };
    stage.run("mkdir inner; cc -O2 -g -shared -fPIC tricks.c -o plugin.so; cc -shared -fPIC split.c -o inner/plugin.so");
    let script = "mount -t tmpfs none inner; cp tricks plugin.so inner; cd inner; touch load go; exec ./tricks dlopen";
    std::fs::write(stage.path("enter.sh"), script).unwrap();
    let profile = stage.record(&format!("unshare {user} --mount sh -e enter.sh"));
    let names = leaf_names(&profile, "plugin.so");
    assert!(names.iter().filter(|&name| name == "burn_inline").count() > 200, "{names:?}");
    assert!(!Path::exists(&stage.path("inner/tricks")));
}

#[test]
fn stubs_and_the_vdso_have_names_and_callers() {
    let stage = Stage::with("tricks");
    let profile = stage.record("./tricks clock 20000000");
    let stacks = Stacks::of(&profile, "samples");
    stacks.assert_mostly("_start … main", 95.0);
    assert!(!leaf_names(&profile, "[vdso]").is_empty());

    stage.build("tricks", "-fno-pie -no-pie -Wl,-z,norelro");
    let stacks = Stacks::of(&stage.record("./tricks stub"), "samples");
    stacks.assert_mostly("main;spin_in_stub;getppid@plt", 90.0);
}

#[test]
fn code_that_is_moved_to_anonymous_memory_keeps_its_names() {
    let profile = Stage::with("generated").record("./generated moved");
    Stacks::of(&profile, "samples").assert_mostly("_start … main … count_down", 90.0);
}

#[test]
fn generated_code_is_named_by_a_line_that_is_written_after_it_ran() {
    let profile = Stage::with("generated").record("./generated late");
    std::fs::remove_file(format!("/tmp/perf-{}.map", profile.processes[0].pid.unwrap())).unwrap();
    let stacks = Stacks::of(&profile, "samples");
    ["first", "second"].into_iter().for_each(|name| stacks.assert_share(name, 42.0..=58.0));
    assert_eq!(stacks.under("[generated code]"), 0);
}

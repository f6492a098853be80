use expect_test::{Expect, expect};
use flamewatch_engine::{Engine, warnings};
use flamewatch_profile::*;
use flamewatch_protocol::{Query, Summary};

/// A line is a pid, a weight and a stack of `name@library`, root first. `?` has no symbol, `??` has
/// no binary, and the library `script` holds named script functions.
fn add_samples(builder: &mut Builder, text: &str) {
    let metric = builder.sample_count_metric();
    for line in text.lines() {
        let mut words = line.split_whitespace();
        let [pid, weight] = [(); 2].map(|()| words.next().unwrap().parse::<i64>().unwrap());
        let frames: Vec<FrameId> = words.map(|word| frame(builder, word)).collect();
        let stack = builder.stack_of(frames);
        let known = builder.profile().processes.iter().position(|it| it.pid == Some(pid));
        let process = known.map_or_else(|| builder.add_process(Some(pid), ""), ProcessId::new);
        let thread = builder.add_thread(process, None, "");
        builder.thread(thread).samples.push(0, stack, &[(metric, weight)], TagsId::NONE);
    }
}

fn frame(builder: &mut Builder, word: &str) -> FrameId {
    let Some((name, library)) = word.split_once('@') else {
        return builder.named_frame(word, FunctionKind::Label, None);
    };
    let kind = match library {
        "script" | "[jit]" => FunctionKind::Script,
        "kernel" => FunctionKind::Kernel,
        _ => FunctionKind::Native,
    };
    let (unnamed, address) =
        (name.starts_with('?'), (name == "??").then(|| Address::file_offset(1)));
    let (name, library) = (builder.string(name), Some(builder.library(Library::at(library))));
    let function =
        builder.function(Function { name, library, kind, unnamed, ..Function::default() });
    builder.frame(Frame { address, ..Frame::of(function) })
}

fn profile(counted: &[&str], text: &str) -> Profile {
    let mut builder = Builder::new("test", false);
    counted.iter().for_each(|kind| builder.warn(kind, 25, || "The cause.".into()));
    add_samples(&mut builder, text);
    builder.finish()
}

fn check(counted: &[&str], text: &str, expected: Expect) {
    let lines = warnings(&profile(counted, text)).into_iter().map(|it| {
        let minor = if it.is_minor() { " minor" } else { "" };
        let runtime = it.runtime.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        format!("{}{runtime}{minor}: {}\n", it.kind, it.extent())
    });
    expected.assert_eq(&lines.collect::<String>());
}

#[test]
fn a_warning_says_how_much_it_touches_and_where() {
    check(
        &[
            "missing_kernel_symbols",
            "truncated_stacks",
            "cut_off",
            "missing_binaries",
            "lost_samples",
        ],
        "1 600 ?@libc.so.6 main@app work@app
         1 200 ?@libc.so.6 main@app ?@libz.so.1 memcpy@libc.so.6 copy@kernel
         1  40 ?@libc.so.6 main@app ?@libm.so.6
         1 100 [truncated] inflate@libssl.so.3 work@app
         1  55 ?@libc.so.6 main@app ??@gone.so work@app
         1   5 ?@libc.so.6 main@app ?@kernel",
        expect![[r#"
            cut_off: 25
            unnamed_frames: 24% of the profile, in libz.so.1 20%, libm.so.6 4.0%
            truncated_stacks: 10% of the profile, in libssl.so.3
            missing_binaries: 5.5% of the profile, in gone.so
            lost_samples: 2.4% of the profile
            missing_kernel_symbols minor: 0.5% of the profile
        "#]],
    );
}

#[test]
fn each_runtime_without_names_is_named() {
    check(
        &[],
        "1 20 main@ruby3.1 ?@libruby-3.1.so.3.1 malloc@libc.so.6
         2 19 main@redis-server luaV_execute@redis-server
         3 18 main@dotnet run@libcoreclr.so ?@[jit]
         4 10 [truncated] ?@[jit]
         4  7 run@libjvm.so
         5  9 main@node Builtins_InterpreterEntryTrampoline@node
         6  8 main@postgres ?@[jit]
         7  5 main@perl
         8  4 main@node-exporter",
        expect![[r#"
            unnamed_frames: 20% of the profile, in libruby-3.1.so.3.1
            unnamed_runtime Ruby: 20% of the profile
            unnamed_runtime Lua: 19% of the profile
            unnamed_runtime .NET: 18% of the profile
            unnamed_runtime Java: 10% of the profile
            unnamed_runtime Node.js: 9.0% of the profile
            unnamed_runtime JIT-compiled: 8.0% of the profile
        "#]],
    );
}

#[test]
fn a_runtime_with_names_raises_no_alarm() {
    check(
        &[],
        "1 30 main@python3.11 _PyEval_EvalFrameDefault@python3.11 work@script
         1 20 main@python3.11 Py_Initialize@python3.11
         1 20 main@python3.11 work@script ?@python3.11
         2 20 main@node parse@script ?@[jit]
         2 30 compile@node",
        expect![""],
    );
}

#[test]
fn node_is_told_its_flags_unless_the_recorder_knows_better() {
    let stacks = "1 9 main@node ?@[jit]";
    let flags = "`node --perf-basic-prof-only-functions …`";
    assert!(warnings(&profile(&[], stacks))[0].message.contains(flags));
    check(
        &["node_code_cache"],
        stacks,
        expect![[r#"
        node_code_cache Node.js: 100% of the profile
    "#]],
    );
}

#[test]
fn shares_follow_a_growing_profile() {
    let (mut builder, mut engine) = (Builder::new("test", false), Engine::default());
    let mut shares = Vec::new();
    for stacks in ["1 3 main@app", "1 1 main@app ?@libz.so", "1 4 main@app work@app"] {
        add_samples(&mut builder, stacks);
        let answer = engine.answer(&builder.snapshot(), &Query::Summary { merge_kernel: false });
        shares.push(Summary::try_from(answer).unwrap().warnings.first().and_then(|it| it.share));
    }
    assert_eq!(shares, [None, Some(0.25), Some(0.125)]);
}

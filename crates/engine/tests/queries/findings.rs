use std::ops::Range;

use expect_test::{Expect, expect};
use flamewatch_profile::{self as model, *};
use flamewatch_protocol::{Filter, Findings, MetricTotals, Query};

use crate::ask;
use crate::drawn::{MS, frame};

/// A recording, written as what each thread did from one millisecond to another.
struct Script {
    builder: Builder,
    process: ProcessId,
    /// Samples, CPU time, blocked time and wall time.
    metrics: [MetricId; 4],
}

impl Script {
    fn new() -> Self {
        let mut builder = Builder::new("test", true);
        let samples = builder.sample_count_metric();
        let [cpu, blocked, wall] =
            ["cpu", "blocked", "wall"].map(|name| builder.metric(name, Metric::NANOSECONDS));
        builder.meta().interval = Some(MS);
        let process = builder.add_process(Some(1), "app");
        Self { builder, process, metrics: [samples, cpu, blocked, wall] }
    }

    /// The first is the main thread.
    fn thread(&mut self, name: &str) -> ThreadId {
        let tid = self.builder.profile().threads.len() as i64 + 1;
        self.builder.add_thread(self.process, Some(tid), name)
    }

    fn run(&mut self, thread: ThreadId, time: Range<Time>, stack: &str) {
        let [samples, cpu, _, wall] = self.metrics;
        self.state(thread, &time, State::Running { cpu: 0 });
        time.for_each(|ms| self.sample(thread, ms, stack, &[(samples, 1), (cpu, MS), (wall, MS)]));
    }

    fn wait(&mut self, thread: ThreadId, time: Range<Time>, stack: &str) {
        let ([_, _, blocked, wall], length) = (self.metrics, (time.end - time.start) * MS);
        self.state(thread, &time, State::Blocked);
        self.sample(thread, time.end - 1, stack, &[(blocked, length), (wall, length)]);
    }

    fn state(&mut self, thread: ThreadId, time: &Range<Time>, state: State) {
        let slice = StateSlice { start: time.start * MS, end: time.end * MS, state };
        self.builder.thread(thread).states.push(slice);
    }

    fn sample(&mut self, thread: ThreadId, ms: Time, stack: &str, weights: &[(MetricId, i64)]) {
        let frames: Vec<FrameId> = stack.split(' ').map(|name| self.frame(name)).collect();
        let stack = self.builder.stack_of(frames);
        self.builder.thread(thread).samples.push(ms * MS, stack, weights, TagsId::NONE);
    }

    /// `f@7` is at a line of `app.c`, and `c:f` is in the C library.
    fn frame(&mut self, text: &str) -> FrameId {
        let builder = &mut self.builder;
        let (name, line) = text.split_once('@').unwrap_or((text, "0"));
        let mut function = match name.strip_prefix("c:") {
            Some(name) => Function {
                name: builder.string(name),
                library: Some(builder.library(Library::at("/lib/libc.so.6"))),
                ..Function::default()
            },
            None => {
                let frame = frame(builder, name);
                builder.profile()[builder.profile()[frame].function]
            }
        };
        function.file = builder.string(if line == "0" { "" } else { "/src/app.c" });
        let function = builder.function(function);
        builder.frame(Frame { line: line.parse().unwrap(), ..Frame::of(function) })
    }

    fn memory(&mut self, mebibytes: impl Fn(Time) -> Time) {
        let counter = self.builder.add_counter(self.process, "Memory", Metric::BYTES);
        for ms in (0..2000).step_by(100) {
            let point = model::Point { time: ms * MS, value: (mebibytes(ms) << 20) as f64 };
            self.builder.counter(counter).points.push(point);
        }
    }

    fn check(self, expected: Expect) {
        let query = Query::Findings { filter: Filter::default() };
        let Findings { findings } = ask(&self.builder.finish(), query);
        let lines = findings.into_iter().map(|finding| {
            assert!(finding.text.contains(&finding.subject));
            let view = finding.view;
            let parts = [
                Some(format!("{:?}", view.panel)),
                Some(view.metric).filter(|metric| !metric.is_empty()),
                (!view.threads.is_empty()).then(|| format!("threads {:?}", view.threads)),
                view.range.map(|range| format!("{}..{} ms", range.start / MS, range.end / MS)),
                view.function.map(|function| function.name),
                view.line.map(|line| format!("line {line}")),
            ];
            let view = parts.into_iter().flatten().collect::<Vec<_>>().join(", ");
            format!("{}: {}\n    {view}\n", finding.kind, finding.text)
        });
        expected.assert_eq(&lines.collect::<String>());
    }
}

/// One thread that computes for two seconds.
fn plain() -> Script {
    let mut script = Script::new();
    let main = script.thread("app");
    script.run(main, 0..200, "main parse@7");
    script.run(main, 200..1200, "main parse@9");
    script.run(main, 1200..2000, "main draw");
    script
}

fn pool(script: &mut Script, count: usize) -> Vec<ThreadId> {
    (0..count).map(|number| script.thread(&format!("worker-{number}"))).collect()
}

#[test]
fn a_plain_program_gets_only_its_hottest_function_and_line() {
    let mut script = plain();
    // It fills a cache, and then stays level.
    script.memory(|ms| 10 + ms.min(500) / 5);
    script.check(expect![[r#"
        hot-function: Hottest function: parse (app.c:9), 60% of the CPU time
            Function, parse, line 9
    "#]]);
}

#[test]
fn an_empty_profile_has_no_findings() {
    Script::new().check(expect![""]);
}

#[test]
fn an_idle_pool_is_neither_contention_nor_waiting() {
    let mut script = plain();
    for worker in pool(&mut script, 8) {
        script.wait(worker, 0..2000, "next_job c:pthread_cond_wait");
    }
    script.check(expect![[r#"
        hot-function: Hottest function: parse (app.c:9), 60% of the CPU time
            Function, parse, line 9
    "#]]);
}

#[test]
fn nor_is_a_pool_that_queues_behind_the_thread_that_waits_for_work() {
    let mut script = plain();
    for (place, worker) in pool(&mut script, 4).into_iter().enumerate() {
        let call = if place == 0 { "c:recv" } else { "c:pthread_mutex_lock" };
        script.wait(worker, 0..2000, &format!("next_job {call}"));
    }
    script.check(expect![[r#"
        hot-function: Hottest function: parse (app.c:9), 60% of the CPU time
            Function, parse, line 9
    "#]]);
}

#[test]
fn workers_that_wait_for_a_lock_are_told_from_the_threads_that_sleep() {
    let mut script = Script::new();
    let main = script.thread("app");
    script.wait(main, 0..1000, "main c:nanosleep");
    for worker in pool(&mut script, 3) {
        script.wait(worker, 0..400, "work get_config c:pthread_mutex_lock");
        script.run(worker, 400..1000, "work compute");
    }
    script.check(expect![[r#"
        contended-lock: 3 worker threads wait 40% of the time for a lock in get_config
            Stacks, blocked, threads [1, 2, 3], get_config
        hot-function: Hottest function: compute, 100% of the CPU time
            Function, compute
    "#]]);
}

#[test]
fn a_program_that_mostly_waits_is_told_where_its_working_thread_does() {
    let mut script = Script::new();
    let main = script.thread("app");
    script.run(main, 0..100, "main compute");
    script.wait(main, 100..900, "main query c:poll");
    script.wait(main, 900..1000, "main save c:fsync");
    for worker in pool(&mut script, 8) {
        script.wait(worker, 0..1000, "next_job c:pthread_cond_wait");
    }
    script.check(expect![[r#"
        mostly-waiting: app waits 90% of the time, mostly in query (poll)
            Stacks, blocked, threads [0], query
        hot-function: Hottest function: compute, 100% of the CPU time
            Function, compute
    "#]]);
}

#[test]
fn a_wait_with_no_frame_of_the_program_is_named_by_the_call_that_waits() {
    let mut script = Script::new();
    let main = script.thread("app");
    script.run(main, 0..100, "tokio::runtime::run serve");
    script.wait(main, 100..1000, "tokio::runtime::run c:pthread_cond_wait c:syscall");
    script.check(expect![[r#"
        mostly-waiting: app waits 90% of the time, mostly in pthread_cond_wait
            Stacks, blocked, pthread_cond_wait
        hot-function: Hottest function: serve, 100% of the CPU time
            Function, serve
    "#]]);
}

#[test]
fn a_flat_profile_says_so_and_a_jit_compiler_is_not_its_hottest_function() {
    let mut script = Script::new();
    let main = script.thread("app");
    script.run(main, 0..400, "c:CompileBroker::compile");
    script.run(main, 400..430, "main check");
    for start in (430..1000).step_by(10) {
        script.run(main, start..start + 10, &format!("main step{start}"));
    }
    script.check(expect![[r#"
        jit-compilation: JIT compilation takes 40% of the CPU time
            Stacks
        hot-function: No function stands out. The hottest is check, 3% of the CPU time
            Function, check
    "#]]);
}

#[test]
fn the_kernel_the_allocator_and_the_collector_are_named_with_their_shares() {
    let mut script = Script::new();
    let main = script.thread("app");
    script.run(main, 0..450, "main load c:read sys_read");
    script.run(main, 450..750, "main build c:malloc");
    script.run(main, 750..1000, "main c:gc_collect_main");
    script.check(expect![[r#"
        kernel-time: The kernel takes 45% of the CPU time, mostly under load
            Stacks, load
        hot-function: Hottest function: load, 45% of the CPU time with its library calls, 45% in sys_read
            Function, load
        allocation: Allocating memory takes 30% of the CPU time, mostly under build
            Stacks, build
        garbage-collection: Garbage collection takes 25% of the CPU time
            Stacks
    "#]]);
}

#[test]
fn threads_that_are_ready_but_not_running_wait_for_a_cpu() {
    let mut script = Script::new();
    let main = script.thread("app");
    script.run(main, 0..400, "main compute");
    script.state(main, &(400..1000), State::Runnable);
    script.check(expect![[r#"
        hot-function: Hottest function: compute, 100% of the CPU time
            Function, compute
        waiting-for-cpu: Threads that are ready wait for a CPU 60% of the time
            Timeline, wall
    "#]]);
}

#[test]
fn a_worker_that_outlasts_its_pool_holds_it_up_but_a_main_thread_does_not() {
    let script = |slow: usize| {
        let mut script = Script::new();
        for (place, thread) in pool(&mut script, 4).into_iter().enumerate() {
            script.run(thread, 0..if place == slow { 1000 } else { 400 }, "work");
        }
        script
    };
    script(2).check(expect![[r#"
        straggler: worker-2 runs alone for 600 ms, 60% of the time, after 3 others like it
            Stacks, threads [2], 400..1000 ms
        hot-function: Hottest function: work, 100% of the CPU time
            Function, work
    "#]]);
    script(0).check(expect![[r#"
        hot-function: Hottest function: work, 100% of the CPU time
            Function, work
    "#]]);
}

/// A server at a fifth of a CPU, which does something else from each of `starts`, for 100 ms.
fn server_with_bursts(starts: &[Time]) -> Script {
    let mut script = Script::new();
    let main = script.thread("app");
    for start in (0..3000).step_by(5) {
        if starts.iter().any(|&burst| (burst..burst + 100).contains(&start)) {
            script.run(main, start..start + 5, "main compact");
        } else {
            script.run(main, start..start + 1, "main serve");
            script.wait(main, start + 1..start + 5, "main c:poll");
        }
    }
    script
}

#[test]
fn bursts_are_one_spike_or_periodic_and_otherwise_just_uneven_load() {
    server_with_bursts(&[1200]).check(expect![[r#"
        mostly-waiting: app waits 77% of the time, mostly in main (poll)
            Stacks, blocked, main
        hot-function: Hottest function: serve, 85% of the CPU time
            Function, serve
        spike: At 1.20 s, a spike of work takes 100 ms, mostly in compact
            Stacks, 1200..1300 ms, compact
    "#]]);
    server_with_bursts(&[300, 1000, 1700, 2400]).check(expect![[r#"
        periodic-stall: Every 700 ms, a burst of work takes 100 ms, mostly in compact
            Stacks, 2400..2500 ms, compact
        mostly-waiting: app waits 69% of the time, mostly in main (poll)
            Stacks, blocked, main
        hot-function: Hottest function: serve, 57% of the CPU time
            Function, serve
    "#]]);
    server_with_bursts(&[300, 500, 1700, 2400]).check(expect![[r#"
        mostly-waiting: app waits 69% of the time, mostly in main (poll)
            Stacks, blocked, main
        hot-function: Hottest function: serve, 57% of the CPU time
            Function, serve
    "#]]);
}

#[test]
fn work_that_stops_at_regular_times_is_a_stall() {
    let mut script = Script::new();
    let main = script.thread("app");
    for start in (0..3000).step_by(500) {
        script.run(main, start..start + 400, "main serve");
        script.wait(main, start + 400..start + 500, "main flush c:fsync");
    }
    script.check(expect![[r#"
        periodic-stall: Every 500 ms, work stops for 100 ms, mostly in flush (fsync)
            Stacks, blocked, 2400..2500 ms, flush
        hot-function: Hottest function: serve, 100% of the CPU time
            Function, serve
    "#]]);
}

#[test]
fn memory_that_rises_throughout_grows() {
    let mut script = plain();
    script.memory(|ms| 10 + ms / 25);
    script.check(expect![[r#"
        hot-function: Hottest function: parse (app.c:9), 60% of the CPU time
            Function, parse, line 9
        memory-growth: The memory of app grows 40.0 MiB/s, to 86.0 MiB
            Timeline, 0..1900 ms
    "#]]);
}

#[test]
fn growth_is_not_blamed_on_a_large_block_that_is_in_use_at_the_end() {
    let mut script = plain();
    script.memory(|ms| 10 + ms / 25);
    let heap = model::HeapMetrics::new(&mut script.builder, "allocations");
    let leaks = (0..1900).step_by(100).map(|ms| ("leak", ms, 4));
    for (name, ms, mebibytes) in leaks.chain([("churn", 1890, 200)]) {
        let frame = script.builder.named_frame(name, model::FunctionKind::Native, None);
        let (stack, tags) = (script.builder.stack_of([frame]), model::TagsId::NONE);
        let (thread, time, bytes) = (ThreadId(0), ms * MS, mebibytes << 20);
        heap.allocate(
            &mut script.builder,
            &model::Block { thread, time, stack, tags, bytes, count: 1 },
        );
    }
    script.check(expect![[r#"
        memory-growth: The memory of app grows 40.0 MiB/s, to 86.0 MiB, mostly from leak
            Stacks, leaked, leak
        hot-function: Hottest function: parse (app.c:9), 60% of the CPU time
            Function, parse, line 9
    "#]]);
}

#[test]
fn each_metric_has_its_total_for_the_selection() {
    let mut script = plain();
    let worker = script.thread("worker");
    script.wait(worker, 0..500, "next_job c:pthread_cond_wait");
    script.wait(worker, 500..1500, "next_job c:pthread_cond_wait");
    let filter = Filter { range: Some(0..1000 * MS), ..Filter::default() };
    let metrics = ["cpu", "blocked", "wall", "unknown"].map(String::from).into();
    let found: MetricTotals =
        ask(&script.builder.finish(), Query::MetricTotals { filter, metrics });
    assert_eq!(found.totals, [1e9, 0.5e9, 1.5e9, 0.0]);
}

#[test]
fn a_large_part_without_names_is_a_finding_and_a_small_one_is_not() {
    let script = |unnamed: Time| {
        let mut script = plain();
        script.run(ThreadId(0), 2000..2000 + unnamed, "main inflate ?1");
        script
    };
    script(1000).check(expect![[r#"
        hot-function: Hottest function: parse (app.c:9), 40% of the CPU time
            Function, parse, line 9
        missing-data: 33% of the profile lacks data, mostly in libz.so. Functions with no symbol are shown by library and offset. Install the debug symbols, name their folder with --symbol-dir, or fetch them with --debuginfod
            Warnings
    "#]]);
    script(100).check(expect![[r#"
        hot-function: Hottest function: parse (app.c:9), 57% of the CPU time
            Function, parse, line 9
    "#]]);
}

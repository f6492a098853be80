use expect_test::expect;
use flamewatch_formats::import;

use crate::check::{check, outcome, weights_by_stack};

pub const TWO_EVENTS: &str = "# ========
# captured on    : Mon Jan  1 00:00:00 2024
# cmdline : perf record ./app
# ========
app 7/7 0.000000000: PERF_RECORD_COMM exec: app:7/7
io: 2/3 [x] 77 7/8 [001] 5.000000100: 1000 cpu-clock:pppH:
\tffffffff81000010 vfs_read+0x10 ([kernel.kallsyms])
\t            1030 mix+0x1 (inlined)
\t            1030 _ZN3geo4Grid4fillEi+0x30 (/opt/app)
\t            2000 [unknown] (/lib/libc.so.6)
\t               0 [unknown] ([unknown])

app 7/7 [000] 5.000001000: PERF_RECORD_LOST lost 12
app 7/7 [000] 5.000002000: 20 page-faults/period=20/:
\t    7f0000001000 JS:*draw rows /srv/app.js:3:19+0xe3 (/tmp/perf-7.map)
\t    7f0000002000 py::Job.run:/srv/job.py+0x6 (/tmp/perf-7.map)
\t            1040 _RNvCs1234_3app4main+0x9 (/opt/app)

";

#[test]
fn events_libraries_and_kinds_of_frame() {
    check(
        TWO_EVENTS,
        expect![[r#"
            perf-script: samples (samples), cpu-clock (nanoseconds), page-faults (events)
            by samples, from Some(5000000100)
            Recorded: Mon Jan  1 00:00:00 2024
            Command: perf record ./app
            thread 7/7 "app" in "app"
              1.9 [1.0, 20.0] app::main {app} > Job.run {/srv/job.py:0, Python} > draw rows {/srv/app.js:3:19, JavaScript}
            thread 7/8 "io: 2/3 [x] 77" in "app"
              0 [1.0, 1000.0] [unknown] {unnamed} > 0x2000 {libc.so.6, unnamed} > geo::Grid::fill {app} > mix {app, inlined} > vfs_read {[kernel.kallsyms], Kernel}
            warning lost_events 12
            warning several_events 2
        "#]],
    );
}

#[test]
fn samples_without_call_chains() {
    let lines = "     cc1 12   1.000001:  250 cycles:u:   4010 add+0x1 (/bin/cc1)
      dd 13   1.000002:  250 cycles:k:   4020 face+0x1 (/bin/dd)
      dd 13   1.000003: sched:sched_switch: prev_comm=dd
";
    check(
        lines,
        expect![[r#"
            perf-script: samples (samples), cycles (events), cycles:k (events), sched:sched_switch (samples)
            by samples, from Some(1000001000)
            thread -/12 "cc1" in ""
              0 [1.0, 250.0] add {cc1}
            thread -/13 "dd" in ""
              1 [1.0, 250.0] face {dd}
              2 [1.0, 1.0]
            warning no_call_graphs 1
            warning several_events 3
        "#]],
    );
}

#[test]
fn no_times_and_no_indents() {
    check(
        "java 19 cycles:\nffffffff8103d0ca write_msr ([kernel.kallsyms])\n7f10 LBusy;::main (/tmp/perf-19.map)\n",
        expect![[r#"
            perf-script: samples (samples), cycles (samples)
            by samples, from None
            thread -/19 "java" in ""
              0 [1.0, 1.0] Busy.main {Java} > write_msr {[kernel.kallsyms], Kernel}
        "#]],
    );
}

#[test]
fn only_names_and_symbols() {
    check(
        "my app 5\n\t            4010 work\n\t            4020 main\n\nnot a sample\n",
        expect![[r#"
            perf-script: samples (samples)
            by samples, from None
            thread -/5 "my app" in ""
              0 [1.0] main > work
            warning skipped_lines 1 line 5.
        "#]],
    );
}

#[test]
fn only_frames() {
    check(
        "\n\t            4010 work\n\t            4020 main\n\n\n\t            4020 main\n",
        expect![[r#"
            perf-script: samples (samples)
            by samples, from None
            thread -/- "" in ""
              0 [1.0] main > work
              0 [1.0] main
        "#]],
    );
}

#[test]
fn privilege_letters_and_a_source_line_without_a_call_chain() {
    check(
        " app 5 U     1.000000: cycles:   4010 work (/opt/app)\n  work.c:3\n",
        expect![[r#"
            perf-script: samples (samples), cycles (samples)
            by samples, from Some(1000000000)
            thread -/5 "app" in ""
              0 [1.0, 1.0] work {app, work.c:0, line 3}
            warning no_call_graphs 1
        "#]],
    );
}

#[test]
fn source_lines() {
    let lines = "app 5 1.000000: cycles:
\t            1030 mix+0x1
  mix.h:4 (inlined)
\t            1030 main+0x30 (/opt/app)
  main.c:12
\t            2000 _start+0x1 (/opt/app)
  app[2000]
";
    check(
        lines,
        expect![[r#"
        perf-script: samples (samples), cycles (samples)
        by samples, from Some(1000000000)
        thread -/5 "app" in ""
          0 [1.0, 1.0] _start {app} > main {app, main.c:0, line 12} > mix {app, mix.h:0, line 4, inlined}
    "#]],
    );
}

/// Trailing spaces that differ make every chain new, so that none is skipped as a repeat.
#[test]
fn repeated_chains_read_as_new_ones_do() {
    let chains = [
        "\t 10 leaf (/a)\n\t 20 main (/a)\n",
        "\t 20 main (/a)\n",
        "\t 10 leaf (/a)\n\tstray text\n\t 20 main (/a)\n",
        "\t 10 leaf (/a)\n \n\t 20 main (/a)\n",
        "\t 10 leaf (/a)\napp 6 9.0: cycles:\n\t 20 main (/a)\n",
        "",
    ];
    let file = |pad: fn(usize) -> usize| -> String {
        let order = [0, 1, 0, 1, 5, 2, 3, 4].into_iter().cycle().take(40).enumerate();
        let sample = |(n, chain): (usize, usize)| {
            let chain = chains[chain].replace(")\n", &format!("){}\n", " ".repeat(pad(n))));
            format!("app 5 1.{n:06}: cycles: 30 own{n} (/a)\n{chain}\n")
        };
        order.map(sample).collect()
    };
    let repeated = outcome(file(|_| 0).as_bytes());
    assert!(repeated.ends_with("warning skipped_lines 10 line 19.\n"), "{repeated}");
    assert_eq!(repeated, outcome(file(|n| n).as_bytes()));
}

#[test]
fn a_lone_event_that_is_no_clock_ranks_by_its_periods_on_all_kinds_of_core() {
    let lines = "app 5 1.000001: 100 cpu_atom/cycles:Pu/:
\t 10 small (/app)

app 5 1.000002: 900 cpu_core/cycles/P:
\t 20 large (/app)

";
    check(
        lines,
        expect![[r#"
        perf-script: samples (samples), cycles (events)
        by cycles, from Some(1000001000)
        thread -/5 "app" in ""
          0 [1.0, 100.0] small {app}
          1 [1.0, 900.0] large {app}
    "#]],
    );
    let apart = lines.replace("cycles/P", "cycles/k");
    assert_eq!(import(apart.as_bytes()).unwrap().metrics.len(), 3);
}

#[test]
fn data_addresses_are_not_frames() {
    let lines = "
  app 5 1.000001: 2 page-faults:     7f9521aac010 [unknown] (//anon)     55c1af545140 touch+0x7 (/app)
  app 5 1.000002: 2 page-faults:                0 ffffffff81000010 clear_page+0x7 ([kernel.kallsyms])
  app 5 1.000003: 2 page-faults:     7f9521aac010 [unknown] (//anon)      1e05080021 |OP N/A|BLK  N/A           401000 add(int, face)+0x7 (/app)
";
    check(
        lines,
        expect![[r#"
        perf-script: samples (samples), page-faults (events)
        by page-faults, from Some(1000001000)
        thread -/5 "app" in ""
          0 [1.0, 2.0] touch {app}
          1 [1.0, 2.0] clear_page {[kernel.kallsyms], Kernel}
          2 [1.0, 2.0] add {app}
        warning no_call_graphs 1
    "#]],
    );
}

#[test]
fn time_asleep_is_not_among_the_samples() {
    let lines = "app 5 1.000001: 1000 cpu-clock:
\t 10 work (/app)

app 5 18446744069.414584: 2000000000 offcpu-time:
\t 20 wait (/app)

";
    check(
        lines,
        expect![[r#"
        perf-script: samples (samples), cpu-clock (nanoseconds), off-cpu (nanoseconds)
        by samples, from Some(1000001000)
        thread -/5 "app" in ""
          0 [1.0, 1000.0] work {app}
          0 [2000000000.0] wait {app}
    "#]],
    );
}

#[test]
fn deferred_user_frames_join_their_samples() {
    let kernel = |time: u32, cookie: &str| {
        format!(
            "app 5 1.00000{time}: cycles:\n\tffffffff81000010 vfs_read ([kernel.kallsyms])\n\t {cookie} (cookie) ([unknown])\n\n"
        )
    };
    let user = "app 5 1.000003: DEFERRED CALLCHAIN [cookie: b00000006]\n\t 10 read (/app)\n\t 20 main (/app)\n\n";
    let lines =
        [kernel(1, "b00000006"), kernel(2, "b00000006"), user.into(), kernel(4, "b00000007")];
    check(
        &lines.concat(),
        expect![[r#"
        perf-script: samples (samples), cycles (samples)
        by samples, from Some(1000001000)
        thread -/5 "app" in ""
          0 [1.0, 1.0] main {app} > read {app} > vfs_read {[kernel.kallsyms], Kernel}
          1 [1.0, 1.0] main {app} > read {app} > vfs_read {[kernel.kallsyms], Kernel}
          3 [1.0, 1.0] [truncated] {Label} > vfs_read {[kernel.kallsyms], Kernel}
    "#]],
    );
}

#[test]
fn a_chain_at_the_limit_is_truncated() {
    let truncated = |header: &str, depths: &[usize]| {
        let inlined = "\t 10 mix (inlined)\n";
        let sample = |&depth: &usize| {
            format!("app 5 1.0: cycles:\n{inlined}{}\n", "\t 10 down (/app)\n".repeat(depth))
        };
        let lines = header.to_owned() + &String::from_iter(depths.iter().map(sample));
        let profile = import(lines.as_bytes()).unwrap();
        let stacks = weights_by_stack(&profile).into_iter();
        let cut = stacks.filter(|(names, _)| names.last() == Some(&"[truncated]"));
        let count = cut.map(|(_, weight)| weight as u64).sum::<u64>();
        assert_eq!(profile.warnings.first().map_or(0, |warning| warning.count), count);
        count
    };
    assert_eq!(truncated("", &[126, 127, 127]), 2);
    assert_eq!(truncated("", &[300, 127]), 0);
    let asleep = format!("app 5 1.0: 1 offcpu-time:\n{}\n", "\t 10 down (/app)\n".repeat(32));
    assert_eq!(truncated(&asleep, &[]), 1);
    assert_eq!(truncated("# event : name = cycles, sample_max_stack = 20\n", &[19, 20]), 1);
}

#[test]
fn a_cut_chain_has_no_false_root_and_a_trimmed_file_is_whole() {
    let sample = "app 5 1.000001: cycles:\n\t 10 work (/app)\n\t 20 main (/app)\n\n";
    let file = sample.repeat(2);
    assert_eq!(outcome(file.trim_end().as_bytes()), outcome(file.as_bytes()));
    let cut = outcome(&file.as_bytes()[..file.len() - 5]);
    assert_eq!(outcome(file.strip_suffix("\t 20 main (/app)\n\n").unwrap().as_bytes()), cut);
    expect![[r#"
        perf-script: samples (samples), cycles (samples)
        by samples, from Some(1000001000)
        thread -/5 "app" in ""
          0 [1.0, 1.0] main {app} > work {app}
          0 [1.0, 1.0] [truncated] {Label} > work {app}
        warning cut_off 1
    "#]]
    .assert_eq(&cut);
}

#[test]
fn the_date_and_a_parent() {
    let lines = "# reference time: 2023-11-14 22:13:20.5 = 1700000000.5 (TOD) = 4.0 (monotonic)
sh 4/4 4.5: PERF_RECORD_FORK(5:5):(4:4)
app 5/5 5.0: cycles:
\t 10 work (/app)
";
    let profile = import(lines.as_bytes()).unwrap();
    assert_eq!(profile.meta.wall_clock_start(), Some(1_700_000_001_500_000_000));
    assert_eq!(profile[profile.threads[0].process].parent_pid, Some(4));
}

use expect_test::expect;

use crate::check::{check, outcome};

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
          1.9 [1.0, 20.0] app::main {app} > Job.run {/srv/job.py:0, Python} > draw rows {/srv/app.js:3, JavaScript}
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
              0 [1.0, 1.0] LBusy;::main {Java} > write_msr {[kernel.kallsyms], Kernel}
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

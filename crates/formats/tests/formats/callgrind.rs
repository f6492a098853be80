use std::fmt::Write;

use expect_test::expect;
use flamewatch_formats::import;
use flamewatch_profile::Profile;

use crate::check::{check, weights_by_stack};

pub const VALGRIND: &str = "# callgrind format
creator: callgrind-3.19.0
cmd: ./app 3
positions: instr line
events: Ir D1mr

ob=(1) /bin/app
fl=(1) app.c
fn=(1) main
0x10 5 10 1
jfi=(3) inline.h
jcnd=1/1 +4 +90
* *
cfn=(2) fib
calls=1 0x40 20
+2 +1 60
cob=(2) /lib/libc.so.6
cfi=(2) ???
cfn=(4) copy
calls=2 0x900 0
+2 +1 30 8
fi=(3)
+1 99 5
fe=(1)

fn=(2)
0x40 20 20
cfn=(3) fib'2
calls=2 * *
* +1 40
fn=(3)
0x40 20 30
cfn=(3)
calls=6 * *
* +1 55
cob=(2)
cfi=(2)
cfn=(4)
calls=1 0x900 0
* +1 10
what is this

ob=(2)
fl=(2)
fn=(4)
0x900 0 40 8

totals: 105 9
";

const XDEBUG: &str = "version: 1
creator: xdebug 3.2.0 (PHP 8.2.7)
cmd: /srv/index.php
positions: line

events: Time_(10ns) Memory_(bytes)

fl=(1) php:internal
fn=(1) php::strlen
4 10 -32

fl=(1)
fn=(1)
4 15 0

fl=(2) /srv/index.php
fn=(2) {main}
1 100 64
cfl=(1)
cfn=(1)
calls=1 0 0
4 10 -32
cfl=(1)
cfn=(1)
calls=1 0 0
4 15 0

summary: 125 400
";

#[test]
fn names_positions_jumps_and_recursion() {
    check(
        VALGRIND,
        expect![[r#"
        callgrind: Ir (instructions), D1mr (misses), calls (calls)
        by Ir, from None
        Written by: callgrind-3.19.0
        Product: ./app 3
        thread -/- "All stacks" in ""
          0 [10.0, 1.0] main {app, app.c:0, line 5}
          0 [5.0] main {app, app.c:0}
          0 [20.0, 1.0] main {app, app.c:0, line 6} > fib {app, app.c:0, line 20}
          0 [30.0, 8.0, 2.0] main {app, app.c:0, line 7} > copy {libc.so.6}
          0 [10.0, 1.0] main {app, app.c:0, line 6} > fib {app, app.c:0, line 21} > fib {app, app.c:0, line 22} > copy {libc.so.6}
          0 [30.0, 8.0] main {app, app.c:0, line 6} > fib {app, app.c:0, line 21} > fib {app, app.c:0, line 20}
        warning skipped_lines 1 line 41.
        warning estimated_tree 1
    "#]],
    );
}

#[test]
fn xdebug_repeats_functions_and_frees_memory() {
    check(
        XDEBUG,
        expect![[r#"
        callgrind: Time_(10ns) (10 nanoseconds), Memory_(bytes) (bytes), calls (calls), Memory_(bytes) (negative) (bytes)
        by Time_(10ns), from None
        Written by: xdebug 3.2.0 (PHP 8.2.7)
        Product: /srv/index.php
        thread -/- "All stacks" in ""
          0 [25.0, 2.0, 32.0] {main} {/srv/index.php:0, line 4, Script} > php::strlen {php:internal:0, line 4}
          0 [100.0, 64.0] {main} {/srv/index.php:0, line 1, Script}
        warning estimated_tree 1
        warning negative_values 1
    "#]],
    );
}

#[test]
fn parts_with_other_events_add_up_and_no_calls_need_no_estimate() {
    check(
        "events: A B\nfn=f;g\n1 2 3\npart: 2\nevents: B C\nfn=f;g\n1 4 5\n",
        expect![[r#"
        callgrind: A (count), B (count), C (count)
        by A, from None
        thread -/- "All stacks" in ""
          0 [2.0, 7.0, 5.0] f;g {line 1}
    "#]],
    );
}

#[test]
fn valgrind_always_ends_in_totals() {
    let profile = import(VALGRIND.split("totals").next().unwrap().as_bytes()).unwrap();
    assert!(profile.warnings.iter().any(|warning| warning.kind == "cut_off"));
}

/// Function `n` is `fN`. `calls` gives its callees, each with the call's cost.
fn graph(
    count: usize,
    own: impl Fn(usize) -> u64,
    calls: impl Fn(usize) -> Vec<(usize, u64)>,
) -> Profile {
    let mut text = String::from("events: Ir\n");
    for function in 0..count {
        writeln!(text, "fn=f{function}\n1 {}", own(function)).unwrap();
        for (callee, cost) in calls(function) {
            writeln!(text, "cfn=f{callee}\ncalls=1 1\n2 {cost}").unwrap();
        }
    }
    let profile = import(text.as_bytes()).unwrap();
    let mut sums = vec![0; count];
    profile.each_weight(
        profile.meta.default_metric,
        profile.listed_threads()[0],
        None,
        |stack, weight| {
            sums[profile.frame_name(profile[stack].frame)[1..].parse::<usize>().unwrap()] +=
                weight as u64;
        },
    );
    assert!(sums.into_iter().eq((0..count).map(own)), "self costs have changed");
    profile
}

#[test]
fn a_ladder_with_a_trillion_paths_stays_small_and_fair() {
    // f0 calls f1 and f2. Each of a pair calls both of the next pair, and the last pair works.
    const HALF: u64 = 1 << 40;
    let own = |function| if function > 78 { HALF + 1 } else { 0 };
    let profile = graph(81, own, |function| {
        let (next, cost) =
            (function.div_ceil(2) * 2 + 1, if function == 0 { HALF } else { HALF / 2 });
        if function > 78 { Vec::new() } else { vec![(next, cost), (next + 1, cost)] }
    });
    assert!(profile.stacks.len() < 400_000);
    let stacks = weights_by_stack(&profile);
    for name in ["f1", "f40", "f77"] {
        let through = stacks.iter().filter(|(names, _)| names.contains(&name));
        let share = through.map(|(_, weight)| weight).sum::<f64>() / (2 * HALF) as f64;
        assert!((0.47..0.53).contains(&share), "{name} has {share}");
    }
}

#[test]
fn cycles_with_no_way_in_and_long_chains_keep_their_costs() {
    let all_call_all =
        graph(60, |function| 7 + function as u64, |_| (0..60).map(|n| (n, 100)).collect());
    assert!(all_call_all.stacks.len() < 700_000);
    let ring = graph(30_000, |_| 3, |function| vec![((function + 1) % 30_000, 90_000)]);
    assert!(ring.stacks.len() < 100_000);
}

//! What bpftrace and DTrace print.

use expect_test::expect;

use crate::check::check;

pub const BPFTRACE: &str = "Attaching 2 probes...
^C

@[
    parse+18
    main+52
, 
    vfs_read+145
    entry_SYSCALL_64_after_hwframe+110
, app]: 7
@[, , idle]: 2
@sizes[app, 12, 
\t7f3a10 operator+(a, b)+12 (/usr/lib/libsum.so)
\t401000 0x401000 ([unknown])
]: 4096
@latency[app]:
[0, 1)   3 |@@@|
";

pub const DTRACE: &str = "dtrace: description 'profile-97 ' matched 1 probe

CPU     ID                    FUNCTION:NAME
  6  29091                        :tick-60s


              libc.so.1`read+0x15
              app`é1234567890123456+0x1
               12

                3
";

#[test]
fn each_bpftrace_map_is_a_metric() {
    check(
        BPFTRACE,
        expect![[r#"
        bpftrace: count (count), sizes (count)
        by count, from None
        thread -/- "All stacks" in ""
          0 [7.0] app {Label} > main > parse > entry_SYSCALL_64_after_hwframe {Kernel} > vfs_read {Kernel}
          0 [2.0] idle {Label}
          0 [4096.0] app {Label} > 12 {Label} > 0x401000 {[unknown], unnamed} > operator+(a, b) {libsum.so}
        warning skipped_lines 1 at line 16.
    "#]],
    );
    check(
        "@[\n    a+1\n]: 1\n@[\n    b+1\n",
        expect![[r#"
        bpftrace: count (count)
        by count, from None
        thread -/- "All stacks" in ""
          0 [1.0] a
        warning cut_off 1
    "#]],
    );
}

#[test]
fn dtrace_headers_are_not_frames() {
    check(
        DTRACE,
        expect![[r#"
        dtrace: count (count)
        by count, from None
        thread -/- "All stacks" in ""
          0 [3.0] [unknown] {unnamed}
          0 [12.0] é1234567890123456 {app} > read {libc.so.1}
    "#]],
    );
    check(
        "  app`a+0x1\n    5\n\n  app`b+0x1\n",
        expect![[r#"
        dtrace: count (count)
        by count, from None
        thread -/- "All stacks" in ""
          0 [5.0] a {app}
        warning cut_off 1
    "#]],
    );
}

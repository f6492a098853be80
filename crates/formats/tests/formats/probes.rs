//! What bpftrace, DTrace and bcc print.

use expect_test::expect;

use crate::check::{check, check_cuts};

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

pub const BCC: &str =
    "Sampling at 49 Hertz of all threads by user + kernel stack... Hit Ctrl-C to end.
^C
    copy_page
    entry_SYSCALL_64_after_hwframe
    write
    main
    -                io (2) x (5100)
        3

    b'vfs_read'
    --
    b'[unknown]'
    -                io (2) x (5100)
        4

    clear_page_[k]
    #1  0x00007f3a10 fill+0x12 (/lib/libfill.so+0x3a10)
    -                cruncher (5200)
        15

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
              0 [4096.0] app {Label} > 12 {Label} > 0x401000 {[unknown], unnamed} > operator+ {libsum.so}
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
              0 [12.0] é1234567890123456 {app} > read {libc.so.1}
              0 [3.0] [unknown] {unnamed}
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

#[test]
fn dtrace_puts_the_kernels_stack_inside_the_users_in_either_order() {
    let kernel = "              zfs`zfs_write+0x475\n              unix`sys_syscall+0x17d\n";
    let user = "              libc.so.1`__pwrite+0xa\n              0x7f10\n";
    check(
        &format!(
            "\n{kernel}\n{user}                7\n\n{user}\n{kernel}                2\n\n{kernel}\n                3\n"
        ),
        expect![[r#"
            dtrace: count (count)
            by count, from None
            thread -/- "All stacks" in ""
              0 [7.0] 0x7f10 {unnamed} > __pwrite {libc.so.1} > sys_syscall {unix, Kernel} > zfs_write {zfs, Kernel}
              0 [2.0] 0x7f10 {unnamed} > __pwrite {libc.so.1} > sys_syscall {unix, Kernel} > zfs_write {zfs, Kernel}
              0 [3.0] sys_syscall {unix, Kernel} > zfs_write {zfs, Kernel}
        "#]],
    );
}

#[test]
fn dtrace_keys_become_roots_and_histograms_are_counted() {
    check(
        "  shop                                                   404
              shop`main+0x20
                4
      505
              shop`main+0x20
                5
      606
                6

              shop`main+0x20
  cart                                                              7

              shop`wait+0x1

           value  ------------- Distribution ------------- count
            1024 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@ 3
",
        expect![[r#"
            dtrace: count (count)
            by count, from None
            thread -/- "All stacks" in ""
              0 [4.0] shop {Label} > 404 {Label} > main {shop}
              0 [5.0] 505 {Label} > main {shop}
              0 [6.0] 606 {Label} > [unknown] {unnamed}
              0 [7.0] cart {Label} > main {shop}
            warning skipped_lines 1 at line 15.
        "#]],
    );
}

#[test]
fn a_cut_in_a_dtrace_stack_or_count_is_told() {
    let at = |text| DTRACE.find(text).unwrap();
    check_cuts(DTRACE.as_bytes(), (at("read+")..at("é")).chain(at("1234")..at("12\n") + 2));
}

#[test]
fn bcc_profile_has_a_thread_for_each_task() {
    check(
        BCC,
        expect![[r#"
        bcc: samples (samples)
        by samples, from None
        thread 5100/- "io (2) x" in "io (2) x"
          0 [3.0] main > write > entry_SYSCALL_64_after_hwframe {Kernel} > copy_page {Kernel}
          0 [4.0] [unknown] {unnamed} > vfs_read {Kernel}
        thread 5200/- "cruncher" in "cruncher"
          0 [15.0] fill {libfill.so} > clear_page {Kernel}
    "#]],
    );
    let at = |text| BCC.find(text).unwrap();
    check_cuts(BCC.as_bytes(), (at("opy_page")..at("3\n") + 2).chain(at("lear")..at("15\n") + 3));
}

#[test]
fn offcputime_is_in_microseconds_and_by_tid() {
    check(
        "Tracing off-CPU time (us) of all threads by kernel stack for 5 secs.

    schedule
    do_nanosleep
    -                sleep (77)
        1500

    lost
    -                sleep (78)
        many

",
        expect![[r#"
            bcc: off-cpu (nanoseconds)
            by off-cpu, from None
            thread -/77 "sleep" in ""
              0 [1500000.0] do_nanosleep {Kernel} > schedule {Kernel}
            warning skipped_lines 1 at line 10.
        "#]],
    );
}

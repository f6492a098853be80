use expect_test::expect;

use crate::check::check;

pub const MIXED: &str = "# interval: 100
main;parse (a, b);lex 2
main;parse (a, b) 0.25
#<Class:Foo>;run (job.py:9);vfs_read_[k] 1e1
stray text
main;worker 1 5
 4
main;parse (a, b);lex\t1";

#[test]
fn names_stay_as_written_and_fractions_exact() {
    check(
        MIXED,
        expect![[r#"
        folded: samples (samples)
        by samples, from None
        thread -/- "All stacks" in ""
          0 [3.0] main > parse (a, b) > lex
          0 [0.25] main > parse (a, b)
          0 [10.0] #<Class:Foo> > run (job.py:9) {Python} > vfs_read_[k] {Kernel}
          0 [5.0] main > worker 1
          0 [4.0]
        warning skipped_lines 1 line 5.
    "#]],
    );
}

#[test]
fn two_counts_on_every_line_are_two_metrics() {
    check(
        "main;a 31 56\nmain 6 2\n",
        expect![[r#"
        folded: samples (samples), before (samples)
        by samples, from None
        thread -/- "All stacks" in ""
          0 [56.0, 31.0] main > a
          0 [2.0, 6.0] main
        warning two_counts 1
    "#]],
    );
}

#[test]
fn a_shared_start_of_a_name_is_not_a_shared_frame() {
    check(
        "a;bc;d 1\na;b;d 1\na;bc 1\na;bcd 1\na;é 1\na;è 1\n",
        expect![[r#"
        folded: samples (samples)
        by samples, from None
        thread -/- "All stacks" in ""
          0 [1.0] a > bc > d
          0 [1.0] a > b > d
          0 [1.0] a > bc
          0 [1.0] a > bcd
          0 [1.0] a > é
          0 [1.0] a > è
    "#]],
    );
}

#[test]
fn a_total_past_63_bits_is_refused() {
    check(
        "a;b 9223372036854775807\na;c 1\n",
        expect![[r#"
        the sum of a metric is over the limit of 2^63. Record a shorter or simpler profile
    "#]],
    );
}

use expect_test::expect;

use crate::check::{check, check_cuts, outcome};

/// `hoard` takes 100 bytes in each of two ticks and frees the later. `churn` frees its 16 at once.
pub const SHOP: &str = "v 10400 3
X /opt/shop --fast
I 1000 5e26b9
S a leak:hoard
s 9 /opt/shop
s 4 main
s 6 shop.c
s 5 hoard
s 4 grow
s 5 churn
s 1b operator new(unsigned long)
s e tzset_internal
i 1000 1 2 3 a
i 2000 1 5 3 2 4 3 6
i 3000 1 6
i 4000 1 7
i 5000 1 8
i 6000 0
t 1 0
t 2 1
t 3 1
t 4 3
t 5 1
t 6 5
a 10 4
a 64 2
a 7 6
+ 1
+ 0
- 0
c a
R 2
+ 1
+ 0
- 0
- 1
c 14
+ 2

# strings: 8
# ips: 6
";

#[test]
fn allocations_are_summed_by_tick_and_the_peak_is_one_moment() {
    check(
        SHOP,
        expect![[r#"
            heaptrack: allocated (bytes), allocations (allocations), temporary (allocations), leaked (bytes), peak (bytes), suppressed (bytes)
            by allocated, from Some(0)
            thread -/- "All threads" in "shop"
              0 [100.0, 1.0, 100.0, 100.0] main {shop, shop.c:0, line 10} > hoard {shop, shop.c:0, line 6} > grow {shop, shop.c:0, line 2, inlined}
              0 [16.0, 1.0, 1.0] main {shop, shop.c:0, line 10} > churn {shop}
              10000 [100.0, 1.0] main {shop, shop.c:0, line 10} > hoard {shop, shop.c:0, line 6} > grow {shop, shop.c:0, line 2, inlined}
              10000 [16.0, 1.0, 1.0] main {shop, shop.c:0, line 10} > churn {shop}
              10000.001 [16.0] main {shop, shop.c:0, line 10} > churn {shop}
              10000.001 [100.0] main {shop, shop.c:0, line 10} > hoard {shop, shop.c:0, line 6} > grow {shop, shop.c:0, line 2, inlined}
              10000.002 [-16.0] main {shop, shop.c:0, line 10} > churn {shop}
              10000.002 [-100.0] main {shop, shop.c:0, line 10} > hoard {shop, shop.c:0, line 6} > grow {shop, shop.c:0, line 2, inlined}
              20000 [7.0, 1.0, 7.0, 7.0] main {shop, shop.c:0, line 10} > tzset_internal {shop} > 0x6000 {unnamed}
            counter "Heap" "bytes" [(0.0, 116.0), (10000.0, 216.0), (20000.0, 107.0)]
            counter "Resident memory" "bytes" [(10000.0, 8192.0)]
        "#]],
    );
}

#[test]
fn older_versions_give_no_lengths_of_strings() {
    let file = "v 10100 2\nX app\ns a b\ni 10 0 1\nt 1 0\na 8 1\n+ 0\n# strings: 1\n";
    assert!(outcome(file.as_bytes()).contains("[8.0, 1.0, 8.0, 8.0] a b\n"));
}

#[test]
fn a_damaged_row_keeps_its_number_and_a_stray_free_is_left_out() {
    let file = SHOP.replace("a 64 2", "a 64 99").replace("+ 2", "- 0\n+ 2");
    let said = outcome(file.as_bytes());
    assert!(said.contains("0 [16.0, 1.0, 1.0] main") && !said.contains("hoard"), "{said}");
    assert!(said.contains("warning skipped_lines 5"), "{said}");
}

#[test]
fn every_cut_is_told() {
    check_cuts(SHOP.as_bytes(), 13..SHOP.find("\n# ips").unwrap());
}

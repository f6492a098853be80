//! Each view of one small profile, as text, Markdown and JSON.

use expect_test::{Expect, expect};
use serde_json::json;

use super::shop;
use crate::sandbox::each;

#[track_caller]
fn check(arguments: &str, expected: Expect) {
    expected.assert_eq(&shop().run(&format!("{arguments} --width 90")).succeeded());
}

#[track_caller]
fn check_json(arguments: &str, field: &str, expected: Expect) {
    expected.assert_eq(&shop().run(&format!("{arguments} --json")).json()[field].to_string());
}

#[test]
fn overview() {
    check(
        "report shop --top 4",
        expect![[r#"
            Findings
            - Hottest function: lex (shop.c:2), 42% of the CPU time
                flamewatch report shop --function lex

            shop: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms
            Metric: samples, 240 in all (--metric takes samples, cpu, slices)

                  Self       Total  Function
            100  41.7%  100  41.7%  lex  (shop)
             40  16.7%  160  66.7%  parse  (shop)
             40  16.7%   40  16.7%  draw  (draw.js:3)
             40  16.7%   40  16.7%  store::Table<std::pair<Key, Value> >::flush(bool)  (shop)

                Weight        CPU       Wall  Peak memory  Pid  Process
            240 100.0%  240.00 ms  200.00 ms     8.00 MiB   10  ./shop --password swordfish

                Weight  Thread
            200  83.3%  shop  (tid 10)
             40  16.7%  worker-10  (tid 11)

                Weight  Category
            200  83.3%  Application
             40  16.7%  JavaScript
        "#]],
    );
    check_json(
        "report shop",
        "processes",
        expect![[
            r#"[{"command":"./shop --password swordfish","cpu_ms":240.0,"end_ms":200.0,"name":"shop","parent":null,"peak_memory_bytes":8388608,"pid":10,"start_ms":0.0,"weight":240}]"#
        ]],
    );
}

#[test]
fn tree() {
    check(
        "report shop --tree",
        expect![[r#"
        shop: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms
        Metric: samples, 240 in all (--metric takes samples, cpu, slices)

             Total        Self  Function, then its callees
        240 100.0%              All
        200  83.3%              ├ main  (shop)
        140  58.3%   40  16.7%  │ ├ parse  (shop)
        100  41.7%  100  41.7%  │ │ lex  (shop)
         40  16.7%   40  16.7%  │ ├ store::Table<std::pair<Key, Value> >::flush(bool)  (shop)
         20   8.3%              │ └ reload  (shop)
         20   8.3%              │   parse  (shop)
         20   8.3%   20   8.3%  │   check  (shop)
         40  16.7%              └ work  (shop)
         40  16.7%   40  16.7%    draw  (draw.js:3)
    "#]],
    );
    check(
        "report shop --tree --invert --lines 7",
        expect![[r#"
            shop: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms
            Metric: samples, 240 in all (--metric takes samples, cpu, slices)

                 Total        Self  Function, then its callers
            240 100.0%              All +1
            100  41.7%  100  41.7%  ├ lex  (shop)
            100  41.7%              │ parse  (shop)
            100  41.7%              │ main  (shop)
             40  16.7%   40  16.7%  ├ draw  (draw.js:3) +1
             40  16.7%   40  16.7%  ├ parse  (shop) +1
             40  16.7%   40  16.7%  └ store::Table<std::pair<Key, Value> >::flush(bool)  (shop) +1
            Left out: 4 branches, marked +N. The heaviest has 40 (16.7%). --lines 0 shows all.
        "#]],
    );
    check_json(
        "report shop --tree --lines 3",
        "tree",
        expect![[
            r#"{"children":[{"children":[{"children":[],"folded":0,"left_out":1,"library":"shop","name":"parse","self":40,"source":"shop.c:5","total":140}],"folded":0,"left_out":2,"library":"shop","name":"main","self":0,"source":null,"total":200}],"folded":0,"left_out":1,"library":null,"name":"All","self":0,"source":null,"total":240}"#
        ]],
    );
}

#[test]
fn the_runtime_is_folded_unless_all_frames_are_asked_for() {
    let sandbox = shop();
    let start = "_start;__libc_start_main;main;std::rt::lang_start;std::rt::lang_start_internal";
    sandbox.write("rust", &format!("{start};std::panicking::try;app::main;app::work 9\n"));
    let tree = |options| sandbox.run(&format!("report rust {options}")).succeeded();
    expect![[r#"
        rust: folded, 9 samples, 1 thread
        Metric: samples, 9 in all

           Total      Self  Function, then its callees
        9 100.0%            All
        9 100.0%            start-up  [2 folded frames]
        9 100.0%            main
        9 100.0%            std::rt::lang_start
        9 100.0%            start-up  [2 folded frames]
        9 100.0%            app::main
        9 100.0%  9 100.0%  app::work
        rust: folded, 9 samples, 1 thread
        Metric: samples, 9 in all

           Total      Self  Function, then its callees
        9 100.0%            All
        9 100.0%            _start
        9 100.0%            __libc_start_main
        9 100.0%            main
        9 100.0%            std::rt::lang_start
        9 100.0%            std::rt::lang_start_internal
        9 100.0%            std::panicking::try
        9 100.0%            app::main
        9 100.0%  9 100.0%  app::work
    "#]]
    .assert_eq(&(tree("--tree") + &tree("--all-frames")));
}

#[test]
fn function() {
    check(
        "report shop --function parse",
        expect![[r#"
            shop: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms
            Metric: samples, 240 in all (--metric takes samples, cpu, slices)

            parse  (shop, shop.c:5)
            Total 160 (66.7%), self 40 (16.7%)

                Weight  Caller
            140  58.3%  main  (shop)
             20   8.3%  reload  (shop)

                Weight  Callee
            100  41.7%  lex  (shop)
             20   8.3%  check  (shop)

            shop.c
                 Total       Self  Line  Source
                                      4
                                      5  int parse(void) {
            100  41.7%                6      int n = lex();
             60  25.0%  40  16.7%     7      n += check(n);
                                      8      return n;
                                      9  }
        "#]],
    );
    check_json(
        "report shop --function parse",
        "function",
        expect![[
            r#"{"callees":[{"library":"shop","name":"lex","source":"shop.c:1","weight":100},{"library":"shop","name":"check","source":null,"weight":20}],"callers":[{"library":"shop","name":"main","source":null,"weight":140},{"library":"shop","name":"reload","source":null,"weight":20}],"library":"shop","lines":[{"file":"shop.c","line":6,"self":0,"text":"\tint n = lex();","total":100},{"file":"shop.c","line":7,"self":40,"text":"\tn += check(n);","total":60}],"name":"parse","self":40,"source":"shop.c:5","total":160}"#
        ]],
    );
}

#[test]
#[cfg(target_arch = "x86_64")]
fn assembly() {
    let sandbox = shop();
    let code = "xor %eax, %eax\n1: add $1, %rax\ncmp %rdi, %rax\njl 1b\nret";
    let head = ".text\n.globl count\n.type count,@function\ncount:";
    sandbox.write("count.s", &format!("{head}\n{code}\n.size count,.-count\n"));
    sandbox.shell("cc -g -shared -nostdlib -Wl,-Ttext=0x1000 count.s -o count.so");
    let samples = [1002, 1002, 1002, 1009].into_iter().zip(0..).map(|(address, ms)| {
        format!("app 7 1.00{ms}: 1000000 cpu-clock:\n\t{address} [unknown] (/lib/count.so)\n\n")
    });
    sandbox.write("p", &String::from_iter(samples));
    let text = sandbox.run("report p --symbol-dir . --function count --assembly").succeeded();
    expect![[r#"
        Instructions of count
           Total      Self  Address  Line  Instruction
                               1000     5  xor eax, eax
        3  75.0%  3  75.0%     1002     6  add rax, 0x1
                               1006     7  cmp rax, rdi
        1  25.0%  1  25.0%     1009     8  jl 0x1002
                               100b     9  ret
    "#]]
    .assert_eq(&text[text.find("Instructions").unwrap()..]);
}

#[test]
fn slices() {
    check(
        "report shop --slices",
        expect![[r#"
            shop: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms
            Metric: samples, 240 in all (--metric takes samples, cpu, slices)

            Count    Total     Self   Median      p95      Max  Its --range  Slice
                3  45.0 ms  25.0 ms  10.0 ms  30.0 ms  30.0 ms       10..40  request
                1  20.0 ms  20.0 ms  20.0 ms  20.0 ms  20.0 ms       15..35  query

            What ran during the slowest request:
                flamewatch report shop --thread 10 --range 10..40 --tree
        "#]],
    );
    check_json(
        "report shop --slices",
        "slice_names",
        expect![[
            r#"[{"count":3,"max":30000000,"median":10000000,"name":"request","p95":30000000,"self":25000000,"slowest":{"range":"10..40","thread":"shop","tid":10},"total":45000000},{"count":1,"max":20000000,"median":20000000,"name":"query","p95":20000000,"self":20000000,"slowest":{"range":"15..35","thread":"shop","tid":10},"total":20000000}]"#
        ]],
    );
}

#[test]
fn timeline() {
    check(
        "report shop --timeline",
        expect![[r#"
            shop: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms
            Metric: samples, 240 in all (--metric takes samples, cpu, slices)

            A column is 4.00 ms. A full bar is 100% of a thread's time, and 200% for all threads.
            |0        |40       |80       |120      |160        ms
            ▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄██████████▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄  All threads
            ██████████████████████████████████████████████████  shop  (tid 10)
            ·························██████████···············  worker-10  (tid 11)
            ▁▁▁▁▁▁▁▁▁▁▁▁██████████████████████████▂▂▂▂▂▂▂▂▂▂▂▂  Memory of shop, up to 8.00 MiB

            - 100..140: busier, at 200% where 100% is usual; draw is hottest
                flamewatch report shop --range 100..140 --tree
        "#]],
    );
}

#[test]
fn comparison() {
    check(
        "diff faster shop --tree --lines 6",
        expect![[r#"
            faster (1 run) → shop (1 run)
            Total samples.
            Noise is judged from sample counts alone. Runs differ by more than that: record several,
            with --runs.

            Before  After  Change                   Function, then its callees
               160    240     +80   +50.0%  slower  All
               120    200     +80   +66.7%  slower  ├ main  (shop) +1
                60    140     +80  +133.3%  slower  │ ├ parse  (shop)
                20    100     +80  +400.0%  slower  │ │ lex  (shop)
                40     40       0             same  │ └ store::Table::flush  (shop)
                40     40       0             same  └ work  (shop) +1
            Left out: 2 branches, marked +N. The heaviest has 40. --lines 0 shows all.
        "#]],
    );
    check(
        "diff faster shop --function parse",
        expect![[r#"
            faster (1 run) → shop (1 run)
            Total samples.
            Noise is judged from sample counts alone. Runs differ by more than that: record several,
            with --runs.

            parse  (shop, shop.c:5)
            Before  After  Change                   Weight
                80    160     +80  +100.0%  slower  Total
                40     40       0             same  Self

            Before  After  Change                   Caller
                60    140     +80  +133.3%  slower  main  (shop)
                20     20       0             same  reload  (shop)

            Before  After  Change                   Callee
                20    100     +80  +400.0%  slower  lex  (shop)
                20     20       0             same  check  (shop)

            shop.c
            Before  After  Change  Line  Source
                                      4
                                      5  int parse(void) {
                20    100     +80     6      int n = lex();
                60     60       0     7      n += check(n);
                                      8      return n;
                                      9  }
            Lines are paired by their distance from the start of parse, so an edit inside it shifts
            those below.
        "#]],
    );
    let diff = shop().run("diff faster shop --function parse --tree --json").json();
    assert_eq!(each(&diff["function"]["lines"], "change"), [80.0, 0.0]);
    assert_eq!(each(&diff["function"]["callers"], "before"), [60.0, 20.0]);
    assert_eq!(diff["tree"]["children"][0]["total"]["after"], json!(200.0));
}

#[test]
fn markdown() {
    check(
        "report shop --markdown --top 2",
        expect![[r#"
            ### Findings

            Hottest function: lex `(shop.c:2)`, 42% of the CPU time

            ```sh
            flamewatch report shop --function lex
            ```

            ### `shop`: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms

            Metric: samples, 240 in all (--metric takes samples, cpu, slices)

            | Function | Self | Total |
            |:--|--:|--:|
            | `lex` `(shop)` | 100  41.7% | 100  41.7% |
            | `parse` `(shop)` | 40  16.7% | 160  66.7% |

            | Process | Weight | CPU | Wall | Peak memory | Pid |
            |:--|--:|--:|--:|--:|--:|
            | `./shop` | 240 100.0% | 240.00 ms | 200.00 ms | 8.00 MiB | 10 |

            | Thread | Weight |
            |:--|--:|
            | `shop` `(tid 10)` | 200  83.3% |
            | `worker-10` `(tid 11)` | 40  16.7% |

            | Category | Weight |
            |:--|--:|
            | `Application` | 200  83.3% |
            | `JavaScript` | 40  16.7% |
        "#]],
    );
    check(
        "report shop --markdown --timeline --slices --tree --function lex --lines 3",
        expect![[r#"
            ### `shop`: flamewatch, 240 samples, 4 slices, 1 counter, 2 threads, 200.00 ms

            Metric: samples, 240 in all (--metric takes samples, cpu, slices)

            A column is 4.00 ms. A full bar is 100% of a thread's time, and 200% for all threads.

            ```text
            |0        |40       |80       |120      |160        ms
            ▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄██████████▄▄▄▄▄▄▄▄▄▄▄▄▄▄▄  All threads
            ██████████████████████████████████████████████████  shop  (tid 10)
            ·························██████████···············  worker-10  (tid 11)
            ▁▁▁▁▁▁▁▁▁▁▁▁██████████████████████████▂▂▂▂▂▂▂▂▂▂▂▂  Memory of shop, up to 8.00 MiB
            ```

            100..140: busier, at 200% where 100% is usual; `draw` is hottest

            ```sh
            flamewatch report shop --range 100..140 --tree
            ```

            | Slice | Count | Total | Self | Median | p95 | Max | Its --range |
            |:--|--:|--:|--:|--:|--:|--:|--:|
            | `request` | 3 | 45.0 ms | 25.0 ms | 10.0 ms | 30.0 ms | 30.0 ms | 10..40 |
            | `query` | 1 | 20.0 ms | 20.0 ms | 20.0 ms | 20.0 ms | 20.0 ms | 15..35 |

            What ran during the slowest `request`:

            ```sh
            flamewatch report shop --thread 10 --range 10..40 --tree
            ```

            ```text
                 Total       Self  Function, then its callees
            240 100.0%             All +1
            200  83.3%             main  (shop) +2
            140  58.3%  40  16.7%  parse  (shop) +1
            ```

            Left out: 4 branches, marked +N. The heaviest has 100 (41.7%). --lines 0 shows all.

            ### `lex`  `(shop, shop.c:1)`

            Total 100 (41.7%), self 100 (41.7%)

            | Caller | Weight |
            |:--|--:|
            | `parse` `(shop)` | 100  41.7% |

            `shop.c`

            ```text
                 Total        Self  Line  Source
                                       1  int lex(void) {
            100  41.7%  100  41.7%     2      return next();
                                       3  }
            ```
        "#]],
    );
    check(
        "diff faster shop --markdown --tree --function lex --lines 3",
        expect![[r#"
            ### `faster` (1 run) → `shop` (1 run)

            Total `samples`.

            Noise is judged from sample counts alone. Runs differ by more than that: record several, with --runs.

            ```text
            Before  After  Change                   Function, then its callees
               160    240     +80   +50.0%  slower  All +1
               120    200     +80   +66.7%  slower  main  (shop) +2
                60    140     +80  +133.3%  slower  parse  (shop) +1
            ```

            Left out: 4 branches, marked +N. The heaviest has 60. --lines 0 shows all.

            ### `lex`  `(shop, shop.c:1)`

            | Weight | Before | After | Change | Relative | Verdict |
            |:--|--:|--:|--:|--:|--:|
            | `Total` | 20 | 100 | +80 | +400.0% | **slower** |
            | `Self` | 20 | 100 | +80 | +400.0% | **slower** |

            | Caller | Before | After | Change | Relative | Verdict |
            |:--|--:|--:|--:|--:|--:|
            | `parse` `(shop)` | 20 | 100 | +80 | +400.0% | **slower** |

            `shop.c`

            ```text
            Before  After  Change  Line  Source
                                      1  int lex(void) {
                20    100     +80     2      return next();
                                      3  }
            ```

            Lines are paired by their distance from the start of `lex`, so an edit inside it shifts those below.
        "#]],
    );
    let whole = shop().run("report shop --markdown --with-arguments").succeeded();
    assert!(whole.contains("./shop --password swordfish"), "{whole}");
}

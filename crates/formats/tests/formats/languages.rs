//! Ruby's stackprof and GHC's JSON.

use expect_test::expect;

use crate::check::check;

pub const STACKPROF: &str = r#"{"version": 1.2, "mode": "wall", "interval": 1000, "samples": 4,
"gc_samples": 1, "missed_samples": 2, "frames": {
 "70098916485820": {"name": "<main>", "file": "job.rb", "samples": 0},
 "70098916485860": {"name": "Job#run", "file": "job.rb", "line": 11, "samples": 2},
 "8": {"file": "<cfunc>", "line": null, "samples": 1},
 "1": {"name": "(garbage collection)", "file": "", "samples": 1}},
"raw": [2, 70098916485820, 70098916485860, 2, 1, 1, 1, 2, 70098916485820, 8, 1],
"raw_lines": [2, 30, 12, 2, 1, 0, 1, 2, 31, 0, 1],
"raw_timestamp_deltas": [1000, 900, 1100, 1000]}"#;

pub const GHC: &str = r#"{"program": "trees", "rts_arguments": ["-pj"], "total_ticks": 12, "tick_interval": 1000,
"cost_centres": [
 {"id": 4, "label": "MAIN", "module": "MAIN", "src_loc": "<built-in>", "is_caf": false},
 {"id": 3, "label": "GC", "module": "GC", "src_loc": "<built-in>", "is_caf": false},
 {"id": 2, "label": "make", "module": "Main", "src_loc": "src/Main.hs:(61,1)-(63,26)", "is_caf": false},
 {"id": 1, "label": "make.left", "module": "Main", "src_loc": "C:\\src\\Main.hs:63:9-16", "is_caf": false}],
"profile": {"id": 4, "entries": 0, "alloc": 0, "ticks": 0, "children": [
 {"id": 2, "entries": 5, "alloc": 5000000000, "ticks": 7, "children": [
  {"id": 1, "entries": 9, "alloc": 16, "ticks": 3, "children": []}]},
 {"id": 3, "entries": 1, "alloc": 8, "ticks": 2, "children": []}]}}"#;

#[test]
fn stackprof_spells_out_its_runs() {
    check(
        STACKPROF,
        expect![[r#"
        stackprof: samples (samples)
        by samples, from Some(1000000)
        Mode: wall
        thread -/- "Ruby" in ""
          0 [1.0] <main> {job.rb:0, line 30, Script} > Job#run {job.rb:11, line 12, Script}
          900 [1.0] <main> {job.rb:0, line 30, Script} > Job#run {job.rb:11, line 12, Script}
          2000 [1.0] (garbage collection) #GC / CC {Script}
          3000 [1.0] <main> {job.rb:0, line 31, Script} > [unknown] {Script, unnamed}
        warning lost_events 2
    "#]],
    );
}

#[test]
fn stackprof_in_object_mode_counts_objects() {
    check(
        r#"{"mode": "object", "interval": 10, "gc_samples": 0, "frames": {"1": {"name": "Class#new"}},
        "raw": [1, 1, 4000000000]}"#,
        expect![[r#"
            stackprof: objects (objects), samples (samples)
            by objects, from None
            Mode: object
            thread -/- "Ruby" in ""
              0 [40000000000.0, 4000000000.0] Class#new {Script}
        "#]],
    );
}

#[test]
fn stackprof_without_raw_has_only_leaves() {
    check(
        r#"{"mode": "cpu", "gc_samples": 0, "frames": {"1": {"name": "a", "samples": 0, "edges": {"2": 3}},
        "2": {"name": "b", "samples": 3}}}"#,
        expect![[r#"
            stackprof: samples (samples)
            by samples, from None
            Mode: cpu
            thread -/- "Ruby" in ""
              0 [3.0] b {Script}
            warning no_stacks 1
        "#]],
    );
}

#[test]
fn ghc_has_ticks_time_allocation_and_entries() {
    check(
        GHC,
        expect![[r#"
        haskell: ticks (ticks), time (nanoseconds), alloc (bytes), entries (calls)
        by ticks, from None
        Product: trees
        thread -/- "All stacks" in ""
          0 [7.0, 7000000.0, 5000000000.0, 5.0] MAIN {MAIN} > make {Main, src/Main.hs:61}
          0 [3.0, 3000000.0, 16.0, 9.0] MAIN {MAIN} > make {Main, src/Main.hs:61} > make.left {Main, C:\src\Main.hs:63}
          0 [2.0, 2000000.0, 8.0, 1.0] MAIN {MAIN} > GC #GC / CC {GC}
    "#]],
    );
}

use expect_test::expect;

use crate::check::check;

pub const GECKO: &str = r#"{
"libs": [{"start": 4096, "end": 8192, "offset": 16, "name": "libxul.so", "path": "/ff/libxul.so"}],
"meta": {"version": 34, "startTime": 1700000000000.5, "interval": 1, "product": "Firefox",
  "sampleUnits": {"threadCPUDelta": "µs"},
  "categories": [{"name": "Other", "color": "grey", "subcategories": ["Other"]},
                 {"name": "DOM", "color": "blue", "subcategories": ["Other"]}],
  "markerSchema": [
    {"name": "DOMEvent", "isStackBased": true, "chartLabel": "{marker.data.eventType}", "data": [
      {"key": "latency", "label": "Latency", "format": "duration"},
      {"key": "eventType", "label": "Event Type", "format": "unique-string"}]},
    {"name": "Work", "isStackBased": true, "data": [{"key": "size", "format": "bytes"}]}]},
"pausedRanges": [{"startTime": null, "endTime": -5}, {"startTime": 1.25, "endTime": 1.75}],
"counters": [
  {"name": "malloc", "category": "Memory", "samples": {"schema": {"time": 0, "count": 1}, "data": [[0, 100], [2, -40]]}},
  {"name": "processCPU", "category": "CPU", "sample_groups": [{"id": 0,
    "samples": {"schema": {"time": 0, "count": 1}, "data": [[0, 9], [2, 1000]]}}]}],
"threads": [{"name": "GeckoMain", "processName": "Parent", "pid": 10, "tid": 10,
  "samples": {"data": [[2, 0, null, 7], [1, 1, 0, 500], [null, 2]], "schema": {"threadCPUDelta": 3, "time": 1, "stack": 0}},
  "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0], [0, 1], [1, 2]]},
  "frameTable": {"schema": {"location": 0, "relevantForJS": 1, "line": 2, "category": 3},
    "data": [[0, false, null, 1], [1, false, 8], [2]]},
  "markers": {"schema": {"name": 0, "startTime": 1, "endTime": 2, "phase": 3, "category": 4, "data": 5}, "data": [
    [3, 0, 0, 2, 1, {"type": "DOMEvent", "eventType": 4, "latency": 0.25}],
    [5, 0.5, 1, 1, 0, {"type": "Work", "size": 2048, "stack": {"samples": {"schema": {"stack": 0}, "data": [[2]]}}}],
    [3, 0, 2, 3, 1, {"type": "DOMEvent", "eventType": 4, "latency": 0.25}],
    [5, 1.5, 3, 1, 0, {"type": "Work"}],
    [6, 0.25, 0.75, 1, 0, {"type": "Network", "URI": "https://a.test/"}],
    [6, 0, 2.5, 3, 0],
    [7, 1, 0, 0, 0, {"type": "CompositorScreenshot", "url": 0, "windowID": 1}]]},
  "stringTable": ["Dispatch", "onClick (loader.js -> https://a.test:8080/a.js:7:3)[2]", "0x1100",
    "DOMEvent", "click", "Paint", "Load", "Shot \ud83d"]}],
"processes": [{"meta": {"startTime": 1700000000001.5}, "threads": [{"name": "GeckoMain", "processType": "tab", "pid": "11", "tid": 11,
  "samples": {"schema": {"stack": 0, "time": 1}, "data": [[0, 1], [9, 2]]},
  "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0]]},
  "frameTable": {"schema": {"location": 0}, "data": [[0]]},
  "stringTable": ["Run(int) (in XUL) + 12"]}]}]
}"#;

#[test]
fn gecko_with_markers_counters_and_a_subprocess() {
    check(
        GECKO,
        expect![[r#"
            gecko: samples (samples), cpu (nanoseconds), slices (nanoseconds)
            by samples, from Some(1700000000000500000)
            Product: Firefox
            thread 10/10 "GeckoMain" in "Parent"
              0 [1.0] Dispatch #DOM {Label} > onClick #JavaScript {https://a.test:8080/a.js:7:3, line 8, JavaScript} > 0x110 {libxul.so, unnamed}
              1000 [1.0, 500000.0] Dispatch #DOM {Label} > onClick #JavaScript {https://a.test:8080/a.js:7:3, line 8, JavaScript}
              2000 [1.0]
              User 0..2000 click #DOM {"Latency":"250 µs","Event Type":"click"}
              User 500..1000 click #DOM > Paint #Other {"size":"2 KiB","Stack":["libxul.so+0x110","onClick","Dispatch"]}
              Async 0..2500 Load #Other
              Async 250..750 Load #Other {"URI":"https://a.test/"}
              Async 1500..3000 Paint #Other
              Marker 1000 Shot ��� #Other {"windowID":1}
            thread 11/11 "GeckoMain" in "tab"
              2000 [1.0] Run(int) {XUL}
              3000 [1.0]
            counter "malloc" "bytes" [(0.0, 100.0), (2000.0, 60.0)]
            counter "CPU" "percent" [(0.0, 50.0)]
            paused 1250..1750
            warning broken_references 1
        "#]],
    );
}

#[test]
fn oldest_gecko_has_json_in_strings_and_categories_as_bits() {
    let file = r#"{"meta": {"version": 3, "startTime": 0}, "libs": "[]", "threads": [
  "{\"meta\": {\"startTime\": 1}, \"threads\": [{\"name\": \"Content\", \"samples\": {\"schema\": {\"stack\": 0, \"time\": 1}, \"data\": [[null, 0]]}}]}",
  {"name": "GeckoMain",
   "samples": {"schema": {"stack": 0, "time": 1}, "data": [[1, 0]]},
   "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0], [0, 1]]},
   "frameTable": {"schema": {"location": 0, "category": 4}, "data": [[0, null, null, null, 32], [1]]},
   "markers": {"schema": {"name": 0, "time": 1, "data": 2}, "data": [
     [0, 1, {"type": "tracing", "interval": "start"}], [0, 4, {"type": "tracing", "interval": "end"}],
     [0, 9, {"startTime": 2, "endTime": 3}], [0, 5]]},
   "stringTable": ["Reflow", "chrome://a/b.js:4"]}]}"#;
    check(
        file,
        expect![[r#"
        gecko: samples (samples), slices (nanoseconds)
        by samples, from Some(0)
        thread -/- "GeckoMain" in ""
          0 [1.0] Reflow #Layout {Label} > (anonymous) #JavaScript {chrome://a/b.js:4, JavaScript}
          User 1000..4000 Reflow
          User 2000..3000 Reflow > Reflow
          Marker 5000 Reflow
        thread -/- "Content" in ""
          1000 [1.0]
    "#]],
    );
}

pub const SAMPLY: &str = r#"{
"meta": {"preprocessedProfileVersion": 49, "startTime": 0, "categories": [{"name": "Other", "color": "grey"}]},
"libs": [{"name": "app", "path": "/opt/app"}, {"name": "[kernel.kallsyms]", "path": "[kernel.kallsyms]"}],
"threads": [
 {"name": "app", "processName": "app", "pid": "7.1", "tid": "7.1", "stringArray": ["0x1f", "read_zero"],
  "resourceTable": {"lib": [0, 1], "type": [1, 1]},
  "funcTable": {"name": [0, 1], "resource": [0, 1], "isJS": [false, false]},
  "frameTable": {"func": [0, 1], "address": [31, -1], "category": [0, 0]},
  "stackTable": {"prefix": [null, 0], "frame": [0, 1], "length": 9},
  "samples": {"stack": [1, 0], "time": [0, 1], "weight": [3, 0], "weightType": "samples"}},
 {"name": "CPU 0", "processName": "CPU", "pid": "0", "tid": "0", "samples": {"stack": [null], "time": [0], "weight": null}}]
}"#;

#[test]
fn processed_with_tables_in_each_thread() {
    check(
        SAMPLY,
        expect![[r#"
        processed: samples (samples), weight (samples)
        by weight, from Some(0)
        thread 0/0 "CPU 0" in "CPU" per CPU
          0 [1.0, 1.0]
        thread 7/7 "app" in "app"
          0 [1.0, 3.0] 0x1f {app, unnamed} > read_zero {[kernel.kallsyms], Kernel}
          1000 [1.0] 0x1f {app, unnamed}
    "#]],
    );
}

#[test]
fn processed_with_shared_tables_and_flags_from_a_newer_version() {
    let file = r#"{"meta": {"preprocessedProfileVersion": 999, "startTime": 0}, "libs": [{"name": "app"}],
"shared": {"stringArray": ["main", "mix", "draw", "a.js"], "sources": {"filename": [3]},
  "funcTable": {"name": [0, 1, 2], "flags": [0, 0, 25], "resource": [0, 0, 0], "source": [0, 0, 0], "lineNumber": [0, 0, 5]},
  "frameTable": {"func": [0, 1, 2], "flags": [2, 19, 0], "lib": [0, 0, 0], "address": [1, 1, 0], "line": [0, 9, 0]},
  "stackTable": {"frame": [0, 1, 2], "prefixOffset": [0, 1, 2]}},
"threads": [{"name": "t", "pid": "1", "tid": 1,
  "samples": {"stack": [1, 2], "timeDeltas": [5, 0.5], "weight": [0.001, 2], "weightType": "tracing-ms"}}]}"#;
    check(
        file,
        expect![[r#"
        processed: samples (samples), time (nanoseconds)
        by time, from Some(5000000)
        thread 1/1 "t" in ""
          0 [1.0, 1000.0] main {app} > mix {app, line 9, inlined}
          500 [1.0, 2000000.0] main {app} > draw #JavaScript {a.js:5, JavaScript}
        warning newer_version 1
    "#]],
    );
}

/// The block at 16 is freed within a millisecond, and its address given out again.
pub const ALLOCATIONS: &str = r#"{"meta": {"preprocessedProfileVersion": 49, "startTime": 0},
"threads": [{"name": "t", "pid": "1", "tid": 1, "stringArray": ["main", "make", "drop"],
  "funcTable": {"name": [0, 1, 2]}, "frameTable": {"func": [0, 1, 2]},
  "stackTable": {"prefix": [null, 0, 0], "frame": [0, 1, 2]}, "samples": {"stack": [], "time": []},
  "jsAllocations": {"time": [0], "className": ["Array"], "weight": [56], "stack": [0]},
  "nativeAllocations": {"time": [1, 1.5, 3], "weight": [100, -100, 30], "stack": [1, 2, 1],
    "memoryAddress": [16, 16, 16], "threadId": [1, 1, 1]}}]}"#;

#[test]
fn allocations_in_tables() {
    check(
        ALLOCATIONS,
        expect![[r#"
            processed: allocated (bytes), allocations (objects), leaked (bytes), peak (bytes), temporary (objects), freed (bytes)
            by allocated, from Some(0)
            thread 1/1 "t" in ""
              0 [56.0, 1.0] main
              1000 [100.0, 1.0, 100.0, 100.0] main > make
              1500 [-100.0, -100.0, 1.0] main > make
              1500 [100.0] main > drop
              3000 [30.0, 1.0, 30.0, 30.0] main > make
        "#]],
    );
}

#[test]
fn allocations_in_markers_are_not_markers() {
    let stack = r#""stack": {"samples": {"schema": {"stack": 0}, "data": [[0]]}}"#;
    let file = r#"{"meta": {"version": 34, "startTime": 0}, "threads": [{"name": "t",
  "samples": {"schema": {"stack": 0, "time": 1}, "data": [[0, 0]]},
  "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0]]},
  "frameTable": {"schema": {"location": 0}, "data": [[0]]},
  "markers": {"schema": {"name": 0, "startTime": 1, "endTime": 2, "phase": 3, "data": 4}, "data": [
    [0, 1, 0, 0, {"type": "JS allocation", "className": "Array", "size": 56, STACK}],
    [0, 2, 0, 0, {"type": "Native allocation", "size": 8, "memoryAddress": 32, STACK}]]},
  "stringTable": ["make"]}]}"#;
    let file = file.replace("STACK", stack);
    check(
        &file,
        expect![[r#"
        gecko: samples (samples), allocated (bytes), allocations (objects), leaked (bytes), peak (bytes), temporary (objects)
        by samples, from Some(0)
        thread -/- "t" in ""
          0 [1.0] make
          1000 [56.0, 1.0] make
          2000 [8.0, 1.0, 8.0, 8.0] make
    "#]],
    );
    let profile = flamewatch_formats::import(file.as_bytes()).unwrap();
    let tags = &profile[profile.threads[0].samples.tags().get(1)];
    let tags = Vec::from_iter(tags.iter().map(|tag| (&profile[tag.key], &profile[tag.value])));
    assert_eq!(tags, [("heap", "js"), ("class", "Array")]);
}

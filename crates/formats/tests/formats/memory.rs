//! V8 heap profiles and DHAT.

use expect_test::expect;

use crate::check::check;

pub const V8_HEAP: &str = r#"{"head": {
 "children": [{"selfSize": 0, "id": 2, "children": [
   {"callFrame": {"functionName": "", "url": "app.js", "lineNumber": 6}, "selfSize": 4096, "id": 3, "children": []},
   {"callFrame": {"functionName": "größe", "url": "", "lineNumber": -1}, "selfSize": 64, "id": 4, "children": []}],
  "callFrame": {"functionName": "main", "url": "app.js", "lineNumber": 0}}],
 "callFrame": {"functionName": "(root)"}, "selfSize": 0, "id": 1},
"samples": [{"size": 9000, "nodeId": 3, "ordinal": 1}, {"size": 9000, "nodeId": 3, "ordinal": 2}]}"#;

pub const DHAT: &str = r#"{"dhatFileVersion":2
,"mode":"heap","verb":"Allocated","bklt":true,"bkacc":true,"cmd":"./app -n 3"
,"pps":
 [{"tb":472,"tbk":3,"tl":12550,"gb":400,"gbk":2,"eb":72,"ebk":1,"rb":16,"wb":8,"fs":[1,2,3]}
 ,{"tb":20,"tbk":1,"tl":5,"gb":0,"gbk":0,"eb":0,"ebk":0,"rb":0,"wb":0,"fs":[1,4,9]}
 ]
,"ftbl":
 ["[root]"
 ,"0x48407B4: malloc (in /usr/libexec/valgrind/vgpreload_dhat-amd64-linux.so)"
 ,"0x10915A: Tree::grow(int (*)(char)) (tree.cpp:12)"
 ,"0x10C794: ??? (in /usr/bin/app)"
 ,"0x1084fcbbb: <Vec<T> as Clone>::clone (vec.rs:226:9)"
 ]
}"#;

#[test]
fn v8_weighs_nodes_by_their_own_size() {
    check(
        V8_HEAP,
        expect![[r#"
        heapprofile: bytes (bytes), sampled_objects (objects)
        by bytes, from None
        thread -/- "All stacks" in ""
          0 [4096.0, 2.0] main {app.js:1, JavaScript} > (anonymous) {app.js:7, JavaScript}
          0 [64.0] main {app.js:1, JavaScript} > größe {JavaScript}
    "#]],
    );
    check(
        r#"{"head": {"callFrame": {"functionName": "(root)"}, "selfSize": 0}}"#,
        expect![[r#"
        this V8 heap profile has no allocations, so there is nothing to show. Record again while the program is at work
    "#]],
    );
}

#[test]
fn v8_trees_may_be_deep() {
    let node = r#"{"callFrame": {"functionName": "f"}, "selfSize": 1, "children": ["#;
    let file = format!(r#"{{"head": {}{}}}"#, node.repeat(100_000), "]}".repeat(100_000));
    let profile = flamewatch_formats::import(file.as_bytes()).unwrap();
    let deepest = profile.threads[0].samples.stacks().last().unwrap();
    assert_eq!(profile.frames_of(deepest).count(), 100_000);
}

#[test]
fn dhat_has_a_metric_for_each_figure() {
    check(
        DHAT,
        expect![[r#"
        dhat: bytes (bytes), objects (objects), peak_bytes (bytes), peak_objects (objects), end_bytes (bytes), end_objects (objects), read_bytes (bytes), written_bytes (bytes)
        by bytes, from None
        Product: ./app -n 3
        thread -/- "All stacks" in ""
          0 [472.0, 3.0, 400.0, 2.0, 72.0, 1.0, 16.0, 8.0] 0x10C794 {app, unnamed} > Tree::grow(int (*)(char)) {tree.cpp:0, line 12} > malloc {vgpreload_dhat-amd64-linux.so}
          0 [20.0, 1.0] [unknown] {unnamed} > <Vec<T> as Clone>::clone {vec.rs:0, line 226} > malloc {vgpreload_dhat-amd64-linux.so}
        warning missing_nodes 1
    "#]],
    );
}

#[test]
fn dhat_in_ad_hoc_mode_counts_what_the_file_says() {
    check(
        r#"{"dhatFileVersion": 2, "mode": "rust-ad-hoc", "bsu": "units", "bksu": "events",
        "pps": [{"tb": 30, "tbk": 2, "fs": [1]}], "ftbl": ["[root]", "0x1: f (???:0:0)"]}"#,
        expect![[r#"
            dhat: units (units), events (events)
            by units, from None
            thread -/- "All stacks" in ""
              0 [30.0, 2.0] f
        "#]],
    );
}

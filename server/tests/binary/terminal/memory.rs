//! The views under the metrics of memory, whose sums depend on more than the selected samples.

use std::fs::File;

use flamewatch_profile::*;
use serde_json::json;

use super::{MS, commands};
use crate::sandbox::{Sandbox, each, number};

/// The heap is largest at 20 ms. Alone, `cache` and its thread would peak at 40 ms, with 400 bytes.
fn heap() -> Sandbox {
    let mut builder = Builder::new("test", true);
    let metrics = HeapMetrics::new(&mut builder, "allocations");
    let process = builder.add_process(Some(10), "shop");
    for (tid, name, blocks) in [
        (10, "cache", &[(3, 100, 10, None), (4, 300, 40, Some(50))][..]),
        (11, "buffer", &[(7, 10, 20, Some(30)); 50]),
    ] {
        let thread = builder.add_thread(process, Some(tid), name);
        let [main, site] =
            ["main", name].map(|it| builder.named_frame(it, Default::default(), None));
        let tag = Tag { key: builder.string("site"), value: builder.string(name) };
        let tags = builder.tags(vec![tag]);
        for &(line, bytes, start, end) in blocks {
            let leaf = builder.frame(Frame { line, ..builder.profile()[site] });
            let stack = builder.stack_of([main, leaf]);
            let block = Block { thread, time: start * MS, stack, tags, bytes, count: 1 };
            metrics.allocate(&mut builder, &block);
            end.inspect(|end| metrics.free(&mut builder, &block, end * MS));
        }
    }
    let (sandbox, mut profile) = (Sandbox::new(), builder.finish());
    profile.meta.origin = 0;
    flamewatch_store::write(&profile, File::create(sandbox.path("heap")).unwrap()).unwrap();
    sandbox
}

#[test]
fn all_views_weigh_the_same_moment() {
    let sandbox = heap();
    for (options, all, cache) in [
        ("peak", 600.0, 100.0),
        ("peak --tag site=cache", 100.0, 100.0),
        ("peak --hide-tag site=buffer", 100.0, 100.0),
        ("peak --search cache", 100.0, 100.0),
        ("peak --transform focus=cache", 100.0, 100.0),
        ("peak --thread 10", 400.0, 400.0),
        ("peak --range 35..60", 400.0, 400.0),
        ("peak --range 35..60 --tag site=cache", 400.0, 400.0),
        ("leaked", 100.0, 100.0),
        ("leaked --range 15..45", 300.0, 300.0),
        ("leaked --range 15..45 --search cache", 300.0, 300.0),
        ("allocated --range 15..45", 800.0, 300.0),
    ] {
        let views = format!("--tree --function cache --metric {options}");
        let report = sandbox.report(&format!("heap {views}"));
        let diff = sandbox.run(&format!("diff heap heap --json {views}")).json();
        let sum = |items, field| each(items, field).into_iter().map(number).sum::<f64>();
        let wholes = [
            number(&report["weight"]),
            number(&report["tree"]["total"]),
            sum(&report["threads"], "weight"),
            sum(&report["processes"], "weight"),
            number(&diff["tree"]["total"]["after"]),
        ];
        assert_eq!(wholes, [all; 5], "{options}");
        let parts = [
            number(&report["function"]["total"]),
            sum(&report["function"]["lines"], "self"),
            number(&diff["function"]["total"]["before"]),
        ];
        assert_eq!(parts, [cache; 3], "{options}");
    }
}

#[test]
fn the_timeline_of_the_heap_shows_allocations_and_says_so() {
    let sandbox = heap();
    let [peak, allocated] = ["peak", "allocated"]
        .map(|metric| sandbox.report(&format!("heap --timeline --metric {metric}")));
    assert_eq!(peak["timeline"], allocated["timeline"]);
    assert!(each(&peak["timeline"]["ranges"], "hottest").contains(&&json!("buffer")), "{peak}");
    let text = sandbox.run("report heap --timeline --metric peak").succeeded();
    assert!(commands(&text)[0].ends_with("--metric allocated --tree"), "{text}");
}

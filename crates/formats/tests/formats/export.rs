use expect_test::expect;
use flamewatch_formats::{ExportFormat, ExportOptions, export, import};
use flamewatch_profile::{Builder, Frame, FunctionKind, Profile, TagsId};

use crate::check::{timeline, weights_by_stack};
use crate::damage::samples;
use crate::{chrome, firefox, folded, ftrace, perf_script, pprof, speedscope};

fn write(profile: &Profile, format: &str, options: &ExportOptions) -> Vec<u8> {
    let mut out = Vec::new();
    export(profile, ExportFormat::named(format).unwrap(), options, &mut out).unwrap();
    out
}

fn text(file: &str, format: &str, options: &ExportOptions) -> String {
    String::from_utf8(write(&import(file.as_bytes()).unwrap(), format, options)).unwrap()
}

fn read_back(profile: &Profile, format: &str) -> Profile {
    let options = ExportOptions { gzip: true, ..ExportOptions::default() };
    let packed = write(profile, format, &options);
    assert_eq!(packed[..2], [0x1f, 0x8b]);
    import(&packed[..]).unwrap()
}

#[test]
fn every_metric_of_every_sample_file_keeps_its_weights() {
    for mut profile in samples().iter().map(|file| import(&file[..]).unwrap()) {
        for metric in profile.metrics.clone() {
            profile.meta.default_metric = profile.metric_named(&metric.name).unwrap();
            for format in ["firefox", "chrome", "speedscope", "pprof"] {
                if weights_by_stack(&profile).is_empty() && !["firefox", "chrome"].contains(&format)
                {
                    continue;
                }
                let mut copy = read_back(&profile, format);
                if let Some(same) = copy.metric_named(&metric.name).filter(|_| format == "chrome") {
                    copy.meta.default_metric = same;
                }
                let case = format!("{} of {} as {format}", metric.name, profile.meta.format);
                // pprof has no return addresses, so this bare one must come back as its call's.
                let in_call =
                    |name| if (name, format) == ("0x2000", "pprof") { "0x1fff" } else { name };
                let expected = weights_by_stack(&profile).into_iter();
                let expected =
                    expected.map(|(names, sum)| (names.into_iter().map(in_call).collect(), sum));
                assert_eq!(weights_by_stack(&copy), expected.collect(), "{case}");
            }
        }
    }
}

#[test]
fn a_trace_reads_back_from_chrome_json_the_same() {
    for file in [chrome::EVERY_PHASE, ftrace::EVENTS, firefox::GECKO] {
        let profile = import(file.as_bytes()).unwrap();
        // Samples gain the categories that rules gave them, and the test above has their weights.
        let rows = |profile: &Profile| -> Vec<String> {
            let is_sample =
                |line: &str| line.trim_start().starts_with(|c: char| c.is_ascii_digit());
            timeline(profile).lines().filter(|line| !is_sample(line)).map(String::from).collect()
        };
        assert_eq!(rows(&read_back(&profile, "chrome")), rows(&profile));
    }
}

#[test]
fn firefox_keeps_libraries_markers_counters_and_pauses() {
    let copy = read_back(&import(firefox::GECKO.as_bytes()).unwrap(), "firefox");
    expect![[r#"
        thread 10/10 "GeckoMain" in "Parent"
          0 [1.0] Dispatch #DOM > onClick #JavaScript {https://a.test:8080/a.js:7:3, line 8, JavaScript} > 0x110 #JavaScript {libxul.so, unnamed}
          1000 [1.0, 500000.0] Dispatch #DOM > onClick #JavaScript {https://a.test:8080/a.js:7:3, line 8, JavaScript}
          2000 [1.0]
          User 0..2000 click #DOM {"Event Type":"click","Latency":"250 µs"}
          User 500..1000 click #DOM > Paint #Other {"Stack":"[\"libxul.so+0x110\",\"onClick\",\"Dispatch\"]","size":"2 KiB"}
          Async 0..2500 Load #Other
          Async 250..750 Load #Other {"URI":"https://a.test/"}
          Async 1500..3000 Paint #Other
          Marker 1000 Shot ��� #Other {"windowID":1}
        thread 11/11 "GeckoMain" in "tab"
          2000 [1.0] Run(int) #Application {XUL}
          3000 [1.0]
        counter "malloc" "bytes" [(0.0, 100.0), (2000.0, 60.0)]
        counter "CPU" "percent" [(0.0, 50.0)]
        paused 1250..1750
    "#]].assert_eq(&timeline(&copy));
}

#[test]
fn pprof_keeps_every_metric_with_tags_inline_frames_and_addresses() {
    let profile = import(&pprof::heap()[..]).unwrap();
    let plain = write(&profile, "pprof", &ExportOptions::default());
    assert_eq!(plain[..2], [0x1f, 0x8b]);
    let copy = import(&plain[..]).unwrap();
    assert_eq!((&copy.metrics, timeline(&copy)), (&profile.metrics, timeline(&profile)));
    assert_eq!(pprof::tags(&copy), pprof::tags(&profile));
    let threads = read_back(&import(speedscope::SAMPLED.as_bytes()).unwrap(), "pprof");
    assert!(pprof::tags(&threads).contains(&"thread=helper".into()));
}

#[test]
fn speedscope_gets_events_only_where_slices_nest() {
    let options = ExportOptions::default();
    assert!(text(speedscope::EVENTED, "speedscope", &options).contains(r#""type":"evented""#));
    let overlapping = r#"[{"ph": "X", "ts": 0, "dur": 5, "name": "a"}, {"ph": "X", "ts": 3, "dur": 4, "name": "b"}]"#;
    let file = text(overlapping, "speedscope", &options);
    assert!(file.contains(r#""samples":[[0],[1]],"weights":[5000,4000]"#), "{file}");
}

#[test]
fn folded_merges_and_sorts_stacks() {
    expect![[r#"
        #<Class:Foo>;run (job.py:9);vfs_read_[k] 10
        [no stack] 4
        main;parse (a, b) 0.25
        main;parse (a, b);lex 3
        main;worker 1 5
    "#]]
    .assert_eq(&text(folded::MIXED, "folded", &ExportOptions::default()));
    let by_thread = ExportOptions { by_thread: true, ..ExportOptions::default() };
    expect![[r#"
        app;app::main;Job.run;draw rows 1
        io: 2/3 [x] 77;[unknown];0x2000;geo::Grid::fill;mix;vfs_read 1
    "#]]
    .assert_eq(&text(perf_script::TWO_EVENTS, "folded", &by_thread));
    expect![[r#"
        draw 2000
    "#]]
    .assert_eq(&text(ftrace::PAGE, "folded", &ExportOptions::default()));
}

#[test]
fn inline_frames_and_deep_stacks_are_written_out() {
    let mut builder = Builder::new("test", true);
    let [outer, inner] =
        ["a;b\n", "mix"].map(|n| builder.named_frame(n, FunctionKind::Native, None));
    let inlined =
        builder.frame(Frame { outer: Some(outer), inline_depth: 1, ..builder.profile()[inner] });
    let (stack, count) = (builder.stack_of(vec![inlined; 20_000]), builder.sample_count_metric());
    let process = builder.add_process(None, "");
    let thread = builder.add_thread(process, None, "");
    builder.thread(thread).samples.push(0, stack, &[(count, 2)], TagsId::NONE);
    let profile = builder.finish();
    let expected = format!("{} 2\n", vec!["a:b;mix"; 20_000].join(";"));
    for copy in ["firefox", "chrome", "speedscope", "pprof"]
        .map(|to| read_back(&profile, to))
        .into_iter()
        .chain([profile])
    {
        assert!(write(&copy, "folded", &ExportOptions::default()) == expected.as_bytes());
    }
}

/// The red, green and blue of the box whose tooltip starts with `title`.
fn fill(svg: &str, title: &str) -> Vec<u8> {
    let (_, rest) = svg.split_once(&format!("<title>{title}")).expect(title);
    let (rgb, _) = rest.split_once("fill=\"rgb(").unwrap().1.split_once(')').unwrap();
    rgb.split(',').map(|part| part.parse().unwrap()).collect()
}

#[test]
fn svg_has_true_weights_safe_names_and_colours() {
    let file = "main;</script><b>&amp 2\nmain;worker 1 5\nmain;malloc 3\n";
    let svg = text(file, "svg", &ExportOptions { title: "<i>".into(), ..ExportOptions::default() });
    assert!(!svg.contains("<b>") && !svg.contains("<i>"));
    assert!(svg.contains("worker\u{a0}1 (5 samples, 50.00%)"));
    let memory = fill(&svg, "malloc (3 samples");
    assert!(memory[0] > memory[2] && memory[2] > memory[1] + 50, "not magenta: {memory:?}");
    let other = fill(&svg, "main (10 samples");
    assert!(other.iter().max().unwrap() - other.iter().min().unwrap() > 15, "grey: {other:?}");
}

#[test]
fn stacks_with_no_weight_are_an_error() {
    let profile = import(&br#"[{"ph": "i", "ts": 0, "name": "only"}]"#[..]).unwrap();
    for format in
        ["folded", "svg", "speedscope", "pprof"].map(|name| ExportFormat::named(name).unwrap())
    {
        let error =
            export(&profile, format, &ExportOptions::default(), &mut Vec::new()).unwrap_err();
        assert!(error.to_string().contains("no stack has any weight"), "{error}");
    }
}

#[test]
fn weights_past_63_bits_are_an_error() {
    let file = r#"[{"ph": "X", "tid": 1, "ts": -4e15, "dur": 4e15, "name": "a"},
{"ph": "X", "tid": 2, "ts": -4e15, "dur": 4e15, "name": "b"},
{"ph": "X", "tid": 3, "ts": -4e15, "dur": 4e15, "name": "c"}]"#;
    let (profile, svg) = (import(file.as_bytes()).unwrap(), ExportFormat::named("svg").unwrap());
    let error = export(&profile, svg, &ExportOptions::default(), &mut Vec::new()).unwrap_err();
    assert!(error.to_string().contains("more than 2^63"), "{error}");
}

#[test]
fn formats_are_found_by_file_name() {
    let names = [
        "a.json",
        "A.JSON.GZ",
        "a.trace.json.gz",
        "a.folded",
        "a.svg",
        "a.speedscope.json",
        "a.gz",
    ];
    let found = names.map(|name| ExportFormat::for_file(name).map_or("", |format| format.name));
    assert_eq!(found, ["firefox", "firefox", "chrome", "folded", "svg", "speedscope", ""]);
}

#[test]
fn the_date_survives_in_each_format_that_has_a_place_for_it() {
    let since_boot = r#"{"baseTimeNanoseconds": 1700000000000000000,
        "traceEvents": [{"ph": "X", "ts": 500, "dur": 1, "name": "a"}]}"#;
    for file in [since_boot, firefox::GECKO] {
        let profile = import(file.as_bytes()).unwrap();
        for format in ["firefox", "chrome", "pprof"] {
            let start = read_back(&profile, format).meta.wall_clock_start();
            assert_eq!(start, Some(1_700_000_000_000_500_000), "{format}");
        }
    }
}

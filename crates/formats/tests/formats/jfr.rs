use expect_test::expect;
use flamewatch_formats::import;

use crate::check::{check_bytes, outcome};
use crate::pprof::tags;

/// A type's id is its line number. `*` marks a key in a pool of constants, and `[` an array.
const TYPES: &str = "metadata
    constants
    long
    boolean
    java.lang.String
    Symbol string:java.lang.String
    Class name:*Symbol
    Method type:*Class name:*Symbol
    Frame method:*Method lineNumber:long type:java.lang.String
    Trace truncated:boolean frames:[Frame
    Thread javaName:java.lang.String osThreadId:long javaThreadId:long
    jdk.ExecutionSample startTime:long sampledThread:*Thread stackTrace:*Trace state:java.lang.String
    jdk.ObjectAllocationSample startTime:long eventThread:*Thread stackTrace:*Trace objectClass:*Class weight:long
    jdk.JavaMonitorEnter startTime:long duration:long eventThread:*Thread stackTrace:*Trace monitorClass:*Class
    jdk.GCPhasePause startTime:long duration:long name:java.lang.String
    jdk.InitialEnvironmentVariable startTime:long value:java.lang.String
    shop.Order startTime:long duration:long eventThread:*Thread item:java.lang.String
    shop.Endless inner:shop.Endless startTime:long
    jdk.ActiveRecording startTime:long
    jdk.ActiveSetting id:long name:java.lang.String value:java.lang.String
    jdk.ThreadStart startTime:long thread:*Thread
    jdk.ThreadAllocationStatistics startTime:long thread:*Thread allocated:long
    jdk.CPUTimeSamplesLost startTime:long lostSamples:long
    jdk.NativeMethodSample startTime:long sampledThread:*Thread stackTrace:*Trace
    jdk.SocketRead startTime:long duration:long eventThread:*Thread stackTrace:*Trace
    jdk.ThreadPark startTime:long duration:long eventThread:*Thread stackTrace:*Trace
    jdk.MethodTrace startTime:long duration:long eventThread:*Thread method:*Method
    profiler.WallClockSample startTime:long sampledThread:*Thread stackTrace:*Trace state:java.lang.String samples:long
    profiler.Malloc startTime:long eventThread:*Thread stackTrace:*Trace address:long size:long
    profiler.Free startTime:long address:long
    profiler.LiveObject startTime:long eventThread:*Thread stackTrace:*Trace objectClass:*Class allocationSize:long allocationTime:long
    profiler.NativeLock startTime:long duration:long eventThread:*Thread stackTrace:*Trace
    profiler.Span startTime:long duration:long eventThread:*Thread tag:java.lang.String
    profiler.ProcessSample startTime:long cmdLine:java.lang.String";

fn id(name: &str) -> usize {
    TYPES.lines().position(|line| line.split_whitespace().next() == Some(name)).unwrap()
}

/// Each word is a number, `#TYPE` for its id, or else a string. After a `"` it is a string,
/// with `_` for a space.
fn encode(words: &str) -> Vec<u8> {
    let mut out = Vec::new();
    for word in words.split_whitespace() {
        match word.strip_prefix('#').map(id).or(word.parse().ok()) {
            Some(number) => prost::encoding::encode_varint(number as u64, &mut out),
            None if word.starts_with('"') => out.extend(text(&word[1..].replace('_', " "))),
            None => out.extend(text(word)),
        }
    }
    out
}

fn text(word: &str) -> Vec<u8> {
    [&[3, word.len() as u8], word.as_bytes()].concat()
}

fn event(content: &[u8]) -> Vec<u8> {
    let size = content.len() + 2;
    [&[size as u8 | 0x80, (size >> 7) as u8], content].concat()
}

fn metadata(is_async_profiler: bool) -> Vec<u8> {
    let types = || TYPES.lines().filter(|line| is_async_profiler || !line.contains("profiler."));
    let (mut strings, mut tree) = (Vec::new(), String::new());
    let mut element = |words: &[&str], children: usize| {
        let places = Vec::from_iter((strings.len()..).take(words.len()).map(|n| n.to_string()));
        strings.extend(words.iter().map(|word| text(word)));
        tree += &format!("{} {} {} {children} ", places[0], words.len() / 2, places[1..].join(" "));
    };
    element(&["root"], types().count());
    for line in types() {
        let words: Vec<&str> = line.split_whitespace().collect();
        element(&["class", "name", words[0], "id", &id(words[0]).to_string()], words.len() - 1);
        for (name, of) in words[1..].iter().filter_map(|field| field.split_once(':')) {
            let class = id(of.trim_start_matches(['*', '['])).to_string();
            let kind: &[&str] = match &of[..1] {
                "*" => &["constantPool", "true"],
                "[" => &["dimension", "1"],
                _ => &[],
            };
            element(&[&["field", "name", name, "class", &class], kind].concat(), 0);
        }
    }
    event(
        &[encode(&format!("0 0 0 0 {}", strings.len())), strings.concat(), encode(&tree)].concat(),
    )
}

/// A tick is a microsecond, and tick 100 is `start`. The method with the key 2 is `leaf`.
/// It is async-profiler's if an event or a setting says so.
pub fn chunk(start: i64, leaf: &str, events: &[&str]) -> Vec<u8> {
    let is_async_profiler =
        events.iter().any(|it| it.contains("profiler.") || it.contains(" event "));
    let constants = format!(
        "1 0 0 0 0 5
         #Trace 4  1 0 2 2 9 Inlined 1 4 Interpreted  2 1 1 2 9 Interpreted
                   3 0 1 1 4 Interpreted  4 0 2 3 9 Interpreted 1 4 Interpreted
         #Method 3  1 1 2  2 1 3  3 3 3
         #Class 3  1 1  2 4  3 5
         #Symbol 5  1 shop/Cart$Line  2 main  3 {leaf}  4 [[B  5 sun/nio/ch/SocketChannelImpl
         #Thread 2  1 wörker 77 1  2 other 78 2"
    );
    let events =
        events.iter().chain([&&*constants]).flat_map(|words| event(&encode(words))).collect();
    let body = [events, metadata(is_async_profiler)].concat();
    let numbers = [68 + body.len() as i64, 0, 0, start, 0, 100, 1_000_000];
    [b"FLR\0\0\x02\0\x01".into(), numbers.map(i64::to_be_bytes).concat(), vec![0, 0, 0, 1], body]
        .concat()
}

pub fn recording() -> Vec<u8> {
    let first = [
        "#jdk.ExecutionSample 110 1 1 STATE_RUNNABLE",
        "#jdk.ThreadStart 100 1",
        "#jdk.ObjectAllocationSample 105 1 1 2 4096",
        "#jdk.JavaMonitorEnter 120 30 1 2 1",
        "#jdk.GCPhasePause 160 20 Pause",
        "#jdk.InitialEnvironmentVariable 100 SECRET",
        "#shop.Order 100 90 1 tea",
        "#shop.Endless 1 2 3",
    ];
    [
        chunk(5_000_000, "add", &first),
        chunk(6_000_000, "pay", &["#jdk.ExecutionSample 100 1 1 STATE_RUNNABLE"]),
    ]
    .concat()
}

#[test]
fn each_chunk_has_its_own_constants_and_clock() {
    check_bytes(
        &recording(),
        expect![[r#"
            jfr: samples (samples), lock_wait (nanoseconds), contentions (contentions), alloc_space (bytes), sampled_objects (objects), slices (nanoseconds)
            by samples, from Some(5000000)
            thread -/- "Garbage collection" in "java"
              User 60..80 Pause #GC / CC
            thread -/77 "wörker" in "java"
              5 [4096.0, 1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java} > shop.Cart$Line.add {shop/Cart.java:0, line 9, Java, inlined}
              10 [1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java} > shop.Cart$Line.add {shop/Cart.java:0, line 9, Java, inlined}
              50 [30000.0, 1.0] [truncated] {Label} > shop.Cart$Line.add {shop/Cart.java:0, line 9, Java}
              1000 [1.0] shop.Cart$Line.main {shop/Cart.java:0, line 4, Java} > shop.Cart$Line.pay {shop/Cart.java:0, line 9, Java, inlined}
              User 20..50 Waiting for a lock #Locks {"class":"shop.Cart$Line"}
              Async 0..90 shop.Order {"item":"tea"}
            warning truncated_stacks 1
            warning skipped_events 1
        "#]],
    );
    let profile = import(&recording()[..]).unwrap();
    assert_eq!(tags(&profile), ["class=byte[][]", "class=shop.Cart$Line"]);
}

#[test]
fn with_no_execution_samples_the_default_is_bytes() {
    let profile =
        import(&chunk(0, "add", &["#jdk.ObjectAllocationSample 105 1 1 2 64"])[..]).unwrap();
    assert_eq!(profile[profile.meta.default_metric].unit, "bytes");
}

#[test]
fn a_cut_off_recording_keeps_its_whole_chunks() {
    let file = recording();
    let kept = outcome(&file[..file.len() - 10]);
    assert!(kept.contains("Line.add") && !kept.contains("Line.pay"), "{kept}");
    assert!(kept.contains("warning cut_off"), "{kept}");
    assert!(outcome(&file[..200]).starts_with("the file is cut off in chunk 1"));
}

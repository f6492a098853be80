//! Past a limit, an import stops and names it.

use flamewatch_formats::{ImportError, import};
use flamewatch_profile::{Builder, Frame, Function, FunctionKind, TagsId};

use crate::check::{gzip, outcome};
use crate::perfetto::bytes;

#[track_caller]
fn assert_refused(file: impl AsRef<[u8]>, what: &str) {
    let message = import(file.as_ref()).map(drop).unwrap_err().to_string();
    assert!(message.starts_with(&format!("{what} is over the limit of ")), "{message}");
}

/// zstd frames of `start`, and then of 320 MiB of `filler`.
fn bomb(start: &[u8], filler: &[u8]) -> Vec<u8> {
    let pack = |bytes: &[u8]| zstd::encode_all(bytes, 1).unwrap();
    [pack(start), pack(&filler.repeat((1 << 20) / filler.len())).repeat(320)].concat()
}

#[test]
fn what_unpacks_too_far() {
    const UNPACKED: &str = "the unpacked data";
    assert_refused(bomb(b"SIMPLEPERF\x01\0\xff\xff\xff\x7f", b"\0"), UNPACKED);
    let unread_packet = bytes(1, bytes(999, [0; 60_000]));
    let sequence = [0x50, 1];
    let inner = bytes(133, bomb(b"", &unread_packet));
    assert_refused(bytes(1, [&sequence[..], &inner].concat()), UNPACKED);
    let huge_block = [&flamewatch_store::MAGIC[..], &[1, 0, 0, 0], &[0xff; 12]].concat();
    assert_refused(bomb(&huge_block, b"\0"), UNPACKED);
}

#[test]
fn nesting() {
    let layers = |count| (0..count).fold(b"a;b 1\n".to_vec(), |file, _| gzip(&file));
    assert!(outcome(&layers(4)[..]).starts_with("folded"));
    assert_refused(layers(5), "the nesting of compression");
    let arrays = |depth| format!(r#"{{"meta": {}{}}}"#, "[".repeat(depth), "]".repeat(depth));
    assert!(matches!(import(arrays(127).as_bytes()), Err(ImportError::NoData { .. })));
    assert_refused(arrays(128), "the nesting in one JSON value");
    let processes = r#"{"meta": {}, "processes": ["#.repeat(18);
    assert_refused(processes, "the nesting of Firefox's processes");
}

/// Of one stack, which has a sample of each weight.
fn saved(depth: usize, inline_depth: u16, weights: &[i64]) -> Vec<u8> {
    let mut builder = Builder::default();
    let metric = builder.sample_count_metric();
    let outer = builder.named_frame("f", FunctionKind::Native, None);
    let frame =
        builder.frame(Frame { inline_depth, outer: Some(outer), ..builder.profile()[outer] });
    let stack = builder.stack_of(std::iter::repeat_n(frame, depth));
    let process = builder.add_process(None, "");
    let thread = builder.add_thread(process, None, "");
    for &weight in weights {
        builder.thread(thread).samples.push(0, stack, &[(metric, weight)], TagsId::NONE);
    }
    let mut file = Vec::new();
    flamewatch_store::write(&builder.finish(), &mut file).unwrap();
    file
}

#[test]
fn depth_and_weight() {
    assert!(import(&saved(1_000_000, 1024, &[i64::MAX - 1, -1])[..]).is_ok());
    assert_refused(saved(1_000_001, 1, &[1]), "the depth of a stack");
    assert_refused(saved(1, 1025, &[1]), "the depth of inlining");
    assert_refused(saved(1, 1, &[i64::MAX, -1]), "the sum of a metric");
    assert_refused(saved(1, 1, &[1 << 62; 2]), "the sum of a metric");
}

#[test]
fn slices_that_never_end() {
    let begins = r#"{"ph":"B","name":"a","ts":1},"#.repeat(1_000_001);
    assert_refused(format!("[{begins}"), "the depth of a stack");
}

#[test]
fn counts() {
    let maps: String = (0..129).map(|n| format!("@m{n}[a]: 1\n")).collect();
    assert_refused(maps, "the number of metrics");
    let mut archive = tar::Builder::new(Vec::new());
    for name in 0..1001 {
        let mut header = tar::Header::new_gnu();
        header.set_size(6);
        archive.append_data(&mut header, name.to_string(), &b"a;b 1\n"[..]).unwrap();
    }
    assert_refused(archive.into_inner().unwrap(), "the number of profiles in an archive");
}

#[test]
fn names() {
    assert_refused(format!("a 1\n{} 1\n", "f".repeat((16 << 20) + 1)), "one function's name");
    // One long source path, which the file holds once and each of many functions shares.
    let mut builder = Builder::default();
    let file = builder.string(&Vec::from_iter((0..150_000).map(|n| n.to_string())).join("/"));
    for line in 0..600 {
        builder.function(Function { file, line, ..Function::default() });
    }
    let mut saved = Vec::new();
    flamewatch_store::write(&builder.finish(), &mut saved).unwrap();
    assert_refused(saved, "the size of all functions' names and source paths");
}

#[test]
fn many_threads_that_share_one_deep_stack() {
    let mut builder = Builder::default();
    let (metric, process) = (builder.sample_count_metric(), builder.add_process(None, ""));
    let mut frame = builder.named_frame("f", FunctionKind::Native, None);
    for inline_depth in 1..1000 {
        frame =
            builder.frame(Frame { inline_depth, outer: Some(frame), ..builder.profile()[frame] });
    }
    let stack = builder.stack_of(std::iter::repeat_n(frame, 1000));
    for _ in 0..200 {
        let thread = builder.add_thread(process, None, "");
        builder.thread(thread).samples.push(0, stack, &[(metric, 1)], TagsId::NONE);
    }
    let mut saved = Vec::new();
    flamewatch_store::write(&builder.finish(), &mut saved).unwrap();
    assert_refused(saved, "the sum of each thread's stack rows");
}

#[test]
fn a_pprof_sample_that_would_be_huge_once_decoded() {
    let head = [bytes(1, [8, 1, 16, 1]), bytes(6, b""), bytes(6, b"samples")].concat();
    let sample = bytes(2, bytes(1, vec![1; 16 << 20]));
    assert_refused([head, sample].concat(), "one pprof sample, location or list of comments");
}

use std::io::{self, Read};

use expect_test::expect;
use flamewatch_formats::{ImportError, ImportFormat, import};

use crate::check::{check, gzip, outcome};
use crate::damage::samples;

#[test]
fn nothing_and_nonsense() {
    check(
        " \n",
        expect![[r#"
        the file is empty. Check that the tool which wrote it finished without an error
    "#]],
    );
    let unknown = outcome(&b"Dear team,\nsee page 4\n"[..]);
    assert!(
        unknown.starts_with("unknown format: the file starts with \"Dear team,\"."),
        "{unknown}"
    );
    assert!(unknown.contains("`flamewatch --help`") && unknown.len() < 160, "{unknown}");
    check(
        r#"{"threads": [{"name": "main", "samples": {"sch"#,
        expect![[r#"
        the file is cut off in the middle of its JSON, at byte 46, before anything whole. Copy it again, or let the tool that writes it finish
    "#]],
    );
    expect![[r#"
        the file is damaged in the JSON at byte 28: expected `,` or `}`, at "\"ts\": 1}]}". Copy it or record it again
    "#]]
    .assert_eq(&outcome(&br#"{"traceEvents": [{"ph": "X" "ts": 1}]}"#[..]));
}

#[test]
fn the_manual_lists_the_formats_of_the_table() {
    let manual = include_str!("../../../../docs/formats.md");
    let table = manual.lines().skip_while(|line| !line.starts_with("| Format |")).skip(2);
    let rows = table.map_while(|line| line.strip_prefix("| ")?.split(" | ").next());
    let mut listed: Vec<&str> = rows.collect();
    let mut read: Vec<&str> = ImportFormat::readable().map(|format| format.label).collect();
    listed.sort_unstable();
    read.sort_unstable();
    assert_eq!(listed, read);
    for profile in samples().iter().map(|file| import(&file[..]).unwrap()) {
        assert!(manual.contains(&format!("`{}`", profile.meta.format)), "{}", profile.meta.format);
    }
}

#[test]
fn other_formats_are_named_and_never_read_as_folded() {
    let files: &[(&[u8], &str)] = &[
        (b"2ELIFREP\0\0\0\0", "perf script -i"),
        (b"PK\x03\x04", "zip"),
        (br#"{"snapshot": {"meta": {}}, "nodes": [9, 1]}"#, "node --heap-prof"),
        (b"\tFri Dec 25 2026 Time and Allocation Profiling Report  (Final)\n", "+RTS -pj"),
        (b"\x04\x08{\x0d:\x0cversionf\x081.2:\x0fgc_samplesi\0", "stackprof --json"),
        (b"bplist00\xd4\x01", "Deep Copy"),
        (b"<?xml version=\"1.0\"?>\n<trace-toc>\n", "xctrace export"),
        (b"SLOW\xf5\0", "simpleperf"),
        (b"desc: (none)\ncmd: ls\ntime_unit: i\n", "--tool=dhat"),
        (br#"{"type": "attached_probes", "data": {"probes": 1}}"#, "-f json"),
        (b"go 1.23 trace\0\0\0", "go tool trace"),
        (b"\0\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0", "pprof -proto PROGRAM"),
        (b"goroutine profile: total 1\n", "pprof -proto"),
        (b"threadcreate profile: total 7\n6 @\n", "pprof -proto"),
        (b"--- contentionz 1 ---\ncycles/second = 3201000000\n", "pprof -proto"),
        (b"--- heapz 1 ---\nformat = java\n", "pprof -proto"),
        (b"--- threadz 1 ---\n\n--- Thread 7f (name: main/1) stack: ---\n", "pprof -proto"),
        (b"heap_v2/524288\n  t*: 28: 7 [0: 0]\n", "jeprof"),
        (
            b"vtune: Using result\nFunction Stack,CPU Time:Self,Module\nTotal,0.0,\n",
            "collapse-vtune",
        ),
        (b"Function\tCPU Time\tModule\nmain\t1.5\tapp\n", "collapse-vtune"),
        (b"Level,Function Name,Number of Calls,Elapsed Inclusive Time %\n", "collapse-vsprof"),
        (b"\"Function Name\";\"Total CPU [unit, %]\"\n", "collapse-vsprof"),
        (br#"{"dictionary": {}, "resourceProfiles": []}"#, "OpenTelemetry"),
        (b"\x0a\x0e\x0a\0\x12\x0a\x0a\0\x12\x06\x0a\x04\x08\x01\x10\x02", "OpenTelemetry"),
        (b"   4 function calls in 0.1 seconds\n\n   ncalls  tottime  percall\n", "cProfile -o"),
        (b"v 10400 3\nx 4 /app\nX app\nm 1 -\n", "heaptrack_interpret"),
        (b"\xdc\xdfJSLB\x01\0", "as JSON"),
        (b"<!doctype html>\n<title>a - flamewatch</title>\n", "in a browser"),
        (b"<svg width=\"1\">\n", "drawn from"),
        (b"1 2 3\n4 5 6\n", "unknown format"),
        (br#"{"name": "package"}"#, "unknown format"),
        (br#"[{"name": "package"}]"#, "unknown format"),
    ];
    for (bytes, words) in files {
        let error = import(&gzip(bytes)[..]).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn source_code_is_no_profile_alone_or_in_an_archive() {
    let sources = [
        "package shop\n\nfunc Fill() {\n\tsetup()\n\n\tb := NewCart(nil)\n\tb.Add(1)\n}\n",
        "switch n {\ncase 1 + size:\n\tc = append(c, f (x))\n}\n",
        "#ifndef CALLS_H\n#define READ 0\n#define WRITE 1\n#endif\n",
        "# Settings\nkernel.panic = 10\nvm.swappiness = 60\n",
        "a = 1; b = 2\nprint(a); limit = 7\n",
        "const query =\n    sql`select 1` +\n    2\n",
    ];
    let mut archive = tar::Builder::new(Vec::new());
    for (number, source) in sources.iter().enumerate() {
        assert!(outcome(source.as_bytes()).starts_with("unknown format"), "{source}");
        let mut header = tar::Header::new_ustar();
        header.set_size(source.len() as u64);
        archive.append_data(&mut header, number.to_string(), source.as_bytes()).unwrap();
    }
    let result = import(&archive.into_inner().unwrap()[..]);
    assert!(matches!(result, Err(ImportError::NoProfiles { .. })), "{result:?}");
}

/// Gives at most `size` bytes a read, and at the end `error` if there is one.
struct Upload<'a> {
    bytes: &'a [u8],
    size: usize,
    error: Option<io::ErrorKind>,
}

impl Read for Upload<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.error {
            Some(kind) if self.bytes.is_empty() => Err(kind.into()),
            _ => self.bytes.by_ref().take(self.size as u64).read(buffer),
        }
    }
}

#[test]
fn any_split_into_reads_gives_the_same_profile() {
    for file in samples() {
        // Detection reads the start in one piece, so what matters is moved past it.
        // Only the word that tells a heap profile from an old CPU profile must stay in front.
        let at = memchr::memmem::find(&file, b"\"selfSize\"").map_or(1, |at| at + 10);
        let padded = match file[0] {
            b'{' => [&file[..at], &b" ".repeat(5000), &file[at..]].concat(),
            _ => file.clone(),
        };
        for size in [1, 2, 3, 7] {
            assert_eq!(outcome(Upload { bytes: &padded, size, error: None }), outcome(&file[..]));
        }
    }
}

#[test]
fn a_failed_upload_is_not_a_short_file() {
    for file in samples().into_iter().flat_map(|file| [gzip(&file), file]) {
        let error = Some(io::ErrorKind::UnexpectedEof);
        let result = import(Upload { bytes: &file[..file.len() - 1], size: 64, error });
        assert!(matches!(result, Err(ImportError::Read(e)) if Some(e.kind()) == error));
    }
}

#[test]
fn cut_off_compression_keeps_whole_lines_and_warns() {
    let lines = |count| (0..count).map(|n| format!("main;f{n} 1000\n")).collect::<String>();
    let zstd = zstd::encode_all(lines(25_000).as_bytes(), 1).unwrap();
    for packed in [gzip(lines(5000).as_bytes()), zstd] {
        for cut in 1..12 {
            let profile = import(&packed[..packed.len() - 8 - cut]).unwrap();
            let samples = &profile.threads[0].samples;
            assert!((0..samples.len()).all(|row| samples.weights_of(row).all(|(_, w)| w == 1000)));
            assert_eq!(profile.warnings.iter().map(|w| &*w.kind).collect::<Vec<_>>(), ["cut_off"]);
        }
    }
}

#[test]
fn a_wrong_checksum_is_an_error() {
    let mut packed = gzip(b"a;b 1\n");
    let checksum = packed.len() - 8;
    packed[checksum] ^= 1;
    assert!(matches!(import(&packed[..]), Err(ImportError::Damaged { .. })));
}

//! Source, assembly, and names for an imported profile's bare addresses.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};

use flamewatch_protocol::*;
use serde_json::{Value, json};
use tungstenite::Message;

use crate::dashboard::{Client, Dashboard};
use crate::sandbox::{Outcome, Sandbox, each, wait_for};

const SPLIT: &str = include_str!("../../../e2e/workloads/split.c");
const BUILD_ID: &str = "000102030405060708090a0b0c0d0e0f10111213";
const BREAKPAD_ID: &str = "030201000504070608090A0B0C0D0E0F0";

fn shell(sandbox: &Sandbox, script: &str) -> String {
    Outcome::of(&mut sandbox.program(&["sh", "-ec", script])).succeeded()
}

/// From a source file that the sandbox's user can read.
fn build_split(sandbox: &Sandbox) {
    sandbox.write("split.c", SPLIT);
    shell(sandbox, &format!("cc -O2 -g -pthread -Wl,--build-id=0x{BUILD_ID} split.c -o split"));
}

fn line_with(text: &str) -> u32 {
    SPLIT.lines().position(|line| line.contains(text)).unwrap() as u32 + 1
}

/// The address of a function's multiplication, by objdump.
fn multiplication_in(sandbox: &Sandbox, function: &str) -> u64 {
    let listing = shell(sandbox, &format!("objdump --disassemble={function} split"));
    let line = listing.lines().find(|line| line.contains("mul") || line.contains("madd")).unwrap();
    u64::from_str_radix(line.split(':').next().unwrap().trim(), 16).unwrap()
}

fn weights(client: &mut Client, function: u32) -> CodeWeights {
    let query = Query::Code { filter: Filter::default(), function };
    let request = FromPage::Ask(Request { id: 0, profile: 1, query }.into());
    client.0.send(Message::binary(encode(&request))).unwrap();
    let frame = std::iter::repeat_with(|| client.0.read().unwrap()).find(Message::is_binary);
    decode::<Reply>(&frame.unwrap().into_data()).unwrap().answer.unwrap().try_into().unwrap()
}

pub fn function_named(dashboard: &Dashboard, name: &str) -> Option<(u32, CodeWeights)> {
    let mut client = dashboard.connect();
    let all = (0..).map(|id| (id, weights(&mut client, id)));
    all.take_while(|(_, code)| code.label.is_some())
        .find(|(_, code)| code.label.as_ref().unwrap().name == name)
}

pub fn source(dashboard: &Dashboard, function: u32) -> Value {
    dashboard.call(&format!("GET /api/profiles/1/functions/{function}/source")).json()
}

pub fn consent(dashboard: &Dashboard, function: u32, path: &str) -> crate::dashboard::Response {
    let line = format!("POST /api/profiles/1/functions/{function}/source");
    dashboard.send(&line, json!({"path": path}))
}

#[track_caller]
fn assert_says(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "{text} lacks {words:?}");
}

/// A Firefox profile with one function and one sample for each item: a name, a file and an address.
fn processed(library: Value, functions: &[(String, &str, u64)]) -> String {
    let rows: Vec<usize> = (0..functions.len()).collect();
    let (length, zeros) = (rows.len(), vec![0; rows.len()]);
    let strings: Vec<&str> = functions.iter().flat_map(|(name, file, _)| [name, *file]).collect();
    let column = |offset: usize| rows.iter().map(|row| 2 * row + offset).collect::<Vec<_>>();
    let addresses: Vec<u64> = functions.iter().map(|function| function.2).collect();
    let thread = json!({
        "name": "main", "pid": "1", "tid": 1, "stringArray": strings,
        "resourceTable": {"length": 1, "lib": [0], "name": [0], "type": [1]},
        "funcTable": {"length": length, "name": column(0), "fileName": column(1), "resource": zeros},
        "frameTable": {"length": length, "func": rows, "address": addresses},
        "stackTable": {"length": length, "frame": rows, "prefix": vec![Value::Null; length]},
        "samples": {"length": length, "stack": rows, "time": rows},
    });
    let meta = json!({"preprocessedProfileVersion": 49, "version": 24, "interval": 1});
    json!({"meta": meta, "libs": [library], "threads": [thread]}).to_string()
}

/// Function N has the Nth file.
fn write_profile_naming(sandbox: &Sandbox, files: &[&str]) {
    let functions: Vec<_> = (0..).zip(files).map(|(n, &file)| (format!("f{n}"), file, n)).collect();
    sandbox.write("p.json", &processed(json!({"name": "app"}), &functions));
}

/// As samply saves it, with a sample in each of two functions.
fn write_bare_profile(sandbox: &Sandbox, library: Value) {
    let addresses = ["phase_sixty", "phase_thirty"].map(|name| multiplication_in(sandbox, name));
    sandbox.write("p.json", &processed(library, &addresses.map(|it| (format!("{it:#x}"), "", it))));
}

fn names(report: &Value) -> Vec<&str> {
    let names = each(&report["functions"], "name").into_iter();
    let mut names: Vec<&str> = names.map(|name| name.as_str().unwrap()).collect();
    names.sort_unstable();
    names
}

#[test]
fn a_recording_shows_its_hottest_line_and_the_instructions_of_that_line() {
    let sandbox = Sandbox::new();
    build_split(&sandbox);
    let dashboard = Dashboard::start(&sandbox, "");
    dashboard.send("POST /api/recorder/start", json!({"command": ["./split", "1000000"]})).json();
    let (id, code) = wait_for("samples in phase_sixty", || {
        function_named(&dashboard, "phase_sixty").filter(|(_, code)| code.function.own >= 50.0)
    });
    dashboard.call("POST /api/recorder/stop").json();
    dashboard.call("POST /api/recorder/terminate");
    let hottest = code.lines.iter().max_by(|a, b| a.1.own.total_cmp(&b.1.own)).unwrap().0;
    assert_eq!(hottest, line_with("MIX(x, 60)"));

    let found = source(&dashboard, id);
    assert_eq!((&found["text"], &found["warning"]), (&json!(SPLIT), &Value::Null));
    let assembly =
        || dashboard.call(&format!("GET /api/profiles/1/functions/{id}/assembly")).json();
    let listed: Vec<Instruction> =
        serde_json::from_value(assembly()["instructions"].take()).unwrap();
    let address = multiplication_in(&sandbox, "phase_sixty");
    let multiply = listed.iter().find(|it| it.address == address).unwrap();
    assert!(multiply.text.starts_with("imul ") || multiply.text.starts_with("madd "));
    assert_eq!(multiply.line, hottest);
    let (_, code) = function_named(&dashboard, "phase_sixty").unwrap();
    let report = dashboard.call("GET /api/profiles/1/report?function=phase_sixty&assembly").json();
    let reported = report["function"]["instructions"].as_array().unwrap();
    assert_eq!(reported.len(), listed.len());
    for (ours, theirs) in reported.iter().zip(&listed) {
        let bytes = theirs.address..theirs.address + u64::from(theirs.size);
        let inside = code.addresses.iter().filter(|it| bytes.contains(&it.0));
        assert_eq!(ours["text"], *theirs.text);
        assert_eq!(ours["self"].as_f64(), Some(inside.map(|it| it.1.own).sum()));
    }
    for (address, _) in code.addresses {
        assert!(
            listed
                .iter()
                .any(|it| (it.address..it.address + u64::from(it.size)).contains(&address))
        );
    }

    let later = SystemTime::now() + Duration::from_secs(60);
    File::open(sandbox.path("split.c")).unwrap().set_modified(later).unwrap();
    assert_says(&source(&dashboard, id)["warning"], "modified after the build");
    shell(&sandbox, "rm split; cc -pthread split.c -o split; rm split.c");
    assert_says(&source(&dashboard, id)["reason"], "split.c was not found");
    assert_says(&assembly()["reason"], "is not the build that was profiled");
}

#[test]
fn bare_addresses_are_named_only_by_the_binary_that_was_profiled() {
    let sandbox = Sandbox::new();
    build_split(&sandbox);
    let named = ["inlined_mix", "phase_sixty", "phase_thirty"];
    let status = |arguments| {
        let dashboard = Dashboard::start(&sandbox, arguments);
        dashboard.call("GET /api/profiles/1/libraries").json()[0]["status"].take()
    };
    let path = sandbox.path("split");
    for (field, id) in [("codeId", BUILD_ID), ("breakpadId", BREAKPAD_ID)] {
        write_bare_profile(&sandbox, json!({"path": path, field: id}));
        assert_eq!(names(&sandbox.report("p.json")), named);
    }
    assert_eq!(status("p.json"), "lines");
    let folded = sandbox.run("convert p.json --to folded -o -").succeeded();
    assert!(folded.contains("phase_thirty;inlined_mix"), "{folded}");

    for (library, expected) in [
        (json!({"path": path, "codeId": BUILD_ID.replace('1', "2")}), "mismatch"),
        (json!({"path": path}), "unverified"),
        (json!({"path": sandbox.path("gone/split"), "codeId": BUILD_ID}), "not_found"),
    ] {
        write_bare_profile(&sandbox, library);
        assert!(names(&sandbox.report("p.json")).iter().all(|name| name.starts_with("0x")));
        assert_eq!(status("p.json"), expected);
    }
    assert_eq!(names(&sandbox.report("p.json --symbol-dir . --source-dir .")), named);
}

#[test]
fn perf_script_and_gecko_addresses_are_named_too() {
    let sandbox = Sandbox::new();
    build_split(&sandbox);
    let (path, address) = (sandbox.path("split"), multiplication_in(&sandbox, "phase_sixty"));
    let sample =
        format!("split 7 1.5: 1 cycles:\n\t{address:x} [unknown] ({})\n\n", path.display());
    let mapping = format!("7/7: [0x5000(0x1000) @ 0x1000 <{BUILD_ID}>]: r-xp {}", path.display());
    sandbox.write("plain.txt", &sample);
    sandbox.write("mapped.txt", &format!("split 7 1.0: PERF_RECORD_MMAP2 {mapping}\n{sample}"));
    let gecko = json!({
        "meta": {"version": 27, "interval": 1, "startTime": 0},
        "libs": [{"start": 0x10000, "end": 0x20000, "path": path, "breakpadId": BREAKPAD_ID}],
        "threads": [{
            "name": "main", "stringTable": [format!("{:#x}", 0x10000 + address)],
            "frameTable": {"schema": {"location": 0}, "data": [[0]]},
            "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0]]},
            "samples": {"schema": {"stack": 0, "time": 1}, "data": [[0, 1]]},
        }],
    });
    sandbox.write("gecko.json", &gecko.to_string());
    assert_eq!(names(&sandbox.report("plain.txt")), [format!("{address:#x}")]);
    for arguments in ["mapped.txt", "plain.txt --symbol-dir .", "gecko.json"] {
        assert_eq!(names(&sandbox.report(arguments)), ["phase_sixty"], "{arguments}");
    }
}

#[test]
fn a_bare_address_keeps_its_meaning_through_convert_and_is_named_from_a_sysroot() {
    let sandbox = Sandbox::new();
    sandbox.write("split.c", SPLIT);
    // lld links code a page past its offset in the file, and perf prints offsets.
    shell(&sandbox, "cc -O2 -g -pthread -fuse-ld=lld split.c -o split");
    let offset = multiplication_in(&sandbox, "phase_sixty") - 0x1000;
    let sample = format!("split 7 1.5: 1 cycles:\n\t{offset:x} [unknown] (/opt/app/split)\n\n");
    sandbox.write("bare.txt", &sample);
    let debug = "root/usr/lib/debug/opt/app";
    shell(
        &sandbox,
        &format!(
            "mkdir -p root/opt/app {debug}; objcopy --only-keep-debug split {debug}/split.debug
             strip split -o root/opt/app/split; rm split"
        ),
    );
    for file in ["saved.flamewatch", "saved.pb.gz"] {
        sandbox.run(&format!("convert bare.txt -o {file}")).succeeded();
        assert_eq!(names(&sandbox.report(file)), [format!("{offset:#x}")]);
    }
    for file in ["bare.txt", "saved.flamewatch", "saved.pb.gz"] {
        let report = sandbox.report(&format!("{file} --symbol-dir root"));
        assert_eq!(names(&report), ["phase_sixty"], "{file}");
        assert!(report["functions"][0]["file"].as_str().unwrap().ends_with("split.c"));
    }
}

#[test]
fn a_return_address_counts_for_its_call_and_an_interrupted_one_for_itself() {
    let sandbox = Sandbox::new();
    build_split(&sandbox);
    let [called, interrupted] =
        ["phase_sixty", "phase_ten"].map(|f| multiplication_in(&sandbox, f));
    let sample = |top: &str, address: u64| {
        format!("split 7 1.5: 1 cycles:\n\t{top}\n\t{address:x} [unknown] (/gone/split)\n\n")
    };
    let in_kernel = sample("ffffffff81000000 irq ([kernel.kallsyms])", interrupted);
    sandbox.write("p.txt", &(sample("10 callee (/lib.so)", called) + &in_kernel));
    let dashboard = Dashboard::start(&sandbox, "p.txt --symbol-dir .");
    let address = |name| function_named(&dashboard, name).unwrap().1.addresses[0].0;
    assert_eq!([address("phase_sixty"), address("phase_ten")], [called - 1, interrupted]);
}

#[test]
fn a_checksum_in_the_debug_info_outranks_the_time() {
    let sandbox = Sandbox::new();
    sandbox.write("f.c", "compiled\n");
    let digest = md5::compute("compiled\n").0.map(|byte| format!("{byte:02x}")).concat();
    let file = format!("\"{}\" \"f.c\" md5 0x{digest}", sandbox.path("").display());
    let code = ".text\n.globl f\n.type f, %function\nf:\n.loc 1 1\nnop\nret\n.size f, .-f\n";
    sandbox.write("f.s", &format!(".file 0 {file}\n.file 1 {file}\n{code}"));
    let link = format!("cc -shared -nostdlib -Wl,--build-id=0x{BUILD_ID} f.o -o f.so");
    let symbol =
        shell(&sandbox, &format!("as --gdwarf-5 f.s -o f.o; {link}; nm f.so | grep ' f$'"));
    let address = u64::from_str_radix(&symbol[..16], 16).unwrap();
    let library = json!({"path": sandbox.path("f.so"), "codeId": BUILD_ID});
    sandbox.write("p.json", &processed(library, &[(format!("{address:#x}"), "", address)]));
    let dashboard = Dashboard::start(&sandbox, "p.json --source-dir .");
    let (id, _) = function_named(&dashboard, "f").unwrap();
    let warning = |text, modified| {
        sandbox.write("f.c", text);
        File::open(sandbox.path("f.c")).unwrap().set_modified(modified).unwrap();
        let mut found = source(&dashboard, id);
        assert_eq!(found["text"], text);
        found["warning"].take()
    };
    assert_eq!(warning("compiled\n", SystemTime::now() + Duration::from_secs(60)), Value::Null);
    assert_says(&warning("edited\n", SystemTime::UNIX_EPOCH), "differs from the one");
}

#[test]
fn an_imported_profile_reads_outside_the_folders_only_by_consent() {
    let sandbox = Sandbox::new();
    shell(&sandbox, "mkdir src; mkfifo pipe src/pipe.c; truncate -s 1G src/huge.c");
    sandbox.write("src/a.c", "\u{feff}inside");
    sandbox.write("private", "outside");
    symlink("../private", sandbox.path("src/link.c")).unwrap();
    let path = |name| sandbox.path(name).to_str().unwrap().to_owned();
    let outside = ["private", "src/../private", "src/link.c", "pipe", "absent"].map(path);
    let mut files: Vec<&str> = outside.iter().map(String::as_str).collect();
    files.extend(["../private", "link.c", "/built/there/a.c", "pipe.c", "huge.c"]);
    write_profile_naming(&sandbox, &files);
    let dashboard = Dashboard::start(&sandbox, "p.json --source-dir src");

    for (id, path) in (0..).zip(&outside) {
        assert_eq!(source(&dashboard, id), json!({"state": "needs_consent", "path": path}));
    }
    assert_says(&source(&dashboard, 5)["reason"], "was not found");
    assert_says(&source(&dashboard, 6)["reason"], "was not found");
    assert_eq!(source(&dashboard, 7)["text"], "inside");
    assert_says(&source(&dashboard, 8)["reason"], "not a regular file");
    assert_says(&source(&dashboard, 9)["reason"], "larger than 16 MiB");

    consent(&dashboard, 2, &outside[0]).refused(409, "not this function's source file");
    assert_eq!(consent(&dashboard, 0, &outside[0]).json()["text"], "outside");
    assert_eq!(source(&dashboard, 0)["text"], "outside");
    assert_eq!(source(&dashboard, 2)["state"], "needs_consent");
    assert_says(&consent(&dashboard, 3, &outside[3]).json()["reason"], "not a regular file");

    // Consent is for one profile.
    dashboard.send("POST /api/profiles", sandbox.read("p.json")).json();
    let again = dashboard.call("GET /api/profiles/2/functions/0/source").json();
    assert_eq!(again["state"], "needs_consent");
    dashboard.call("GET /api/profiles/1/functions/99/source").refused(404, "no function 99");
}

#[test]
fn cargo_and_rustup_have_the_source_of_what_was_built_elsewhere() {
    let sandbox = Sandbox::new();
    let rustlib = ".rustup/toolchains/stable/lib/rustlib";
    for (name, text) in [
        (".cargo/registry/src/here-1/serde-1.0.0/src/lib.rs", "registry"),
        (".cargo/git/checkouts/tool-1/abc/src/lib.rs", "git"),
        (".cargo/credentials.toml", "outside"),
        (&format!("{rustlib}/src/rust/library/core/src/lib.rs"), "core"),
        (&format!("{rustlib}/multirust-channel-manifest.toml"), "version = \"1 (123456789 2026)\""),
        ("project/src/lib.rs", "the project's own"),
    ] {
        fs::create_dir_all(sandbox.path(name).parent().unwrap()).unwrap();
        sandbox.write(name, text);
    }
    let files = [
        "/ci/.cargo/registry/src/there-2/serde-1.0.0/src/lib.rs",
        "/ci/.cargo/git/checkouts/tool-1/abc/src/lib.rs",
        "/rustc/123456789abcdef/library/core/src/lib.rs",
        "/rustc/fedcba987654321/library/core/src/lib.rs",
        "/ci/.cargo/git/checkouts/../../credentials.toml",
    ];
    write_profile_naming(&sandbox, &files);
    let mut command = sandbox.flamewatch("--port 0 --no-open p.json --source-dir project");
    let dashboard = Dashboard::of(&sandbox, command.env("HOME", sandbox.path("")), "out");
    assert_eq!(
        [0, 1, 2].map(|id| source(&dashboard, id)["text"].take()),
        ["registry", "git", "core"]
    );
    assert_says(&source(&dashboard, 3)["reason"], "rustup component add rust-src");
    assert_eq!(source(&dashboard, 4)["state"], "needs_consent");
}

#[test]
fn under_sudo_source_is_read_as_the_invoking_user() {
    let sandbox = Sandbox::new();
    let arguments = "--port 0 --no-open p.json --source-dir .";
    let Some(mut command) = crate::sudo::sudo(&sandbox, arguments) else { return };
    sandbox.write("open.c", "anyone's");
    sandbox.write("closed.c", "root's");
    fs::set_permissions(sandbox.path("closed.c"), fs::Permissions::from_mode(0o600)).unwrap();
    write_profile_naming(&sandbox, &["open.c", "closed.c"]);
    let dashboard = Dashboard::of(&sandbox, &mut command, "out");
    assert_eq!(source(&dashboard, 0)["text"], "anyone's");
    assert_says(&source(&dashboard, 1)["reason"], "Permission denied");
}

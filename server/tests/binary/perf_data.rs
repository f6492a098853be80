//! perf.data files, made afresh by perf and compared with what perf says of them.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Sandbox, each, number};

const PHASES: [&str; 3] = ["phase_sixty", "phase_thirty", "phase_ten"];
/// perf writes to its output if that is a pipe, and gets no kernel stacks as an ordinary user.
const RECORD: &str = "perf record -o perf.data --user-callchains";

fn with_split(flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("split.c", include_str!("../../../e2e/workloads/split.c"));
    sandbox.shell(&format!("cc -O2 -g -pthread {flags} split.c -o split"));
    sandbox
}

fn record(sandbox: &Sandbox, options: &str) -> Value {
    sandbox.shell(&format!("{RECORD} -F 997 -e cpu-clock {options} -- ./split 10"));
    sandbox.report("perf.data")
}

/// Each value of `key` in perf's report, with its samples and the sum of their periods.
fn perf_says(sandbox: &Sandbox, key: &str) -> BTreeMap<String, [f64; 2]> {
    let fields = format!("-F sample,period,{key} -s {key}");
    let text = sandbox.shell(&format!(
        "perf report -i perf.data -q --stdio --no-children --no-inline -g none {fields}"
    ));
    let mut rows = BTreeMap::<_, [f64; 2]>::new();
    for words in text.lines().map(|line| Vec::from_iter(line.split_whitespace())) {
        if let [samples, period, .., name] = words[..] {
            let row = rows.entry(name.into()).or_default();
            *row =
                [row[0] + samples.parse::<f64>().unwrap(), row[1] + period.parse::<f64>().unwrap()];
        }
    }
    rows
}

pub fn weight_of(report: &Value, function: &str, column: &str) -> f64 {
    let functions = report["functions"].as_array().unwrap().iter();
    functions.filter(|it| it["name"] == function).map(|it| number(&it[column])).sum()
}

pub fn warning<'a>(report: &'a Value, kind: &str) -> Option<&'a str> {
    report["warnings"].as_array()?.iter().find(|it| it["kind"] == kind)?["message"].as_str()
}

/// Gives the samples in the three phases. Each calls nothing, so its total is what perf calls self.
#[track_caller]
fn check_against_perf(sandbox: &Sandbox, report: &Value) -> f64 {
    let (functions, timed) =
        (perf_says(sandbox, "sym"), sandbox.report("perf.data --metric cpu-clock"));
    assert_eq!(report["format"], "perf-data");
    assert_eq!(number(&report["samples"]), functions.values().map(|row| row[0]).sum::<f64>());
    for phase in PHASES {
        let interrupts = sandbox.report(&format!("perf.data --search {phase}"));
        let ours = [report, &timed].map(|report| weight_of(report, phase, "total"));
        let in_kernel = interrupts["functions"].as_array().unwrap().iter();
        let in_kernel =
            in_kernel.filter(|it| it["library"] != "split").map(|it| number(&it["self"]));
        let share = 1.0 - in_kernel.sum::<f64>() / ours[0];
        assert_eq!(ours.map(|weight| (weight * share).round()), functions[phase], "{phase}");
    }
    PHASES.iter().map(|phase| weight_of(report, phase, "total")).sum()
}

#[test]
fn frame_pointer_stacks_agree_with_perf() {
    let sandbox = with_split("-fno-omit-frame-pointer -mno-omit-leaf-frame-pointer -O0");
    let report = record(&sandbox, "-g");
    let in_phases = check_against_perf(&sandbox, &report);
    assert!(weight_of(&report, "worker_main", "total") >= in_phases * 0.95, "{report}");
    let threads = each(&report["threads"], "name");
    assert!(["worker-a", "worker-b"].iter().all(|name| threads.iter().any(|it| it == name)));
}

#[test]
fn dwarf_stacks_are_unwound_with_inline_frames_however_perf_wrote_them() {
    // lld's addresses differ from its file offsets.
    let sandbox = with_split("-fomit-frame-pointer -fuse-ld=lld");
    for options in ["", "-z", "--buildid-mmap", "-o - > perf.data"] {
        let report = record(&sandbox, &format!("--call-graph dwarf {options}"));
        let in_phases = check_against_perf(&sandbox, &report);
        let root = weight_of(&report, "start_thread", "total");
        assert!(root >= in_phases && weight_of(&report, "worker_main", "total") >= in_phases);
        assert!(weight_of(&report, "inlined_mix", "self") > 0.0, "{options}");
    }
}

#[test]
fn a_path_a_pipe_gzip_and_an_upload_give_the_same() {
    let sandbox = with_split("");
    let report = record(&sandbox, "--call-graph dwarf");
    sandbox.shell("gzip -c perf.data > packed");
    assert_eq!(sandbox.report("packed"), report);
    let file = fs::File::open(sandbox.path("perf.data")).unwrap();
    assert_eq!(
        Outcome::of(sandbox.flamewatch("report --json --top 0 -").stdin(file)).json(),
        report
    );
    let dashboard = Dashboard::start(&sandbox, "");
    let id =
        &dashboard.upload("perf.data", &fs::read(sandbox.path("perf.data")).unwrap()).json()["id"];
    assert_eq!(dashboard.call(&format!("GET /api/profiles/{id}/report?top=0")).json(), report);
}

#[test]
fn only_the_recorded_build_gives_names() {
    let sandbox = with_split("");
    // A pipe has no build ids, only inodes.
    sandbox.shell("perf record -F 997 -e cpu-clock -o - -- ./split 5 > piped");
    let named = record(&sandbox, "--no-buildid-cache");
    let by_library = perf_says(&sandbox, "dso");
    sandbox.shell("mkdir kept; cp split kept; cc -O1 -pthread split.c -o split");
    for file in ["piped", "perf.data"] {
        let report = sandbox.report(file);
        assert!(warning(&report, "missing_binaries").unwrap().contains("split"));
        assert!(report["functions"][0]["name"].as_str().unwrap().starts_with("split+0x"));
    }
    let report = sandbox.report("perf.data");
    let own = report["functions"].as_array().unwrap().iter().filter(|it| it["library"] == "split");
    assert_eq!(own.map(|it| number(&it["self"])).sum::<f64>(), by_library["split"][0]);
    assert_eq!(sandbox.report("perf.data --symbol-dir kept"), named);

    sandbox.shell("perf buildid-cache --add kept/split; rm -r kept");
    let mut command = sandbox.flamewatch("report --json --top 0 perf.data");
    assert_eq!(Outcome::of(command.env("HOME", sandbox.path(""))).json(), named);
}

#[test]
fn each_event_is_a_metric_through_forks_and_execs() {
    let sandbox = with_split("");
    let events = "-e cpu-clock/freq=997/ -e page-faults/period=3/ --switch-events";
    sandbox.shell(&format!("{RECORD} {events} -g -- sh -c './split 4; ./split 4; true'"));
    let lines = sandbox.shell("perf script -i perf.data -G -F event,period");
    for event in ["cpu-clock", "page-faults"] {
        let periods = lines.lines().filter(|line| line.contains(event));
        let periods =
            periods.map(|line| line.split_whitespace().next().unwrap().parse::<f64>().unwrap());
        let report = sandbox.report(&format!("perf.data --metric {event} --tag event={event}"));
        assert_eq!(number(&report["samples"]), periods.clone().count() as f64);
        assert_eq!(number(&report["weight"]), periods.sum::<f64>());
    }
    let report = sandbox.report("perf.data");
    let workers =
        report["threads"].as_array().unwrap().iter().filter(|it| it["name"] == "worker-a");
    let pids = Vec::from_iter(workers.map(|worker| &worker["pid"]));
    assert!(pids.len() == 2 && pids[0] != pids[1], "{report}");
    let switches = sandbox.shell("perf script -i perf.data --show-switch-events -G -F comm");
    assert_eq!(report["cpu_slices"], switches.matches("PERF_RECORD_SWITCH IN").count());
}

#[test]
fn a_group_is_read_with_its_leader() {
    let sandbox = with_split("");
    let count = "sh -c 'i=0; while [ $i -lt 50000 ]; do i=$((i+1)); done'";
    sandbox.shell(&format!("{RECORD} -F 997 -e '{{cpu-clock,page-faults}}:S' -- {count}"));
    let lines = sandbox.shell("perf script -i perf.data -G -F event,period");
    for event in ["cpu-clock", "page-faults"] {
        let periods = lines.lines().filter(|line| line.contains(event));
        let sum: f64 = periods
            .map(|line| line.split_whitespace().next().unwrap().parse::<f64>().unwrap())
            .sum();
        assert_eq!(number(&sandbox.report(&format!("perf.data --metric {event}"))["weight"]), sum);
    }
}

#[test]
fn kernel_frames_have_the_names_that_perf_gives() {
    let sandbox = Sandbox::new();
    let as_tester = |line: &str| Outcome::of(&mut sandbox.bare(&["sh", "-c", line]));
    let copy = "dd if=/dev/urandom of=/dev/null bs=64k count=500";
    if as_tester(&format!("perf record -o perf.data -N -F 997 -e cpu-clock:k -g -- {copy}")).code
        != Some(0)
    {
        assert!(std::env::var_os("CI").is_none(), "this user may not record the kernel");
        return eprintln!("skipped: this user may not record the kernel");
    }
    let symbols = as_tester("perf script -i perf.data -G -F ip,sym").succeeded();
    let report = as_tester(&format!("{} report --json perf.data", sandbox.binary.display())).json();
    let top = &report["functions"][0];
    let in_top =
        symbols.lines().filter(|line| line.split_whitespace().nth(1) == top["name"].as_str());
    assert_eq!(top["self"], in_top.count(), "{report}");
    assert_eq!(top["library"], "[kernel.kallsyms]");
}

#[test]
fn generated_code_is_named_from_a_perf_map_or_a_jitdump() {
    let sandbox = Sandbox::new();
    sandbox.write("spin.js", "function spin(n) { let x = 1; while (n--) x = (x * 31 + n) | 0; return x }\nfor (let i = 0; i < 100; i++) spin(1e6)");
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        let node = format!("sh -c 'echo $$ > pid; exec node {flag} spin.js'");
        sandbox.shell(&format!("{RECORD} -N -F 997 -e cpu-clock -k mono -- {node}"));
        let report = sandbox.report("perf.data");
        _ = fs::remove_file(format!("/tmp/perf-{}.map", sandbox.line_of("pid")));
        assert_eq!(report["functions"][0]["name"], "spin", "{flag}");
    }
}

#[test]
fn a_recording_that_was_cut_off_or_killed_keeps_what_is_whole() {
    let sandbox = with_split("");
    let whole = record(&sandbox, "-g");
    let mut bytes = fs::read(sandbox.path("perf.data")).unwrap();
    let word = |at: usize| u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize;
    let end = word(40) + word(48);
    fs::write(sandbox.path("cut"), &bytes[..end - 1001]).unwrap();
    bytes[48..56].fill(0);
    fs::write(sandbox.path("killed"), &bytes[..end]).unwrap();
    let [cut, killed] = ["cut", "killed"].map(|file| sandbox.report(file));
    assert!(warning(&cut, "cut_off").is_some() && warning(&killed, "cut_off").is_some());
    assert!(number(&cut["samples"]) < number(&whole["samples"]));
    assert_eq!(killed["functions"][0], whole["functions"][0]);
    fs::write(sandbox.path("stub"), &bytes[..50]).unwrap();
    sandbox.run("report stub").exited(1, "cut off");
}

/// Faults come seldom in `trickle` and densely in `burst`, so perf gives them very unlike periods.
const UNEVEN: &str = r#"
#include <stdlib.h>
volatile long sum;
void spin(long n) { while (n--) sum += n; }
void trickle(char *p) { for (int i = 0; i < 200; i++) { p[i * 4096] = 1; spin(100000); } }
void burst(char *p) { for (int i = 0; i < 4000; i++) p[i * 4096] = 1; }
void down(int depth) { if (depth) down(depth - 1); else spin(30000000); }
int main(void) { trickle(malloc(200 * 4096)); burst(malloc(4000 * 4096)); down(300); }
"#;

fn with_uneven() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("uneven.c", UNEVEN);
    sandbox.shell("cc -O0 -fno-omit-frame-pointer uneven.c -o uneven");
    sandbox
}

#[test]
fn page_faults_weigh_what_perf_report_says_in_the_file_and_in_its_text() {
    let sandbox = with_uneven();
    sandbox.shell("perf record -o perf.data -e page-faults:u -d -- ./uneven");
    sandbox.shell("perf script -i perf.data -F +addr > text");
    let functions = perf_says(&sandbox, "sym");
    for report in ["perf.data", "text"].map(|file| sandbox.report(file)) {
        assert_eq!(report["metric"], "page-faults");
        for name in ["trickle", "burst"] {
            let periods = functions.get(name).map_or(0.0, |row| row[1]);
            assert_eq!(weight_of(&report, name, "self"), periods, "{name}");
        }
        assert_eq!(number(&report["weight"]), functions.values().map(|row| row[1]).sum::<f64>());
        assert!(warning(&report, "no_call_graphs").unwrap().contains("perf record -g"));
    }
}

#[test]
fn chains_that_the_kernel_cut_have_no_false_root() {
    let sandbox = with_uneven();
    sandbox.shell(&format!("{RECORD} -e cpu-clock/max-stack=20/u -g -- ./uneven"));
    sandbox.shell("perf script -i perf.data > text");
    let [file, text] = ["perf.data", "text"].map(|file| sandbox.report(file));
    let cut = weight_of(&file, "[truncated]", "total");
    assert!(cut > 0.0 && cut <= weight_of(&file, "down", "total"), "{file}");
    assert_eq!(weight_of(&text, "[truncated]", "total"), cut);
}

#[test]
fn a_cut_among_the_sections_after_the_samples_is_reported() {
    let sandbox = with_uneven();
    sandbox
        .shell("perf record -o perf.data -e cpu-clock:u -- ./uneven; head -c -9 perf.data > cut");
    assert_eq!(warning(&sandbox.report("perf.data"), "cut_off"), None);
    assert!(warning(&sandbox.report("cut"), "cut_off").is_some());
}

//! A recorded program behaves as it does alone.

use std::fs;

use nix::sys::signal::Signal;
use nix::unistd::geteuid;

use crate::dashboard::Dashboard;
use crate::sandbox::{Outcome, Process, Sandbox, each, exists, number, wait_for};

const SAMPLERS: [&str; 2] = ["perf", "ptrace"];

fn record(sandbox: &Sandbox, options: &str, command: &[&str]) -> Outcome {
    Outcome::of(sandbox.flamewatch(&format!("record --no-ui -o out {options} --")).args(command))
}

fn has_warning(sandbox: &Sandbox, kind: &str) -> bool {
    each(&sandbox.report("out")["warnings"], "kind").iter().any(|found| *found == kind)
}

fn status_field(pid: u32, name: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim().into()
}

fn cannot_run(reason: &str) {
    assert!(std::env::var("CI").as_deref() != Ok("true"), "cannot run: {reason}");
    eprintln!("not run: {reason}");
}

#[test]
fn no_system_call_is_cut_short() {
    let sandbox = Sandbox::new();
    sandbox.compile("fragile");
    for sampler in SAMPLERS {
        let outcome =
            record(&sandbox, &format!("--sampler {sampler} --rate 2000"), &["./fragile", "100"]);
        let zeros = outcome.stdout.lines().filter(|line| line.ends_with(" 0"));
        assert_eq!((zeros.count(), outcome.code), (30, Some(42)), "{sampler}:\n{}", outcome.stdout);
    }
    // Only a thread's first call with control data is resumed without knowing its room.
    for check in ["recvmsg-descriptors", "recvmsg-credentials"] {
        let outcome =
            record(&sandbox, "--sampler ptrace --rate 2000", &["./fragile", "100", check]);
        assert_eq!(outcome.stdout, format!("{check} 0\n"));
    }
}

#[test]
fn signals_that_the_program_ignores_cut_no_call_and_restart_no_timeout() {
    let sandbox = Sandbox::new();
    sandbox.compile("disturbed");
    let outcome = record(&sandbox, "--sampler ptrace", &["./disturbed"]);
    let zeros = outcome.stdout.lines().filter(|line| line.ends_with(" 0"));
    assert_eq!((zeros.count(), outcome.code), (17, Some(42)), "{}", outcome.stdout);
}

#[test]
fn calls_are_resumed_where_descriptors_cannot_be_copied_as_in_docker() {
    let sandbox = Sandbox::new();
    let wrapper = include_str!("../../../e2e/workloads/no-perf.c");
    sandbox.write("docker.c", &wrapper.replace("SYS_perf_event_open", "SYS_pidfd_getfd"));
    sandbox.shell("cc docker.c -o docker");
    let zeros = |workload: &str, arguments: &str| {
        sandbox.compile(workload);
        let recorder =
            format!("{} record --no-ui --sampler ptrace -o out", sandbox.binary.display());
        let script = format!("./docker {recorder} --rate 2000 -- ./{workload} {arguments} || true");
        let lines = sandbox.shell(&script);
        assert!(lines.lines().all(|line| line.ends_with(" 0")), "{lines}");
        lines.lines().count()
    };
    assert_eq!(zeros("disturbed", ""), 17);
    assert_eq!(zeros("fragile", "100 recvmsg-credentials"), 1);
}

#[test]
fn a_resumed_wait_keeps_its_shorter_timeout_when_the_recording_ends() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "waiter.c",
        "#include <stdio.h>\n#include <sys/epoll.h>\n#include <unistd.h>\n\
         int main(void) {\n\
             int poller = epoll_create1(0);\n\
             dprintf(1, \"%d\\n\", getpid());\n\
             return epoll_wait(poller, &(struct epoll_event){0}, 1, 600000);\n}\n",
    );
    // The tracer sees the wait through unless it is in the C library.
    for flags in ["", "-static"] {
        sandbox.shell(&format!("cc {flags} waiter.c -o waiter"));
        let line = "record --no-ui --sampler ptrace -o out -- ./waiter";
        let mut recorder = sandbox.spawn("record", &mut sandbox.flamewatch(line));
        let pid = sandbox.line_of("record.out");
        let timeout = || {
            let call = fs::read_to_string(format!("/proc/{pid}/syscall")).unwrap();
            let is_asleep = status_field(pid.parse().unwrap(), "State:").starts_with('S');
            call.split(' ').nth(4).filter(|_| is_asleep).map(String::from)
        };
        let whole = format!("{:#x}", 600_000);
        let shorter = wait_for("a shorter timeout", || {
            timeout().filter(|it| it.len() == whole.len() && *it != whole).or_else(|| {
                sandbox.shell(&format!("kill -WINCH {pid}"));
                None
            })
        });
        recorder.signal(Signal::SIGKILL);
        recorder.wait();
        if flags.is_empty() {
            wait_for("the tracer to let go", || {
                (status_field(pid.parse().unwrap(), "TracerPid:") == "0").then_some(())
            });
        }
        let left = wait_for("the wait", timeout);
        sandbox.shell(&format!("kill {pid}"));
        assert!(left <= shorter, "{flags}: {left} after {shorter}");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_program_that_takes_the_tracer_for_a_debugger_passes_its_breakpoints() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "tests.c",
        "#include <signal.h>\n#include <stdio.h>\n#include <string.h>\n\
         int main(int count, char **words) {\n\
             char line[256];\n\
             int is_debugged = count > 1;\n\
             for (FILE *file = count > 1 ? 0 : fopen(\"/proc/self/status\", \"r\"); file && fgets(line, 256, file);)\n\
                 is_debugged |= !strncmp(line, \"TracerPid:\", 10) && line[11] != '0';\n\
             if (is_debugged) { __asm__(\"int3\"); raise(SIGTRAP); }\n\
             return 7;\n}\n",
    );
    sandbox.shell("cc tests.c -o tests");
    assert_eq!(record(&sandbox, "--sampler ptrace", &["./tests"]).code, Some(7));
    // Without having looked, it stops there alone too.
    assert_eq!(record(&sandbox, "--sampler ptrace", &["./tests", "always"]).code, Some(133));
}

#[test]
fn the_first_process_of_a_namespace_dies_of_its_fault() {
    let sandbox = Sandbox::new();
    if !sandbox.program(&["unshare", "-Urpf", "true"]).status().is_ok_and(|it| it.success()) {
        return cannot_run("this user may not make namespaces");
    }
    sandbox.write("fault.c", "int main(void) { return *(volatile int *)0; }\n");
    sandbox.shell("cc fault.c -o fault");
    let command = ["timeout", "-sKILL", "60", "unshare", "-Urpf", "--kill-child", "./fault"];
    assert_eq!(record(&sandbox, "--sampler ptrace", &command).code, Some(139));
}

#[test]
fn dd_writes_all_its_bytes() {
    let sandbox = Sandbox::new();
    let dd = ["dd", "if=/dev/urandom", "of=x", "bs=1M", "count=50"];
    record(&sandbox, "--sampler ptrace", &dd).succeeded();
    assert_eq!(sandbox.path("x").metadata().unwrap().len(), 50 << 20);
}

#[test]
fn a_sanitizer_build_keeps_its_status_and_its_leak_check() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "leak.c",
        "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\n\
         void *idle(void *unused) { pause(); return unused; }\n\
         int main(int count, char **words) {\n\
             pthread_t thread; pthread_create(&thread, 0, idle, 0);\n\
             while (--count) for (int i = 0; i < 9; i++) words[count] = malloc(9);\n\
             return 7;\n}\n",
    );
    for flags in ["", "-static-libasan"] {
        sandbox.shell(&format!("cc -fsanitize=address {flags} -pthread leak.c -o leak"));
        for sampler in SAMPLERS.map(|name| format!("--sampler {name}")) {
            assert_eq!(record(&sandbox, &sampler, &["./leak"]).code, Some(7));
            record(&sandbox, &sampler, &["sh", "-c", "./leak now; exit $?"])
                .exited(1, "detected memory leaks");
        }
    }
}

#[test]
fn a_program_can_trace_its_own_child() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "debugger.c",
        "#include <signal.h>\n#include <sys/ptrace.h>\n#include <sys/wait.h>\n#include <unistd.h>\n\
         int main(void) {\n\
             int status, asks = fork();\n\
             if (!asks) return ptrace(PTRACE_TRACEME, 0, 0, 0) != 0;\n\
             int waits = fork();\n\
             if (!waits) pause();\n\
             int failed = ptrace(PTRACE_SEIZE, waits, 0, 0) != 0;\n\
             kill(waits, SIGKILL), waitpid(asks, &status, 0);\n\
             return failed || status;\n}\n",
    );
    sandbox.shell("cc debugger.c -o debugger");
    record(&sandbox, "--sampler ptrace", &["./debugger"]).exited(0, "a debugger");
    // As in Go, no name gives it away.
    sandbox.write(
        "nameless.c",
        "#include <sys/ptrace.h>\n#include <sys/wait.h>\n#include <unistd.h>\n\
         int main(void) { int status; return fork() ? (wait(&status), status != 0) : ptrace(PTRACE_TRACEME, 0, 0, 0); }\n",
    );
    sandbox.shell("cc -static -s nameless.c -o nameless");
    record(&sandbox, "--sampler ptrace", &["./nameless"]).exited(0, "a debugger");
}

/// `fragile`, and a recorder that has attached to it with ptrace and taken samples.
fn attach_to(sandbox: &Sandbox, check: &str) -> (Process, Process) {
    let target = sandbox.spawn("target", &mut sandbox.program(&["./fragile", "600000", check]));
    let line = format!("record --no-ui --sampler ptrace --rate 1000 -o out --pid {}", target.pid());
    let recorder = sandbox.spawn("record", &mut sandbox.flamewatch(&line));
    wait_for("the recording", || sandbox.read("record.err").contains("Recording").then_some(()));
    wait_for_progress(&target);
    (target, recorder)
}

/// Waits until it has been given a CPU 300 more times.
fn wait_for_progress(target: &Process) {
    let turns = || status_field(target.pid(), "voluntary_ctxt_switches:").parse::<u64>().unwrap();
    let before = turns();
    wait_for("the target to run on", || (turns() > before + 300).then_some(()));
}

fn assert_unharmed(sandbox: &Sandbox, mut target: Process, check: &str) {
    wait_for("the tracer to let go", || {
        (status_field(target.pid(), "TracerPid:") == "0").then_some(())
    });
    sandbox.write("stop", "");
    assert_eq!(
        (target.wait().code(), sandbox.read("target.out")),
        (Some(42), format!("{check} 0\n"))
    );
    fs::remove_file(sandbox.path("stop")).unwrap();
}

#[test]
fn suspending_stopping_or_killing_the_recorder_leaves_the_target_unharmed() {
    if fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").is_ok_and(|it| it.trim() != "0") {
        return cannot_run("Yama forbids attaching with ptrace");
    }
    let sandbox = Sandbox::new();
    sandbox.compile("fragile");
    let (target, mut recorder) = attach_to(&sandbox, "job-control");
    recorder.signal(Signal::SIGSTOP);
    wait_for("the stop", || status_field(recorder.pid(), "State:").starts_with('T').then_some(()));
    wait_for_progress(&target);
    recorder.signal(Signal::SIGCONT);
    recorder.signal(Signal::SIGTERM);
    assert!(recorder.wait().success() && number(&sandbox.report("out")["samples"]) > 0.0);
    assert_unharmed(&sandbox, target, "job-control");

    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let (target, mut recorder) = attach_to(&sandbox, "pipe-writev");
        recorder.signal(signal);
        recorder.wait();
        assert_unharmed(&sandbox, target, "pipe-writev");
    }
}

#[test]
fn the_program_inherits_the_signal_mask_the_dispositions_and_the_order_of_variables() {
    let sandbox = Sandbox::new();
    let binary = sandbox.binary.display();
    for setup in ["", "--ignore-signal=CHLD,PIPE,INT,RTMIN --block-signal=USR2,URG"] {
        let run = |recorder: &str| {
            let start = format!("env {setup} Z=1 A=2 {recorder}");
            sandbox.shell(&format!(
                "{start} grep '^Sig[BI]' /proc/self/status; {start} env | grep '^[AZ]='"
            ))
        };
        for sampler in SAMPLERS {
            assert_eq!(
                run(&format!("{binary} record --no-ui -o out --sampler {sampler} --")),
                run("")
            );
        }
    }
}

#[test]
fn an_idle_helper_that_a_busy_program_leaves_is_neither_awaited_nor_ended() {
    let sandbox = Sandbox::new();
    let script =
        "sleep 600 > /dev/null 2>&1 & echo $! > pid; (ulimit -t 2; while :; do :; done); exit 5";
    record(&sandbox, "", &["sh", "-c", script]).exited(5, "left processes running");
    let pid = sandbox.line_of("pid");
    assert!(exists(&pid));
    sandbox.shell(&format!("kill {pid}"));
}

#[test]
fn a_set_user_id_program_keeps_its_privileges_and_the_profile_says_why_it_is_missing() {
    if !geteuid().is_root() {
        return eprintln!("not run: only root can make a set-user-id program");
    }
    let sandbox = Sandbox::new();
    // It is another ordinary user's, and all that it can do is to print ids.
    let make = "cp /usr/bin/id id; chown 65533 id; chmod 4755 id";
    Outcome::of(&mut sandbox.bare(&["sh", "-ec", make])).succeeded();
    if sandbox.shell("./id -u") != "65533\n" {
        return eprintln!("not run: set-user-id bits have no effect here");
    }
    for sampler in SAMPLERS {
        let outcome = record(&sandbox, &format!("--sampler {sampler}"), &["./id", "-u"]);
        assert_eq!(outcome.succeeded(), "65533\n");
        assert!(has_warning(&sandbox, "privileged_program"), "{sampler}");
    }
    // Some distributions install sudo like this, so that it can be run but not read.
    let make = "chmod 4111 id; cp /usr/bin/env env; chmod 111 env";
    Outcome::of(&mut sandbox.bare(&["sh", "-ec", make])).succeeded();
    let script = "./id -u; ./env -i 'A=b c' ./env; exec ./id -u";
    for sampler in SAMPLERS {
        let outcome = record(&sandbox, &format!("--sampler {sampler}"), &["sh", "-c", script]);
        assert_eq!(outcome.succeeded(), "65533\nA=b c\n65533\n");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_program_runs_and_the_profile_says_why_it_is_missing() {
    let sandbox = Sandbox::new();
    sandbox.write("small.s", ".globl _start\n_start: mov $1, %eax; mov $7, %ebx; int $0x80\n");
    sandbox.shell("cc -m32 -nostdlib -static small.s -o small");
    if !sandbox.program(&["./small"]).status().is_ok_and(|status| status.code() == Some(7)) {
        return eprintln!("not run: this kernel has no 32-bit programs");
    }
    record(&sandbox, "--sampler ptrace", &["./small"]).exited(7, "Build it for 64 bits");
}

/// The system's Node.js, and one that writes logs, if `FLAMEWATCH_TEST_NEW_NODE` names it.
fn nodes() -> Vec<String> {
    let new = std::env::var("FLAMEWATCH_TEST_NEW_NODE").ok();
    if new.is_none() {
        cannot_run("FLAMEWATCH_TEST_NEW_NODE does not name a Node.js 24 or later");
    }
    new.into_iter().chain(["node".into()]).collect()
}

#[test]
fn node_leaves_no_files_but_the_log_that_was_asked_for() {
    let script = "const {Worker} = require('worker_threads'), {execFileSync} = require('child_process');\n\
                  new Worker('1', {eval: true});\n\
                  execFileSync(process.execPath, ['-e', 'setTimeout(() => {}, 300)'], {cwd: 'inner'});\n";
    for node in nodes() {
        let sandbox = Sandbox::new();
        sandbox.write("family.js", script);
        sandbox.shell("mkdir inner");
        let logs = || sandbox.shell("find . -name '*.log'").lines().count();
        for sampler in SAMPLERS {
            record(&sandbox, &format!("--sampler {sampler}"), &[&node, "family.js"]).succeeded();
            assert_eq!(logs(), 0, "{node} under {sampler}");
        }
        record(&sandbox, "", &[&node, "--prof", "-e", "1"]).succeeded();
        assert_eq!(logs(), 1);
    }
}

#[test]
fn a_script_keeps_its_code_cache() {
    let script = "const {Script} = require('vm'), fs = require('fs'), source = '(() => 42)()';\n\
                  if (!fs.existsSync('cache')) fs.writeFileSync('cache', new Script(source).createCachedData());\n\
                  console.log(new Script(source, {cachedData: fs.readFileSync('cache')}).cachedDataRejected);\n";
    for node in nodes() {
        let sandbox = Sandbox::new();
        sandbox.write("cached.js", script);
        sandbox.shell(&format!("{node} cached.js"));
        sandbox.write("main.js", "require('./cached')");
        for script in ["cached.js", "main.js"] {
            assert_eq!(record(&sandbox, "", &[&node, script]).succeeded(), "false\n");
            assert!(has_warning(&sandbox, "node_code_cache"));
        }
    }
}

#[test]
fn interpreted_javascript_is_named_without_the_option_that_can_hang_v8s_own_profiler() {
    let sandbox = Sandbox::new();
    // The stack is deeper than a sample's copy of it, and no function is ever compiled.
    let script = "function spin() {
            for (const start = process.cpuUsage(); process.cpuUsage(start).user < 1e6;)
                for (let i = 0; i < 1e6; i++);
        }
        function descend(depth) { depth ? descend(depth - 1) : spin(); }
        (function outermost() { descend(1500); })();
        console.log(process.env.NODE_OPTIONS);";
    sandbox.write("deep.js", script);
    for (node, sampler) in nodes().iter().flat_map(|node| SAMPLERS.map(|it| (node, it))) {
        let command = [node, "--no-opt", "--no-maglev", "--no-sparkplug", "deep.js"];
        let options = record(&sandbox, &format!("--sampler {sampler}"), &command).succeeded();
        assert_eq!(options, "--perf-basic-prof-only-functions\n");
        let report = sandbox.run("report out --json --top 0").json();
        let total = |name: &str| {
            let functions = report["functions"].as_array().unwrap();
            functions.iter().find(|it| it["name"] == name).map_or(0.0, |it| number(&it["total"]))
        };
        assert!(total("spin") > 0.7 * number(&report["weight"]), "{sampler}: {report}");
        assert!(total("outermost") > 0.9 * total("spin"), "{sampler}: {report}");
    }
}

#[test]
fn a_program_from_the_page_writes_on_while_the_recorder_is_suspended_and_after_it_is_killed() {
    let sandbox = Sandbox::new();
    let mut dashboard = Dashboard::start(&sandbox, "");
    let write = |step| {
        format!("until [ -e go-{step} ]; do sleep 0.02; done; seq 300000; touch done-{step}")
    };
    let command = ["sh", "-ec", &format!("{}; {}", write(1), write(2))];
    let start = serde_json::json!({"command": command, "cwd": sandbox.path("")});
    dashboard.send("POST /api/recorder/start", start).json();
    for (step, signal) in [(1, Signal::SIGSTOP), (2, Signal::SIGKILL)] {
        dashboard.process.signal(signal);
        sandbox.write(&format!("go-{step}"), "");
        wait_for("the output", || sandbox.path(&format!("done-{step}")).exists().then_some(()));
    }
    dashboard.process.wait();
}

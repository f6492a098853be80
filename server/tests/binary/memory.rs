//! `record --memory`, from the recording to the files that are made of it.

use nix::sys::signal::Signal;

use crate::sandbox::{Process, Sandbox, number, wait_for};

/// It frees its first blocks, and allocates more than the channel holds, when it is told to.
const PROGRAM: &str = r#"
import os, subprocess, time

def meet(said, awaited):
    open(said, "w").close()
    while not os.path.exists(awaited):
        time.sleep(0.01)

def hold():
    return [bytes(64 << 20) for _ in range(8)]

held = hold()
meet("ready", "go")
del held
for _ in range(100_000):
    bytes(64 << 20)
child = subprocess.run(["true"], capture_output=True)
assert child.returncode == 0 and not child.stderr
open("done", "w").close()
os._exit(0)
"#;

fn run_through(sandbox: &Sandbox, signal: Signal) -> Process {
    sandbox.write("hold.py", PROGRAM);
    let mut record =
        sandbox.flamewatch("record --no-ui --memory -o out -- /usr/bin/python3 hold.py");
    let recorder = sandbox.spawn("recorder", &mut record);
    wait_for("the first blocks", || sandbox.path("ready").exists().then_some(()));
    recorder.signal(signal);
    sandbox.write("go", "");
    wait_for("the program's end", || sandbox.path("done").exists().then_some(()));
    recorder
}

#[test]
fn the_program_runs_on_without_its_recorder_and_no_free_is_lost() {
    run_through(&Sandbox::new(), Signal::SIGKILL).wait();

    let sandbox = Sandbox::new();
    let mut recorder = run_through(&sandbox, Signal::SIGSTOP);
    recorder.signal(Signal::SIGCONT);
    assert!(recorder.wait().success());
    let mebibytes =
        |metric| number(&sandbox.report(&format!("out --metric {metric}"))["weight"]) / 1048576.0;
    assert!(mebibytes("peak") > 256.0 && mebibytes("leaked") < 32.0);
}

#[test]
fn a_leak_keeps_its_bytes_in_other_files_and_trips_the_gate() {
    let sandbox = Sandbox::new();
    sandbox.compile("leak");
    for rounds in [100, 400] {
        sandbox.run(&format!("record --no-ui --memory -o {rounds} -- ./leak {rounds}")).succeeded();
    }
    let leaked = |file: &str| {
        let report = sandbox.report(&format!("{file} --metric leaked"));
        assert_eq!(report["functions"][0]["name"], "leak");
        number(&report["weight"])
    };
    for file in ["out.pb.gz", "out.flamewatch"] {
        sandbox.run(&format!("convert 400 -o {file}")).succeeded();
        assert_eq!(leaked(file), leaked("400"));
    }
    sandbox.run("diff 400 100 --metric leaked --fail-above 10").succeeded();
    sandbox.run("diff 100 400 --metric leaked --fail-above 10").exited(3, "leak grew");
}

//! Pausing, markers, timers, snapshots and the launched program.

use std::io::Read;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::sync::mpsc::channel;
use std::time::Duration;

use flamewatch_recorder::{
    Ending, Launch, Notice, Recording, Sampler, Settings, Stdio, Target, User, list_processes, now,
};

use crate::reading::{Stacks, check_order, sample_count};
use crate::stage::{Running, Session, Stage, assert_runs_on, stop, wait_until};
use crate::users::{NOBODY, as_ordinary_user, cannot_run, handed_over, is_root, this_test_again};

const SAMPLERS: [Option<Sampler>; 2] = [Some(Sampler::Perf), Some(Sampler::Ptrace)];

#[test]
fn no_sample_falls_in_a_paused_span() {
    as_ordinary_user(|| {
        let stage = Stage::with("split");
        for sampler in SAMPLERS {
            let session =
                stage.launch("./split 100000", Settings { sampler, ..Settings::default() });
            let (recording, mut spans) = (&session.recording, Vec::new());
            for _ in 0..3 {
                let before = sample_count(&recording.flush());
                wait_until("samples", || sample_count(&recording.snapshot()) > before + 10);
                recording.pause();
                recording.pause();
                let start = now();
                assert!(recording.is_paused());
                wait_until("time to pass", || {
                    recording.snapshot().meta.end > Some(start + 50_000_000)
                });
                check_order(&recording.snapshot());
                spans.push(start..now());
                recording.resume();
            }
            let profile = stop(recording);
            assert_eq!(profile.paused.len(), 3);
            for (shown, inner) in profile.paused.iter().zip(spans) {
                assert!(shown.start <= inner.start && inner.end <= shown.end);
                let mut states = profile.threads.iter().flat_map(|thread| thread.states.iter());
                assert!(states.all(|slice| slice.end <= shown.start || slice.start >= shown.end));
            }
        }
    });
}

#[test]
fn a_library_loaded_during_a_pause_has_names() {
    as_ordinary_user(|| {
        for sampler in SAMPLERS {
            let stage = Stage::with("tricks");
            stage.run("cc -O2 -g -shared -fPIC -Wl,--build-id=0xabcd tricks.c -o plugin.so");
            let session = stage.launch(
                "./tricks dlopen",
                Settings { sampler, paused: true, ..Settings::default() },
            );
            stage.touch("load");
            stage.wait_for_file("loaded");
            assert_eq!(sample_count(&session.recording.flush()), 0);
            session.recording.resume();
            stage.touch("go");
            Stacks::of(&session.finish(), "samples").assert_mostly("main;burn;burn_inline", 90.0);
            let libraries = session.recording.libraries();
            let plugin = libraries.iter().find(|library| library.name == "plugin.so").unwrap();
            assert_eq!((plugin.pid, plugin.build_id.as_str()), (session.child.pid(), "abcd"));
            assert!(plugin.start < plugin.end);
        }
    });
}

#[test]
fn a_flush_holds_a_marker_added_just_before() {
    let stage = Stage::with("tricks");
    let session = stage.launch("./tricks burn", Settings::default());
    let before = now();
    session.recording.add_marker("look here");
    let (after, profile) = (now(), session.recording.flush());
    let marker = profile.threads[0].markers[0];
    assert_eq!(profile.frame_name(marker.frame), "look here");
    assert!((before..=after).contains(&marker.time) && profile.meta.end >= Some(after));
}

#[test]
fn the_delay_and_the_duration_frame_the_recording_and_the_program_runs_on() {
    let stage = Stage::with("tricks");
    let (delay, duration) = (Some(Duration::from_millis(200)), Some(Duration::from_millis(1000)));
    let (sender, notices) = channel();
    let target = Target::Launch(stage.launch_of("./tricks burn"));
    let settings = Settings { delay, duration, ..Settings::default() };
    let started = Recording::start(target, settings, move |it| sender.send(it).unwrap()).unwrap();
    let session = Session { recording: started.recording, child: started.child.unwrap() };

    let notices: Vec<Notice> = notices.iter().collect();
    assert_eq!(notices[0], Notice::Snapshot);
    assert_eq!(notices.last(), Some(&Notice::Ended(Ending::DurationOver)));
    let profile = stop(&session.recording);
    let origin = profile.meta.origin;
    assert!(profile.paused[0].start == origin && profile.paused[0].end >= origin + 200_000_000);
    assert!(profile.meta.end >= Some(origin + 1_200_000_000) && sample_count(&profile) > 0);
    assert_runs_on(session.child.pid());
    assert_eq!(session.child.terminate().signal(), Some(libc::SIGTERM));
}

fn output_of(stage: &Stage, script: &str, launch: Launch) -> (String, Option<i32>) {
    let command = ["sh", "-c", script].map(Into::into).into();
    let stdio = Stdio::Capture(flamewatch_recorder::TerminalSize { columns: 100, rows: 30 });
    let launch = Launch { command, cwd: Some(stage.path("")), stdio, ..launch };
    let (session, mut output) = (Session::start(launch, Settings::default()), String::new());
    session.child.take_output().unwrap().read_to_string(&mut output).unwrap();
    (output, session.child.wait().code())
}

#[test]
fn a_launch_has_its_folder_variables_output_status_and_default_signals() {
    let launch = Launch { env: vec![("GREETING".into(), "hello".into())], ..Launch::default() };
    let script = "echo $GREETING; ls split.c >&2; yes | head -n 1; cat; exit 7";
    assert_eq!(output_of(&Stage::new(), script, launch), ("hello\nsplit.c\ny\n".into(), Some(7)));
}

#[test]
fn a_launch_writes_to_a_terminal_on_which_nothing_waits_for_a_key() {
    let script = "test -t 1 -a -t 2 -a ! -t 0 && stty size <&2; echo $GIT_PAGER > /dev/stderr; \
                  cat < /dev/stderr && echo read; (: < /dev/tty) 2> /dev/null || echo refused";
    let expected = "30 100\ncat\nread\nrefused\n";
    assert_eq!(output_of(&Stage::new(), script, Launch::default()), (expected.into(), Some(0)));
}

#[test]
fn what_a_launch_leaves_running_is_not_hung_up_on() {
    // A session's leader that opens a terminal to read would make it the controlling one.
    let script =
        ": < /dev/stderr; (while kill -0 $$ 2> /dev/null; do sleep 0.01; done; seq 30000) &";
    let (output, code) = output_of(&Stage::new(), script, Launch::default());
    assert_eq!((output.lines().count(), code), (30000, Some(0)));
}

#[test]
fn root_launches_as_another_user_and_still_records() {
    let run_as = Some(User { uid: NOBODY, gid: NOBODY, groups: vec![4242] });
    let stage = Stage::with("tricks");
    let launch = Launch { run_as, ..stage.launch_of("./tricks burn 200") };
    if !is_root() {
        let error =
            Recording::start(Target::Launch(launch), Settings::default(), drop).unwrap_err();
        return assert!(error.to_string().starts_with("Only root"), "{error}");
    }
    assert_eq!(output_of(&stage, "id -u; id -G", launch.clone()).0, "65534\n65534 4242\n");
    let profile = Session::start(launch, Settings::default()).finish();
    Stacks::of(&profile, "samples").assert_mostly("main;burn", 90.0);
}

#[test]
fn the_recording_ends_when_an_attached_process_does() {
    let stage = Stage::with("tricks");
    let target = stage.spawn("./tricks wait-then-burn 100");
    let recording = target.attach(Settings::default());
    stage.touch("go");
    wait_until("the end", || recording.ending() == Some(Ending::TargetsGone));
    Stacks::of(&stop(&recording), "samples").assert_mostly("main;burn", 80.0);
}

#[test]
fn a_killed_recorder_leaves_its_target_running() {
    if let Some(order) = handed_over() {
        let (sampler, pid) = order.split_once(' ').unwrap();
        let settings = Settings {
            sampler: SAMPLERS[sampler.parse::<usize>().unwrap()],
            ..Settings::default()
        };
        let started =
            Recording::start(Target::Attach(vec![pid.parse().unwrap()]), settings, drop).unwrap();
        wait_until("samples", || sample_count(&started.recording.snapshot()) > 10);
        return nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
    }
    let stage = Stage::with("tricks");
    let target = stage.spawn("./tricks burn");
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    for sampler in 0..SAMPLERS.len() {
        if sampler == 1 && !is_root() && yama.as_ref().is_ok_and(|scope| scope.trim() != "0") {
            return cannot_run("Yama forbids attaching with ptrace");
        }
        let mut command = this_test_again(None, &format!("{sampler} {}", target.0.id()));
        command.uid(nix::unistd::getuid().as_raw()).gid(nix::unistd::getgid().as_raw());
        let mut recorder =
            Running(command.stdout(std::process::Stdio::null()).process_group(0).spawn().unwrap());
        assert_eq!(recorder.0.wait().unwrap().signal(), Some(libc::SIGKILL));
        assert_runs_on(target.0.id());
    }
}

#[test]
fn the_process_list_shows_use_and_obstacles() {
    as_ordinary_user(|| {
        let stage = Stage::with("tricks");
        let target = stage.spawn("./tricks burn");
        let find = |pid| list_processes().into_iter().find(|process| process.pid == pid).unwrap();
        wait_until("CPU use", || find(target.0.id()).cpu_percent > 5.0);
        let process = find(target.0.id());
        assert_eq!(
            (process.name.as_str(), process.command.join(" ")),
            ("tricks", "./tricks burn".into())
        );
        let uid = nix::unistd::getuid();
        let user = nix::unistd::User::from_uid(uid).unwrap().map_or(uid.to_string(), |it| it.name);
        assert_eq!((process.owner, process.obstacle), (user, None));
        assert!(find(std::process::id()).obstacle.unwrap().contains("this flamewatch"));
    });
}

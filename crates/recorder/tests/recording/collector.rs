//! gprofng's calls, in a program that gets them only by preloading.

use std::collections::BTreeSet;

use flamewatch_profile::{Lane, Profile};
use flamewatch_recorder::{Ending, Feature, Launch, Sampler, Settings};

use crate::reading::{Stacks, marker_names, slice_names, weights};
use crate::stage::{Session, Stage, assert_runs_on, stop, wait_until};
use crate::users::as_ordinary_user;

pub fn with_each_sampler(test: impl Fn(Settings)) {
    as_ordinary_user(|| {
        for sampler in [Sampler::Perf, Sampler::Ptrace] {
            eprintln!("{sampler:?}");
            test(Settings { sampler: Some(sampler), ..Settings::default() });
        }
    });
}

/// Each of `shown` ran for 150 ms.
#[track_caller]
fn assert_only(profile: &Profile, shown: &[&str]) {
    assert_eq!(Stacks::of(profile, "wall").under("hidden"), 0);
    assert_eq!(Stacks::of(profile, "samples").under("hidden"), 0);
    for name in shown {
        let cpu = Stacks::of(profile, "cpu").under(name);
        assert!(cpu > 100_000_000, "{name} has {cpu} ns");
    }
}

#[test]
fn phases_and_pauses_show_who_asked_and_what_was_used() {
    with_each_sampler(|settings| {
        let stage = Stage::with("collector");
        stage.run("./collector phases");
        let session = stage.launch("./collector phases", settings);
        let profile = session.finish();
        assert_only(&profile, &["first", "second"]);
        let by = |verb| format!("{verb} by collector (pid {})", session.child.pid());
        assert_eq!(marker_names(&profile), ["one", &by("Paused"), &by("Resumed"), "Phase 2"]);
        assert_eq!(slice_names(&profile, Lane::Async), ["one", "Phase 2"]);
        let markers = &profile.threads[0].markers;
        assert!(profile.paused.len() == 1 && profile.paused[0].end == markers[2].time);
        assert!(profile.paused[0].start - markers[1].time < 10);
        let usage = |key: &str| -> u64 {
            let (_, rest) = profile[markers[3].args].split_once(&format!("\"{key}\":")).unwrap();
            rest.split([',', '}']).next().unwrap().parse().unwrap()
        };
        assert!((445_000..600_000).contains(&(usage("user_cpu_us") + usage("system_cpu_us"))));
        assert!(usage("resident_bytes") > 100_000 && usage("minor_faults") > 10);
    });
}

#[test]
fn fortran_calls_work_like_the_c_ones() {
    as_ordinary_user(|| {
        let stage = Stage::new();
        stage.write_sdk();
        stage.run("gfortran -g collector.f90 libflamewatch.a -o collector");
        let session = stage.launch("./collector", Settings::default());
        wait_until("the end", || session.recording.ending().is_some());
        assert_eq!(session.recording.ending(), Some(Ending::EndedByProgram));
        let profile = stop(&session.recording);
        let cpu = Stacks::of(&profile, "cpu");
        let ran = ["first_", "hidden_", "later_"].map(|name| cpu.under(name));
        assert!(ran[0] > 100_000_000 && ran[1] == 0 && ran[2] > 100_000_000, "{ran:?}");
        assert_eq!(slice_names(&profile, Lane::Async), ["one", "two"]);
    });
}

#[test]
fn a_program_starts_a_paused_recording_for_itself_alone() {
    with_each_sampler(|settings| {
        let stage = Stage::with("collector");
        let session = stage.launch("./collector start", Settings { paused: true, ..settings });
        assert_only(&session.finish(), &["first"]);
        assert!(!session.recording.is_paused());
    });
}

#[test]
fn a_thread_is_paused_by_either_of_its_ids() {
    with_each_sampler(|settings| {
        let profile = Stage::with("collector").launch("./collector threads", settings).finish();
        assert_only(&profile, &["first", "second", "third"]);
    });
}

#[test]
fn the_last_process_to_end_its_data_ends_the_recording_and_runs_on() {
    with_each_sampler(|settings| {
        let stage = Stage::with("collector");
        let session = stage.launch("./collector end", settings);
        wait_until("the end", || session.recording.ending().is_some());
        assert_eq!(session.recording.ending(), Some(Ending::EndedByProgram));
        assert_only(&stop(&session.recording), &["first"]);
        assert_runs_on(session.child.pid());
    });
}

#[test]
fn two_functions_at_one_address_each_have_their_name_and_lines() {
    with_each_sampler(|settings| {
        let profile = Stage::with("collector").launch("./collector generate", settings).finish();
        let mut places = Vec::new();
        for (stack, _) in weights(&profile, &profile.threads[0], "samples") {
            let frame = profile[profile[stack].frame];
            let function = profile[frame.function];
            let alias = function.library.map_or("", |library| &profile[library].name);
            let place = (&profile[function.name], alias, &profile[function.file], frame.line);
            if ["old", "new", "[generated code]"].contains(&place.0) && frame.line % 100 != 1 {
                places.push(place);
            }
        }
        places.dedup();
        let unloaded = ("[generated code]", "[jit]", "", 0);
        assert_eq!(
            places,
            [("old", "old_alias", "old.js", 2), ("new", "", "new.js", 102), unloaded]
        );
    });
}

#[test]
fn the_library_is_preloaded_only_where_it_is_wanted() {
    as_ordinary_user(|| {
        let stage = Stage::with("collector");
        let markers = |launch, settings| {
            let profile = Session::start(launch, settings).finish();
            marker_names(&profile).into_iter().map(String::from).collect::<BTreeSet<_>>()
        };
        let wrapped = || stage.launch_of("env ./collector phases");
        assert!(markers(wrapped(), Settings::default()).is_empty());
        assert!(
            markers(Launch { preload: true, ..wrapped() }, Settings::default()).contains("one")
        );
        let off = Settings { no_features: vec![Feature::Annotations], ..Settings::default() };
        assert!(markers(stage.launch_of("./collector phases"), off).is_empty());

        stage.write_sdk();
        stage.run(
            r#"echo '#include "libcollector.h"
            int main(void) { collector_sample("ours"); return 0; }' > own.c
            cc -Wall -Wextra -Werror own.c -o own; ./own"#,
        );
        assert!(markers(stage.launch_of("./own"), Settings::default()).contains("ours"));
    });
}

#[test]
fn a_child_gets_the_preloaded_library_without_descriptors_and_no_complaint_where_it_cannot() {
    let stage = Stage::new();
    stage.write_sdk();
    stage.run(
        r#"echo '#define _GNU_SOURCE
        #include "libcollector.h"
        #include <fcntl.h>
        #include <stdlib.h>
        #include <unistd.h>
        int main(int count, char **words) {
            if (count > 1) { collector_sample(words[1]); return 0; }
            dup2(creat("errors", 0600), 2), closefrom(3);
            if (system("./own child")) return 1;
            if (!getuid() && setuid(65534)) return 1;
            return execl("/bin/true", "true", NULL);
        }' > own.c
        cc -Wall -Wextra -Werror own.c -o own"#,
    );
    let profile = Session::start(stage.launch_of("./own"), Settings::default()).finish();
    assert!(marker_names(&profile).contains(&"child"));
    assert_eq!(std::fs::read_to_string(stage.path("errors")).unwrap(), "");
}

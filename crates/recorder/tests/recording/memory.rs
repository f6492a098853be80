//! The heap and the resident pages of real programs.

use std::collections::BTreeMap;
use std::fs;

use flamewatch_profile::{Profile, StackId};
use flamewatch_recorder::{Launch, Sampler, Settings};

use crate::reading::{Stacks, warning_count};
use crate::stage::{Session, Stage, status_field, stop, tool, wait_until};
use crate::users::{NOBODY, as_ordinary_user, is_root};

const BLOCK: i64 = 64 << 20;
const CALLS: &str = "keep_aligned keep_calloc keep_failed_realloc keep_malloc keep_memalign \
                     keep_mmap keep_mremap keep_realloc keep_trimmed";
const PLACES: &str = "keep_after_exec keep_at_thread_exit keep_deep keep_in_child keep_in_handler \
                      keep_on_own_stack keep_though_child_frees";
const OPERATORS: &str = "keep_aligned keep_array keep_new keep_nothrow";

fn with_memory() -> Settings {
    Settings { memory: true, ..Settings::default() }
}

/// By the name of a stack's innermost function, inlined or not.
fn by_function(profile: &Profile, metric: &str) -> BTreeMap<String, i64> {
    let metric = profile.metric_named(metric).unwrap();
    let weights = profile.stack_weights(metric, &profile.listed_threads(), None);
    let mut sums = BTreeMap::new();
    for (stack, weight) in weights.into_iter().enumerate().filter(|&(_, weight)| weight != 0) {
        let frame = profile.inline_chain(profile[StackId::new(stack)].frame).last().unwrap();
        *sums.entry(profile.frame_name(frame).into()).or_default() += weight;
    }
    sums
}

/// Each of these functions has leaked one block, and no other has leaked much.
#[track_caller]
fn check_leaks(profile: &Profile, names: &str) {
    let mut leaks = by_function(profile, "leaked");
    leaks.retain(|name, bytes| *bytes > BLOCK / 16 || name.starts_with("free_"));
    let in_blocks =
        |(name, bytes): (String, i64)| (name, (bytes as f64 / BLOCK as f64 * 50.0).round());
    let expected: Vec<_> = names.split(' ').map(|name| (name.to_owned(), 50.0)).collect();
    assert_eq!(leaks.into_iter().map(in_blocks).collect::<Vec<_>>(), expected);
}

#[test]
fn the_leak_is_found_among_far_more_that_is_freed() {
    as_ordinary_user(|| {
        let stage = Stage::with("leak");
        for sampler in [Sampler::Perf, Sampler::Ptrace] {
            let settings = Settings { sampler: Some(sampler), ..with_memory() };
            let profile = stage.launch("./leak", settings).finish();
            let leaked = Stacks::of(&profile, "leaked");
            let bytes = leaked.under("_start … main;leak");
            assert!((68_000_000..=92_000_000).contains(&bytes), "{bytes}");
            assert_eq!(leaked.under("churn"), 0);
            assert_eq!(by_function(&profile, "allocations")["churn"], 400);
            assert_eq!(by_function(&profile, "peak")["churn"], 40 << 20);
            assert!(profile.counters.iter().any(|counter| counter.name == "Heap"));
        }
    });
}

#[test]
fn every_call_is_counted_once_in_every_place() {
    as_ordinary_user(|| {
        let stage = Stage::with("heap");
        check_leaks(&stage.launch("./heap calls", with_memory()).finish(), CALLS);
        for sampler in [Sampler::Perf, Sampler::Ptrace] {
            let settings = Settings { sampler: Some(sampler), ..with_memory() };
            let profile = stage.launch("./heap places", settings).finish();
            check_leaks(&profile, PLACES);
            assert!(Stacks::of(&profile, "leaked").under("_start … main … keep_deep") >= BLOCK);
        }
    });
}

#[test]
fn other_allocators_and_operator_new_are_counted_once() {
    let stage = Stage::with("heap");
    stage.run("c++ -O2 -g heap.cpp -o operators");
    for allocator in ["", "libjemalloc.so.2", "libmimalloc.so.2"] {
        let loads = format!("test -z \"$(LD_PRELOAD={allocator} env true 2>&1)\"");
        if tool("SHELL", "sh", &["-c", &loads]).is_none() {
            continue;
        }
        let record = |command: &str| {
            let env = vec![("LD_PRELOAD".into(), allocator.into())];
            Session::start(Launch { env, ..stage.launch_of(command) }, with_memory()).finish()
        };
        check_leaks(&record("./heap calls"), CALLS);
        // Debian's mimalloc is built as C, and aborts where it should throw.
        let argument = if allocator.contains("mimalloc") { " no-failures" } else { "" };
        check_leaks(&record(&format!("./operators{argument}")), OPERATORS);
    }
}

#[test]
fn a_plug_in_in_cpp_works_in_a_program_in_c() {
    let stage = Stage::new();
    let host = "#include <dlfcn.h>
        int main(void) { return ((int (*)(int))dlsym(dlopen(\"./plug.so\", RTLD_NOW), \"run\"))(1); }";
    fs::write(stage.path("host.c"), host).unwrap();
    stage.run("c++ -O2 -g -shared -fPIC heap.cpp -o plug.so && cc host.c -o host -ldl");
    check_leaks(&stage.launch("./host", with_memory()).finish(), OPERATORS);
}

#[test]
fn musl_loads_the_hook_too() {
    let Some(compiler) = tool("MUSL_GCC", "musl-gcc", &["--version"]) else { return };
    let stage = Stage::new();
    // Its own headers lack the kernel's.
    let headers = "-idirafter /usr/include -idirafter /usr/include/$(cc -dumpmachine)";
    stage.run(&format!("{compiler} -O2 -g {headers} heap.c -o heap"));
    check_leaks(&stage.launch("./heap calls", with_memory()).finish(), CALLS);
}

#[test]
fn the_hook_stands_aside_where_it_could_do_harm_and_says_so() {
    let stage = Stage::with("heap");
    let record = |command: &str, kind: &str| {
        let profile = stage.launch(command, with_memory()).finish();
        assert!(warning_count(&profile, kind) > 0, "{command}: {:?}", profile.warnings);
        profile
    };
    let leaks = by_function(&record("./heap sandbox", "sandboxed_heap"), "leaked");
    assert!(leaks.values().sum::<i64>() < BLOCK, "{leaks:?}");
    stage.run("cc -static leak.c -o static; cc -fsanitize=address alloc.c -o sanitized");
    record("env ./sanitized 0", "sanitized_heap");
    record("env ./static 1", "unhooked_programs");
    assert_eq!(record("./static 1", "no_heap").metric_named("leaked"), None);

    let own = "#include <stddef.h>
        void *__libc_malloc(size_t);
        void *malloc(size_t size) { return __libc_malloc(size); }";
    fs::write(stage.path("own.c"), own).unwrap();
    let profile = record(&format!("{} 100", stage.build("leak", "own.c")), "static_allocator");
    assert!(profile.counters.iter().all(|counter| counter.name != "Heap"));
}

#[test]
fn an_allocator_that_starts_before_the_hook_is_not_called_back() {
    let stage = Stage::new();
    let program = "#include <assert.h>
        #include <sys/mman.h>
        void *__libc_malloc(size_t);
        static volatile int is_locked;
        void *malloc(size_t size) { assert(!is_locked); return __libc_malloc(size); }
        static void start(void) {
            is_locked = 1;
            assert(mmap(0, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
            is_locked = 0;
        }
        __attribute__((used, section(\".preinit_array\"))) static void (*early)(void) = start;
        int main(void) { return 0; }";
    fs::write(stage.path("early.c"), program).unwrap();
    stage.launch(&stage.build("early", ""), with_memory()).finish();
}

#[test]
fn a_wrapped_rust_allocator_is_counted_once() {
    let Some(rustc) = tool("RUSTC", "rustc", &["--version"]) else { return };
    let stage = Stage::new();
    let libc = "pub const RTLD_DEFAULT: usize = 0;
        unsafe extern \"C\" {
            pub fn dlsym(handle: usize, name: *const std::ffi::c_char) -> *mut u8;
            pub fn dlerror() -> *mut u8;
        }";
    fs::write(stage.path("libc.rs"), libc).unwrap();
    stage.run(&format!(
        "{rustc} --crate-type rlib libc.rs; {rustc} --edition 2024 -O --extern libc=liblibc.rlib heap.rs"
    ));
    let leaked = Stacks::of(&stage.launch("./heap", with_memory()).finish(), "leaked");
    let names = ["heap::free_own", "heap::keep_own", "heap::keep_malloc"];
    assert_eq!(names.map(|name| leaked.under(name)), [0, BLOCK, BLOCK]);
}

/// A busy machine can leave stacks unread, but never makes one wrong.
#[test]
fn an_allocation_in_python_has_the_frames_that_made_it() {
    as_ordinary_user(|| {
        for sampler in [Sampler::Perf, Sampler::Ptrace] {
            let (stage, sampler) = (Stage::new(), Some(sampler));
            let session =
                stage.launch("/usr/bin/python3 heap.py", Settings { sampler, ..with_memory() });
            wait_until("both functions", || {
                let (profile, much) = (session.recording.flush(), 10_000_000);
                Stacks::of(&profile, "leaked").under("<module>;serve;keep") > much
                    && Stacks::of(&profile, "allocated").under("<module>;serve;drop") > much
            });
            stage.touch("stop");
            let profile = session.finish();
            assert_eq!(Stacks::of(&profile, "leaked").under("drop"), 0);
            let allocated = Stacks::of(&profile, "allocated");
            assert!(allocated.under("compute") < allocated.under("serve") / 4);
        }
    });
}

#[test]
fn huge_pages_have_the_stack_that_touched_them() {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version: Vec<u32> = release.split(['.', '-']).map_while(|it| it.parse().ok()).collect();
    // An older kernel does not tell an ordinary user which pages are huge.
    let rest = if version >= vec![6, 7] { "[nothing]" } else { "[resident, no stack]" };
    as_ordinary_user(|| {
        let stage = Stage::with("heap");
        let session = stage.launch("./heap huge", with_memory());
        stage.wait_for_file("touched");
        let resident = || Stacks::of(&session.recording.flush(), "resident");
        wait_until("all pages", || resident().total() >= 8 * BLOCK);
        wait_until("their stack", || {
            resident().under("touch_huge") + resident().under(rest) > 4 * BLOCK
        });
    });
}

#[test]
fn a_program_that_outlives_its_recording_starts_others_without_the_hook() {
    let stage = Stage::with("heap");
    stage.run("chmod 777 .");
    let nobody = flamewatch_recorder::User { uid: NOBODY, gid: NOBODY, groups: Vec::new() };
    let launch =
        Launch { run_as: is_root().then_some(nobody), ..stage.launch_of("./heap outlive") };
    let session = Session::start(launch, with_memory());
    stage.wait_for_file("ready");
    let maps = fs::read_to_string(format!("/proc/{}/maps", session.child.pid())).unwrap();
    assert!(maps.contains("libflamewatch-heap.so"));
    stop(&session.recording);
    stage.touch("go");
    assert!(session.child.wait().success());
    assert_eq!(fs::read_to_string(stage.path("complaints")).unwrap(), "");
    assert!(!fs::read_to_string(stage.path("environment")).unwrap().contains("/fd/"));
}

#[test]
fn an_attached_process_has_its_resident_pages_by_who_touched_them() {
    as_ordinary_user(|| {
        let stage = Stage::with("heap");
        let target = stage.spawn("./heap touch");
        stage.wait_for_file("ready");
        let recording = target.attach(with_memory());
        wait_until("the first look", || !by_function(&recording.flush(), "resident").is_empty());
        stage.touch("go");
        stage.wait_for_file("touched");
        let kernels = status_field(target.0.id(), "VmRSS");
        let kernels = 1024 * kernels.trim_end_matches(" kB").parse::<i64>().unwrap();
        let is_near = |ours: i64, truth: i64| (ours - truth).abs() < truth / 10;
        let resident = || Stacks::of(&recording.flush(), "resident");
        wait_until("the kernel's total", || {
            is_near(resident().total(), kernels) && resident().total() >= kernels - BLOCK / 64
        });
        let (resident, profile) = (resident(), stop(&recording));
        assert!(is_near(resident.under("[resident before the recording]"), kernels - BLOCK));
        // Faults that are lost, or that bring in a huge page, leave memory without a stack.
        let huge = fs::read_to_string("/sys/kernel/mm/transparent_hugepage/enabled");
        let is_exact = warning_count(&profile, "lost_faults") == 0
            && !huge.is_ok_and(|mode| mode.contains("[always]"));
        let kept = resident.under("touch_and_keep");
        let unexplained = resident.under("[resident, no stack]");
        assert!(is_near(kept + unexplained, BLOCK), "{kept} and {unexplained}");
        assert!(!is_exact || is_near(kept, BLOCK), "{kept}");
        assert!(resident.under("touch_and_return") < BLOCK / 16);
    });
}

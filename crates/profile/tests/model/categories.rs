use expect_test::expect;
use flamewatch_profile::*;

#[allow(dead_code, reason = "the build script uses the rest")]
#[path = "../../build/spec.rs"]
mod spec;

const FILE: &str = include_str!("../../../../assets/categories.yaml");

fn fault(from: &str, to: &str) -> String {
    assert!(FILE.contains(from));
    spec::categories(&FILE.replacen(from, to, 1)).err().expect("the build would pass")
}

#[test]
fn a_broken_rule_names_its_entry() {
    let faults = [
        fault("name: LAYOUT, label", "name: LAYOUT_Main, label"),
        fault("name: JS_Parsing", "name: Parsing"),
        fault("name: JS_Wasm", "name: JS_Parsing"),
        fault("id: 8,", "id: 7,"),
        fault("label: Reflow", "label: Frame-construction"),
        fault("name: JS_Wasm", "name: JS_Web-assembly"),
        fault("color: purple", "color: mauve"),
        fault("label: DOM", "label: 3D"),
    ];
    expect![[r#"
        LAYOUT_Main: the first subcategory of LAYOUT must be named LAYOUT
        Parsing: a subcategory of JS must be named JS_Suffix
        JS_Parsing: the name JS_Parsing is taken by JS_Parsing; choose another
        LAYOUT_CSSParsing: the id 7 is taken by LAYOUT_Reflow; choose another
        LAYOUT_Reflow: the Rust variant LayoutFrameConstruction is taken by LAYOUT_FrameConstruction; choose
        JS_Web-assembly: a name holds only letters, digits and _, to make a C identifier
        LAYOUT: unknown color mauve; use one of transparent, blue, lightblue, green, lightgreen, yellow, ora
        DOM: the label must start with a letter, to make a Rust variant
    "#]].assert_eq(&faults.map(|fault| fault.chars().take(100).collect::<String>() + "\n").concat());
    let categories = spec::categories(FILE).unwrap();
    let rule = spec::rules("- { pair: MEMORY_Paging, functions: [a] }", &categories).err().unwrap();
    assert!(rule.starts_with("MEMORY_Paging: "), "{rule}");
}

/// Saved profiles hold these numbers. A new pair takes the next one.
#[test]
fn ids_never_change() {
    let mut pairs = CategoryPair::ALL;
    pairs.sort_by_key(|&pair| pair as u16);
    let lines = pairs.chunks(4).map(|pairs| {
        pairs.iter().map(|&p| format!("{} {}", p as u16, p.name())).collect::<Vec<_>>()
    });
    expect![[r#"
        0 IDLE, 1 OTHER, 2 OTHER_PreferenceRead, 3 OTHER_Profiling
        4 TEST, 5 LAYOUT, 6 LAYOUT_FrameConstruction, 7 LAYOUT_Reflow
        8 LAYOUT_CSSParsing, 9 LAYOUT_SelectorQuery, 10 LAYOUT_StyleComputation, 11 LAYOUT_Destroy
        12 LAYOUT_Printing, 13 JS, 14 JS_Parsing, 15 JS_BaselineCompilation
        16 JS_IonCompilation, 17 JS_Interpreter, 18 JS_BaselineInterpret, 19 JS_Baseline
        20 JS_IonMonkey, 21 JS_Builtin, 22 JS_Wasm, 23 GCCC
        24 GCCC_MinorGC, 25 GCCC_MajorGC, 26 GCCC_MajorGC_Mark, 27 GCCC_MajorGC_Sweep
        28 GCCC_MajorGC_Compact, 29 GCCC_UnmarkGray, 30 GCCC_Barrier, 31 GCCC_FreeSnowWhite
        32 GCCC_BuildGraph, 33 GCCC_ScanRoots, 34 GCCC_CollectWhite, 35 GCCC_Finalize
        36 NETWORK, 37 GRAPHICS, 38 GRAPHICS_DisplayListBuilding, 39 GRAPHICS_DisplayListMerging
        40 GRAPHICS_LayerBuilding, 41 GRAPHICS_TileAllocation, 42 GRAPHICS_WRDisplayList, 43 GRAPHICS_Rasterization
        44 GRAPHICS_FlushingAsyncPaints, 45 GRAPHICS_ImageDecoding, 46 DOM, 47 JAVA_ANDROID
        48 JAVA_ANDROIDX, 49 JAVA_LANGUAGE, 50 JAVA_MOZILLA, 51 JAVA_KOTLIN
        52 JAVA_BLOCKED, 53 IPC, 54 MEDIA, 55 MEDIA_CUBEB
        56 MEDIA_PLAYBACK, 57 MEDIA_RT, 58 A11Y, 59 PROFILER
        60 TIMER, 61 REMOTE_PROTOCOL, 62 APPLICATION, 63 LIBRARY
        64 KERNEL, 65 MEMORY, 66 MEMORY_Allocation, 67 MEMORY_Copying
        68 LOCKS, 69 FILE_IO, 70 PYTHON, 71 WAITING
        72 WAITING_Sleep, 73 WAITING_Poll, 74 WAITING_Condition, 75 JIT
    "#]].assert_eq(&lines.map(|line| line.join(", ") + "\n").collect::<String>());
}

#[test]
fn a_pair_leads_to_its_category_position_and_label() {
    let reflow = PairInfo { category: Category::Layout, subcategory: 2, label: "Reflow" };
    assert_eq!(CategoryPair::LayoutReflow.info(), reflow);
    assert_eq!((Category::COUNT, CategoryPair::COUNT), (30, 76));
}

#[test]
fn a_file_keeps_its_own_name_and_colour() {
    let mut categories = Categories::default();
    assert_eq!(categories.pair("Layout", "purple", "Reflow"), CategoryPair::LayoutReflow.into());
    let own = categories.pair("Layout", "green", "");
    assert_eq!(categories.pair("Layout", "green", "Other"), own);
    assert_eq!(categories.color(categories.category(own)), "green");
    assert_eq!(palette::shades("Gray", "a"), palette::shades("grey", "b"));
}

/// Frames are `name@library`, root first. `=Label` gives one a category of its own.
fn category_of(stack: &str) -> String {
    let mut builder = Builder::new("test", false);
    let mut id = StackId::ROOT;
    for frame in stack.split(' ') {
        let (frame, given) = frame.split_once('=').unwrap_or((frame, ""));
        let (name, library) = frame.split_once('@').unwrap_or((frame, ""));
        let kind = match library {
            "kernel" => FunctionKind::Kernel,
            "java" => FunctionKind::Java,
            "python" => FunctionKind::Python,
            _ => FunctionKind::Native,
        };
        let library = (!library.is_empty()).then(|| builder.library(Library::at(library)));
        let name = builder.string(name);
        let function = builder.function(Function { name, library, kind, ..Function::default() });
        let category = (!given.is_empty()).then(|| builder.category(given, "", ""));
        let frame = builder.frame(Frame { category, ..Frame::of(function) });
        id = builder.stack(id, frame);
    }
    let profile = builder.finish();
    let pair = Classifier::new(&profile).of_stack(id);
    profile.categories.label(profile.categories.category(pair)).into()
}

#[test]
fn the_nearest_claim_gives_a_stack_its_category() {
    for (stack, category) in [
        ("main", "Other"),
        ("main@app", "Application"),
        ("main@app qsort@libc.so.6", "Library"),
        ("qsort@libc.so.6 compare@app", "Application"),
        ("main@app std::sort@app", "Library"),
        ("main@app malloc@libc.so.6 0x1f@libc.so.6", "Memory"),
        ("malloc@libc.so.6 __lll_lock_wait_private@libc.so.6", "Locks"),
        ("pthread_mutex_lock@libc.so.6 schedule@kernel", "Locks"),
        ("main@app read@libc.so.6", "File I/O"),
        ("main@app read@app", "Application"),
        ("fit@python PyNumber_Add@python3", "Python"),
        ("fit@python dot@_core.cpython-313-x86_64-linux-gnu.so dgemm@libblas.so.3", "Library"),
        ("fit@python minimize@_optimize.abi3.so cost@python", "Python"),
        ("read@libc.so.6 ksys_read@kernel", "Kernel"),
        ("paint=Graphics malloc@libc.so.6", "Graphics"),
        ("paint=Graphics script=Script malloc@libc.so.6", "Script"),
    ] {
        assert_eq!(category_of(stack), category, "{stack}");
    }
}

#[test]
fn runtimes_compile_collect_and_wait() {
    let park = "jdk.internal.misc.Unsafe.park@java pthread_cond_wait@libc.so.6";
    for (stack, category) in [
        ("v8::internal::compiler::PipelineImpl::OptimizeGraph@node Visit@node", "JIT compilation"),
        ("CompileBroker::compiler_thread_loop@libjvm.so Node::clone@libjvm.so", "JIT compilation"),
        ("CompileBroker::compiler_thread_loop@libjvm.so pthread_cond_wait@libc.so.6", "Waiting"),
        ("WorkerThread::run@libjvm.so OopMapSet::oops_do@libjvm.so", "GC / CC"),
        ("WorkerThread::run@app", "Application"),
        ("main.link@app runtime.gcWriteBarrier2@app", "GC / CC"),
        ("main@app clock_nanosleep@libc.so.6 schedule@kernel", "Waiting"),
        ("uv__io_poll@node epoll_pwait@libc.so.6", "Waiting"),
        ("main@app poll@libc.so.6", "Waiting"),
        ("main@app poll@app", "Application"),
        ("worker@app pthread_cond_wait@libc.so.6 do_futex@kernel", "Waiting"),
        ("pthread_cond_wait@libc.so.6 __pthread_mutex_cond_lock@libc.so.6", "Locks"),
        ("take_gil@python3 pthread_cond_timedwait@libc.so.6", "Locks"),
        ("runtime.cost@java", "Java"),
        (&format!("java.util.concurrent.ThreadPoolExecutor.getTask@java {park}"), "Waiting"),
        (&format!("java.util.concurrent.locks.ReentrantLock.lock@java {park}"), "Locks"),
    ] {
        assert_eq!(category_of(stack), category, "{stack}");
    }
}

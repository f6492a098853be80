use flamewatch_engine::saving::{Redactor, narrowed, on_screen, purged, without_arguments};
use flamewatch_engine::{Selection, select};
use flamewatch_profile::*;
use flamewatch_protocol::*;
use proptest::prelude::*;

use crate::drawn::{MS, add_slice, drawn, with_threads};
use crate::{ask, seeded};

/// Each row of the opened call tree that the filter shows, in an order that ids do not decide.
fn tree(profile: &Profile, filter: Filter) -> Vec<String> {
    let toggles = vec![(Vec::new(), Toggle::OpenAll)];
    let window = TreeWindow { toggles, rows: 0..1000, ..TreeWindow::default() };
    let tree: Tree = ask(profile, Query::Tree { filter, shape: Shape::default(), window });
    let describe =
        |row: &TreeRow| format!("{} {} {} {}", row.depth + 1, row.label.name, row.total, row.own);
    let mut rows: Vec<String> = tree.rows.iter().map(describe).collect();
    rows.sort();
    rows
}

fn key(profile: &Profile, name: &str) -> NodeKey {
    let id = profile.functions.iter().position(|function| &profile[function.name] == name);
    NodeKey::Function(id.unwrap() as u32)
}

fn sampled() -> Profile {
    drawn(&[
        "main main main main main   main\n a    a    b    b+c  d=Idle ?1\n b    a    z_e  a    .      ?2\n c=GC b    z_e  .    .      a",
        "main c   main\n c    a   d=Idle\n a    z_e .",
    ])
}

fn traced() -> Profile {
    let mut builder = with_threads(2);
    let slices = [
        (0, "main", 0..9),
        (0, "a", 1..5),
        (0, "b", 2..3),
        (0, "c=GC", 3..4),
        (0, "b", 6..8),
        (0, "z_e", 6..7),
        (1, "c", 0..4),
        (1, "a", 1..3),
    ];
    for (thread, name, ms) in slices {
        add_slice(&mut builder, thread, name, ms.start * MS..ms.end * MS);
    }
    builder.finish()
}

fn transform(profile: &Profile, (kind, name): (usize, &str)) -> Transform {
    use Transform::*;
    let (key, main) = (key(profile, name), key(profile, "main"));
    let all = [
        FocusFunction(key),
        FocusCallers(key),
        FocusSelf(key),
        FocusSubtree(vec![main, key]),
        FocusInvertedSubtree(vec![key]),
        MergeFunction(key),
        MergeNode(vec![main, key]),
        CollapseFunction(key),
        CollapseRecursion(key),
        CollapseLibrary(0),
        Drop(key),
        HideInlined,
        WithinSlices(name.into()),
    ];
    all[kind % all.len()].clone()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, ..seeded() })]

    #[test]
    fn a_saved_view_has_the_tree_that_was_on_screen(
        is_trace: bool,
        hides_gc: bool,
        threads in prop::collection::vec(0..2u32, 0..2),
        range in prop::option::of((0..4i64, 1..6i64)),
        search in prop::sample::select(&["", "", "b", "libz|c"][..]),
        steps in prop::collection::vec((0..13usize, prop::sample::select(&["a", "b", "c"][..])), 0..3),
    ) {
        let profile = if is_trace { traced() } else { sampled() };
        let categories = (0..profile.categories.count() as u16)
            .filter(|&id| hides_gc && profile.categories.label(CategoryId(id)) == "GC");
        let filter = Filter {
            threads,
            range: range.map(|(start, length)| start * MS..(start + length) * MS),
            search: search.into(),
            hidden_categories: categories.collect(),
            transforms: steps.into_iter().map(|step| transform(&profile, step)).collect(),
            ..Filter::default()
        };
        let (saved, _) = purged(&profile, &on_screen(&profile, &filter), None);
        prop_assert_eq!(tree(&saved, Filter { show_idle: true, ..Filter::default() }), tree(&profile, filter));
    }
}

#[test]
fn what_stays_keeps_its_ids_and_the_rest_is_emptied() {
    let profile = drawn(&["main\nhidden=Secret", "main main\nearly kept\n. leaf"]);
    let range = 2 * MS..3 * MS;
    let part = narrowed(&profile, |id| id == ThreadId(1), &[range]);
    let (saved, absent) = purged(&profile, &part, None);
    let focus = vec![Transform::FocusFunction(key(&profile, "kept"))];
    let filter = Filter { threads: vec![1], transforms: focus, ..Filter::default() };
    assert_eq!(tree(&saved, filter), ["1 kept 1 0", "2 leaf 1 1"]);
    let everything = format!("{saved:?}");
    let found =
        ["hidden", "Secret", "early", "Worker 0", "kept"].map(|text| everything.contains(text));
    assert_eq!(found, [false, false, false, false, true]);
    assert!(absent.is_named_in("Worker 0, later") && !absent.is_named_in("Worker 01"));
}

#[test]
fn a_counter_keeps_the_value_that_holds_as_the_range_starts() {
    let mut builder = with_threads(0);
    let id = builder.add_counter(ProcessId(0), "heap", "bytes");
    builder.counter(id).points = (0..4).map(|n| Point { time: 10 * n, value: n as f64 }).collect();
    let range = 15..30;
    let part = narrowed(&builder.finish(), |_| true, &[range]);
    let points: Vec<_> = part[id].points.iter().map(|point| (point.time, point.value)).collect();
    assert_eq!(points, [(15, 1.0), (20, 2.0)]);
}

#[test]
fn the_command_line_names_transforms_and_categories() {
    let select = |transforms: &[&str], hidden: &[&str]| {
        let [transforms, hidden_categories] =
            [transforms, hidden].map(|all| all.iter().map(ToString::to_string).collect());
        let selection = Selection { transforms, hidden_categories, ..Selection::default() };
        let selected = select(&drawn(&["main main main\na a b=GC\nb c ."]), &selection);
        selected
            .map_or_else(|error| error.to_string(), |it| tree(&it, Filter::default()).join(", "))
    };
    assert_eq!(select(&["focus=a", "merge=c"], &[]), "1 a 2 1, 2 b 1 1");
    assert_eq!(select(&["collapse=a"], &["gc"]), "1 main 2 0, 2 a 2 2");
    assert_eq!(select(&["focus=ma"], &[]), select(&["focus=main"], &[]));
    assert_eq!(select(&["focus=z"], &[]), r#"no function matches "z""#);
    assert!(select(&["zoom=a"], &[]).contains("choose from: focus, "));
}

#[test]
fn private_text_goes_and_other_text_stays() {
    let mut redactor = Redactor::new(Some("/srv/people/al/"));
    let code = [
        ("run (/home/al/My Client/job.py:12)", "run (~/…/job.py:12)"),
        (r"C:\Users\al\game\main.cpp", "~/…/main.cpp"),
        ("/srv/people/al/x/y.c", "~/…/y.c"),
        ("cd /home/al", "cd ~"),
        ("draw (https://bank.test/a.js?key=1:3:4)", "draw ([URL 1])"),
        (r"c:\users\al\a.js", "~/…/a.js"),
        (r"D:/USERS/Al Smith/b.js", "~/…/b.js"),
        ("/mnt/c/users/al/c.js", "~/…/c.js"),
        ("gcc -I/home/al/include", "gcc -I~/…/include"),
        ("/home/al/other/y.c", "~/…2/y.c"),
        ("/srv/people/al/x/y.c", "~/…/y.c"),
        ("example.org/shop/users/store.Get", "example.org/shop/users/store.Get"),
        ("shop/home/page.Serve", "shop/home/page.Serve"),
        ("GET /api/users/7", "GET /api/users/7"),
        ("GET /users/list", "GET /users/list"),
        ("GET /home/bo/d.js", "GET ~/…/d.js"),
        ("cc /home/al/go/pkg/mod/a.c -o /home/al/x/a.o", "cc ~/pkg/mod/a.c -o ~/…/a.o"),
        ("f (/home/al/libx.so.6+0x10) [hot]", "f (~/…/libx.so.6+0x10) [hot]"),
        ("Tree::~Tree()", "Tree::~Tree()"),
        ("operator/(a, b)", "operator/(a, b)"),
        ("net/http.(*conn).serve", "net/http.(*conn).serve"),
    ];
    for (text, expected) in code {
        assert_eq!(redactor.code(text), expected);
    }
    assert_eq!(redactor.text("GET wss://a.test/1 and ~/diary.txt"), "GET [URL 2] and [path 3]");
    assert_eq!(redactor.text("wss://a.test/1"), "[URL 2]");
    assert_eq!(redactor.path("/root/.cargo/registry/src/a/b.rs"), "~/.cargo/registry/src/a/b.rs");
    assert_eq!(redactor.path("/usr/lib/libc.so.6"), "/usr/lib/libc.so.6");
    assert_eq!(redactor.text("open /home/al/My Tax (2020), Al's.pdf"), "open [path 4]");
    assert_eq!(redactor.code("read (/HOME/al/My Tax Return.pdf)"), "read ([path 5])");
    assert_eq!(redactor.path("/home/al/My Tax Return.pdf"), "[path 6]");
    assert_eq!(redactor.code("open /home/al/Tax_Return.pdf"), "open [path 7]");
    assert_eq!(redactor.code("cd /home/al/tax.d Return 2020"), "cd [path 8]");
}

#[test]
fn arguments_go_and_names_that_differed_still_differ() {
    let names = [
        // A process, its thread, and what they become.
        ("GPU Process", "Thread-1 (app.serve)", "GPU Process", "Thread-1 (app.serve)"),
        ("Renderer (a.test)", "Thread-1 (db.flush)", "Renderer (a.test)", "Thread-1 (db.flush)"),
        ("python a.py", "python a.py", "python (2)", "python (2)"),
        ("python b.py", "worker 1", "python (3)", "worker 1"),
        ("python", "Pool 1/4", "python", "Pool 1/4"),
        ("login al hunter2", "curl -u al", "login", "curl"),
        ("Service: net.mojom.Dns", "io", "Service: net.mojom.Dns", "io"),
        ("file:// Content", "io", "file:// Content", "io"),
        ("sshd: al@pts/0", "io", "sshd:", "io"),
        ("KEY=1 ./app", "main", "./app", "main"),
    ];
    let mut builder = Builder::default();
    for (process, thread, ..) in names {
        let process = builder.add_process(None, process);
        builder.add_thread(process, None, thread);
    }
    builder.process(ProcessId(5)).command =
        ["/bin/login", "al", "hunter2", "1"].map(Into::into).into();
    builder.meta().product = "app on al-laptop".into();
    let facts = [("Host", "al-laptop"), ("Comment", "app hunter2"), ("Kernel", "6.1")];
    builder.meta().facts = facts.map(|(label, fact)| (label.into(), fact.into())).into();
    let shared = without_arguments(&builder.finish());
    for (thread, (.., process_name, thread_name)) in shared.threads.iter().zip(names) {
        assert_eq!([&shared[thread.process].name, &thread.name], [process_name, thread_name]);
    }
    assert_eq!(shared[ProcessId(5)].command, ["/bin/login"]);
    assert_eq!(shared.meta.product, "app");
    assert_eq!(shared.meta.facts, [("Kernel".into(), "6.1".into())]);
}

#[test]
fn arguments_go_from_titles_from_events_and_from_inline_scripts() {
    let mut builder = Builder::default();
    let process = builder.add_process(Some(7), "npm");
    builder.process(process).command = ["npm", "--pw=hunter2", "Main"].map(Into::into).into();
    for (tid, name) in [(7, "npm of x hunte"), (8, "G1 Main Marker"), (9, "npm of x hunte")] {
        builder.add_thread(process, Some(tid), name);
    }
    let texts = [
        (
            r#"{"args":{"args":["node","hunter2"],"exec_args":["-e"]}}"#,
            r#"{"args":{"args":"[left out]","exec_args":"[left out]"}}"#,
        ),
        (r#"{"process.command_args":["hunter2"]}"#, r#"{"process.command_args":"[left out]"}"#),
        (r#"{"args":[1,2],"name":"f"}"#, r#"{"args":[1,2],"name":"f"}"#),
        ("f data:text/javascript,const pw = 'hunter2'", "f data:text/javascript,…"),
    ];
    let ids = texts.map(|(text, _)| builder.string(text));
    let (key, value) = (builder.string(Tag::WAITS_ON), builder.string("a pipe from app hunter2"));
    builder.tags(vec![Tag { key, value }]);
    let shared = without_arguments(&builder.finish());
    let names = Vec::from_iter(shared.threads.iter().map(|thread| thread.name.as_str()));
    assert_eq!(names, ["npm (2)", "G1 Main Marker", "npm (2)"]);
    assert_eq!(&shared[value], "a pipe from app");
    assert_eq!(ids.map(|id| &shared[id]), texts.map(|(_, expected)| expected));
}

#[test]
fn redacting_changes_no_category() {
    let places = [
        ("/home/al/go/src/runtime/proc.go", "/home/al/app"),
        ("/home/al/rust/library/alloc/src/alloc.rs", "/home/al/app"),
        ("/home/al/main.c", "/home/al/My App"),
        ("/home/al/lib.c", "/home/al/My Lib.so"),
    ];
    let mut builder = with_threads(1);
    let metric = builder.sample_count_metric();
    for (file, library) in places {
        let (name, file) = (builder.string("f"), builder.string(file));
        let library = Some(builder.library(Library::at(library)));
        let function = builder.function(Function { name, file, library, ..Function::default() });
        let frame = builder.frame(Frame::of(function));
        let stack = builder.stack_of([frame]);
        builder.thread(ThreadId(0)).samples.push(0, stack, &[(metric, 1)], TagsId::NONE);
    }
    let categories = |profile: &Profile| {
        let classifier = Classifier::new(profile);
        Vec::from_iter(profile.threads[0].samples.stacks().iter().map(|it| classifier.of_stack(it)))
    };
    let whole = builder.finish();
    let (redacted, _) = purged(&whole, &whole, Some(&mut Redactor::new(None)));
    assert_eq!(categories(&redacted), categories(&whole));
    assert!(!format!("{redacted:?}").contains("My "));
}

//! Names are read from every kind of header, wherever in it a tool has put its mapping.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use flamewatch_profile::{Builder, Frame, FrameId, Function, FunctionKind};
use flamewatch_source_maps::{Reader, SourceMaps};
use oxc_sourcemap::SourceMapBuilder;

/// Of a function called `e`, in the script's first line.
fn frame_at(builder: &mut Builder, script: &str, column: u32) -> FrameId {
    let (name, file, kind) =
        (builder.string("e"), builder.string(script), FunctionKind::JavaScript);
    let function = Function { name, file, line: 1, column, kind, ..Function::default() };
    let function = builder.function(function);
    builder.frame(Frame::of(function))
}

/// The name of a function that is mapped to the place between these two texts.
fn name_between(before: &str, after: &str) -> String {
    let (source, mut map) = (format!("{before}{after}"), SourceMapBuilder::default());
    let column = before.rsplit('\n').next().unwrap().encode_utf16().count() as u32;
    let id = map.add_source_and_content("a.ts", &source);
    map.add_token(0, 9, before.matches('\n').count() as u32, column, Some(id), None);
    let json = map.into_sourcemap().to_json_string();
    let reader = Reader(Arc::new(move |path| (path == "/a.js.map").then(|| json.clone())));

    let mut builder = Builder::default();
    let frame = frame_at(&mut builder, "/a.js", 10);
    SourceMaps::new(reader).apply(builder.snapshot()).frame_name(frame).into()
}

/// Each `|` is a place to which some tool maps the function.
#[test]
fn every_place_in_a_header_gives_the_same_name() {
    for (source, name) in [
        ("|export |async |function* |walk|<T extends () => A<B>>|(|node: T) {}", "walk"),
        ("const parse: Parser<A> = |async |(|text) => {}", "parse"),
        ("let a = 1, twice = |x => x", "twice"),
        ("items.map(|x => x)", "(anonymous)"),
        ("items.map(|(|x, y) => x)", "(anonymous)"),
        ("run(|function |(|a) {})", "(anonymous)"),
        ("return |(|a) => a", "(anonymous)"),
        ("f(e){return|(|a,b)=>a}", "(anonymous)"),
        ("x = { |return|(|a) { return (b) => a } }", "return"),
        ("some(\n  // Each declaration\n  |(|it) => it)", "(anonymous)"),
        ("ok ? first : |() => 1", "(anonymous)"),
        ("Cart.prototype.total = |function |() {}", "Cart.total"),
        ("x = { a: 1, 'on-load': |function|() {} }", "on-load"),
        ("class A {\n  |static |async |#größe|() {}\n}", "#größe"),
        ("class A {\n  |get |size|() {}\n}", "get size"),
        ("class A {\n  |get|(|key) {}\n}", "get"),
        ("class A {\n  |of|() {}\n}", "of"),
        ("class A {\n  private onClick = |() => {}\n}", "onClick"),
        ("x = { |*|[Symbol.iterator]|() {} }", "[Symbol.iterator]"),
        ("export default |() => {}", "default"),
        ("|export |class Shape extends Base {}", "Shape"),
        ("class A<T> {\n  m() {\n    class B {}\n  }\n  |constructor|() {}\n}", "A"),
        ("const Point = class {\r\n  |constructor|() {}\r\n}", "Point"),
    ] {
        for (at, _) in source.match_indices('|') {
            let [before, after] = [&source[..at], &source[at..]].map(|it| it.replace('|', ""));
            assert_eq!(name_between(&before, &after), name, "{before}|{after}");
        }
    }
}

/// A browser calls each of these `e`, and places it at a field.
#[test]
fn the_fields_of_a_class_do_not_look_like_another_build() {
    const SCRIPT: &str = "var x=class e{size=1;static none=new e};";
    let mut map = SourceMapBuilder::default();
    let id = map.add_source_and_content("a.ts", "");
    let columns = ["size", "static"].map(|word| SCRIPT.find(word).unwrap() as u32);
    columns.iter().for_each(|&column| map.add_token(0, column, 0, 0, Some(id), None));
    let json = map.into_sourcemap().to_json_string();
    let read = move |path: &str| Some(if path == "/a.js" { SCRIPT.into() } else { json.clone() });

    let mut builder = Builder::default();
    let frames = columns.map(|column| frame_at(&mut builder, "/a.js", column + 1));
    let profile = SourceMaps::new(Reader(Arc::new(read))).apply(builder.snapshot());
    let names = frames.map(|frame| profile.frame_name(frame));
    assert_eq!(names, ["<instance_members_initializer>", "<static_initializer>"]);
    assert!(profile.warnings.is_empty());
}

#[test]
fn a_file_under_many_names_is_not_read_without_end() {
    let reads = Arc::new(AtomicUsize::new(0));
    let counted = reads.clone();
    let read = move |path: &str| {
        counted.fetch_add(1, Ordering::Relaxed);
        let script = || "x".repeat(128 << 20) + "\n//# sourceMappingURL=a.map";
        path.ends_with(".js").then(script)
    };
    let mut builder = Builder::default();
    (0..100).for_each(|number| _ = frame_at(&mut builder, &format!("/{number}/a.js"), 10));
    let profile = SourceMaps::new(Reader(Arc::new(read))).apply(builder.snapshot());
    assert!(reads.load(Ordering::Relaxed) <= 12);
    assert!(profile.warnings[0].message.contains("Only 512 MiB"));
}

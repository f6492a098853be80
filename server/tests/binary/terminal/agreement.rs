//! Each view beside what the dashboard's socket answers for the same selection.

use flamewatch_protocol::*;
use serde_json::{Value, json};
use tungstenite::Message;

use super::{MS, shop};
use crate::dashboard::{Client, Dashboard};
use crate::sandbox::{Sandbox, each, number};

fn ask<T: TryFrom<Answer, Error = Answer>>(client: &mut Client, query: Query) -> T {
    let request = Request { id: 1, profile: 1, query };
    client.0.send(Message::binary(encode(&FromPage::Ask(request.into())))).unwrap();
    let mut frames = std::iter::repeat_with(|| client.0.read().unwrap());
    let reply: Reply = decode(&frames.find(Message::is_binary).unwrap().into_data()).unwrap();
    reply.answer.unwrap().try_into().unwrap()
}

fn key_of(client: &mut Client, name: &str) -> NodeKey {
    let window = FunctionWindow { rows: 0..100, ..FunctionWindow::default() };
    let all: Functions = ask(client, Query::Functions { filter: Filter::default(), window });
    all.rows.into_iter().find(|row| row.label.name == name).unwrap().label.key
}

/// Calls `check` with options of `report`, and the filter that a user would click for them.
fn for_each_selection(check: impl Fn(&Sandbox, &mut Client, &str, Filter)) {
    let sandbox = shop();
    let dashboard = Dashboard::start(&sandbox, "shop faster");
    let mut client = dashboard.connect();
    let (all, range) = (Filter::default, Some(20 * MS..130 * MS));
    let focus = vec![Transform::FocusFunction(key_of(&mut client, "main"))];
    let merge = vec![Transform::MergeFunction(key_of(&mut client, "main"))];
    for (options, filter) in [
        ("--transform merge=main", Filter { transforms: merge, ..all() }),
        ("", all()),
        ("--thread 10 --range 20..130", Filter { threads: vec![0], range, ..all() }),
        ("--metric cpu", Filter { metric: "cpu".into(), ..all() }),
        ("--tag route=home", Filter { tags: vec![("route".into(), "home".into())], ..all() }),
        ("--transform focus=main", Filter { transforms: focus, ..all() }),
    ] {
        check(&sandbox, &mut client, options, filter);
    }
}

fn open_tree(client: &mut Client, filter: Filter, inverted: bool) -> Tree {
    let toggles = vec![(Vec::new(), Toggle::OpenAll)];
    let window = TreeWindow { toggles, rows: 0..1000, ..TreeWindow::default() };
    ask(client, Query::Tree { filter, shape: Shape { inverted, ..Shape::default() }, window })
}

/// The depth, name and `figures` of each node below this one, sorted.
fn nodes(node: &Value, depth: u32, figures: fn(&Value) -> [f64; 2]) -> Vec<String> {
    let children = node["children"].as_array().unwrap().iter();
    sorted(children.flat_map(|child| {
        let own = format!("{depth} {} {:?}", child["name"].as_str().unwrap(), figures(child));
        nodes(child, depth + 1, figures).into_iter().chain([own])
    }))
}

fn rows(tree: &Tree, figures: impl Fn(usize) -> [f64; 2]) -> Vec<String> {
    let rows = tree.rows.iter().enumerate();
    sorted(rows.map(|(nth, row)| format!("{} {} {:?}", row.depth, row.label.name, figures(nth))))
}

fn sorted(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut items: Vec<String> = items.collect();
    items.sort();
    items
}

fn table(items: &Value, fields: &[&str]) -> Vec<Vec<f64>> {
    let row = |item: &Value| fields.iter().map(|field| number(&item[field])).collect();
    items.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn the_findings_are_the_strip() {
    for_each_selection(|sandbox, client, options, filter| {
        // The strip leaves transforms aside.
        if filter.transforms.is_empty() {
            let theirs: Findings = ask(client, Query::Findings { filter });
            let ours = &sandbox.report(&format!("shop {options}"))["findings"];
            let texts = Vec::from_iter(theirs.findings.iter().map(|it| it.text.as_str()));
            assert!(
                each(ours, "text") == texts && !texts.is_empty(),
                "{options}: {ours} {texts:?}"
            );
        }
    });
}

#[test]
fn the_tree_is_the_call_tree_panel() {
    for_each_selection(|sandbox, client, options, filter| {
        for (inverted, invert) in [(false, ""), (true, "--invert")] {
            let theirs = open_tree(client, filter.clone(), inverted);
            let ours = &sandbox.report(&format!("shop --tree {invert} {options}"))["tree"];
            assert!(number(&ours["total"]) == theirs.total && theirs.total > 0.0);
            assert_eq!(
                nodes(ours, 0, |node| [number(&node["total"]), number(&node["self"])]),
                rows(&theirs, |row| [theirs.rows[row].total, theirs.rows[row].own]),
                "{options} {invert}"
            );
        }
    });
}

#[test]
fn a_function_is_the_source_pane_and_the_callers_and_callees() {
    for_each_selection(|sandbox, client, options, filter| {
        let ours = &sandbox.report(&format!("shop --function parse {options}"))["function"];
        let key @ NodeKey::Function(function) = key_of(client, "parse") else { panic!() };
        let code: CodeWeights = ask(client, Query::Code { filter: filter.clone(), function });
        let lines = code.lines.iter().map(|it| vec![it.0.into(), it.1.own, it.1.total]);
        assert_eq!(table(&ours["lines"], &["line", "self", "total"]), Vec::from_iter(lines));
        assert_eq!(code.lines.len(), 2, "{options}");
        let sides =
            [("callers", Transform::FocusCallers(key)), ("callees", Transform::FocusFunction(key))];
        for (field, focus) in sides {
            let transforms = [filter.transforms.clone(), vec![focus]].concat();
            let tree =
                open_tree(client, Filter { transforms, ..filter.clone() }, field == "callers");
            let theirs = tree.rows.iter().filter(|row| row.depth == 1).map(|row| vec![row.total]);
            assert_eq!(table(&ours[field], &["weight"]), Vec::from_iter(theirs), "{options}");
        }
    });
}

#[test]
fn slices_are_the_markers_panel_by_name() {
    for_each_selection(|sandbox, client, options, filter| {
        let (sort, rows) = (MarkerColumn::Duration, 0..100);
        let window =
            MarkerWindow { by_name: true, sort, descending: true, rows, ..Default::default() };
        let theirs: Markers = ask(client, Query::Markers { filter, window });
        let figures = theirs.rows.iter().map(|row| row.summary.unwrap()).map(|it| {
            let figures = [it.count.into(), it.total, it.self_time, it.median, it.p95, it.max];
            figures.map(|figure: i64| figure as f64).to_vec()
        });
        let ours = &sandbox.report(&format!("shop --slices {options}"))["slice_names"];
        let fields = ["count", "total", "self", "median", "p95", "max"];
        assert_eq!(table(ours, &fields), Vec::from_iter(figures), "{options}");
        assert_eq!(theirs.rows.len(), 2);
    });
}

#[test]
fn the_timeline_is_the_tracks() {
    let sandbox = shop();
    let dashboard = Dashboard::start(&sandbox, "shop");
    for metric in ["samples", "cpu"] {
        let ours = &sandbox.report(&format!("shop --timeline --metric {metric}"))["timeline"];
        assert_eq!(json!([ours["start_ms"], ours["column_ms"]]), json!([0.0, 4.0]));
        let tracks = vec![TrackRef::Graph(vec![0]), TrackRef::Graph(vec![1])];
        let window = TrackWindow { range: 0..200 * MS, width: 50, tracks, ..Default::default() };
        let filter = Filter { metric: metric.into(), ..Filter::default() };
        let theirs: Tracks = ask(&mut dashboard.connect(), Query::Tracks { filter, window });
        for (thread, column) in (0..2).flat_map(|thread| (0..50).map(move |it| (thread, it))) {
            let TrackData::Graph(bands) = &theirs.tracks[thread].1 else { panic!() };
            let busy: f64 = bands.iter().map(|band| f64::from(band.1[column])).sum();
            assert!((number(&ours["threads"][thread]["busy"][column]) - busy).abs() < 1e-4);
        }
    }
}

#[test]
fn the_tree_of_a_diff_is_the_compared_call_tree() {
    for_each_selection(|sandbox, client, options, filter| {
        let compare = Some(Comparison { before: vec![2], ..Comparison::default() });
        let theirs = open_tree(client, Filter { compare, ..filter }, false);
        let ours = sandbox.run(&format!("diff faster shop --tree --json {options}")).json();
        assert_eq!(
            nodes(&ours["tree"], 0, |it| ["before", "after"]
                .map(|side| number(&it["total"][side]))),
            rows(&theirs, |row| [
                theirs.changes[row].total.before,
                theirs.changes[row].total.after
            ]),
            "{options}"
        );
    });
}

#[test]
fn a_function_of_a_diff_is_the_source_pane_and_the_compared_callers_and_callees() {
    for_each_selection(|sandbox, client, options, filter| {
        let ours = sandbox.run(&format!("diff faster shop --function parse --json {options}"));
        let ours = &ours.json()["function"];
        let key @ NodeKey::Function(function) = key_of(client, "parse") else { panic!() };
        let code: CodeWeights = ask(client, Query::Code { filter: filter.clone(), function });
        let lines = code.lines.iter().map(|it| vec![it.0.into(), it.1.total]);
        let mut our_lines = table(&ours["lines"], &["line", "after"]);
        our_lines.retain(|line| line[1] > 0.0);
        assert_eq!(our_lines, Vec::from_iter(lines), "{options}");
        assert_eq!(code.lines.len(), 2, "{options}");
        let compare = Some(Comparison { before: vec![2], ..Comparison::default() });
        let sides =
            [("callers", Transform::FocusCallers(key)), ("callees", Transform::FocusFunction(key))];
        for (field, focus) in sides {
            let transforms = [filter.transforms.clone(), vec![focus]].concat();
            let filter = Filter { transforms, compare: compare.clone(), ..filter.clone() };
            let tree = open_tree(client, filter, field == "callers");
            let theirs = tree.rows.iter().zip(&tree.changes).filter(|(row, _)| row.depth == 1);
            let theirs = theirs.map(|(_, it)| vec![it.total.before, it.total.after]);
            let ours = table(&ours[field], &["before", "after"]);
            assert_eq!(ours, Vec::from_iter(theirs), "{options}");
        }
    });
}

#[test]
fn the_route_takes_the_same_views() {
    let sandbox = shop();
    let dashboard = Dashboard::start(&sandbox, "shop --source-dir .");
    let route = "GET /api/profiles/1/report?top=0&invert&lines=5&function=lex&slices&timeline";
    let options = "shop --invert --lines 5 --function lex --slices --timeline";
    assert_eq!(dashboard.call(route).json(), sandbox.report(options));
    dashboard.call("GET /api/profiles/1/report?function=r").refused(400, "The nearest are");
}

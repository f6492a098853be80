//! The report with no view chosen: functions, processes, threads and categories.

use std::collections::HashMap;

use flamewatch_engine::names::{self, file_name};
use flamewatch_engine::{Amount, FunctionReport, ProcessReport, Report, ThreadReport};
use flamewatch_profile::{Metric, Profile};
use flamewatch_protocol::WarningInfo;

use super::{Context, unlisted};
use crate::terminal::document::{Block, Row, Subjects, Table, quoted};
use crate::terminal::figures::{amount, counted, duration, number};

pub fn heading(title: &str, figures: &Report) -> Vec<Block> {
    let counts = [
        (figures.samples.as_f64(), "sample"),
        ((figures.slices + figures.async_slices + figures.kernel_slices) as f64, "slice"),
        (figures.markers as f64, "marker"),
        (figures.counters as f64, "counter"),
        (figures.threads.len() as f64, "thread"),
    ];
    let counts =
        counts.into_iter().filter(|&(count, _)| count != 0.0).map(|(n, noun)| counted(n, noun));
    let length = figures.duration_ms.map(|ms| duration(ms * 1e6));
    let facts: Vec<String> =
        [figures.format.clone()].into_iter().chain(counts).chain(length).collect();

    let mut weight = amount(figures.weight.as_f64(), &figures.unit);
    let is_bare = weight.ends_with(|c: char| c.is_ascii_digit());
    if is_bare && !["count", &figures.metric].contains(&figures.unit.as_str()) {
        weight = format!("{weight} {}", figures.unit);
    }
    let mut metric = format!("Metric: {}, {weight} in all", figures.metric);
    if figures.metrics.len() > 1 {
        metric += &format!(" (--metric takes {})", figures.metrics.join(", "));
    }
    let title = format!("{}: {}", quoted(title), facts.join(", "));
    vec![Block::Gap, Block::Heading(title), Block::Text(metric)]
}

pub fn lists(profile: &Profile, figures: &Report, context: &Context) -> Vec<Block> {
    let cell = |weight: Amount| context.shares.cell(weight.as_f64());
    let categories = figures.categories.iter().map(|it| Row::new([cell(it.weight)], &it.name));
    let lists = [
        (functions(profile, figures, context), "function"),
        (processes(&figures.processes, context), "process"),
        (threads(&figures.threads, context), "thread"),
        (Table::of_names(&["Weight", "Category"], categories), ""),
    ];
    let mut blocks = Vec::new();
    for (mut table, noun) in lists.into_iter().filter(|(table, _)| !table.rows.is_empty()) {
        let count = table.rows.len();
        table.rows.truncate(if noun.is_empty() { count } else { context.options.most_listed() });
        let more = unlisted(count, table.rows.len(), noun);
        blocks.extend([Block::Gap, Block::Table(table)].into_iter().chain(more));
    }
    blocks
}

fn functions(profile: &Profile, figures: &Report, context: &Context) -> Table {
    let mut namesakes: HashMap<&String, usize> = HashMap::new();
    figures.functions.iter().for_each(|it| *namesakes.entry(&it.name).or_default() += 1);
    let row = |function: &FunctionReport| {
        let is_script = names::is_script(&profile[function.id]);
        let file = function.file.as_ref().filter(|_| is_script || namesakes[&function.name] > 1);
        let numbers = function.line.iter().chain(&function.column).map(|it| format!(":{it}"));
        let source = file.map(|file| format!("{}{}", file_name(file), String::from_iter(numbers)));
        let library = function.library.as_deref().filter(|_| !is_script);
        let weights = [function.self_weight, function.total];
        Row {
            place: names::place(library.unwrap_or_default(), &source.unwrap_or_default()),
            ..Row::new(weights.map(|it| context.shares.cell(it.as_f64())), &function.name)
        }
    };
    let total = if figures.is_estimated { "Total (estimated)" } else { "Total" };
    Table::of_names(&["Self", total, "Function"], figures.functions.iter().map(row))
}

/// Only the columns that the profile can fill.
fn processes(processes: &[ProcessReport], context: &Context) -> Table {
    type Cell = fn(&ProcessReport) -> Option<String>;
    let columns: [(&str, Cell); 4] = [
        ("CPU", |it| Some(duration((it.cpu_ms? * 1e6).round()))),
        ("Wall", |it| Some(duration(((it.end_ms? - it.start_ms?) * 1e6).round()))),
        ("Peak memory", |it| Some(amount(it.peak_memory_bytes? as f64, Metric::BYTES))),
        ("Pid", |it| Some(it.pid?.to_string())),
    ];
    let is_filled = |(_, cell): &(&str, Cell)| processes.iter().any(|it| cell(it).is_some());
    let columns: Vec<_> = columns.into_iter().filter(is_filled).collect();
    let mut known: Vec<_> =
        processes.iter().filter(|it| it.pid.is_some() || it.command.is_some()).collect();
    known.sort_by(|a, b| b.weight.as_f64().total_cmp(&a.weight.as_f64()));
    let row = |process: &ProcessReport| {
        let mut figures = vec![context.shares.cell(process.weight.as_f64())];
        figures.extend(columns.iter().map(|(_, cell)| cell(process).unwrap_or_default()));
        Row::new(figures, process.command.as_ref().unwrap_or(&process.name))
    };
    let headings = ["Weight"].into_iter().chain(columns.iter().map(|column| column.0));
    let headings = Vec::from_iter(headings.chain(["Process"]));
    Table { kind: Subjects::Commands, ..Table::of_names(&headings, known.into_iter().map(row)) }
}

fn threads(threads: &[ThreadReport], context: &Context) -> Table {
    let mut threads: Vec<_> = threads.iter().collect();
    threads.sort_by(|a, b| b.weight.as_f64().total_cmp(&a.weight.as_f64()));
    let row = |thread: &ThreadReport| Row {
        place: thread.tid.map(|tid| format!("(tid {tid})")).unwrap_or_default(),
        ..Row::new([context.shares.cell(thread.weight.as_f64())], &thread.name)
    };
    Table::of_names(&["Weight", "Thread"], threads.into_iter().map(row))
}

pub fn describe_warnings(warnings: &[WarningInfo]) -> impl Iterator<Item = String> {
    warnings.iter().filter(|warning| !warning.is_minor()).map(|warning| {
        let extent =
            warning.share.map_or_else(|| number(warning.count as f64), |_| warning.extent());
        format!("{} ({extent}): {}", warning.kind.replace('_', " "), warning.message)
    })
}

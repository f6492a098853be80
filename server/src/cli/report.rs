//! `flamewatch report`.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::PathBuf;

use flamewatch_engine::Report as Figures;
use flamewatch_profile::{Metric, Profile};

use super::figures::{amount, counted, number};
use crate::code::Folders;
use crate::failure::Failure;
use crate::files;
use crate::selection::{DEFAULT_TOP, SelectionOptions};
use crate::terminal::{self, note, printable};

#[derive(clap::Args)]
pub struct Report {
    /// A profile in any format; - is standard input
    file: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// How many functions to list; 0 lists all
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TOP)]
    top: usize,
    #[command(flatten)]
    selection: SelectionOptions,
    #[command(flatten)]
    folders: Folders,
}

impl Report {
    pub fn run(self) -> Result<(), Failure> {
        let profile = self.selection.apply(&files::load(&self.file, &self.folders)?)?;
        let figures = flamewatch_engine::report(&profile, self.top);
        if self.json {
            return terminal::print_json(&figures);
        }
        let top = if self.top == 0 { usize::MAX } else { self.top };
        terminal::print(|out| {
            overview(&files::short_name(&self.file), &figures, out)?;
            tables(&figures, top, out)?;
            figures.warnings.iter().try_for_each(|warning| {
                writeln!(
                    out,
                    "\n{}",
                    printable(&describe(&warning.kind, warning.count, &warning.message))
                )
            })
        })
    }
}

pub fn note_warnings(profile: &Profile) {
    profile.warnings.iter().for_each(|w| note(describe(&w.kind, w.count, &w.message)));
}

fn describe(kind: &str, count: u64, message: &str) -> String {
    format!("warning: {} ({}): {message}", kind.replace('_', " "), number(count as f64))
}

fn overview(name: &str, figures: &Figures, out: &mut dyn Write) -> io::Result<()> {
    let counts = [
        (figures.samples.as_f64(), "sample"),
        ((figures.slices + figures.async_slices + figures.kernel_slices) as f64, "slice"),
        (figures.markers as f64, "marker"),
        (figures.counters as f64, "counter"),
        (figures.threads.len() as f64, "thread"),
    ];
    let counts =
        counts.into_iter().filter(|&(count, _)| count != 0.0).map(|(n, noun)| counted(n, noun));
    let duration = figures.duration_ms.map(|ms| amount(ms * 1e6, Metric::NANOSECONDS));
    let facts: Vec<String> =
        [figures.format.clone()].into_iter().chain(counts).chain(duration).collect();
    writeln!(out, "{}", printable(&format!("{name}: {}", facts.join(", "))))?;

    let mut weight = amount(figures.weight.as_f64(), &figures.unit);
    let is_bare = weight.ends_with(|c: char| c.is_ascii_digit());
    if is_bare && !["count", &figures.metric].contains(&figures.unit.as_str()) {
        weight = format!("{weight} {}", figures.unit);
    }
    let mut line = format!("Metric: {}, {weight} in all", figures.metric);
    if figures.metrics.len() > 1 {
        line += &format!(" (--metric takes {})", figures.metrics.join(", "));
    }
    writeln!(out, "{}", printable(&line))
}

fn tables(figures: &Figures, top: usize, out: &mut dyn Write) -> io::Result<()> {
    let whole = figures.weight.as_f64();
    let cell = |weight: f64| {
        let share = if whole == 0.0 { 0.0 } else { 100.0 * weight / whole };
        format!("{:>12} {share:5.1}%", amount(weight, &figures.unit))
    };
    if !figures.functions.is_empty() {
        let total = if figures.is_estimated { "Total (estimated)" } else { "Total" };
        writeln!(out, "\n{:>19} {total:>19}  Function", "Self")?;
    }
    let mut namesakes: HashMap<&String, usize> = HashMap::new();
    figures.functions.iter().for_each(|it| *namesakes.entry(&it.name).or_default() += 1);
    for function in &figures.functions {
        let mut place = Vec::from_iter(function.library.clone());
        if let Some(file) = function.file.as_ref().filter(|_| namesakes[&function.name] > 1) {
            let numbers = function.line.iter().chain(&function.column).map(|it| format!(":{it}"));
            place.push(format!(
                "{}{}",
                file.rsplit(['/', '\\']).next().unwrap_or(file),
                numbers.collect::<String>()
            ));
        }
        let place =
            if place.is_empty() { String::new() } else { format!("  ({})", place.join(", ")) };
        let name = printable(&format!("{}{place}", function.name));
        writeln!(
            out,
            "{} {}  {name}",
            cell(function.self_weight.as_f64()),
            cell(function.total.as_f64())
        )?;
    }

    let mut threads: Vec<_> = figures.threads.iter().collect();
    threads.sort_by(|a, b| b.weight.as_f64().total_cmp(&a.weight.as_f64()));
    writeln!(out, "\n{:>19}  Thread", "Weight")?;
    for thread in threads.iter().take(top) {
        let tid = thread.tid.map(|tid| format!("  (tid {tid})")).unwrap_or_default();
        writeln!(out, "{}  {}{tid}", cell(thread.weight.as_f64()), printable(&thread.name))?;
    }
    if threads.len() > top {
        writeln!(out, "{:19}  and {} more", "", threads.len() - top)?;
    }

    writeln!(out, "\n{:>19}  Category", "Weight")?;
    figures.categories.iter().try_for_each(|category| {
        writeln!(out, "{}  {}", cell(category.weight.as_f64()), printable(&category.name))
    })
}

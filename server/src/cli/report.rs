//! `flamewatch report`.

use std::io::{self, Write};
use std::path::PathBuf;

use flamewatch_engine::Report as Figures;
use flamewatch_profile::{Metric, Profile, Warning};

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

pub fn sample_count(profile: &Profile) -> String {
    let metric = profile.metric_named(Metric::SAMPLES).unwrap_or(profile.meta.default_metric);
    let weights = profile.stack_weights(metric, &profile.listed_threads(), None);
    counted(profile[metric].value(weights.iter().sum()), "sample")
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
        let is_estimated = figures.warnings.iter().any(|it| it.kind == Warning::ESTIMATED_TREE);
        let total = if is_estimated { "Total (estimated)" } else { "Total" };
        writeln!(out, "\n{:>19} {total:>19}  Function", "Self")?;
    }
    for function in &figures.functions {
        let library = function.library.as_ref().map(|library| format!("  ({library})"));
        let name = printable(&format!("{}{}", function.name, library.unwrap_or_default()));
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

pub fn counted(count: f64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1.0 { "" } else { "s" })
}

pub fn amount(value: f64, unit: &str) -> String {
    // Xdebug counts in a unit such as `10 nanoseconds`.
    if let Some(Ok(length)) = unit.strip_suffix(" nanoseconds").map(str::parse::<f64>) {
        return amount(value * length, Metric::NANOSECONDS);
    }
    let (step, names): (f64, &[&str]) = match unit {
        Metric::NANOSECONDS => (1000.0, &["ns", "µs", "ms", "s"]),
        Metric::BYTES => (1024.0, &["B", "KiB", "MiB", "GiB"]),
        _ => return number(value),
    };
    let power = (1..names.len() as i32).filter(|&power| value.abs() >= step.powi(power)).count();
    let decimals = if power == 0 { 0 } else { 2 };
    format!("{:.decimals$} {}", value / step.powi(power as i32), names[power])
}

/// With commas between the thousands.
fn number(value: f64) -> String {
    let mut text = value.to_string();
    let (start, end) = (usize::from(value < 0.0), text.find('.').unwrap_or(text.len()));
    (start + 1..end).rev().skip(2).step_by(3).for_each(|at| text.insert(at, ','));
    text
}

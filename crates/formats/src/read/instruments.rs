//! What Edit > Deep Copy gives in Instruments: a call tree as rows of cells between tabs.

use flamewatch_profile::{FunctionKind, Metric, Profile, StackId};

use crate::build::totals::{COUNT, OBJECTS, Totals};
use crate::error::{ImportError, Result};
use crate::input::Text;
use crate::input::decimal;

pub(crate) fn recognise(head: &str) -> bool {
    head.lines().filter(|line| !line.is_empty()).take(3).any(|line| Columns::of(line).is_some())
}

struct Columns {
    total: usize,
    own: Option<usize>,
    /// Of `Self (ms)`, whose cells are bare numbers.
    own_unit: String,
    count: Option<usize>,
    /// Indented by a space for each level.
    name: usize,
}

impl Columns {
    fn of(header: &str) -> Option<Self> {
        let header = header.contains('\t').then(|| header.to_lowercase())?;
        let titles: Vec<&str> = header.split('\t').map(str::trim).collect();
        let find = |word| titles.iter().position(|title| title.starts_with(word));
        let (name, own, count) = (find("symbol name")?, find("self"), find("count"));
        let is_total = |&n: &usize| n != name && Some(n) != own && !titles[n].is_empty();
        let total = (0..titles.len()).filter(is_total).min_by_key(|&n| Some(n) == count)?;
        let title = own.map_or("", |own| titles[own]);
        let own_unit = title.split(['(', ')']).nth(1).unwrap_or_default().into();
        Some(Self { total, own, own_unit, count: count.filter(|&count| count != total), name })
    }
}

struct Row {
    stack: StackId,
    indent: usize,
    total: i64,
    /// Weight and count, less those of the callees so far.
    remainder: [i64; 2],
    /// From a column of its own. Cells are rounded, so this is nearer the truth than a difference.
    own: Option<i64>,
}

pub(crate) fn read(text: &mut Text) -> Result<Profile> {
    let mut totals = Totals::new("instruments");
    let builder = &mut totals.builder;
    let (mut columns, mut unit) = (None::<Columns>, None);
    let (mut rows, mut path) = (Vec::<Row>::new(), Vec::<usize>::new());
    let mut ending = Ok(());
    while let Some(line) = text.line()? {
        let cells: Vec<&str> = line.split('\t').collect();
        let parsed = columns.as_ref().and_then(|columns| {
            Some((columns, *cells.get(columns.name)?, amount(cells.get(columns.total)?, "")?))
        });
        let Some((columns, name, (total, total_unit))) = parsed else {
            let header = Columns::of(line);
            let is_stray = header.is_none() && !line.is_empty();
            ending = text.line_ending();
            builder.warn("skipped_lines", (is_stray && ending.is_ok()).into(), || {
                let line = text.line_number();
                format!(
                    "Lines that are no rows of the tree were left out. The first is line {line}."
                )
            });
            columns = header.or(columns);
            continue;
        };
        unit = unit.or(total_unit);
        let cell = |index: Option<usize>, unit| amount(cells.get(index?)?, unit);
        let remainder = [total, cell(columns.count, "").map_or(0, |count| count.0)];
        let own = cell(columns.own, &columns.own_unit);
        let own = own.filter(|&(own, unit)| own == 0 || unit == total_unit).map(|own| own.0);
        let indent = name.len() - name.trim_start().len();
        path.truncate(path.partition_point(|&row| rows[row].indent < indent));
        let caller = path.last().map_or(StackId::ROOT, |&caller| {
            let Row { stack, remainder: left, .. } = &mut rows[caller];
            *left = [0, 1].map(|n| left[n].saturating_sub(remainder[n]));
            *stack
        });
        let frame = builder.named_frame(name.trim(), FunctionKind::Native, None);
        let stack = builder.stack(caller, frame);
        path.push(rows.len());
        rows.push(Row { stack, indent, total, remainder, own });
    }

    // A copy has no end of its own. But a row outweighs its own cell and its callees by more than
    // rounding explains only if callees are missing.
    let lacks_callees = path.iter().map(|&row| &rows[row]).any(|row| {
        row.own.is_some_and(|own| row.remainder[0].saturating_sub(own) > row.total / 20)
    });
    if lacks_callees {
        ending = Err(ImportError::CutOff { place: format!("at line {}", text.line_number()) });
    }
    let unit = unit.unwrap_or(COUNT);
    let weight = builder.metric(if unit == Metric::NANOSECONDS { "time" } else { unit }, unit);
    let objects = columns.and_then(|it| it.count).map(|_| builder.metric(OBJECTS, OBJECTS));
    for Row { stack, remainder: [rest, count], own, .. } in rows {
        let mut weights = vec![(weight, own.unwrap_or(rest).max(0))];
        weights.extend(objects.map(|objects| (objects, count.max(0))));
        totals.add(stack, &weights);
    }
    totals.finish(ending, "this copy from Instruments has no rows")
}

/// From a cell such as `4273.0ms  99.9%`, `1,50 MB`, `84,671` or `-`. Gives the metric's unit too.
fn amount(cell: &str, default_unit: &str) -> Option<(i64, Option<&'static str>)> {
    let cell = cell.trim();
    if cell == "-" {
        return Some((0, None));
    }
    let end = cell.find(|c: char| !c.is_ascii_digit() && c != '.' && c != ',');
    let (number, rest) = cell.split_at(end.unwrap_or(cell.len()));
    // Instruments shows at most two decimals, so three digits are a group of thousands.
    let (whole, fraction) = match number.rsplit_once(['.', ',']) {
        Some((whole, fraction)) if fraction.len() != 3 => (whole, fraction),
        _ => (number, ""),
    };
    let hundredths = decimal::scaled(&format!("{}.{fraction}", whole.replace(['.', ','], "")), 2)?;
    let word = rest.trim_start().split(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    let (factor, unit) = unit_of(if word.is_empty() { default_unit } else { word })?;
    Some(((hundredths.checked_mul(factor)? / 100).try_into().ok()?, unit))
}

fn unit_of(word: &str) -> Option<(i128, Option<&'static str>)> {
    let [time, bytes, cycles] = [Metric::NANOSECONDS, Metric::BYTES, "cycles"].map(Some);
    Some(match word {
        "" => (1, None),
        "ns" => (1, time),
        "µs" | "μs" | "us" => (1000, time),
        "ms" => (1_000_000, time),
        "s" => (1_000_000_000, time),
        "min" => (60_000_000_000, time),
        "h" => (3_600_000_000_000, time),
        "Byte" | "Bytes" | "bytes" | "B" => (1, bytes),
        "KB" | "KiB" => (1 << 10, bytes),
        "MB" | "MiB" => (1 << 20, bytes),
        "GB" | "GiB" => (1 << 30, bytes),
        "TB" | "TiB" => (1 << 40, bytes),
        "cycle" | "cycles" => (1, cycles),
        "Kc" => (1000, cycles),
        "Mc" => (1_000_000, cycles),
        "Gc" => (1_000_000_000, cycles),
        "Tc" => (1_000_000_000_000, cycles),
        _ => return None,
    })
}

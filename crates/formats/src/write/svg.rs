//! Draws a flame graph with inferno, in the colours of the categories.

use std::fmt::Write as _;
use std::io::{self, Write};

use flamewatch_profile::{
    Category, CategoryId, Classifier, FrameId, Function, Profile, StackId, palette,
};
use hashbrown::HashMap;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::name_tree::{NameTree, foldable};
use super::{ExportOptions, size};

const NEUTRAL: Color = Color { r: 0xe6, g: 0xe6, b: 0xe9 };

pub(super) fn write(
    profile: &Profile,
    options: &ExportOptions,
    out: &mut dyn Write,
) -> io::Result<()> {
    let metric = &profile[profile.meta.default_metric];
    let mut lines = String::new();
    let tree = NameTree::new(profile, options.by_thread, drawable);
    tree.check_size(size::MOST_SVG_INPUT_BYTES)?;
    tree.fold(|stack, weight| writeln!(lines, "{stack} {weight}").map_err(io::Error::other))?;
    drop(tree);
    let titles = [&options.title, &profile.meta.product];
    let mut colors = colors(profile);
    let mut settings = Options::default();
    settings.title = foldable(titles.iter().find(|t| !t.is_empty()).map_or("Flame graph", |t| t));
    settings.count_name = foldable(&metric.unit);
    settings.factor = metric.value(1);
    settings.palette_map = Some(&mut colors);
    settings.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    settings.text_truncate_direction = TextTruncateDirection::Left;
    settings.deterministic = true;
    // Root on top, as in the dashboard. Otherwise one deep stack pushes the rest off the screen.
    settings.direction = Direction::Inverted;
    flamegraph::from_lines(&mut settings, lines.lines(), out)
}

/// inferno would take a number at the end of a name for a second count, and `# ` for a remark.
fn drawable(name: &str) -> String {
    const NO_BREAK_SPACE: &str = "\u{a0}";
    let mut name = foldable(name);
    let is_count = |word: &str| word.chars().all(|c| c.is_ascii_digit() || c == '.');
    if let Some(space) = name.rfind(' ').filter(|&space| is_count(&name[space + 1..])) {
        name.replace_range(space..=space, NO_BREAK_SPACE);
    }
    if name.starts_with("# ") {
        name.replace_range(1..2, NO_BREAK_SPACE);
    }
    name
}

/// inferno colours by name, so each name gets the category in which it weighs most.
fn colors(profile: &Profile) -> PaletteMap {
    let threads = profile.listed_threads();
    let classifier = Classifier::new(profile);
    let mut totals = profile.stack_weights(profile.meta.default_metric, &threads, None);
    let mut weights: HashMap<(Function, CategoryId), i64> = HashMap::new();
    let mut chain: Vec<FrameId> = Vec::new();
    for id in (1..totals.len()).rev().map(StackId::new) {
        let (total, stack) = (totals[id.index()].max(0), profile[id]);
        totals[stack.parent.index()] = totals[stack.parent.index()].saturating_add(total);
        chain.clear();
        chain.extend(profile.inline_chain(stack.frame).filter(|_| total > 0));
        let frames = || chain.iter().rev().map(|&frame| &profile[frame]);
        for (frame, pair) in frames().zip(classifier.along(profile, stack.parent, frames())) {
            let key = (profile[frame.function], profile.categories.category(pair));
            let weight = weights.entry(key).or_default();
            *weight = weight.saturating_add(total);
        }
    }
    let mut weights: Vec<_> = weights.into_iter().collect();
    weights.sort_by_key(|&((function, category), weight)| (weight, category, function.library));
    let other = weights.iter().filter(|((_, category), _)| *category == Category::Other.into());
    let is_mostly_other = other.count() * 3 > weights.len();

    let mut colors = PaletteMap::default();
    colors.insert("", NEUTRAL);
    for &thread in &threads {
        colors.insert(drawable(&profile[thread].label()), NEUTRAL);
    }
    for ((function, category), _) in weights {
        let (name, categories) = (&profile[function.name], &profile.categories);
        let shades = if is_mostly_other && category == Category::Other.into() {
            palette::shades("", function.library.map_or(module(name), |id| &profile[id].name))
        } else {
            palette::shades(categories.color(category), categories.label(category))
        };
        colors.insert(drawable(name), shades.map_or(NEUTRAL, |[light, _]| tint(light, name)));
    }
    colors
}

/// The start of a name, which related functions tend to share.
fn module(name: &str) -> &str {
    name.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty()).unwrap_or(name)
}

/// Light enough for black text, and a little different for each name, so that neighbours differ.
fn tint(rgb: [u8; 3], name: &str) -> Color {
    let white = 45 + name.bytes().fold(0u32, |hash, byte| (hash * 31 + u32::from(byte)) % 17);
    let [r, g, b] = rgb.map(|part| ((u32::from(part) * (100 - white) + 255 * white) / 100) as u8);
    Color { r, g, b }
}

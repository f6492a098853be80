//! Paints a laid-out flame graph.

use std::borrow::Cow;

use flamewatch_protocol::{Flame, FlameBox, NodeLabel};

use crate::ui::canvas::{Canvas, NAMED_WIDTH, Palette, Rect};
use crate::ui::compare::paint_change;
use crate::{color, format};

pub const ROW: f64 = 20.0;

pub struct Scene<'a> {
    pub flame: &'a Flame,
    pub palette: &'a Palette,
    pub by_library: bool,
    pub scrolled: f64,
    pub selected: &'a [usize],
    /// The root is at the bottom.
    pub upwards: bool,
    /// What a box says after its name, given its total and the root's.
    pub note: fn(f64, f64) -> String,
}

pub fn rect_of(flame_box: &FlameBox, width: f64) -> Rect {
    let (x, full) = (f64::from(flame_box.x) * width, f64::from(flame_box.width) * width);
    // Narrow boxes cannot spare a pixel for the gap.
    let gap = if full > 3.0 && flame_box.x + flame_box.width < 0.9999 { 1.0 } else { 0.0 };
    Rect { x, y: f64::from(flame_box.depth) * ROW, width: full - gap, height: ROW - 1.0 }
}

pub fn paint(canvas: &Canvas, scene: &Scene) {
    let Scene { flame, palette, .. } = *scene;
    let on_screen = |flame_box: &FlameBox| {
        let rect = rect_of(flame_box, canvas.width);
        let y = rect.y - scene.scrolled;
        Some(Rect { y: if scene.upwards { canvas.height - y - rect.height } else { y }, ..rect })
            .filter(|rect| rect.y > -ROW && rect.y < canvas.height)
    };
    let all = flame.boxes.first().map_or(0.0, |root| root.total);
    let neutral = (canvas.variable("--box-neutral"), canvas.variable("--text"));
    let folded = (canvas.variable("--box-folded"), canvas.variable("--text-muted"));
    // Some formats give a language's category, but do not say which functions are its own.
    let has_scripts = flame.labels.iter().any(|label| label.is_script);
    let (mut slivers, mut merged) = (Vec::new(), Vec::new());
    for (index, flame_box) in flame.boxes.iter().enumerate() {
        let Some(rect) = on_screen(flame_box) else { continue };
        let is_faded =
            !flame_box.matches && (flame.matched.is_some() || index < flame.zoomed as usize);
        let Some(label) = flame_box.label.map(|label| &flame.labels[label as usize]) else {
            merged.push((palette.fill(palette.rgb(flame_box.category), "", is_faded), rect));
            continue;
        };
        if rect.width >= NAMED_WIDTH {
            canvas.set_italic(label.is_script);
        }
        let name =
            caption(label, flame_box.folded, |text| canvas.text_width(text) + 8.0 <= rect.width);
        if let Some(changes) = flame.changes.get(index) {
            paint_change(canvas, rect, &name, changes, palette.dark, is_faded);
            continue;
        }
        let base = match scene.by_library {
            true => color::hue_of(origin(label), palette.dark),
            false if has_scripts => palette.of_frame(flame_box.category, label.is_script),
            false => palette.rgb(flame_box.category),
        };
        let (fill, text) = if !label.key.is_code() {
            (neutral.0.clone(), neutral.1.as_str())
        } else if label.key.is_box() {
            (folded.0.clone(), folded.1.as_str())
        } else if rect.width < NAMED_WIDTH {
            slivers.push((palette.fill(base, &label.name, is_faded), rect));
            continue;
        } else {
            palette.paint(base, &label.name, is_faded)
        };
        canvas.fill(rect, &fill);
        canvas.label(rect, &name, || (scene.note)(flame_box.total, all), text);
    }
    canvas.fill_all(slivers);
    canvas.context.set_global_alpha(0.45);
    match flame.changes.is_empty() {
        true => canvas.fill_all(merged),
        false => merged.into_iter().for_each(|(_, rect)| canvas.fill(rect, &neutral.0)),
    }
    canvas.context.set_global_alpha(1.0);
    for rect in scene.selected.iter().filter_map(|&index| on_screen(flame.boxes.get(index)?)) {
        canvas.outline(rect, &canvas.variable("--text"), 2.0);
    }
}

/// A box of folded frames says that it opens, and how many it holds if there is room.
fn caption(label: &NodeLabel, folded: u8, fits: impl Fn(&str) -> bool) -> Cow<'_, str> {
    if !label.key.is_box() {
        return Cow::Borrowed(&label.name);
    }
    let whole = format!("{} · {} ▸", label.name, format::frames(folded));
    Cow::Owned(if fits(&whole) { whole } else { format!("▸ {}", label.name) })
}

/// Where a function comes from. With no library or file, its outermost namespace has to do.
fn origin(label: &NodeLabel) -> &str {
    let (file, _) = crate::names::file_and_line(&label.source);
    let namespace =
        label.name.trim_start_matches(['<', '_', '&']).split([':', '.', '/', '_', '`']).next();
    [label.library.as_str(), file]
        .into_iter()
        .chain(namespace)
        .find(|text| !text.is_empty())
        .unwrap_or_default()
}

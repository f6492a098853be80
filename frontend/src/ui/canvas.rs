//! Drawing on a canvas in CSS pixels, sharp at any pixel ratio, in the page's colours.

use std::cell::Cell;
use std::sync::OnceLock;

use flamewatch_protocol::CategoryInfo;
use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::{CanvasRenderingContext2d, CssStyleDeclaration, HtmlCanvasElement};

use crate::color::{self, Rgb};
use crate::names;

const TEXT_PADDING: f64 = 4.0;
/// A narrower box has no room for a name.
pub const NAMED_WIDTH: f64 = 12.0 + 2.0 * TEXT_PADDING;

pub struct Canvas {
    pub context: CanvasRenderingContext2d,
    pub width: f64,
    pub height: f64,
    ratio: f64,
    style: CssStyleDeclaration,
    is_italic: Cell<bool>,
}

#[derive(Clone, Copy)]
pub struct Rect {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

impl Canvas {
    /// Sizes and clears it.
    pub fn prepare(element: &HtmlCanvasElement, (width, height): (f64, f64)) -> Option<Self> {
        let ratio = window().device_pixel_ratio();
        let pixels = [width, height].map(|size| (size * ratio).round() as u32);
        if [element.width(), element.height()] != pixels {
            element.set_width(pixels[0]);
            element.set_height(pixels[1]);
            let style = web_sys::HtmlElement::style(element);
            style.set_property("width", &format!("{width}px")).ok()?;
            style.set_property("height", &format!("{height}px")).ok()?;
        }
        let context: CanvasRenderingContext2d = element.get_context("2d").ok()??.unchecked_into();
        let style = window().get_computed_style(element).ok()??;
        context.set_transform(ratio, 0.0, 0.0, ratio, 0.0, 0.0).ok()?;
        context.clear_rect(0.0, 0.0, width, height);
        context.set_font(&format!("12px {}", style.get_property_value("font-family").ok()?));
        context.set_text_baseline("middle");
        Some(Self { context, width, height, ratio, style, is_italic: Cell::new(false) })
    }

    /// Italics are about as wide as upright letters, so one table of widths serves both.
    pub fn set_italic(&self, is_italic: bool) {
        if self.is_italic.replace(is_italic) != is_italic {
            let style = if is_italic { "italic " } else { "" };
            self.context.set_font(&format!("{style}12px {}", self.variable("font-family")));
        }
    }

    /// The value of a CSS variable.
    pub fn variable(&self, name: &str) -> String {
        self.style.get_property_value(name).unwrap_or_default()
    }

    pub fn fill(&self, rect: Rect, color: &str) {
        self.context.set_fill_style_str(color);
        self.fill_snapped(rect);
    }

    /// For thousands of boxes. Choosing a colour costs more than filling, so each is chosen once.
    pub fn fill_all(&self, mut boxes: Vec<(Rgb, Rect)>) {
        boxes.sort_by_key(|&([red, green, blue], _)| u32::from_be_bytes([0, red, green, blue]));
        for alike in boxes.chunk_by(|a, b| a.0 == b.0) {
            self.context.set_fill_style_str(&color::css(alike[0].0));
            alike.iter().for_each(|&(_, rect)| self.fill_snapped(rect));
        }
    }

    /// Edges snap to device pixels, and nothing shrinks to nothing.
    fn fill_snapped(&self, rect: Rect) {
        let (x, y) = (self.snap(rect.x), self.snap(rect.y));
        let width = (self.snap(rect.x + rect.width) - x).max(1.0 / self.ratio);
        self.context.fill_rect(
            x,
            y,
            width,
            (self.snap(rect.y + rect.height) - y).max(1.0 / self.ratio),
        );
    }

    pub fn outline(&self, rect: Rect, color: &str, thickness: f64) {
        self.context.set_stroke_style_str(color);
        self.context.set_line_width(thickness);
        let (x, y) = (self.snap(rect.x) + thickness / 2.0, self.snap(rect.y) + thickness / 2.0);
        self.context.stroke_rect(
            x,
            y,
            (self.snap(rect.width) - thickness).max(1.0),
            self.snap(rect.height) - thickness,
        );
    }

    pub fn text(&self, text: &str, x: f64, middle: f64, color: &str) {
        self.context.set_fill_style_str(color);
        _ = self.context.fill_text(text, x.round(), middle.round());
    }

    /// A name, shortened to fit its box, and after it `note` if there is room to spare.
    pub fn label(&self, rect: Rect, name: &str, note: impl FnOnce() -> String, color: &str) {
        self.fitted(rect, |room| names::shorten(name, room, |it| self.text_width(it)), note, color);
    }

    /// The same for text that is no function's name, and so only loses its end.
    pub fn plain_label(&self, rect: Rect, text: &str, note: impl FnOnce() -> String, color: &str) {
        self.fitted(rect, |room| names::cut(text, room, |it| self.text_width(it)), note, color);
    }

    fn fitted(
        &self,
        rect: Rect,
        fit: impl FnOnce(f64) -> String,
        note: impl FnOnce() -> String,
        color: &str,
    ) {
        if rect.width < NAMED_WIDTH {
            return;
        }
        let room = rect.width - 2.0 * TEXT_PADDING;
        let shown = fit(room);
        let (x, middle) = (rect.x + TEXT_PADDING, rect.y + rect.height / 2.0 + 0.5);
        self.text(&shown, x, middle, color);
        let used = self.text_width(&shown) + 8.0;
        if room - used > 24.0
            && let note = note()
            && self.text_width(&note) <= room - used
        {
            self.context.set_global_alpha(0.68);
            self.text(&note, x + used, middle, color);
            self.context.set_global_alpha(1.0);
        }
    }

    /// Asking the browser for each string is too slow, so ASCII widths are measured once.
    pub fn text_width(&self, text: &str) -> f64 {
        static ASCII: OnceLock<[f64; 128]> = OnceLock::new();
        let measure = |c: char| {
            self.context.measure_text(c.encode_utf8(&mut [0; 4])).map_or(7.0, |size| size.width())
        };
        let ascii = ASCII.get_or_init(|| std::array::from_fn(|code| measure(code as u8 as char)));
        text.chars().map(|c| ascii.get(c as usize).copied().unwrap_or_else(|| measure(c))).sum()
    }

    fn snap(&self, length: f64) -> f64 {
        (length * self.ratio).round() / self.ratio
    }
}

/// The colours of one profile's categories in the present theme.
#[derive(Clone, Default, PartialEq)]
pub struct Palette {
    pub categories: Vec<CategoryInfo>,
    pub dark: bool,
}

impl Palette {
    pub fn label(&self, category: u16) -> String {
        self.categories
            .get(usize::from(category))
            .map(|info| info.label.clone())
            .unwrap_or_default()
    }

    pub fn is_other(&self, category: u16) -> bool {
        self.categories.get(usize::from(category)).is_none_or(|info| info.label == "Other")
    }

    /// A transparent category is all but the background's colour, so that its boxes can be seen.
    pub fn rgb(&self, category: u16) -> Rgb {
        let shades = self.categories.get(usize::from(category)).and_then(|info| info.rgb);
        shades.unwrap_or([[222, 222, 228], [52, 53, 60]])[usize::from(self.dark)]
    }

    /// Native code that a script calls has the script's category, so it takes a greyer shade of it.
    pub fn of_frame(&self, category: u16, is_script: bool) -> Rgb {
        let is_language =
            |it: &CategoryInfo| ["Java", "JavaScript", "Python"].contains(&&*it.label);
        match !is_script && self.categories.get(usize::from(category)).is_some_and(is_language) {
            true => color::greyer(self.rgb(category), self.dark),
            false => self.rgb(category),
        }
    }

    /// With no category to go by, a slice's or marker's name gives the hue.
    pub fn of_event(&self, category: u16, name: &str) -> Rgb {
        if self.is_other(category) { color::hue_of(name, self.dark) } else { self.rgb(category) }
    }

    pub fn css(&self, category: u16) -> String {
        color::css(self.rgb(category))
    }

    /// The fill of a box.
    pub fn fill(&self, base: Rgb, name: &str, is_faded: bool) -> Rgb {
        let tint = color::tint(base, name, self.dark);
        if is_faded { color::faded(tint, self.dark) } else { tint }
    }

    /// The same, and the colour of the text on it.
    pub fn paint(&self, base: Rgb, name: &str, is_faded: bool) -> (String, &'static str) {
        let fill = self.fill(base, name, is_faded);
        let faded_text = if self.dark { "#9a9ba5" } else { "#6e6e79" };
        (color::css(fill), if is_faded { faded_text } else { color::text_on(fill) })
    }
}

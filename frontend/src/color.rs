//! The colours of boxes.

use std::sync::LazyLock;

pub type Rgb = [u8; 3];

/// For libraries and names: hues that sit well together, in the light and the dark theme.
const HUES: [[Rgb; 2]; 10] = [
    [[42, 195, 162], [0, 135, 135]],
    [[69, 161, 255], [38, 113, 205]],
    [[255, 148, 0], [196, 104, 8]],
    [[160, 110, 235], [122, 74, 196]],
    [[112, 196, 62], [62, 134, 40]],
    [[240, 196, 25], [168, 136, 8]],
    [[240, 104, 150], [176, 62, 112]],
    [[40, 186, 214], [16, 124, 160]],
    [[245, 118, 84], [184, 78, 54]],
    [[112, 130, 240], [82, 92, 200]],
];

pub fn hash(text: &str) -> u32 {
    text.bytes()
        .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// A hue that depends only on the text.
pub fn hue_of(text: &str, dark: bool) -> Rgb {
    HUES[(hash(text) >> 8) as usize % HUES.len()][usize::from(dark)]
}

/// A softer tint for a large box, varied by its name so that neighbours differ.
pub fn tint(color: Rgb, name: &str, dark: bool) -> Rgb {
    let variation = f32::from((hash(name) >> 4) as u8 % 16) / 100.0;
    // Deep hues need more white than pale ones before dark text reads well on them.
    let lightening = 0.62 - 0.4 * luminance(color).min(0.6);
    if dark {
        mix(color, [30, 31, 36], 0.12 + variation)
    } else {
        mix(color, [255; 3], lightening - 0.1 + variation)
    }
}

pub fn greyer(color: Rgb, dark: bool) -> Rgb {
    mix(color, if dark { [74, 76, 86] } else { [190, 190, 198] }, 0.6)
}

/// For boxes that a search does not match.
pub fn faded(color: Rgb, dark: bool) -> Rgb {
    mix(color, if dark { [34, 35, 40] } else { [246, 246, 248] }, 0.8)
}

pub fn text_on(background: Rgb) -> &'static str {
    if luminance(background) > 0.2 { "#15141a" } else { "#ffffff" }
}

pub fn css([red, green, blue]: Rgb) -> String {
    format!("#{red:02x}{green:02x}{blue:02x}")
}

pub fn mix(from: Rgb, to: Rgb, share: f32) -> Rgb {
    std::array::from_fn(|i| (f32::from(from[i]) * (1.0 - share) + f32::from(to[i]) * share) as u8)
}

fn luminance(color: Rgb) -> f32 {
    static LINEAR: LazyLock<[f32; 256]> =
        LazyLock::new(|| std::array::from_fn(|channel| (channel as f32 / 255.0).powf(2.2)));
    let linear = color.map(|channel| LINEAR[usize::from(channel)]);
    0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]
}

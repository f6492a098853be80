//! The colours that categories are named by.

/// Red, green and blue for the light theme, then for the dark.
pub type Shades = [[u8; 3]; 2];

const NAMED: [(&str, u32, u32); 15] = [
    ("blue", 0x0060df, 0x0a84ff),
    ("green", 0x12bc00, 0x058b00),
    ("orange", 0xff9400, 0xd76e00),
    ("purple", 0x6200a4, 0x8a00eb),
    ("teal", 0x2ac3a2, 0x008787),
    ("yellow", 0xffe129, 0xbe9b00),
    ("magenta", 0xed00b5, 0xb5007f),
    ("lightblue", 0x45a1ff, 0x45a1ff),
    ("lightgreen", 0x30e60b, 0x57c84d),
    ("brown", 0xa44900, 0xa44900),
    ("lightred", 0xdd9fa5, 0xa4535a),
    ("slate", 0x9fb3d1, 0x52658a),
    ("red", 0xd70022, 0xd70022),
    ("grey", 0xb1b1b3, 0x737373),
    ("darkgrey", 0x737373, 0x4a4a4f),
];

/// `None` is transparent. An unknown colour gets a hue that depends only on `label`.
pub fn shades(color: &str, label: &str) -> Option<Shades> {
    let color = color.to_ascii_lowercase().replace("gray", "grey");
    match NAMED.iter().find(|(name, ..)| *name == color) {
        _ if color == "transparent" => None,
        Some((_, light, dark)) => {
            Some([light, dark].map(|rgb| [16, 8, 0].map(|shift| (rgb >> shift) as u8)))
        }
        None => {
            let hash = label
                .bytes()
                .fold(7u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x9e37_79b1));
            let turn = f32::from((hash >> 16) as u16) / 65_536.0;
            Some([on_color_wheel(turn, 150.0, 90.0), on_color_wheel(turn, 120.0, 70.0)])
        }
    }
}

/// Each channel swings around `middle`, a third of a turn after the last.
fn on_color_wheel(turn: f32, middle: f32, swing: f32) -> [u8; 3] {
    [0.0, 1.0, 2.0].map(|third: f32| {
        (middle + swing * (std::f32::consts::TAU * (turn - third / 3.0)).cos()) as u8
    })
}

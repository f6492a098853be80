//! Pure computing, in slow waves.

use std::hint::black_box;

use flamewatch_annotate::{CategoryPair, label};

use super::{Clock, Tick};

const SIDE: usize = 48;
type Picture = [f32; SIDE * SIDE];

#[inline(never)]
pub fn render_thumbnails(clock: Clock) {
    while clock.is_running() {
        let tick = Tick::busy_for(0.2 + 0.6 * clock.wave(7.0));
        while tick.wants_more() {
            let mut picture = [0.0; SIDE * SIDE];
            let drawing = label("Draw a thumbnail", CategoryPair::Graphics);
            draw_scene(&mut picture, clock.wave(11.0) as f32);
            let filtering = label("Filter it", CategoryPair::Media);
            apply_filters(&mut picture);
            drop((filtering, drawing));
            black_box(compress(&picture));
        }
    }
}

#[inline(never)]
fn draw_scene(picture: &mut Picture, zoom: f32) {
    for (index, pixel) in picture.iter_mut().enumerate() {
        let [x, y] = [index % SIDE, index / SIDE].map(|at| at as f32 / SIDE as f32 - 0.5);
        *pixel = trace_fractal(x * (2.0 + zoom) - 0.5, y * 2.0) * light_pixel(x, y);
    }
}

#[inline(never)]
fn trace_fractal(x: f32, y: f32) -> f32 {
    let (mut real, mut imaginary, mut steps) = (0.0, 0.0, 0.0);
    while steps < 100.0 && real * real + imaginary * imaginary < 4.0 {
        (real, imaginary) = (real * real - imaginary * imaginary + x, 2.0 * real * imaginary + y);
        steps += 1.0;
    }
    steps / 100.0
}

#[inline(never)]
fn light_pixel(x: f32, y: f32) -> f32 {
    let mut light = 0.0;
    for lamp in [1.0, 2.0, 3.0, 4.0] {
        light += (x * lamp).sin() * (y * lamp).cos();
    }
    light.abs()
}

#[inline(never)]
fn apply_filters(picture: &mut Picture) {
    for _ in 0..3 {
        blur(picture);
        blur(picture);
        correct_gamma(picture);
    }
    black_box(picture);
}

#[inline(never)]
fn blur(picture: &mut Picture) {
    for at in SIDE..picture.len() - SIDE {
        picture[at] =
            (picture[at - 1] + picture[at + 1] + picture[at - SIDE] + picture[at + SIDE]) / 4.0;
    }
}

#[inline(never)]
fn correct_gamma(picture: &mut Picture) {
    for pixel in picture {
        *pixel = pixel.powf(0.8);
    }
}

#[inline(never)]
fn compress(picture: &Picture) -> f32 {
    let mut energy = 0.0;
    for block in picture.chunks(8) {
        energy += transform_block(block);
    }
    energy
}

#[inline(never)]
fn transform_block(block: &[f32]) -> f32 {
    let mut energy = 0.0;
    for frequency in 0..block.len() {
        for (at, pixel) in block.iter().enumerate() {
            energy += pixel * ((at as f32 + 0.5) * frequency as f32 * 0.39).cos();
        }
    }
    energy
}

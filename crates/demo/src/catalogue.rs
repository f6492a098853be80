//! Allocating, then sorting, then a rest, every five seconds.

use std::collections::HashMap;
use std::hint::black_box;

use flamewatch_annotate::label;

use super::{Clock, Dice, Tick};

const WORDS: [&str; 8] = ["red", "oak", "table", "lamp", "wool", "large", "garden", "chair"];

struct Product {
    title: String,
    cents: u64,
}

#[inline(never)]
pub fn rebuild_search_index(clock: Clock) {
    let (mut dice, mut products) = (Dice(1), Vec::new());
    while clock.is_running() {
        let phase = clock.seconds() % 5.0;
        let tick = Tick::busy_for(if phase < 3.5 { 0.7 } else { 0.0 });
        while tick.wants_more() {
            let _step = label(if phase < 2.5 { "Index products" } else { "Rank products" }, None);
            if phase < 2.5 {
                products = load_products(&mut dice);
                black_box(index_words(&products));
            } else {
                rank_products(&mut products);
            }
        }
    }
}

#[inline(never)]
fn load_products(dice: &mut Dice) -> Vec<Product> {
    let mut products = Vec::new();
    for _ in 0..1500 {
        products.push(Product { title: compose_title(dice), cents: dice.roll() % 9999 });
    }
    products
}

#[inline(never)]
fn compose_title(dice: &mut Dice) -> String {
    let mut title = String::new();
    for _ in 0..5 {
        title = [&title, WORDS[dice.roll() as usize % WORDS.len()], " "].concat();
    }
    title
}

#[inline(never)]
fn index_words(products: &[Product]) -> HashMap<String, Vec<usize>> {
    let mut index: HashMap<String, Vec<usize>> = HashMap::new();
    for (number, product) in products.iter().enumerate() {
        for word in split_title(&product.title) {
            index.entry(word).or_default().push(number);
        }
    }
    index
}

#[inline(never)]
fn split_title(title: &str) -> Vec<String> {
    let mut words = Vec::new();
    for word in title.split(' ') {
        words.push(word.to_owned());
    }
    words
}

#[inline(never)]
fn rank_products(products: &mut [Product]) {
    sort_by_title(products);
    sort_by_price(products);
    black_box(products);
}

#[inline(never)]
fn sort_by_title(products: &mut [Product]) {
    products.sort_by(|a, b| a.title.cmp(&b.title));
    black_box(products);
}

#[inline(never)]
fn sort_by_price(products: &mut [Product]) {
    products.sort_unstable_by_key(|product| product.cents);
    black_box(products);
}

//! Finds the functions of several builds that are one function.
//!
//! Names decide, since a binary may be renamed and a format may not know libraries or files.
//! Functions of one name stay apart only by what both sides agree on: a file or library, and
//! within that an order of declaration.

use std::borrow::Cow;

use flamewatch_profile::{FunctionId, Profile};
use hashbrown::HashMap;

use super::names::{is_address, stable_name, without_lambda_marks};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
}

/// Equal for functions that are one.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Identity<'a> {
    Named {
        name: Cow<'a, str>,
        place: Option<&'a str>,
        /// Which of the functions of that name and place it is.
        rank: Option<usize>,
    },
    /// Addresses move with each build, so a library's unnamed code counts as one function.
    Unnamed { library: &'a str },
}

/// What tells apart the functions of one name in one file. An edit can change all of it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    line: u32,
    column: u32,
    /// For a C++ lambda, the numbers in its name, and the rest of the name.
    numbers: Vec<u64>,
    spelling: String,
}

/// Among more namesakes than this, equal counts on both sides are likely to be chance.
const MOST_PAIRED_IN_ORDER: usize = 8;

/// By profile, then by function.
pub fn identities<'a>(profiles: &[(&'a Profile, Side)]) -> Vec<Vec<Identity<'a>>> {
    let functions = |&(profile, _): &(&'a Profile, Side)| {
        (0..profile.functions.len()).map(|id| describe(profile, FunctionId::new(id))).collect()
    };
    let described: Vec<Vec<(Identity, Position)>> = profiles.iter().map(functions).collect();
    let mut namesakes: HashMap<&Identity, [Vec<&Position>; 2]> = HashMap::new();
    for (functions, &(_, side)) in described.iter().zip(profiles) {
        for (identity, position) in functions {
            namesakes.entry(identity).or_default()[side as usize].push(position);
        }
    }
    let rankings: HashMap<&Identity, Option<[Vec<&Position>; 2]>> = namesakes
        .into_iter()
        .filter(|(_, sides)| sides.iter().all(|positions| !positions.is_empty()))
        .map(|(identity, sides)| (identity, rankings(sides)))
        .collect();
    let settled = |side: Side, (identity, position): &(Identity<'a>, Position)| {
        let Identity::Named { name, place, .. } = identity else { return identity.clone() };
        let shared = rankings.get(identity);
        let rank = shared.and_then(|it| it.as_ref()?[side as usize].binary_search(&position).ok());
        Identity::Named { name: name.clone(), place: place.filter(|_| shared.is_some()), rank }
    };
    let sides = described.iter().zip(profiles);
    sides.map(|(all, &(_, side))| all.iter().map(|it| settled(side, it)).collect()).collect()
}

/// For each side, positions in order, such that equal rows are one function. `None` if there is
/// no telling which is which, and they must count as one.
fn rankings(mut sides: [Vec<&Position>; 2]) -> Option<[Vec<&Position>; 2]> {
    for positions in &mut sides {
        positions.sort_unstable();
        positions.dedup();
    }
    let [before, after] = &sides;
    let (fewer, more) = if before.len() <= after.len() { (before, after) } else { (after, before) };
    // One side may lack a rare function. But a new lambda takes the number of an old one.
    let is_unmoved = |it: &&Position| more.binary_search(it).is_ok() && it.numbers.is_empty();
    if fewer.iter().all(is_unmoved) {
        return Some([more.clone(), more.clone()]);
    }
    // After an edit, a position that both sides have in different rows may be another function's.
    let is_pair = |(old, new): (&&Position, &&Position)| {
        old == new || old.spelling == new.spelling && after.binary_search(old).is_err()
    };
    let is_in_order = before.len() == after.len()
        && before.len() <= MOST_PAIRED_IN_ORDER
        && before.iter().zip(after).all(is_pair);
    (before == after || is_in_order).then_some(sides)
}

fn describe(profile: &Profile, id: FunctionId) -> (Identity<'_>, Position) {
    let function = &profile[id];
    let name = &profile[function.name];
    let library = function.library.map_or("", |library| &profile[library].name);
    if function.unnamed || is_address(name) {
        return (Identity::Unnamed { library }, Position::default());
    }
    let mut name = stable_name(name);
    let mut position =
        Position { line: function.line, column: function.column, ..Position::default() };
    if let Cow::Owned(unmarked) = without_lambda_marks(&name) {
        let numbers = name.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok());
        position.numbers = numbers.collect();
        position.spelling = name.replace(|c: char| c.is_ascii_digit(), "");
        name = unmarked.into();
    }
    // Each build may be in a folder of its own.
    let file = profile[function.file].rsplit(['/', '\\']).next().filter(|file| !file.is_empty());
    (Identity::Named { name, place: Some(file.unwrap_or(library)), rank: None }, position)
}

//! Guesses from their names which profiles are the runs before a change, and which those after.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Before,
    After,
    Neither,
}

const BEFORE: [&str; 7] = ["before", "old", "base", "baseline", "main", "master", "pre"];
const AFTER: [&str; 4] = ["after", "new", "head", "post"];

/// `names` are in the order of opening. Words decide. Without them, of two series of numbered runs
/// the first is before, and of any other list the first half.
pub fn guess(names: &[&str]) -> Vec<Side> {
    let said = Vec::from_iter(names.iter().map(|name| by_words(name)));
    let rest = match [Side::Before, Side::After].map(|side| said.contains(&Some(side))) {
        [true, true] => Side::Neither,
        [true, false] if said.contains(&None) => Side::After,
        [false, true] if said.contains(&None) => Side::Before,
        _ => return by_order(names),
    };
    said.into_iter().map(|side| side.unwrap_or(rest)).collect()
}

/// The first such word decides, so a folder outranks the file in it.
fn by_words(name: &str) -> Option<Side> {
    name.to_lowercase().split(|c: char| !c.is_alphabetic()).find_map(|word| match () {
        () if BEFORE.contains(&word) => Some(Side::Before),
        () => AFTER.contains(&word).then_some(Side::After),
    })
}

fn by_order(names: &[&str]) -> Vec<Side> {
    let series = |name: &&str| match name.rsplit_once('/') {
        Some((folder, _)) => folder.to_owned(),
        None => name.matches(char::is_alphabetic).collect(),
    };
    let all = Vec::from_iter(names.iter().map(series));
    let are_two = std::collections::BTreeSet::from_iter(&all).len() == 2;
    let is_before =
        |place: usize| if are_two { all[place] == all[0] } else { place < all.len() / 2 };
    (0..all.len()).map(|place| if is_before(place) { Side::Before } else { Side::After }).collect()
}

#[cfg(test)]
mod tests {
    use super::Side::*;
    use super::*;

    #[test]
    fn words_decide_and_then_the_order() {
        let folders = ["after/run-01", "after/run-02", "before/run-01", "notes"];
        assert_eq!(guess(&folders), [After, After, Before, Neither]);
        assert_eq!(guess(&["patch/1", "base/1", "base/2"]), [After, Before, Before]);
        assert_eq!(guess(&["v1/a", "v1/b", "v1/c", "v2/a"]), [Before, Before, Before, After]);
        assert_eq!(
            guess(&["main-1", "main-2", "main-3", "main-4"]),
            [Before, Before, After, After]
        );
    }
}

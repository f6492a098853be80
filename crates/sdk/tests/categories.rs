//! `flamewatch-annotate` depends on no other crate of ours, so its category ids are committed.
//! `UPDATE_EXPECT=1 cargo test -p flamewatch-sdk` writes them again.

use expect_test::expect_file;
use flamewatch_profile::CategoryPair;

#[test]
fn the_rust_ids_are_fresh() {
    let variants = CategoryPair::ALL.map(|pair| format!("    {pair:?} = {},\n", pair as u16));
    expect_file!["../../annotate/src/categories.rs"].assert_eq(&format!(
        "//! Generated from `categories.yaml` by the tests of `flamewatch-sdk`.\n\n\
         /// A category and one of its subcategories.\n\
         #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]\n\
         #[allow(clippy::upper_case_acronyms)]\n\
         #[non_exhaustive]\n\
         pub enum CategoryPair {{\n{}}}\n",
        variants.concat()
    ));
}

#[test]
fn the_c_ids_are_fresh() {
    const START: &str = "    /* Generated from categories.yaml. */\n";
    const END: &str = "    /* End of the generated part. */\n";
    let header = include_str!("../../annotate/include/flamewatch.h");
    let (before, after) = (header.split_once(START).unwrap().0, header.split_once(END).unwrap().1);
    let ids =
        CategoryPair::ALL.map(|it| format!("    FLAMEWATCH_{} = {},\n", it.name(), it as u16));
    expect_file!["../../annotate/include/flamewatch.h"]
        .assert_eq(&[before, START, &ids.concat(), END, after].concat());
}

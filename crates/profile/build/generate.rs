//! Writes checked categories and rules as Rust source.

use crate::spec::{self, Category, Rule, Subcategory};

pub fn enums(categories: &[Category]) -> String {
    let pairs: Vec<(&Category, usize, &Subcategory)> = categories
        .iter()
        .flat_map(|c| c.subcategories.iter().enumerate().map(move |(i, s)| (c, i, s)))
        .collect();
    let each_category = |line: &dyn Fn(&Category, String) -> String| -> String {
        categories.iter().map(|c| line(c, c.variant()) + ",\n").collect()
    };
    let each_pair = |line: &dyn Fn(&Subcategory, String) -> String| -> String {
        pairs.iter().map(|(c, _, s)| line(s, c.pair_variant(s)) + ",\n").collect()
    };
    let lookup: String = pairs
        .iter()
        .map(|(c, index, s)| {
            let (pair, category, label) = (c.pair_variant(s), c.variant(), &s.label);
            format!("Self::{pair} => PairInfo {{ category: Category::{category}, subcategory: {index}, label: {label:?} }},\n")
        })
        .collect();
    format!(
        "const ID_LIMIT: u16 = {limit};

        /// A built-in category.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(clippy::upper_case_acronyms)]
        pub enum Category {{ {category_variants} }}

        impl Category {{
            pub const COUNT: usize = {category_count};
            pub const ALL: [Self; Self::COUNT] = [{all_categories}];
            pub const fn label(self) -> &'static str {{ match self {{ {labels} }} }}
            pub const fn color(self) -> &'static str {{ match self {{ {colors} }} }}
        }}

        /// A built-in category with one of its subcategories. The discriminant is the stable id.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(clippy::upper_case_acronyms)]
        #[repr(u16)]
        pub enum CategoryPair {{ {pair_variants} }}

        impl CategoryPair {{
            pub const COUNT: usize = {pair_count};
            pub const ALL: [Self; Self::COUNT] = [{all_pairs}];
            pub const fn name(self) -> &'static str {{ match self {{ {names} }} }}
            pub const fn info(self) -> PairInfo {{ match self {{ {lookup} }} }}
            pub const fn from_id(id: u16) -> Option<Self> {{ match id {{ {ids} _ => None }} }}
        }}",
        limit = spec::ID_LIMIT,
        category_count = categories.len(),
        pair_count = pairs.len(),
        category_variants = each_category(&|_, v| v),
        all_categories = each_category(&|_, v| format!("Self::{v}")),
        labels = each_category(&|c, v| format!("Self::{v} => {:?}", c.label)),
        colors = each_category(&|c, v| format!("Self::{v} => {:?}", c.color)),
        pair_variants = each_pair(&|s, v| format!("{v} = {}", s.id)),
        all_pairs = each_pair(&|_, v| format!("Self::{v}")),
        names = each_pair(&|s, v| format!("Self::{v} => {:?}", s.name)),
        ids = each_pair(&|s, v| format!("{} => Some(Self::{v})", s.id)),
    )
}

pub fn rules(rules: &[Rule], categories: &[Category]) -> String {
    let rows: String = rules
        .iter()
        .filter_map(|rule| {
            let Rule { covers_kernel, covers_callees, fallback, within, functions, libraries, files, .. } = rule;
            let pair = spec::variant_of(&rule.pair, categories)?;
            Some(format!(
                "Rule {{ pair: CategoryPair::{pair}, covers_kernel: {covers_kernel}, fallback: {fallback},
                covers_callees: {covers_callees},
                within: &{within:?}, functions: &{functions:?}, libraries: &{libraries:?}, files: &{files:?} }},\n"
            ))
        })
        .collect();
    format!("&[{rows}]")
}

//! Reads the category files and checks their rules. Each fault names its entry.

use std::collections::HashMap;

use serde::Deserialize;

/// Higher ids belong to the categories that imported files define.
pub const ID_LIMIT: u16 = 1024;

const COLORS: &[&str] = &[
    "transparent",
    "blue",
    "lightblue",
    "green",
    "lightgreen",
    "yellow",
    "orange",
    "teal",
    "purple",
    "magenta",
    "brown",
    "red",
    "lightred",
    "grey",
    "gray",
    "darkgrey",
    "darkgray",
    "slate",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Category {
    pub name: String,
    pub label: String,
    pub color: String,
    pub subcategories: Vec<Subcategory>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subcategory {
    pub name: String,
    pub label: String,
    pub id: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rule {
    pub pair: String,
    pub covers_kernel: bool,
    pub covers_callees: bool,
    pub fallback: bool,
    pub within: Vec<String>,
    pub functions: Vec<String>,
    pub libraries: Vec<String>,
    pub files: Vec<String>,
}

impl Category {
    pub fn variant(&self) -> String {
        identifier(&self.label)
    }

    pub fn pair_variant(&self, subcategory: &Subcategory) -> String {
        if subcategory.name == self.name {
            self.variant()
        } else {
            self.variant() + &identifier(&subcategory.label)
        }
    }
}

/// `JIT Compile (ion)` becomes `JITCompileIon`.
fn identifier(label: &str) -> String {
    label
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(|word| word[..1].to_ascii_uppercase() + &word[1..])
        .collect()
}

pub fn categories(yaml: &str) -> Result<Vec<Category>, String> {
    let categories: Vec<Category> = serde_saphyr::from_str(yaml).map_err(|e| e.to_string())?;
    let mut owners: HashMap<String, &str> = HashMap::new();
    for category in &categories {
        check_category(category)?;
        for subcategory in &category.subcategories {
            let name = subcategory.name.as_str();
            for unique in [
                format!("the name {name}"),
                format!("the id {}", subcategory.id),
                format!("the Rust variant {}", category.pair_variant(subcategory)),
            ] {
                if let Some(owner) = owners.get(&unique) {
                    return Err(format!("{name}: {unique} is taken by {owner}; choose another"));
                }
                owners.insert(unique, name);
            }
        }
    }
    Ok(categories)
}

fn check_category(category: &Category) -> Result<(), String> {
    let Category { name, color, subcategories, .. } = category;
    if !COLORS.contains(&color.as_str()) {
        return Err(format!("{name}: unknown color {color}; use one of {}", COLORS.join(", ")));
    }
    if !category.variant().starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Err(format!("{name}: the label must start with a letter, to make a Rust variant"));
    }
    let Some(default) = subcategories.first() else {
        return Err(format!("{name}: no subcategories; add a default one named {name}"));
    };
    if default.name != *name {
        return Err(format!(
            "{}: the first subcategory of {name} must be named {name}",
            default.name
        ));
    }
    for (index, Subcategory { name: pair, label, id }) in subcategories.iter().enumerate() {
        let suffix = pair.strip_prefix(name.as_str()).and_then(|rest| rest.strip_prefix('_'));
        if index > 0 && suffix.is_none_or(str::is_empty) {
            return Err(format!("{pair}: a subcategory of {name} must be named {name}_Suffix"));
        }
        if pair.is_empty() || !pair.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(format!(
                "{pair}: a name holds only letters, digits and _, to make a C identifier"
            ));
        }
        if identifier(label).is_empty() {
            return Err(format!("{pair}: the label needs a letter or digit"));
        }
        if *id >= ID_LIMIT {
            return Err(format!("{pair}: the id must be below {ID_LIMIT}"));
        }
    }
    Ok(())
}

pub fn rules(yaml: &str, categories: &[Category]) -> Result<Vec<Rule>, String> {
    let rules: Vec<Rule> = serde_saphyr::from_str(yaml).map_err(|e| e.to_string())?;
    for Rule { pair, functions, libraries, files, .. } in &rules {
        if variant_of(pair, categories).is_none() {
            return Err(format!("{pair}: no subcategory in categories.yaml has this name"));
        }
        if functions.is_empty() && libraries.is_empty() && files.is_empty() {
            return Err(format!("{pair}: the rule needs functions, libraries or files"));
        }
    }
    Ok(rules)
}

pub fn variant_of(pair: &str, categories: &[Category]) -> Option<String> {
    categories.iter().find_map(|category| {
        let subcategory = category.subcategories.iter().find(|s| s.name == pair)?;
        Some(category.pair_variant(subcategory))
    })
}

//! Reads the rules for folding, and writes them as Rust source.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    name: String,
    role: Role,
    #[serde(default)]
    functions: Vec<String>,
    #[serde(default)]
    libraries: Vec<String>,
    #[serde(default)]
    files: Vec<String>,
    #[serde(default)]
    unnamed_in: Vec<String>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    Runtime,
    Glue,
    Plumbing,
    Library,
}

pub fn rules(yaml: &str) -> Result<String, String> {
    let rules: Vec<Rule> = serde_saphyr::from_str(yaml).map_err(|e| e.to_string())?;
    if rules.len() >= usize::from(u8::MAX) {
        return Err("a rule's number must fit a byte; join some rules".into());
    }
    let row = |Rule { name, role, functions, libraries, files, unnamed_in }: &Rule| {
        format!(
            "Rule {{ name: {name:?}, role: FoldRole::{role:?}, functions: &{functions:?},
            libraries: &{libraries:?}, files: &{files:?}, unnamed_in: &{unnamed_in:?} }},\n"
        )
    };
    Ok(format!("&[{}]", rules.iter().map(row).collect::<String>()))
}

//! Generates the category enums and the rule tables from the YAML files in `assets`.

mod folds;
mod generate;
mod spec;

use std::error::Error;
use std::path::Path;
use std::{env, fs};

fn main() {
    if let Err(error) = run() {
        println!("cargo::error={}", error.to_string().replace('\n', " "));
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let categories = spec::categories(&asset("categories.yaml")?)
        .map_err(|fault| format!("assets/categories.yaml: {fault}"))?;
    let rules = spec::rules(&asset("category-rules.yaml")?, &categories)
        .map_err(|fault| format!("assets/category-rules.yaml: {fault}"))?;
    let folds = folds::rules(&asset("fold-rules.yaml")?)
        .map_err(|fault| format!("assets/fold-rules.yaml: {fault}"))?;
    let out = env::var("OUT_DIR")?;
    fs::write(Path::new(&out).join("builtin.rs"), generate::enums(&categories))?;
    fs::write(Path::new(&out).join("rules.rs"), generate::rules(&rules, &categories))?;
    fs::write(Path::new(&out).join("folds.rs"), folds)?;
    Ok(())
}

fn asset(name: &str) -> Result<String, String> {
    let path = format!("../../assets/{name}");
    println!("cargo::rerun-if-changed={path}");
    fs::read_to_string(&path).map_err(|error| format!("assets/{name}: {error}"))
}

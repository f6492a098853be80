//! What a source file's name says about the functions in it.

use flamewatch_profile::FunctionKind;

pub(crate) fn kind_of_file(path: &str) -> FunctionKind {
    match path.rsplit_once('.').map_or("", |(_, extension)| extension) {
        "py" => FunctionKind::Python,
        "js" | "mjs" | "cjs" | "jsx" | "ts" | "tsx" => FunctionKind::JavaScript,
        "java" | "kt" | "scala" => FunctionKind::Java,
        "rb" | "php" | "lua" => FunctionKind::Script,
        _ if path.starts_with("<frozen ") => FunctionKind::Python,
        _ if path.starts_with("node:") => FunctionKind::JavaScript,
        _ => FunctionKind::Native,
    }
}

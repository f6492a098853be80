//! Symbol names as programmers wrote them.

use cpp_demangle::{DemangleOptions, Symbol};

/// What compilers append to a copy or a fragment of a function.
const COPY_MARKS: [&str; 8] =
    ["cold", "constprop", "isra", "part", "lto_priv", "llvm", "localalias", "abi0"];

/// Without parameters, hashes and copy marks, so that one function has one name.
pub(crate) fn demangle(symbol: &str) -> String {
    if let Some(target) = symbol.strip_suffix("@plt") {
        return format!("{}@plt", demangle_function(target));
    }
    demangle_function(symbol)
}

fn demangle_function(symbol: &str) -> String {
    let bare = without_copy_marks(symbol);
    // A C++ variable can pass for Rust, but not a C++ function, whose parameters follow the `E`.
    if let Ok(rust) = rustc_demangle::try_demangle(bare) {
        return format!("{rust:#}");
    }
    let options = DemangleOptions::new().no_params().no_return_type();
    let cpp = bare.starts_with("_Z").then(|| Symbol::new(bare).ok()).flatten();
    cpp.and_then(|cpp| cpp.demangle_with_options(&options).ok()).unwrap_or_else(|| bare.into())
}

fn without_copy_marks(mut symbol: &str) -> &str {
    loop {
        let unnumbered = symbol.rsplit_once('.').filter(|(_, last)| last.parse::<u64>().is_ok());
        match unnumbered.map_or(symbol, |(rest, _)| rest).rsplit_once('.') {
            Some((rest, mark)) if COPY_MARKS.contains(&mark) => symbol = rest,
            _ => return symbol,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_bare() {
        for (symbol, name) in [
            ("malloc", "malloc"),
            ("parse.constprop.0.isra.0", "parse"),
            ("parse.cold", "parse"),
            ("main.run.func1.2", "main.run.func1.2"),
            ("_ZN5shape6Circle4areaEv", "shape::Circle::area"),
            ("_Z3maxIiET_S0_S0_.part.0", "max<int>"),
            ("_Znwm@plt", "operator new@plt"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.123", "core::fmt::write"),
            ("_RNvCs1234_4demo4spin", "demo::spin"),
            ("_Z", "_Z"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }
}

//! Shortens a function's name to fit, keeping the part that tells it apart.

/// Drops parameters and template arguments, and then leading namespaces, as far as is needed.
pub fn without_clutter(name: &str, room: f64, width: impl Fn(&str) -> f64) -> String {
    if width(name) <= room {
        return name.into();
    }
    let bare = without_arguments(name);
    let mut rest = bare.as_str();
    while width(rest) > room
        && let Some(shorter) = without_first_namespace(rest)
    {
        rest = shorter;
    }
    rest.into()
}

/// The same, and if that is not enough, cuts the end.
pub fn shorten(name: &str, room: f64, width: impl Fn(&str) -> f64) -> String {
    let rest = without_clutter(name, room, &width);
    if width(&rest) <= room {
        return rest;
    }
    let mut left = room - width("…");
    let fits = |c: &char| {
        left -= width(c.encode_utf8(&mut [0; 4]));
        left >= 0.0
    };
    let kept: String = rest.chars().take_while(fits).collect();
    if kept.chars().nth(1).is_some() { kept + "…" } else { String::new() }
}

/// `/rustc/<commit>/` is no real folder, so it is left out.
pub fn source(path: &str) -> &str {
    path.strip_prefix("/rustc/")
        .and_then(|rest| rest.split_once('/'))
        .map_or(path, |(_, rest)| rest)
}

fn without_arguments(name: &str) -> String {
    let mut bare = String::new();
    let mut depth = 0usize;
    // In `<Type<T> as Trait>::method` the outer brackets hold the type, which is worth keeping.
    let qualified = name.strip_prefix('<');
    let mut in_qualifier = qualified.is_some();
    let mut previous = ' ';
    for c in qualified.unwrap_or(name).chars() {
        let opens_arguments =
            depth > 0 || previous.is_alphanumeric() || matches!(previous, '_' | '>');
        match c {
            '<' | '(' if opens_arguments && !bare.ends_with("operator") => depth += 1,
            '<' if depth == 0 && bare.ends_with("::") => {
                bare.truncate(bare.len() - 2);
                depth += 1;
            }
            '>' | ')' if depth > 0 && previous != '-' => depth -= 1,
            '>' if in_qualifier && previous != '-' => {
                in_qualifier = false;
                bare.truncate(bare.find(" as ").unwrap_or(bare.len()));
            }
            _ if depth == 0 => bare.push(c),
            _ => {}
        }
        previous = c;
    }
    bare.trim_end_matches(" const").into()
}

fn without_first_namespace(name: &str) -> Option<&str> {
    // Dots and slashes separate packages only in names like `java/util/Map.get`, not in prose.
    let is_dotted = !name.contains([' ', '[', ':']);
    let (_, rest) =
        name.split_once("::").or_else(|| name.split_once(['.', '/']).filter(|_| is_dotted))?;
    let is_own_name = rest.starts_with(|c: char| c.is_alphabetic() || "_~(".contains(c));
    let is_suffix =
        ["isra", "part", "cold", "constprop", "llvm", "func", "so"].iter().any(|suffix| {
            rest.strip_prefix(suffix)
                .is_some_and(|end| !end.starts_with(|c: char| c.is_alphabetic() || c == '_'))
        });
    (is_own_name && !is_suffix).then_some(rest)
}

#[cfg(test)]
mod tests {
    fn shorten(name: &str, room: usize) -> String {
        super::shorten(name, room as f64, |text| text.chars().count() as f64)
    }

    #[test]
    fn arguments_go_first_then_namespaces_then_the_end() {
        let name = "net::Pool<std::vector<int> >::acquire(Key const&, int) const";
        assert_eq!(shorten(name, 99), name);
        assert_eq!(shorten(name, 30), "net::Pool::acquire");
        assert_eq!(shorten(name, 14), "Pool::acquire");
        assert_eq!(shorten(name, 7), "acquire");
        assert_eq!(shorten(name, 5), "acqu…");
        assert_eq!(shorten(name, 2), "");
    }

    #[test]
    fn the_functions_own_name_stays() {
        assert_eq!(shorten("app::server::run::{{closure}}", 17), "run::{{closure}}");
        assert_eq!(shorten("app::server::run::{{closure}}", 8), "run::{{…");
        assert_eq!(shorten("<a::Buffer<T> as io::Write>::flush", 15), "Buffer::flush");
        assert_eq!(shorten("core::mem::swap::<u8>", 10), "mem::swap");
        assert_eq!(shorten("java/util/HashMap.get", 12), "HashMap.get");
        assert_eq!(shorten("parse_header.isra.0", 10), "parse_hea…");
        assert_eq!(shorten("(anonymous namespace)::step(int)", 28), "(anonymous namespace)::step");
        assert_eq!(shorten("fib (job.py:9)", 8), "fib (jo…");
    }
}

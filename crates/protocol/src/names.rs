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
    cut(&without_clutter(name, room, &width), room, width)
}

/// Cuts the end of any text that does not fit.
pub fn cut(text: &str, room: f64, width: impl Fn(&str) -> f64) -> String {
    if width(text) <= room {
        return text.into();
    }
    let mut left = room - width("…");
    let fits = |c: &char| {
        left -= width(c.encode_utf8(&mut [0; 4]));
        left >= 0.0
    };
    let kept: String = text.chars().take_while(fits).collect();
    if kept.chars().nth(1).is_some() { kept + "…" } else { String::new() }
}

/// `/rustc/<commit>/` is no real folder, so it is left out.
pub fn source(path: &str) -> &str {
    path.strip_prefix("/rustc/")
        .and_then(|rest| rest.split_once('/'))
        .map_or(path, |(_, rest)| rest)
}

/// What a table shows beside a name. A script has no library, and its position tells its
/// anonymous functions apart.
pub fn place<'a>(library: &'a str, source: &'a str) -> &'a str {
    if library.is_empty() { source.rsplit('/').next().unwrap_or(source) } else { library }
}

/// The file and the line of a label's `FILE:LINE:COLUMN`, `FILE:LINE` or `FILE`.
pub fn file_and_line(source: &str) -> (&str, Option<u32>) {
    let (mut file, mut line) = (source, None);
    for _ in 0..2 {
        if let Some((rest, Ok(number))) = file.rsplit_once(':').map(|(a, b)| (a, b.parse())) {
            (file, line) = (rest, Some(number));
        }
    }
    (file, line)
}

/// The operators whose own brackets open and close nothing, longest first.
const OPERATORS: [&str; 12] =
    ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "<", ">"];

/// Without parameters, template arguments and the return type.
pub fn without_arguments(name: &str) -> String {
    // In `<Type<T> as Trait>::method` the outer brackets hold the type, which is worth keeping.
    let mut in_qualifier = name.starts_with('<') && name.contains(">::");
    let mut rest = &name[usize::from(in_qualifier)..];
    let (mut bare, mut open, mut has_parameters) = (String::new(), Vec::new(), false);
    while let Some(c) = rest.chars().next() {
        let before = &name[..name.len() - rest.len()];
        let operator = OPERATORS.iter().find(|it| rest.starts_with(**it));
        let operator = operator.filter(|it| ends_with_operator(before) || **it == "->");
        let token = &rest[..operator.map_or(c.len_utf8(), |it| it.len())];
        rest = &rest[token.len()..];
        // After a space or a dot, a bracket is part of prose or of a name such as `Map.<init>`.
        let is_attached = !before.is_empty() && !before.ends_with([' ', '.', ':', '(', '<'])
            || before.ends_with("< ");
        match (c, open.last()) {
            _ if operator.is_some() && open.is_empty() => bare.push_str(token),
            _ if operator.is_some() => {}
            ('(', Some(_)) | ('<', Some('<')) => open.push(c),
            (')', Some('(')) | ('>', Some('<')) | (']', Some('[')) => drop(open.pop()),
            (_, Some(_)) => {}
            ('(' | '<', None) if is_attached => {
                bare.truncate(bare.trim_end().len());
                open.push(c);
                has_parameters |= c == '(';
            }
            ('<', None) if bare.ends_with("::") => {
                bare.truncate(bare.len() - 2);
                open.push(c);
            }
            ('[', None) if rest.starts_with("abi:") => open.push(c),
            ('>', None) if in_qualifier => {
                in_qualifier = false;
                bare.truncate(bare.find(" as ").unwrap_or(bare.len()));
            }
            _ => bare.push(c),
        }
    }
    let bare = bare.replace(" const::", "::");
    let bare = bare.trim_end_matches(" &&").trim_end_matches(" &").trim_end_matches(" const");
    // The spaces of `operator new` and `(anonymous namespace)` do not end a return type.
    let head = &bare[..bare.find("operator ").unwrap_or(bare.len())];
    let mut spaces = head.rmatch_indices(' ').map(|(at, _)| at + 1);
    let start = spaces.find(|&at| !head[at..].starts_with("namespace)"));
    let is_signature =
        has_parameters && name.trim_end_matches(" const").ends_with(')') && !name.contains(") (");
    bare[start.filter(|_| is_signature).unwrap_or(0)..].into()
}

fn ends_with_operator(text: &str) -> bool {
    let rest = text.strip_suffix("operator");
    rest.is_some_and(|rest| !rest.ends_with(|c: char| c.is_alphanumeric() || c == '_'))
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

    #[test]
    fn operators_lambdas_and_nested_templates_keep_their_own_name() {
        for (name, bare) in [
            (
                "std::operator+<char, std::char_traits<char>, std::allocator<char> >",
                "std::operator+",
            ),
            ("std::operator<< <std::char_traits<char> >", "std::operator<<"),
            ("std::operator< <char, std::allocator<char> >", "std::operator<"),
            ("std::operator<=><int, std::pair<int, int> >", "std::operator<=>"),
            (
                "std::unique_ptr<A, std::default_delete<A> >::operator->",
                "std::unique_ptr::operator->",
            ),
            ("std::map<int, std::vector<int> >::operator[]", "std::map::operator[]"),
            (
                "std::ranges::__sort_fn::operator()<std::vector<int>&, main::{lambda(auto:1&)#1}>",
                "std::ranges::__sort_fn::operator()",
            ),
            ("call<&A::operator>, std::function<int (int)> >", "call"),
            ("check<((3)>(2)), 1>", "check"),
            ("A::f(int) const::{lambda(int)#2}::operator()", "A::f::{lambda#2}::operator()"),
            ("A<int>::operator unsigned int() const", "A::operator unsigned int"),
            ("std::to_string[abi:cxx11]", "std::to_string"),
            ("void (anonymous namespace)::run<int>(int)", "(anonymous namespace)::run"),
            ("java.lang.String shop.Cart.label(int, java.lang.String)", "shop.Cart.label"),
            ("void shop.Cart.<init>(int)", "shop.Cart.<init>"),
            ("<F as core::ops::Fn<fn() -> u8>>::call", "F::call"),
            ("outer.<locals>.inner", "outer.<locals>.inner"),
            ("<module>", "<module>"),
            ("main.(*Cart).total", "main.(*Cart).total"),
            ("get size (a.js:3)", "get size (a.js:3)"),
        ] {
            assert_eq!(super::without_arguments(name), bare);
        }
        assert_eq!(shorten("long shop.Cart.total(int)", 12), "Cart.total");
        assert_eq!(shorten("std::operator+<char, std::allocator<char> >", 10), "operator+");
    }

    #[test]
    fn a_source_may_have_a_line_and_a_column() {
        let parts = ["a.js", "a.js:3", "http://host:80/a.js:3:14"].map(super::file_and_line);
        assert_eq!(parts, [("a.js", None), ("a.js", Some(3)), ("http://host:80/a.js", Some(3))]);
    }
}

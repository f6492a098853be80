//! Finds comments, strings, numbers and keywords in source text. It knows no grammar.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Plain,
    Comment,
    Text,
    Number,
    Keyword,
}

impl Token {
    pub fn class(self) -> Option<&'static str> {
        match self {
            Self::Plain => None,
            Self::Comment => Some("comment"),
            Self::Text => Some("string"),
            Self::Number => Some("numeral"),
            Self::Keyword => Some("keyword"),
        }
    }
}

struct Language {
    extensions: &'static str,
    /// What opens a comment or string, and what closes it; empty for the line's end. Longer first.
    spans: &'static [Span],
    keywords: &'static str,
}

#[derive(Clone, Copy)]
struct Span {
    open: &'static str,
    close: &'static str,
    token: Token,
    crosses_lines: bool,
}

const fn span(open: &'static str, close: &'static str, token: Token, crosses_lines: bool) -> Span {
    Span { open, close, token, crosses_lines }
}

const SLASHES: Span = span("//", "", Token::Comment, false);
const BLOCK: Span = span("/*", "*/", Token::Comment, true);
const DOUBLE: Span = span("\"", "\"", Token::Text, false);
const SINGLE: Span = span("'", "'", Token::Text, false);
const BACKTICK: Span = span("`", "`", Token::Text, true);
const TRIPLE: Span = span("\"\"\"", "\"\"\"", Token::Text, true);

const LANGUAGES: &[Language] = &[
    Language {
        extensions: "rs",
        // A lone ' is a lifetime, so of characters only those that would open a string are known.
        spans: &[
            SLASHES,
            BLOCK,
            span("'\"", "'", Token::Text, false),
            span("'\\\"", "'", Token::Text, false),
            span("r#\"", "\"#", Token::Text, true),
            Span { crosses_lines: true, ..DOUBLE },
        ],
        keywords: "as async await break const continue crate dyn else enum extern false fn for if \
            impl in let loop match mod move mut pub ref return self Self static struct super trait \
            true type unsafe use where while",
    },
    Language {
        // The C++ library's headers have no extension.
        extensions: "c h cc cpp cxx hh hpp hxx tcc inl inc m mm cu S ",
        spans: &[SLASHES, BLOCK, DOUBLE, SINGLE],
        keywords: "auto bool break case catch char class const constexpr continue default define \
            delete do double elif else endif enum extern false float for goto if ifdef ifndef \
            include inline int long namespace new noexcept nullptr operator private protected \
            public return short signed sizeof static struct switch template this throw true try \
            typedef typename union unsigned using virtual void volatile while",
    },
    Language {
        extensions: "go",
        spans: &[SLASHES, BLOCK, DOUBLE, SINGLE, BACKTICK],
        keywords: "break case chan const continue default defer else false for func go goto if \
            import interface map nil package range return select struct switch true type var",
    },
    Language {
        extensions: "js mjs cjs jsx ts tsx java kt cs",
        spans: &[SLASHES, BLOCK, TRIPLE, DOUBLE, SINGLE, BACKTICK],
        keywords: "async await break case catch class const continue default do else enum export \
            extends false final finally for function if implements import in instanceof interface \
            let new null of package private protected public return static super switch this \
            throw true try typeof var void while yield",
    },
    Language {
        extensions: "py",
        spans: &[
            span("#", "", Token::Comment, false),
            TRIPLE,
            span("'''", "'''", Token::Text, true),
            DOUBLE,
            SINGLE,
        ],
        keywords: "False None True and as assert async await break class continue def del elif \
            else except finally for from global if import in is lambda not or pass raise return \
            try while with yield",
    },
];

/// A minified file is one line, of which only the start is shown.
const LONGEST_LINE: usize = 1000;

/// A file, and for each line where it lies and what is still open at its start.
pub struct Highlighted {
    text: String,
    language: Option<&'static Language>,
    lines: Vec<(std::ops::Range<usize>, Option<&'static Span>)>,
}

impl Highlighted {
    pub fn new(path: &str, text: String) -> Self {
        let name = path.rsplit('/').next().unwrap_or(path);
        let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
        let language = LANGUAGES.iter().find(|it| it.extensions.split(' ').any(|e| e == extension));
        let (mut lines, mut start, mut open) = (Vec::new(), 0, None);
        for whole in text.split_inclusive('\n') {
            let line = whole.trim_end_matches(['\n', '\r']);
            let line = &line[..line.floor_char_boundary(LONGEST_LINE)];
            lines.push((start..start + line.len(), open));
            start += whole.len();
            open = language.and_then(|language| language.scan(line, open, |_, _| {}));
        }
        Self { text, language, lines }
    }

    pub fn line_count(&self) -> u32 {
        self.lines.len() as u32
    }

    /// At most this many columns, with tabs four wide.
    pub fn width(&self) -> usize {
        let width = |line: &str| line.len() + 3 * line.matches('\t').count();
        self.lines.iter().map(|(line, _)| width(&self.text[line.clone()])).max().unwrap_or(0)
    }

    pub fn line(&self, row: u32) -> Vec<(Token, String)> {
        let Some((line, open)) = self.lines.get(row as usize) else { return Vec::new() };
        let line = &self.text[line.clone()];
        let Some(language) = self.language else { return vec![(Token::Plain, line.into())] };
        let mut pieces: Vec<(Token, String)> = Vec::new();
        language.scan(line, *open, |token, text| {
            let is_keyword = || language.keywords.split(' ').any(|keyword| keyword == text);
            let token = if token == Token::Plain && is_keyword() { Token::Keyword } else { token };
            match pieces.last_mut() {
                Some((last, joined)) if *last == token => joined.push_str(text),
                _ => pieces.push((token, text.into())),
            }
        });
        pieces
    }
}

impl Language {
    /// Returns what stays open. Keywords are given as plain words.
    fn scan(
        &self,
        mut rest: &str,
        mut open: Option<&'static Span>,
        mut found: impl FnMut(Token, &str),
    ) -> Option<&'static Span> {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        while let Some(first) = rest.chars().next() {
            let (token, length) = if let Some(span) = open {
                let end = span.end_in(rest);
                open = open.filter(|_| end.is_none());
                (span.token, end.unwrap_or(rest.len()))
            } else if let Some(span) = self.spans.iter().find(|span| rest.starts_with(span.open)) {
                open = Some(span);
                (span.token, span.open.len())
            } else if first.is_ascii_digit() {
                (Token::Number, rest.find(|c| !is_word(c)).unwrap_or(rest.len()))
            } else {
                let word = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                (Token::Plain, word.max(first.len_utf8()))
            };
            found(token, &rest[..length]);
            rest = &rest[length..];
        }
        open.filter(|span| span.crosses_lines)
    }
}

impl Span {
    fn end_in(&self, text: &str) -> Option<usize> {
        let mut characters = text.char_indices().filter(|_| !self.close.is_empty());
        while let Some((at, character)) = characters.next() {
            if text[at..].starts_with(self.close) {
                return Some(at + self.close.len());
            }
            if character == '\\' && self.token == Token::Text && !self.open.starts_with('r') {
                characters.next();
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(path: &str, text: &str) -> Vec<String> {
        let file = Highlighted::new(path, text.into());
        let mark = |(token, text): (Token, String)| match token.class() {
            Some(class) => format!("{}<{text}>", &class[..1]),
            None => text,
        };
        (0..file.line_count()).map(|row| file.line(row).into_iter().map(mark).collect()).collect()
    }

    #[test]
    fn comments_cross_lines_and_hide_in_strings() {
        assert_eq!(
            marked("a.c", "if (x1) /* é\r\nif */ f(\"/*\\\"\", 0x1F); // 2\nint y;"),
            ["k<if> (x1) c</* é>", r#"c<if */> f(s<"/*\"">, n<0x1F>); c<// 2>"#, "k<int> y;"]
        );
    }

    #[test]
    fn each_language_has_its_own_marks() {
        assert_eq!(marked("a.rs", "fn f<'a>('\"') {}"), ["k<fn> f<'a>(s<'\"'>) {}"]);
        assert_eq!(marked("a.py", "a // 2 # b"), ["a // n<2> c<# b>"]);
        assert_eq!(marked("a.txt", "if 1"), ["if 1"]);
    }
}

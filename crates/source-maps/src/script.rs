//! One script that has a source map.

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use hashbrown::HashMap;
use oxc_sourcemap::{SourceMap, Token};
use percent_encoding::percent_decode_str;

use crate::declaration::{self, ANONYMOUS, INITIALIZERS};
use crate::files::Files;
use crate::location::resolve;
use crate::text::Text;
use crate::{Generated, Original};

/// The most that stands in a header besides the name.
const KEYWORDS_LENGTH: usize = "static async function* ".len();
/// A map is held against its script in this many mappings on each side of a function.
const CHECKED_TOKENS: u32 = 16;
/// Tools misplace a few mappings, and the map of another build has many such.
const MOST_MISPLACED: usize = 2;

pub(crate) struct Script {
    /// `None` if only the map is here.
    text: Option<Text>,
    map: SourceMap<'static>,
    /// Where each source is.
    sources: Vec<Option<String>>,
    /// By source, for those met so far.
    originals: HashMap<u32, Option<Text>>,
    /// How many functions were where the profile says, in both the script and the map.
    found: usize,
    missed: usize,
}

/// Where in its line a function starts, counted from 0.
#[derive(Clone, Copy)]
pub(crate) struct Start {
    column: u32,
    /// The name of a function that the engine has made up, which has no header.
    initializer: Option<&'static str>,
}

impl Script {
    /// `None` if the script has no map that may be read.
    pub fn load(location: &str, files: &mut Files) -> Result<Option<Self>, String> {
        let text = files.read(location);
        let link = text.as_deref().and_then(map_link);
        let found = match link.and_then(|link| link.strip_prefix("data:")) {
            Some(data) => Some((decode_data_url(data)?, location.into())),
            None => {
                let linked = link.map(|link| {
                    let path = link.split(['?', '#']).next().unwrap_or(link);
                    resolve(location, &percent_decode_str(path).decode_utf8_lossy())
                });
                let mut places = linked.into_iter().chain([format!("{location}.map")]);
                places.find_map(|place| Some((files.read(&place)?, place)))
            }
        };
        let Some((json, base)) = found else { return Ok(None) };
        // A served map may start with a line that keeps it from being run as a script.
        let guard = if json.starts_with(")]}'") { json.find('\n').unwrap_or(0) } else { 0 };
        let map = SourceMap::from_json_string(&json[guard..]).map_err(|error| error.to_string())?;
        let file = |source: &str| match map.get_source_root().unwrap_or_default() {
            root if root.is_empty() || source.contains("://") => resolve(&base, source),
            root => resolve(&base, &format!("{}/{source}", root.strip_suffix('/').unwrap_or(root))),
        };
        let sources = map.get_sources().map(|source| source.map(file)).collect();
        let (text, map) = (text.as_deref().map(Text::new), map.into_owned());
        Ok(Some(Self { text, map, sources, originals: HashMap::new(), found: 0, missed: 0 }))
    }

    pub fn is_another_build(&self) -> bool {
        self.missed > self.found.min(1 + self.found / 10)
    }

    pub fn embedded_source(&self, file: &str) -> Option<&str> {
        let mut sources = (0..).zip(&self.sources).filter(|(_, it)| it.as_deref() == Some(file));
        sources.find_map(|(source, _)| self.map.get_source_content(source))
    }

    /// `None` if the function is not there, or if the map does not fit there.
    pub fn check(&mut self, generated: &Generated) -> Option<Start> {
        let (name, line, column) = (&*generated.name, generated.line - 1, generated.column - 1);
        // This is the script's top level, which belongs to no one source.
        if (line, column) == (0, 0)
            && [ANONYMOUS, "(root scope)", &generated.script].contains(&name)
        {
            return None;
        }
        let initializer = INITIALIZERS.into_iter().find(|&it| it == name);
        let Some(text) = self.text.as_ref().filter(|_| initializer.is_none()) else {
            return Some(Start { column, initializer });
        };
        let start_at = |column| match declaration::starts_function(text, line, column, name) {
            true => Some(Start { column, initializer: None }),
            false => declaration::initializer_at(text, line, column)
                .map(|name| Start { column, initializer: Some(name) }),
        };
        // Firefox counted columns from 0 until 2023.
        let found = start_at(column).or_else(|| start_at(column + 1));
        let found = found.filter(|start| self.fits_near(text, line, start.column));
        *(if found.is_some() { &mut self.found } else { &mut self.missed }) += 1;
        found
    }

    /// A build without source maps leaves the map of an older one beside its script. Mappings then
    /// fall inside words, which otherwise happens only in a map that has one for every character.
    fn fits_near(&self, text: &Text, line: u32, column: u32) -> bool {
        let middle = self.count_tokens_up_to(line, column);
        let near = middle.saturating_sub(CHECKED_TOKENS)..middle.saturating_add(CHECKED_TOKENS);
        let tokens = near.filter_map(|index| self.map.get_token(index));
        let places: Vec<_> = tokens.map(|it| (it.get_dst_line(), it.get_dst_col())).collect();
        let is_misplaced = |pair: &&[(u32, u32)]| {
            let (line, column) = pair[1];
            pair[0] != (line, column.wrapping_sub(1)) && !text.is_between_words(line, column)
        };
        places.windows(2).filter(is_misplaced).count() <= MOST_MISPLACED
    }

    pub fn original(
        &mut self,
        generated: &Generated,
        Start { column, initializer }: Start,
        files: &mut Files,
    ) -> Option<Original> {
        let (name, line) = (generated.name.as_str(), generated.line - 1);
        let (token, is_in_header) = self.token_of_function(line, column, name)?;
        let source = token.get_source_id()?;
        let file = self.sources.get(source as usize)?.clone()?;
        let load = || match self.map.get_source_content(source) {
            Some(text) => Some(Text::new(text.trim_start_matches('\u{feff}'))),
            None => files.read(&file).as_deref().map(Text::new),
        };
        let text = self.originals.entry(source).or_insert_with(load).as_ref();
        let declared = text
            .filter(|_| is_in_header && initializer.is_none())
            .and_then(|text| declaration::name_at(text, token.get_src_line(), token.get_src_col()));
        Some(Original {
            script: generated.script.clone(),
            name: declared.unwrap_or_else(|| {
                initializer.or_else(|| self.listed_name(line, column, name)).unwrap_or(name).into()
            }),
            file,
            line: token.get_src_line().saturating_add(1),
            column: token.get_src_col().saturating_add(1),
            frame_line: self.frame_line(generated, source).unwrap_or(0),
        })
    }

    /// Also whether it is in the function's header. It is not in a map that has only lines.
    fn token_of_function(&self, line: u32, column: u32, name: &str) -> Option<(Token, bool)> {
        let is_in_header = |token: &Token| {
            let gap = (column - token.get_dst_col()) as usize;
            let is_header = |c: char| c.is_alphanumeric() || " _$#*'\"-.[]".contains(c);
            let between = || self.text.as_ref()?.before(line, column, gap);
            gap <= name.len() + KEYWORDS_LENGTH
                && between().is_none_or(|it| it.chars().all(is_header))
        };
        let nearest = self.tokens_up_to(line, column).next();
        let parameter = || self.token_at(line, column.checked_add(1)?);
        if let Some(token) = nearest.filter(is_in_header).or_else(parameter) {
            return Some((token, true));
        }
        nearest.filter(|_| self.tokens_up_to(line, u32::MAX).nth(1).is_none()).map(|it| (it, false))
    }

    /// What the map's `names` say of the identifier that the engine took the name from.
    fn listed_name(&self, line: u32, column: u32, name: &str) -> Option<&str> {
        let is_identifier = |token: &Token| {
            let gap = (column - token.get_dst_col()) as usize;
            match self.text.as_ref().and_then(|text| text.around(line, token.get_dst_col())) {
                Some((_, after)) => after.strip_prefix(name).is_some_and(|rest| {
                    !rest.starts_with(|c: char| c.is_alphanumeric() || c == '_')
                }),
                None => gap == name.len() || gap == name.len() + 1,
            }
        };
        let mut near = self.tokens_up_to(line, column).take(3).filter(is_identifier);
        near.find_map(|token| self.map.get_name(token.get_name_id()?))
    }

    /// A frame has no column, so its line means something only where the bundle has line breaks.
    fn frame_line(&self, generated: &Generated, source: u32) -> Option<u32> {
        let line = Some(generated.frame_line).filter(|&line| line > generated.line)? - 1;
        let first = self.map.get_token(self.count_tokens_up_to(line - 1, u32::MAX))?;
        (first.get_dst_line() == line && first.get_source_id() == Some(source))
            .then(|| first.get_src_line().saturating_add(1))
    }

    fn token_at(&self, line: u32, column: u32) -> Option<Token> {
        self.tokens_up_to(line, column).next().filter(|token| token.get_dst_col() == column)
    }

    /// The line's tokens at or before `column`, nearest first.
    fn tokens_up_to(&self, line: u32, column: u32) -> impl Iterator<Item = Token> {
        let tokens = (0..self.count_tokens_up_to(line, column)).rev();
        let tokens = tokens.filter_map(|index| self.map.get_token(index));
        tokens
            .take_while(move |token| token.get_dst_line() == line && token.get_dst_col() <= column)
    }

    /// The crate's own search allocates a row for every line up to one that the file chooses.
    fn count_tokens_up_to(&self, line: u32, column: u32) -> u32 {
        let (mut low, mut high) = (0, self.map.get_tokens().len() as u32);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.map.get_token(middle) {
                Some(it) if (it.get_dst_line(), it.get_dst_col()) <= (line, column) => {
                    low = middle + 1
                }
                _ => high = middle,
            }
        }
        low
    }
}

/// The last comment that names a map. Code that writes such comments has them in quotes.
fn map_link(script: &str) -> Option<&str> {
    let (before, rest) = script.rsplit_once(" sourceMappingURL=")?;
    let is_comment = ["//#", "//@", "/*#"].iter().any(|start| before.ends_with(start));
    let link = rest.split_ascii_whitespace().next()?.trim_end_matches("*/");
    (is_comment && !link.contains(['"', '\'', '`', '{'])).then_some(link)
}

fn decode_data_url(url: &str) -> Result<String, String> {
    let (kind, data) = url.split_once(',').ok_or("its data URL has no data")?;
    if !kind.ends_with(";base64") {
        return Ok(percent_decode_str(data).decode_utf8_lossy().into());
    }
    let bytes = BASE64_STANDARD_NO_PAD.decode(data.trim_end_matches('='));
    Ok(String::from_utf8_lossy(&bytes.map_err(|error| error.to_string())?).into())
}

//! From a channel's words to annotations. `flamewatch_annotate::channel` draws the layout.

use flamewatch_annotate::channel::{Kind, LABELS, cut};
use flamewatch_assemble::{Annotation, Label, NamedCode};
use flamewatch_profile::{CategoryPair, FunctionKind, Time};

pub(super) struct Raw<'a> {
    pub tid: u32,
    pub time: Time,
    kind: Kind,
    number: u64,
    words: &'a [u64],
    text: Vec<u8>,
}

impl<'a> Raw<'a> {
    /// Takes nothing unless `words` start with a whole record of a known kind.
    pub fn take(words: &mut &'a [u64]) -> Option<Self> {
        let (&[first, time, number], rest) = words.split_first_chunk()?;
        let kind = Kind::from_number((first >> 24) as u8)?;
        let (word_count, len) = ((first >> 12) as usize & 0xfff, first as usize & 0xfff);
        let (own, rest) = rest.split_at_checked(word_count)?;
        let (text, rest) = rest.split_at_checked(len.div_ceil(8))?;
        *words = rest;
        let text = text.iter().flat_map(|word| word.to_le_bytes()).take(len).collect();
        Some(Self { tid: (first >> 32) as u32, time: time as Time, kind, number, words: own, text })
    }

    /// `None` if it makes no sense.
    pub fn annotation(&self, outer_tid: impl Fn(u32) -> u32) -> Option<Annotation> {
        let (number, name) = (self.number, || text(cut(&self.text)));
        let depth = |depth: u64| depth.min(LABELS as u64) as usize;
        Some(match self.kind {
            Kind::Push => Annotation::Push(depth(number >> 32), label(&self.text, number)),
            Kind::Pop => Annotation::Pop(depth(number)),
            Kind::Tag => {
                let (key, value) = self.text.split_at_checked(number.try_into().ok()?)?;
                Annotation::Tag(text(cut(key)), Some(text(cut(value))))
            }
            Kind::ClearTag => Annotation::Tag(name(), None),
            Kind::Marker => Annotation::Marker(name()),
            Kind::Counter => {
                Annotation::Counter(name(), Some(f64::from_bits(number)).filter(|n| n.is_finite())?)
            }
            Kind::AsyncSlice => {
                Annotation::AsyncSlice(label(&self.text, number), *self.words.first()? as Time)
            }
            Kind::Phase => Annotation::Phase(name(), self.words.try_into().ok()?),
            Kind::Pause => Annotation::Pause(number != 0),
            Kind::PauseThread => {
                Annotation::PauseThread(outer_tid(*self.words.first()? as u32), number != 0)
            }
            Kind::End => Annotation::End,
            Kind::Load => Annotation::Load(self.code()?),
            Kind::Unload => Annotation::Unload(number),
            Kind::UnloadAll => Annotation::UnloadAll,
        })
    }

    fn code(&self) -> Option<NamedCode> {
        let (&size, lines) = self.words.split_first()?;
        let mut lines: Vec<_> = lines.iter().map(|&it| ((it >> 32) as u32, it as u32)).collect();
        lines.sort_by_key(|&(offset, _)| offset);
        let mut names = self.text.split(|&byte| byte == 0).map(text);
        let end = self.number.checked_add(u32::try_from(size).ok().filter(|&n| n > 0)?.into())?;
        let (name, alias, source_file) = (names.next()?, names.next()?, names.next()?);
        Some(NamedCode {
            addresses: self.number..end,
            name,
            alias,
            source_file,
            lines,
            kind: FunctionKind::Script,
        })
    }
}

/// The category is the low half of `details`. An id that we do not know gives none.
pub(super) fn label(name: &[u8], details: u64) -> Label {
    let pair = u16::try_from(details as u32).ok().and_then(CategoryPair::from_id);
    Label { name: text(cut(name)), category: pair.map(Into::into) }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

//! The types that a chunk declares. They are a tree of elements with attributes, much like XML.

use std::borrow::Cow;

use hashbrown::HashMap;

use super::cursor::{Cursor, Text};

pub(super) struct Type {
    pub name: String,
    pub layout: Layout,
    pub fields: Vec<Field>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    Byte,
    Short,
    Int,
    Long,
    Float,
    Double,
    Text,
    Fields,
}

pub(super) struct Field {
    pub name: String,
    /// A position among the chunk's types, or past them if it declares none with that id.
    pub of: usize,
    /// It holds a key in its type's pool of constants.
    pub is_pooled: bool,
    pub is_array: bool,
}

#[derive(Default)]
pub(super) struct Metadata {
    pub types: Vec<Type>,
    /// Positions in `types`.
    pub by_id: HashMap<u64, usize>,
}

impl Metadata {
    /// `event` is what follows the size and the type.
    pub fn read(mut event: Cursor) -> Option<Self> {
        let [_start, _duration, _version] = [event.number()?, event.number()?, event.number()?];
        let strings = (0..event.count()?).map(|_| match event.text()? {
            Text::Here(text) => Some(text),
            Text::Pooled(_) => None,
        });
        let strings: Vec<Cow<str>> = strings.collect::<Option<_>>()?;
        let string =
            |event: &mut Cursor| Some(&**strings.get(usize::try_from(event.number()?).ok()?)?);

        let (mut metadata, mut field_types) = (Self::default(), Vec::new());
        // Elements come parent first, and a field belongs to the class before it.
        let mut unread = 1;
        while unread > 0 {
            let element = string(&mut event)?;
            let attributes =
                (0..event.count()?).map(|_| string(&mut event).zip(string(&mut event)));
            let attributes: Vec<(&str, &str)> = attributes.collect::<Option<_>>()?;
            unread = event.count()?.checked_add(unread - 1)?;
            let get =
                |key| attributes.iter().find(|(name, _)| *name == key).map(|&(_, value)| value);
            let name = || get("name").filter(|name| name.len() <= 1024);
            if element == "class" {
                let (id, name) = (get("id")?.parse().ok()?, name()?);
                metadata.by_id.insert(id, metadata.types.len());
                let layout = Layout::of(name);
                metadata.types.push(Type { name: name.into(), layout, fields: Vec::new() });
            } else if element == "field" {
                field_types.push(get("class")?.parse::<u64>().ok()?);
                metadata.types.last_mut()?.fields.push(Field {
                    name: name()?.into(),
                    of: usize::MAX,
                    is_pooled: get("constantPool") == Some("true"),
                    is_array: get("dimension").is_some_and(|dimension| dimension != "0"),
                });
            }
        }
        let fields = metadata.types.iter_mut().flat_map(|declared| &mut declared.fields);
        for (field, id) in fields.zip(field_types) {
            field.of = metadata.by_id.get(&id).copied().unwrap_or(usize::MAX);
        }
        Some(metadata)
    }
}

impl Layout {
    fn of(name: &str) -> Self {
        match name {
            "boolean" | "byte" => Self::Byte,
            "short" => Self::Short,
            "char" | "int" => Self::Int,
            "long" => Self::Long,
            "float" => Self::Float,
            "double" => Self::Double,
            "java.lang.String" => Self::Text,
            _ => Self::Fields,
        }
    }
}

//! Finding a field's line in a manifest. Only errors need this, so the text is parsed again for it.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, SeqAccess, Visitor},
};
use serde_saphyr::Spanned;

use super::parse;

type Position = (usize, usize);

fn position_of<T>(spanned: &Spanned<T>) -> Position {
    (spanned.referenced.line() as usize, spanned.referenced.column() as usize)
}

/// The shape of a value: its keys or indices with their positions, or its text.
#[derive(Default)]
struct Outline {
    children: Vec<(String, Position, Outline)>,
    scalar: String,
}

impl Outline {
    /// `step` is a key, an index, or `name=web,protocol=TCP` for a list item.
    fn child(&self, step: &str) -> Option<&(String, Position, Self)> {
        let has = |item: &Self, pair: &str| {
            pair.split_once('=')
                .is_some_and(|(key, value)| item.child(key).is_some_and(|(_, _, child)| child.scalar == value))
        };
        let by_key = self.children.iter().find(|(key, ..)| key == step);
        by_key.or_else(|| {
            self.children.iter().find(|(_, _, item)| step.split(',').next().is_some_and(|pair| has(item, pair)))
        })
    }
}

/// The position of the field at `path`, or of as much of the path as exists.
pub fn position(text: &str, document: usize, mut path: &[String]) -> Option<Position> {
    let documents = parse::yaml::<Spanned<Outline>>(text).ok()?;
    let root = documents.get(document)?;
    let (mut at, mut outline) = (position_of(root), &root.value);
    // The server writes keys that contain dots, such as labels, as if they were several steps.
    while let Some((used, (_, position, child))) =
        (1..=path.len()).find_map(|used| Some((used, outline.child(&path[..used].join("."))?)))
    {
        (at, outline, path) = (*position, child, &path[used..]);
    }
    Some(at)
}

/// The first field path in a message of the API server, as steps.
pub fn field_in(message: &str) -> Vec<String> {
    let after = |marker| message.split_once(marker).map(|(_, rest): (&str, &str)| rest);
    let rest = after("unknown field \"").map(|rest| rest.split('"').next().unwrap_or(rest));
    let rest = rest.or_else(|| after(" is invalid: ")).or_else(|| after(" .")).unwrap_or_default();
    let field = rest.split(": ").next().unwrap_or_default().replace('"', "");
    field.split(['.', '[', ']']).filter(|step| !step.is_empty()).map(Into::into).collect()
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! visit_scalars {
    ($($method:ident: $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Self, E> {
            Ok(Self { scalar: value.to_string(), ..self })
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    visit_scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_none<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            self.children.push((self.children.len().to_string(), position_of(&item), item.value));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = entries.next_entry::<Spanned<String>, Self>()? {
            self.children.push((key.value.clone(), position_of(&key), value));
        }
        Ok(self)
    }
}

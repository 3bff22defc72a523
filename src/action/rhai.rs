//! Values as Rhai text.

use serde_json::Value;

use crate::base::tokens::{self, Class};

/// A Rhai string that holds exactly this text.
pub fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if c.is_control() => format!("\\u{:04x}", c as u32),
        _ => c.into(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

/// Unlike a value in a message, it is never cut short.
pub fn literal(value: &Value) -> String {
    let entry = |(key, value): (&String, &Value)| {
        let is_name = key.chars().all(|c| c.is_ascii_lowercase() || c == '_')
            && matches!(tokens::split(key)[..], [(Class::Name, _)]);
        format!("{}: {}", if is_name { key.clone() } else { quoted(key) }, literal(value))
    };
    match value {
        Value::Null => "()".into(),
        Value::String(text) => quoted(text),
        Value::Array(items) => format!("[{}]", items.iter().map(literal).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => format!("#{{ {} }}", map.iter().map(entry).collect::<Vec<_>>().join(", ")),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}

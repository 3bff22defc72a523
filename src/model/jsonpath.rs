//! kubectl's JSONPath dialect, less its templates.

use std::cmp::Ordering;

use serde_json::Value;

use super::{Error, Json, Result, schema};

const LONGEST: usize = 1000;

#[derive(Debug)]
enum Step {
    Field(String),
    Index(i64),
    Every,
    Descend,
    Slice(Option<i64>, Option<i64>, usize),
    Union(Vec<Step>),
    Filter(Vec<Step>, Option<(&'static str, Value)>),
}

/// A path that names one place gives its value, or null. Any other gives an array of matches,
/// except that a filter with a single match gives that match, as kubectl would print it.
pub fn query(root: &Value, path: &str) -> Result<Value> {
    let steps = parse(path)?;
    let found = follow(&steps, root);
    let plural = steps.iter().any(|step| !matches!(step, Step::Field(_) | Step::Index(_) | Step::Filter(..)));
    Ok(match found[..] {
        [] if !plural => Value::Null,
        [one] if !plural => one.clone(),
        _ => found.into_iter().cloned().collect(),
    })
}

/// Each way into an object that the path names, those in its filters included.
pub fn fields(path: &str) -> Result<Vec<Vec<schema::Step>>> {
    fn walk<'a>(steps: impl IntoIterator<Item = &'a Step>, mut way: Vec<schema::Step>) -> Vec<Vec<schema::Step>> {
        let mut ways = vec![];
        for step in steps {
            match step {
                Step::Union(parts) => ways.extend(parts.iter().flat_map(|part| walk(vec![part], way.clone()))),
                Step::Filter(inner, _) => ways.extend(walk(inner, [&way[..], &[schema::Step::Any]].concat())),
                _ => {}
            }
            way.push(match step {
                Step::Field(name) => schema::Step::Field(name.clone()),
                Step::Descend => schema::Step::Descend,
                _ => schema::Step::Any,
            });
        }
        [ways, vec![way]].concat()
    }
    Ok(walk(&parse(path)?, vec![]))
}

/// The type of the condition that the path picks, as in `.status.conditions[?(@.type=="Ready")]`.
pub fn condition_type(path: &str) -> Option<String> {
    let [Step::Field(status), Step::Field(list), Step::Filter(inner, Some(("==", name))), ..] = &parse(path).ok()?[..]
    else {
        return None;
    };
    let is_by_type =
        status == "status" && list == "conditions" && matches!(&inner[..], [Step::Field(own)] if own == "type");
    is_by_type.then(|| name.text().into())
}

fn parse(path: &str) -> Result<Vec<Step>> {
    parse_expression(path).map_err(|cause| {
        Error::usage(format!("bad JSONPath {path:?}: {cause}"))
            .help(r#"write one expression, like "{.spec.containers[0].image}""#)
    })
}

fn parse_expression(path: &str) -> Result<Vec<Step>, String> {
    if path.len() > LONGEST {
        return Err(format!("it is longer than {LONGEST} bytes"));
    }
    let path = path.trim();
    let path = path.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(path).trim();
    if find_unquoted(path, |c| c == '{' || c == '}').is_some() {
        return Err("templates and `range` are not supported".into());
    }
    match path.strip_prefix('$').unwrap_or(path) {
        "" if path.is_empty() => Err("it is empty".into()),
        rest if rest.is_empty() || rest.starts_with(['.', '[']) => parse_steps(rest),
        rest => parse_steps(&format!(".{rest}")),
    }
}

/// The first character outside quotes and brackets that `wanted` accepts.
fn find_unquoted(text: &str, wanted: impl Fn(char) -> bool) -> Option<usize> {
    let (mut quote, mut depth, mut escaped) = (None, 0, false);
    for (at, c) in text.char_indices() {
        match (quote, c) {
            _ if std::mem::take(&mut escaped) => {}
            (_, '\\') => escaped = true,
            (Some(open), _) if open == c => quote = None,
            (Some(_), _) => {}
            _ if depth == 0 && wanted(c) => return Some(at),
            (_, '\'' | '"') => quote = Some(c),
            (_, '[') => depth += 1,
            (_, ']') => depth -= 1,
            _ => {}
        }
    }
    None
}

fn parse_steps(mut rest: &str) -> Result<Vec<Step>, String> {
    let mut steps = vec![];
    while !rest.is_empty() {
        if let Some(inner) = rest.strip_prefix('[') {
            let end = find_unquoted(inner, |c| c == ']').ok_or("a `[` is not closed")?;
            steps.push(parse_bracket(inner[..end].trim())?);
            rest = &inner[end + 1..];
            continue;
        }
        rest = rest.strip_prefix('.').ok_or_else(|| format!("expected `.` or `[` before {rest:?}"))?;
        if let Some(tail) = rest.strip_prefix('.') {
            if steps.iter().any(|step| matches!(step, Step::Descend)) {
                return Err("`..` can stand only once".into());
            }
            steps.push(Step::Descend);
            rest = tail;
        }
        let (name, tail) = rest.split_at(find_unquoted(rest, |c| c == '.' || c == '[').unwrap_or(rest.len()));
        match name {
            "" => {}
            "*" => steps.push(Step::Every),
            _ if name.contains([' ', ']', '(', ')', '=']) => return Err(format!("{name:?} is not a field name")),
            _ => steps.push(Step::Field(name.replace('\\', ""))),
        }
        rest = tail;
    }
    Ok(steps)
}

fn unquote(text: &str) -> Option<String> {
    let inner = ['\'', '"'].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote))?;
    Some(inner.replace('\\', ""))
}

fn parse_bracket(inner: &str) -> Result<Step, String> {
    if let Some(filter) = inner.strip_prefix("?(").and_then(|rest| rest.strip_suffix(')')) {
        return parse_filter(filter.trim());
    }
    if let Some(comma) = find_unquoted(inner, |c| c == ',') {
        return Ok(Step::Union(vec![parse_bracket(inner[..comma].trim())?, parse_bracket(inner[comma + 1..].trim())?]));
    }
    if let Some(name) = unquote(inner) {
        return Ok(Step::Field(name));
    }
    let number = |text: &str| text.trim().parse::<i64>().map_err(|_| format!("{text:?} is not an index"));
    let bound = |text: &str| (!text.trim().is_empty()).then(|| number(text)).transpose();
    match inner.split(':').collect::<Vec<_>>()[..] {
        ["*"] => Ok(Step::Every),
        [index] => number(index).map(Step::Index),
        [start, end] => Ok(Step::Slice(bound(start)?, bound(end)?, 1)),
        [start, end, stride] => match usize::try_from(bound(stride)?.unwrap_or(1)) {
            Ok(stride @ 1..) => Ok(Step::Slice(bound(start)?, bound(end)?, stride)),
            _ => Err("a slice's step must be positive".into()),
        },
        _ => Err(format!("{inner:?} is not a slice")),
    }
}

fn parse_filter(filter: &str) -> Result<Step, String> {
    let filter = filter.strip_prefix('@').ok_or("a filter starts with `@`")?;
    let Some(at) = find_unquoted(filter, |c| "=!<>".contains(c)) else {
        return Ok(Step::Filter(parse_steps(filter)?, None));
    };
    let (path, test) = filter.split_at(at);
    let operator = ["==", "!=", "<=", ">=", "<", ">"].into_iter().find(|operator| test.starts_with(operator));
    let operator = operator.ok_or("a filter compares with ==, !=, <, <=, > or >=")?;
    let literal = test[operator.len()..].trim();
    if find_unquoted(literal, |c| c == '&' || c == '|').is_some() {
        return Err("a filter holds one comparison".into());
    }
    let value = unquote(literal).map(Value::String).or_else(|| serde_json::from_str(literal).ok());
    let value = value.ok_or_else(|| format!("{literal:?} is not a quoted string, a number or a boolean"))?;
    Ok(Step::Filter(parse_steps(path.trim())?, Some((operator, value))))
}

fn follow<'a>(steps: &[Step], root: &'a Value) -> Vec<&'a Value> {
    steps.iter().fold(vec![root], |values, step| values.into_iter().flat_map(|value| take(step, value)).collect())
}

fn take<'a>(step: &Step, value: &'a Value) -> Vec<&'a Value> {
    let items = value.items();
    let position = |index: i64| if index < 0 { index + items.len() as i64 } else { index };
    let clamp = |index: i64| position(index).clamp(0, items.len() as i64) as usize;
    let children = || items.iter().chain(value.entries().map(|(_, child)| child));
    match step {
        Step::Field(name) => value.get(name).into_iter().collect(),
        Step::Index(index) => usize::try_from(position(*index)).ok().and_then(|at| items.get(at)).into_iter().collect(),
        Step::Every => children().collect(),
        Step::Descend => std::iter::once(value).chain(children().flat_map(|child| take(step, child))).collect(),
        Step::Slice(start, end, stride) => {
            items.iter().take(end.map_or(items.len(), clamp)).skip(start.map_or(0, clamp)).step_by(*stride).collect()
        }
        Step::Union(parts) => parts.iter().flat_map(|part| take(part, value)).collect(),
        Step::Filter(path, test) => {
            let passes =
                |found: &Value| test.as_ref().is_none_or(|(operator, literal)| compare(found, operator, literal));
            items.iter().filter(|item| follow(path, item).into_iter().any(passes)).collect()
        }
    }
}

fn compare(found: &Value, operator: &str, literal: &Value) -> bool {
    let order = match (found, literal) {
        (Value::Number(a), Value::Number(b)) => a.as_f64().partial_cmp(&b.as_f64()),
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        _ => (found == literal).then_some(Ordering::Equal),
    };
    super::matching::satisfies(order, operator)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_keep_their_types() {
        let root = json!({
            "labels": { "a.io/b": "c" },
            "list": [{ "type": "Ready", "n": 1 }, { "type": "a]b", "n": 2 }, { "n": 3 }],
        });
        for (path, expected) in [
            ("{.list[0].n}", json!(1)),
            ("$.list[-1].n", json!(3)),
            ("list[1].n", json!(2)),
            (r"{.labels.a\.io/b}", json!("c")),
            (".labels['a.io/b']", json!("c")),
            (".list[*].n", json!([1, 2, 3])),
            (".list[1:].n", json!([2, 3])),
            (".list[0,2].n", json!([1, 3])),
            ("..n", json!([1, 2, 3])),
            (r#".list[?(@.type=="Ready")].n"#, json!(1)),
            (".list[?(@.type == 'a]b')].n", json!(2)),
            (".list[?(@.n>1)].n", json!([2, 3])),
            (".list[?(@.type)].n", json!([1, 2])),
            (".absent.deeper", json!(null)),
            (".absent[*]", json!([])),
        ] {
            assert_eq!(query(&root, path).unwrap(), expected, "{path}");
        }
    }

    #[test]
    fn refuses_templates_and_slips() {
        for path in ["", "{range .a[*]}{.b}{end}", "{.a", ".a[", ".a[x]", ".a[?(@.b=1)]", ".a[::0]", ".a b"] {
            assert!(query(&json!({}), path).is_err(), "{path}");
        }
    }
}

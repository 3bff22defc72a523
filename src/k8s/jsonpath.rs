//! kubectl's JSONPath dialect, less its templates. It is translated to the standard one, RFC 9535.

use std::sync::LazyLock;

use jsonpath_rust::{
    parser::{
        model::{
            Comparable, Comparison, Filter, FilterAtom, JpQuery, Segment, Selector, SingularQuery,
            SingularQuerySegment, Test,
        },
        parse_json_path,
    },
    query::js_path_process,
};
use regex::{Captures, Regex};
use serde_json::Value;

use super::schema::Step;
use crate::base::{Error, Result};

const LONGEST: usize = 1000;
/// The parser backtracks, so its time doubles with each level.
const MOST_FILTERS: usize = 6;

/// A path that names one place gives its value, or null. Any other gives an array of matches,
/// except that a filter with a single match gives that match, as kubectl would print it.
pub fn query(root: &Value, path: &str) -> Result<Value> {
    let query = parse(path)?;
    let found = js_path_process(&query, root).map_err(|cause| malformed(path, &cause.to_string()))?;
    let found: Vec<Value> = found.into_iter().map(|found| found.val().clone()).collect();
    let names_one = |segment: &Segment| {
        matches!(segment, Segment::Selector(Selector::Name(_) | Selector::Index(_) | Selector::Filter(_)))
    };
    let is_single = found.len() <= 1 && query.segments.iter().all(names_one);
    Ok(if is_single { found.into_iter().next().into() } else { found.into() })
}

/// Every field path that the expression refers to, including those in its filters. The main path comes last.
pub fn fields(path: &str) -> Result<Vec<Vec<Step>>> {
    Ok(ways(&parse(path)?.segments, vec![]))
}

fn ways(segments: &[Segment], mut way: Vec<Step>) -> Vec<Vec<Step>> {
    let mut found = vec![];
    for segment in segments {
        match segment {
            Segment::Selector(Selector::Filter(filter)) => {
                found.extend(ways_in(filter, &[&way[..], &[Step::Any]].concat()));
            }
            Segment::Selectors(union) => {
                found.extend(union.iter().flat_map(|part| ways(&[Segment::Selector(part.clone())], way.clone())));
            }
            _ => {}
        }
        way.push(match segment {
            Segment::Selector(Selector::Name(name)) => field(name),
            Segment::Descendant(_) => Step::Descend,
            _ => Step::Any,
        });
    }
    [found, vec![way]].concat()
}

fn ways_in(filter: &Filter, item: &[Step]) -> Vec<Vec<Step>> {
    match filter {
        Filter::Or(parts) | Filter::And(parts) => parts.iter().flat_map(|part| ways_in(part, item)).collect(),
        Filter::Atom(FilterAtom::Filter { expr, .. }) => ways_in(expr, item),
        Filter::Atom(FilterAtom::Test { expr, .. }) => match &**expr {
            Test::RelQuery(segments) => ways(segments, item.into()),
            _ => vec![],
        },
        Filter::Atom(FilterAtom::Comparison(comparison)) => {
            let (Comparable::SingularQuery(SingularQuery::Current(segments)), _) = Comparison::vals(comparison) else {
                return vec![];
            };
            let step = |segment: &SingularQuerySegment| match segment {
                SingularQuerySegment::Name(name) => field(name),
                SingularQuerySegment::Index(_) => Step::Any,
            };
            vec![item.iter().cloned().chain(segments.iter().map(step)).collect()]
        }
    }
}

fn field(quoted: &str) -> Step {
    Step::Field(quoted.trim_matches(['\'', '"']).into())
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the patterns here are constants")
}

/// The type of the condition that the path picks, as in `.status.conditions[?(@.type=="Ready")]`.
pub fn condition_type(path: &str) -> Option<String> {
    static BY_TYPE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^\$\["status"\]\["conditions"\]\[\?\(@\["type"\]=="([^"]*)"\)\]"#));
    Some(BY_TYPE.captures(&translate(path).ok()?)?[1].into())
}

fn malformed(path: &str, cause: &str) -> Error {
    Error::usage(format!("bad JSONPath {path:?}: {cause}"))
        .help(r#"write one expression, like "{.spec.containers[0].image}""#)
}

fn parse(path: &str) -> Result<JpQuery> {
    let standard = translate(path).map_err(|cause| malformed(path, &cause))?;
    let query = parse_json_path(&standard).map_err(|_| {
        let is_open = standard.matches('[').count() > standard.matches(']').count();
        malformed(path, if is_open { "a `[` is not closed" } else { "it has a malformed name, index, slice or filter" })
    })?;
    let stands_still = |segment: &Segment| matches!(segment, Segment::Selector(Selector::Slice(_, _, Some(..=0))));
    if query.segments.iter().any(stands_still) {
        return Err(malformed(path, "a slice's step must be positive"));
    }
    Ok(query)
}

/// Drops the braces, adds the `$`, and quotes each name: kubectl's may hold `-`, `/` and `\.`.
fn translate(path: &str) -> Result<String, String> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        let text = r#""(?<double>(?:\\.|[^"\\])*)"|'(?<single>(?:\\.|[^'\\])*)'"#;
        let name = r#"(?<dots>\.\.?)(?<name>(?:\\.|[^.\[\]\s(){}=!<>&|,'"\\])*)"#;
        pattern(&format!(r"{text}|{name}|-?\d+\.\d+|\s*(?<operator>[=!<>]=)\s*|(?<brace>[{{}}])"))
    });
    // In kubectl, a filter compares each match of a wildcard, and `!=` is false for a missing field.
    static WILDCARD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\?\(@((?:\[[^\]]*\])+?)\[\*\]((?:\[[^\]]*\])*\s*[=!<>](?:"[^"]*"|[^")])*)\)"#));
    static UNEQUAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"(@(?:\[[^\]]*\])*)!="));
    if path.len() > LONGEST || path.matches('(').count() > MOST_FILTERS {
        return Err(format!("it is longer than {LONGEST} bytes, or has more than {MOST_FILTERS} filters"));
    }
    let path = path.trim();
    let path = path.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(path).trim();
    let path = match path.strip_prefix('$').unwrap_or(path) {
        "" if path.is_empty() => return Err("it is empty".into()),
        rest if rest.is_empty() || rest.starts_with(['.', '[']) => rest.to_owned(),
        rest => format!(".{rest}"),
    };
    let tokens: Vec<Captures> = TOKEN.captures_iter(&path).collect();
    if tokens.iter().any(|token| token.name("brace").is_some()) {
        return Err("templates and `range` are not supported".into());
    }
    if tokens.iter().filter(|token| token.name("dots").is_some_and(|dots| dots.len() == 2)).count() > 1 {
        return Err("`..` can stand only once".into());
    }
    let quoted = |text: &str| {
        let text = text.replace('\\', "");
        if text.contains('"') { format!("'{text}'") } else { format!("\"{text}\"") }
    };
    let standard = TOKEN.replace_all(&path, |token: &Captures| {
        let part = |name| token.name(name).map(|part| part.as_str());
        let descent = part("dots").filter(|dots| *dots == "..").unwrap_or_default();
        match (part("double").or(part("single")), part("name")) {
            (Some(text), _) => quoted(text),
            (_, Some("")) => descent.into(),
            (_, Some("*")) => format!("{descent}[*]"),
            (_, Some(name)) => format!("{descent}[{}]", quoted(name)),
            _ => part("operator").unwrap_or(&token[0]).into(),
        }
    });
    Ok(format!("${}", UNEQUAL.replace_all(&WILDCARD.replace_all(&standard, "?(@$1[?(@$2)])"), "$1&&$1!=")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_keep_their_types() {
        let root = json!({
            "labels": { "a.io/b": "c" },
            "list": [{ "type": "Ready", "n": 1 }, { "type": "a]b", "n": 2 }, { "n": 3, "ports": [{ "port": 80 }, { "port": 443 }] }],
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
            (".list[?(@.n >= 1.5)].n", json!([2, 3])),
            (r#".list[?(@.type!="Ready")].n"#, json!(2)),
            (".list[?(@.ports[*].port==443)].n", json!(3)),
            (".list[?(@.type=='absent')].n", json!(null)),
            ("{.}", root.clone()),
            (".absent.deeper", json!(null)),
            (".absent[*]", json!([])),
        ] {
            assert_eq!(query(&root, path).unwrap(), expected, "{path}");
        }
    }

    #[test]
    fn the_type_of_a_condition_is_found_however_it_is_quoted() {
        for path in [r#"{.status.conditions[?(@.type=="Ready")].status}"#, "status.conditions[?(@.type == 'Ready')]"] {
            assert_eq!(condition_type(path).as_deref(), Some("Ready"), "{path}");
        }
        assert_eq!(condition_type(".spec.conditions[?(@.type=='Ready')]"), None);
    }

    #[test]
    fn refuses_templates_and_slips() {
        for path in
            ["", "{range .a[*]}{.b}{end}", "{.a", ".a[", ".a[x]", ".a[?(@.b=1)]", ".a[::0]", ".a b", ".a[?(@.*==3)]"]
        {
            assert!(query(&json!({}), path).is_err(), "{path}");
        }
    }
}

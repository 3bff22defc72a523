//! What the text of a check tells about the values that it accepts.
//!
//! A value that only had to be within a bound may be another one in the next run, so a page gives the bound.

use crate::event::procedure::Output;

const BOUNDS: [(&str, &str); 5] =
    [(">=", "at least"), ("<=", "at most"), ("!=", "other than"), (">", "above"), ("<", "below")];

pub(super) struct Criterion<'a>(pub &'a str);

impl Criterion<'_> {
    /// The text before and after each use of `.member`.
    fn uses(&self, member: &str) -> impl Iterator<Item = (&str, &str)> {
        let name = format!(".{member}");
        let places: Vec<usize> = self.0.match_indices(&name).map(|(at, _)| at).collect();
        let sides = places.into_iter().map(move |at| (&self.0[..at], &self.0[at + name.len()..]));
        sides.filter(|(_, after)| !after.starts_with(|c: char| c.is_alphanumeric() || c == '_'))
    }

    /// What can be said of the count `seen`, read as `member`.
    pub fn count(&self, member: &str, seen: i64) -> Output {
        let exact = Output::Lines(vec![seen.to_string()]);
        let claim = |(before, after): (&str, &str)| {
            let after = after.trim_start();
            let Some((sign, words)) = BOUNDS.into_iter().find(|(sign, _)| after.starts_with(sign)) else {
                let operand = before.trim_end_matches(|c: char| !c.is_whitespace()).trim_end();
                let is_loose = after.starts_with(['+', '-', '*', '/'])
                    || BOUNDS.iter().any(|(sign, _)| operand.ends_with(sign))
                    || operand.ends_with(['+', '-', '*', '/'])
                    || self.0.starts_with("assert_ne");
                return if is_loose { Output::Unstated } else { exact.clone() };
            };
            let rest = after[sign.len()..].trim_start();
            let (digits, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len()));
            let is_whole = !tail.trim_start().starts_with(['+', '-', '*', '/', '.']);
            digits.parse().ok().filter(|_| is_whole).map_or(Output::Unstated, |bound| Output::Bounded(words, bound))
        };
        let claims: Vec<Output> = self.uses(member).map(claim).collect();
        match &claims[..] {
            [] => exact,
            // If the check has several different bounds, we cannot tell which applies to this object.
            [first, rest @ ..] if rest.iter().all(|other| other == first) => first.clone(),
            _ => Output::Unstated,
        }
    }

    /// Whether the value appears literally in the check, and so is the same in every run.
    pub fn spells(&self, value: &str) -> bool {
        let is_edge = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric());
        self.0.match_indices(value).any(|(at, _)| {
            is_edge(self.0[..at].chars().next_back()) && is_edge(self.0[at + value.len()..].chars().next())
        })
    }

    /// Whether `member` is one side of an equation.
    pub fn equates(&self, member: &str) -> bool {
        let is_equated =
            |after: &str| after.trim_start().starts_with(if self.0.starts_with("assert_eq") { "," } else { "==" });
        self.uses(member).any(|(_, after)| is_equated(after))
    }

    /// The keys in `.labels.tier` and `.labels["a/b"]`.
    pub fn keys(&self, member: &str) -> Vec<String> {
        let key = |(_, after): (&str, &str)| match after.strip_prefix("[\"") {
            Some(rest) => rest.split('"').next().map(str::to_owned),
            None => {
                let rest = after.strip_prefix('.')?;
                let (word, tail) =
                    rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
                (!tail.starts_with('(')).then(|| word.to_owned())
            }
        };
        self.uses(member).filter_map(key).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_given_only_as_exactly_as_it_was_checked() {
        let count = |text| Criterion(text).count("ready", 3);
        for exact in ["web.ready == 3 && web.ready_too > 1", "assert_eq(web.ready, wanted)", "helper(web)"] {
            assert_eq!(count(exact), Output::Lines(vec!["3".into()]), "{exact}");
        }
        assert_eq!(count("web.ready >= 2"), Output::Bounded("at least", 2));
        for loose in ["web.ready >= n", "2 < web.ready", "web.ready > 1 + n", "a.ready + b.ready == 4"] {
            assert_eq!(count(loose), Output::Unstated, "{loose}");
        }
    }

    #[test]
    fn keys_are_found_in_both_spellings() {
        let criterion = Criterion(r#"a.labels.tier == b.labels["x/y"] && a.labels.len() > 0"#);
        assert_eq!(criterion.keys("labels"), ["tier", "x/y"]);
    }
}

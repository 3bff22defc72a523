//! How long a step takes, in words coarse enough to hold from run to run.

use std::time::Duration;

const LEAD: &str = "**Takes** ";

fn phrase(seconds: f64) -> String {
    let nearest = |minutes: f64| ((seconds / 60.0 / minutes).round() * minutes) as u64;
    match seconds {
        ..27.5 => "under half a minute".into(),
        ..100.0 => "up to a minute or so".into(),
        ..570.0 => format!("about {} minutes", nearest(1.0)),
        ..6000.0 => format!("about {} minutes", nearest(5.0)),
        _ => format!("about {} hours", nearest(60.0) / 60),
    }
}

/// Keeps the committed page's wording while the time is close to it, so that rounding does not churn the page.
pub struct Waits<'a>(std::vec::IntoIter<&'a str>);

impl<'a> Waits<'a> {
    pub fn of(committed: &'a str) -> Self {
        let phrases = committed.lines().filter_map(|line| line.strip_prefix(LEAD)?.strip_suffix('.'));
        Self(phrases.collect::<Vec<_>>().into_iter())
    }

    /// The sentence for the next step.
    pub fn sentence(&mut self, took: Duration) -> String {
        let (seconds, committed) = (took.as_secs_f64(), self.0.next());
        let margin = (seconds / 10.0).max(15.0);
        let close =
            [seconds - margin, seconds + margin].map(phrase).into_iter().find(|words| Some(&**words) == committed);
        format!("{LEAD}{}.", close.unwrap_or_else(|| phrase(seconds)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jitter_keeps_the_words_and_a_real_change_does_not() {
        let sentence = |committed: &str, seconds| Waits::of(committed).sentence(Duration::from_secs(seconds));
        let committed = sentence("", 329);
        assert_eq!(committed, "**Takes** about 5 minutes.");
        assert_ne!(sentence("", 331), committed);
        assert_eq!(sentence(&committed, 331), committed);
        assert_eq!(sentence(&committed, 50), "**Takes** up to a minute or so.");
        assert_eq!(sentence(&committed, 420), "**Takes** about 7 minutes.");
    }
}

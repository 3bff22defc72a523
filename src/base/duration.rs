//! Durations as scripts and the command line write them.

use std::time::Duration;

use super::{Error, Result};

/// A year: far past any drill, and far from overflowing a clock.
const LONGEST_SECONDS: f64 = 365.0 * 86_400.0;
const UNITS: [(&str, f64); 5] = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0)];

/// Reads `500ms`, `90s`, `1h30m` or a bare number of seconds.
pub fn parse(text: &str) -> Result<Duration> {
    let seconds = sum_of_parts(text.trim()).ok_or_else(|| {
        Error::usage(format!("{text:?} is not a duration"))
            .help(r#"write it like "500ms", "90s", "5m" or "1h30m", or as a number of seconds"#)
    })?;
    from_seconds(seconds)
}

fn sum_of_parts(mut rest: &str) -> Option<f64> {
    let in_number = |c: char| c.is_ascii_digit() || c == '.';
    if rest.chars().all(in_number) {
        return rest.parse().ok();
    }
    let mut total = 0.0;
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !in_number(c))?);
        let (unit, tail) = tail.split_at(tail.find(in_number).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit.trim_end())?;
        total += number.parse::<f64>().ok()? * scale;
        rest = tail;
    }
    Some(total)
}

pub fn from_seconds(seconds: f64) -> Result<Duration> {
    if (0.0..=LONGEST_SECONDS).contains(&seconds) {
        Ok(Duration::from_secs_f64(seconds))
    } else {
        Err(Error::usage(format!("a duration must be between 0 and 365 days, not {seconds} seconds")))
    }
}

/// Rounded up, as the API takes a grace period.
pub fn whole_seconds(duration: Duration) -> i64 {
    duration.as_secs_f64().ceil() as i64
}

/// `0.4s`, `52s`, `5m01s`, `1h30m`.
pub fn format(duration: Duration) -> String {
    let tenths = (duration.as_secs_f64() * 10.0).round() as u64;
    let seconds = (tenths + 5) / 10;
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        _ if tenths == 0 && !duration.is_zero() => format!("{}ms", duration.as_millis()),
        _ if tenths < 600 && tenths.is_multiple_of(10) => format!("{seconds}s"),
        _ if tenths < 600 => format!("{}.{}s", tenths / 10, tenths % 10),
        (0, minutes, 0) => format!("{minutes}m"),
        (0, minutes, seconds) => format!("{minutes}m{seconds:02}s"),
        (hours, minutes, _) => format!("{hours}h{minutes:02}m"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_documented_forms() {
        for (text, seconds) in [("500ms", 0.5), ("90s", 90.0), ("1h30m", 5400.0), ("1.5m", 90.0), ("7", 7.0)] {
            assert_eq!(parse(text).unwrap().as_secs_f64(), seconds, "{text}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        for text in ["", "s", "5 minutes", "-1s", "1h30", "1e9", "NaN", "1..2s", "400d", "5M", "５s"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn formats_at_the_precision_that_matters() {
        let shown = [0.02, 0.44, 52.0, 59.99, 301.2, 5400.0].map(|s| format(Duration::from_secs_f64(s)));
        assert_eq!(shown, ["20ms", "0.4s", "52s", "1m", "5m01s", "1h30m"]);
    }
}

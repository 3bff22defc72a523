//! How long a `postStart` or `preStop` hook takes, as far as its spec shows.

use std::time::Duration;

use serde_json::Value;

use super::Json;

/// Stands for `sleep infinity`.
const LONGEST: Duration = Duration::from_secs(365 * 86_400);

/// The time that a hook sleeps.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Sleep {
    pub time: Duration,
    /// Whether the hook also does something whose length its spec does not show.
    pub does_more: bool,
}

/// `hook` is null if there is none.
pub fn sleep(hook: &Value) -> Sleep {
    if hook.is_null() || hook["sleep"].is_object() {
        return Sleep { time: Duration::from_secs(hook["sleep"]["seconds"].int().unsigned_abs()), does_more: false };
    }
    let words: Vec<&str> = hook["exec"]["command"].items().iter().map(Json::text).collect();
    let commands: Vec<Vec<&str>> = match words[..] {
        [shell, flags, script, ..] if is_shell(shell) && flags.starts_with('-') && flags.ends_with('c') => {
            let commands = script.split([';', '\n']).flat_map(|part| part.split("&&"));
            commands
                .map(|command| command.split_whitespace().collect())
                .filter(|words: &Vec<_>| !words.is_empty())
                .collect()
        }
        _ => vec![words],
    };
    // From a loop or a condition on, there is no telling what runs.
    let branches = |words: &Vec<&str>| matches!(words[..], ["if" | "for" | "while" | "until" | "case", ..]);
    let times: Vec<Duration> =
        commands.iter().take_while(|words| !branches(words)).filter_map(|words| sleep_command(words)).collect();
    Sleep { time: times.iter().sum(), does_more: times.len() < commands.len() }
}

fn program(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_shell(path: &str) -> bool {
    ["sh", "ash", "bash", "dash"].contains(&program(path))
}

fn sleep_command(words: &[&str]) -> Option<Duration> {
    let [path, amount] = words else { return None };
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
    let with_unit = units.iter().find_map(|(suffix, unit)| Some((amount.strip_suffix(*suffix)?, *unit)));
    let (number, unit) = with_unit.unwrap_or((amount, 1.0));
    let seconds = number.parse::<f64>().ok().filter(|number| *number >= 0.0 && program(path) == "sleep")? * unit;
    Some(Duration::from_secs_f64(seconds.min(LONGEST.as_secs_f64())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn sleeps_are_counted_and_anything_else_is_flagged() {
        let exec = |words: &[&str]| json!({ "exec": { "command": words } });
        for (hook, seconds, does_more) in [
            (Value::Null, 0, false),
            (json!({ "sleep": { "seconds": 7 } }), 7, false),
            (exec(&["/bin/sleep", "40"]), 40, false),
            (exec(&["bash", "-ec", "sleep 1m; sleep 5.0;"]), 65, false),
            (exec(&["sleep", "infinity"]), LONGEST.as_secs(), false),
            (exec(&["sh", "-c", "sleep 5 && nginx -s quit"]), 5, true),
            (exec(&["sh", "-c", "while busy; do\nsleep 1\ndone"]), 0, true),
            (exec(&["sh", "-c", "sleep $DELAY"]), 0, true),
            (exec(&["sleep", "-3"]), 0, true),
            (json!({ "httpGet": { "port": 80 } }), 0, true),
        ] {
            assert_eq!(sleep(&hook), Sleep { time: Duration::from_secs(seconds), does_more }, "{hook}");
        }
    }
}

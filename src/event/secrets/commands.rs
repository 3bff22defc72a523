//! The secret values in a command's arguments and output.

use serde_json::Value;

use super::{Secrets, decoded};
use crate::base::text::shell_line;

const CREDENTIAL_OPTIONS: [&str; 3] = ["--docker-password", "--password", "--token"];

/// The command itself, and any that it hands to a shell as one word.
fn commands_in(words: &[String]) -> impl Iterator<Item = Vec<String>> {
    let lines = words.iter().filter(|word| word.contains(char::is_whitespace));
    lines.filter_map(|line| shlex::split(line)).chain([words.to_vec()])
}

fn is_about_secrets(words: &[String]) -> bool {
    let names_them = |kind: &str| ["secret", "secrets"].iter().any(|word| kind.eq_ignore_ascii_case(word));
    words.iter().any(|word| word.split([',', '/']).any(names_them))
}

impl Secrets {
    pub fn learn_from_command(&mut self, words: &[String]) {
        commands_in(words).for_each(|command| self.learn_from_options(&command));
        words.iter().filter(|word| word.contains("Secret")).for_each(|word| self.learn_from_documents(word));
        // Shell quoting can split a secret so that it no longer matches, so redact the whole quoted argument.
        for word in words {
            let quoted = shell_line(&[word]);
            if !quoted.contains(word) && self.hidden(word) != *word {
                self.0.insert(quoted);
            }
        }
    }

    fn learn_from_options(&mut self, words: &[String]) {
        let about_secrets = is_about_secrets(words);
        for (index, word) in words.iter().enumerate() {
            let next = words.get(index + 1).map_or("", String::as_str);
            match word.split_once('=').unwrap_or((word, next)) {
                ("--from-literal", pair) if about_secrets => self.learn(pair.split_once('=').unwrap_or_default().1),
                ("-p" | "--patch", patch) if about_secrets => {
                    self.learn_from_secret(&serde_yaml::from_str(patch).unwrap_or_default());
                }
                (option, value) if CREDENTIAL_OPTIONS.contains(&option) => self.learn(value),
                _ => {}
            }
        }
    }

    /// `kubectl get secret` prints whole objects, or through a template just their data.
    pub fn learn_from_output(&mut self, words: &[String], output: &str) {
        if output.contains("Secret") {
            self.learn_from_documents(output);
        }
        let picks_data = words.iter().any(|word| word.contains(".data"));
        if !picks_data || !commands_in(words).any(|command| is_about_secrets(&command)) {
            return;
        }
        match serde_json::from_str(output) {
            Ok(data @ Value::Object(_)) => self.learn_values(&data),
            _ => self.learn_either(output),
        }
        output.split_whitespace().filter_map(decoded).for_each(|value| self.learn(&value));
    }
}

//! The secret values among those that are given to a Helm chart.

use serde_json::Value;

use super::{SHORTEST, Secrets, decoded};
use crate::k8s::Json;

/// For a value that a chart hashes, and that so shows in none of its Secrets.
const CREDENTIAL_ENDINGS: [&str; 3] = ["password", "token", "secretkey"];

impl Secrets {
    /// Learns each of `values` that the chart has put into one of `secrets`, even as a part, as into a URL.
    pub fn learn_from_chart(&mut self, values: &Value, secrets: &[Value]) {
        let texts_of = |secret: &Value| -> Vec<String> {
            let plain = secret["stringData"].entries().map(|(_, text)| text.text().to_owned());
            plain.chain(secret["data"].entries().filter_map(|(_, text)| decoded(text.text()))).collect()
        };
        secrets.iter().for_each(|secret| self.learn_from_secret(secret));
        self.learn_parts("", values, &secrets.iter().flat_map(texts_of).collect::<Vec<_>>());
    }

    fn learn_parts(&mut self, key: &str, value: &Value, texts: &[String]) {
        value.entries().for_each(|(key, value)| self.learn_parts(key, value, texts));
        value.items().iter().for_each(|item| self.learn_parts(key, item, texts));
        let given = value.as_str().map(String::from).or(value.as_number().map(ToString::to_string)).unwrap_or_default();
        let is_credential = CREDENTIAL_ENDINGS.iter().any(|ending| key.to_lowercase().ends_with(ending));
        if given.len() >= SHORTEST && (is_credential || texts.iter().any(|text| text.contains(&given))) {
            self.learn(&given);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_inside_a_secret_is_hidden_and_others_are_not() {
        let mut secrets = Secrets::default();
        let values = json!({ "db": { "pass": "Hunter22", "tag": "v1.2.3" }, "admin.password": "Hashed-away" });
        secrets.learn_from_chart(&values, &[json!({ "stringData": { "url": "postgres://app:Hunter22@db/shop" } })]);
        assert_eq!(secrets.hidden("Hunter22 v1.2.3 Hashed-away"), "<hidden> v1.2.3 <hidden>");
    }
}

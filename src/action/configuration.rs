//! The `faults` section of kubedrill.yaml: the commands that cause and cure each fault on an existing cluster.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Deserializer, de};

use crate::{
    backend::machines::{Machines, PLACEHOLDERS, fill_in},
    base::{Error, Result, text},
    change::fault::{Fault, FaultCommand, FaultCommands, FaultKind},
    k8s::Object,
};

#[derive(Default)]
pub struct ConfiguredFaults {
    commands: BTreeMap<&'static str, Pair>,
    /// The configuration's folder, in which the commands run.
    pub folder: Option<PathBuf>,
}

impl<'de> Deserialize<'de> for ConfiguredFaults {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> de::Visitor<'de> for ConfiguredFaults {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((FaultName(fault), pair)) = map.next_entry::<_, Pair>()? {
            if pair.cure.is_empty() && !fault.is_momentary() {
                return Err(de::Error::custom(format!("{}: missing field `cure`", fault.key)));
            }
            self.commands.insert(fault.key, pair);
        }
        Ok(self)
    }
}

struct FaultName(&'static FaultKind);

impl<'de> Deserialize<'de> for FaultName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let typed = String::deserialize(deserializer)?;
        let known = super::faults().find(|fault| fault.key == typed.replace('-', "_"));
        let names = || super::faults().map(|fault| fault.key).collect::<Vec<_>>().join(", ");
        known.map(Self).ok_or_else(|| de::Error::custom(format!("{typed:?} is not one of {}", names())))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pair {
    #[serde(deserialize_with = "words")]
    inject: Vec<String>,
    /// An instantaneous fault needs no cure command.
    #[serde(default, deserialize_with = "words")]
    cure: Vec<String>,
}

fn words<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    struct Words;
    impl<'de> de::Visitor<'de> for Words {
        type Value = Vec<String>;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str(r#"a list like [program, argument, "{node}"]; no shell is used"#)
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Vec<String>, A::Error> {
            let mut words = vec![];
            // Without quotes, `{node}` is a map.
            let unquoted = |at| de::Error::custom(format!("argument {at} must be in quotes"));
            while let Some(word) = list.next_element::<String>().map_err(|_| unquoted(words.len()))? {
                words.push(checked_word(word).map_err(de::Error::custom)?);
            }
            if words.is_empty() { Err(de::Error::custom("a command needs at least its program")) } else { Ok(words) }
        }
    }
    deserializer.deserialize_seq(Words)
}

/// A mistyped placeholder in a cure would show only when the machine is already down.
fn checked_word(word: String) -> Result<String, String> {
    let names = PLACEHOLDERS;
    let braced = word.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let mistyped =
        braced.filter(|name| !names.contains(name)).find_map(|name| Some((name, text::closest(name, &names)?)));
    match mistyped.filter(|(name, _)| name.chars().all(|c| c.is_ascii_lowercase() || "_-".contains(c))) {
        Some((name, meant)) => Err(format!("there is no placeholder {{{name}}}; did you mean {{{meant}}}?")),
        None => Ok(word),
    }
}

impl ConfiguredFaults {
    fn pair(&self, FaultKind { key, noun, .. }: &FaultKind) -> Result<&Pair> {
        let missing =
            || Error::skipped(format!("it needs a {noun}, and kubedrill.yaml has no commands under faults.{key}"));
        self.commands.get(key).ok_or_else(missing)
    }
}

impl Machines for ConfiguredFaults {
    fn supports(&self, fault: &FaultKind) -> Result<()> {
        self.pair(fault).map(drop)
    }

    fn commands(&self, fault: &Fault, node: Option<&Object>) -> Result<FaultCommands> {
        let command = |words: &[String]| {
            let words = words.iter().map(|word| fill_in(word, fault, node)).collect::<Result<_>>()?;
            Ok::<_, Error>(FaultCommand { words, folder: self.folder.clone() })
        };
        let Pair { inject, cure } = self.pair(fault.kind)?;
        Ok(FaultCommands { inject: command(inject)?, cure: (!cure.is_empty()).then(|| command(cure)).transpose()? })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(inject: &str) -> Result<ConfiguredFaults, String> {
        serde_yaml::from_str(&format!("power_off: {{ inject: {inject}, cure: [start] }}"))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn a_command_is_a_list_of_words_with_known_placeholders() {
        for (inject, complaint) in [
            ("'ssh {node} halt'", "no shell is used"),
            ("[]", "at least its program"),
            ("[stop, {node}]", "argument 1 must be in quotes"),
            ("[stop, '{nodes}']", "did you mean {node}?"),
        ] {
            let error = parse(inject).err().unwrap();
            assert!(error.contains(complaint), "{error}");
        }
    }

    #[test]
    fn only_a_fault_that_is_over_at_once_needs_no_cure() {
        let parse =
            |key: &str| serde_yaml::from_str::<ConfiguredFaults>(&format!("{key}: {{ inject: [stop] }}")).is_ok();
        assert_eq!(["kill", "hang", "reboot"].map(parse), [true, false, false]);
    }

    #[test]
    fn what_a_node_says_of_itself_stays_one_plain_word() {
        let faults = parse("[stop, '--id={instance}', '{{.Name}}', 0.50, true]").unwrap();
        let inject = |provider: &str| {
            let node = Object::new(json!({ "metadata": { "name": "a" }, "spec": { "providerID": provider } }));
            faults
                .commands(&crate::action::fault::power_off::ACTION.faults[0].on("a"), Some(&node))
                .map(|commands| commands.inject.words)
        };
        assert_eq!(inject("aws:///eu-1a/i-07").unwrap(), ["stop", "--id=i-07", "{{.Name}}", "0.50", "true"]);
        assert!(["", "x/a;reboot", "x/-f"].iter().all(|provider| inject(provider).is_err()));
    }
}

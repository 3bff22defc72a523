//! Faults on real machines, through commands.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Deserializer, de};

use crate::{
    base::{Error, Result},
    cluster::{Api, Request},
    k8s::{Json, Object, kind::NODE, metadata::ZONE_LABEL},
    sim::failure::{Fault, FaultCommand, FaultCommands},
};

pub trait Machines: Send + Sync {
    /// Skips, with the reason, if there are no commands for this fault.
    fn supports(&self, fault: Fault) -> Result<()>;
    fn commands(&self, node: &Object, fault: Fault) -> Result<FaultCommands>;

    fn commands_for(&self, api: &Api, node: &str, fault: Fault) -> Result<FaultCommands> {
        // A list, since a dry run's account need have no other verb.
        let request = Request::list(&NODE, "").param("fieldSelector", &format!("metadata.name={node}"));
        let found = api.runtime.block_on(api.listing(&NODE, request))?.objects.pop();
        self.commands(&found.ok_or_else(|| Error::refused(format!("node/{node} does not exist")))?, fault)
    }
}

type Read = fn(&Object) -> &str;

/// What `{name}` in an argument stands for.
const PLACEHOLDERS: [(&str, Read); 5] = [
    ("node", Object::name),
    ("address", |node| {
        let addresses = node["status"]["addresses"].items();
        addresses.iter().find(|own| own["type"] == "InternalIP").map_or("", |own| own["address"].text())
    }),
    ("zone", |node| node.labels()[ZONE_LABEL].text()),
    ("provider_id", |node| node["spec"]["providerID"].text()),
    ("instance", |node| node["spec"]["providerID"].text().rsplit('/').next().unwrap_or_default()),
];

/// The `faults` section of the configuration.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct ConfiguredFaults {
    commands: BTreeMap<FaultName, Pair>,
    /// The configuration's folder, in which the commands run.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct FaultName(Fault);

impl<'de> Deserialize<'de> for FaultName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let typed = String::deserialize(deserializer)?;
        let known = Fault::NAMED.iter().find(|(name, _)| *name == typed.replace('-', "_"));
        let names = || Fault::NAMED.map(|(name, _)| name).join(", ");
        known
            .map(|(_, fault)| Self(*fault))
            .ok_or_else(|| de::Error::custom(format!("{typed:?} is not one of {}", names())))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pair {
    #[serde(deserialize_with = "words")]
    inject: Vec<String>,
    #[serde(deserialize_with = "words")]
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
    let names = PLACEHOLDERS.map(|(name, _)| name);
    let braced = word.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
    let mistyped = braced
        .filter(|name| !names.contains(name))
        .find_map(|name| Some((name, crate::base::text::closest(name, &names)?)));
    match mistyped.filter(|(name, _)| name.chars().all(|c| c.is_ascii_lowercase() || "_-".contains(c))) {
        Some((name, meant)) => Err(format!("there is no placeholder {{{name}}}; did you mean {{{meant}}}?")),
        None => Ok(word),
    }
}

/// A node reports these values itself, and ssh would hand them to a shell.
fn fill_in(word: &str, node: &Object) -> Result<String> {
    PLACEHOLDERS.iter().try_fold(word.to_owned(), |word, (name, read)| {
        let (placeholder, value) = (format!("{{{name}}}"), read(node));
        let is_plain = value.starts_with(char::is_alphanumeric)
            && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:/".contains(c));
        if is_plain || !word.contains(&placeholder) {
            return Ok(word.replace(&placeholder, value));
        }
        Err(Error::usage(format!(
            "the {placeholder} of node/{} is {value:?}, which cannot go into a command",
            node.name()
        )))
    })
}

impl ConfiguredFaults {
    fn pair(&self, fault: Fault) -> Result<&Pair> {
        self.commands.get(&FaultName(fault)).ok_or_else(|| {
            Error::skipped(format!(
                "it needs a {fault}, and kubedrill.yaml has no commands under faults.{}",
                fault.key()
            ))
        })
    }
}

impl Machines for ConfiguredFaults {
    fn supports(&self, fault: Fault) -> Result<()> {
        self.pair(fault).map(drop)
    }

    fn commands(&self, node: &Object, fault: Fault) -> Result<FaultCommands> {
        let command = |words: &[String]| {
            let words = words.iter().map(|word| fill_in(word, node)).collect::<Result<_>>()?;
            Ok::<_, Error>(FaultCommand { words, folder: self.folder.clone() })
        };
        let pair = self.pair(fault)?;
        Ok(FaultCommands { inject: command(&pair.inject)?, cure: command(&pair.cure)? })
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
    fn what_a_node_says_of_itself_stays_one_plain_word() {
        let faults = parse("[stop, '--id={instance}', '{{.Name}}', 0.50, true]").unwrap();
        let inject = |provider: &str| {
            let node = Object::new(json!({ "metadata": { "name": "a" }, "spec": { "providerID": provider } }));
            faults.commands(&node, Fault::PowerOff).map(|commands| commands.inject.words)
        };
        assert_eq!(inject("aws:///eu-1a/i-07").unwrap(), ["stop", "--id=i-07", "{{.Name}}", "0.50", "true"]);
        assert!(["", "x/a;reboot", "x/-f"].iter().all(|provider| inject(provider).is_err()));
    }
}

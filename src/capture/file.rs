//! The capture file: JSON with one object to a line, so that two captures can be compared.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    base::{Error, Result, files},
    k8s::Object,
    spec::capture::Capture,
};

const FORMAT: u64 = 1;
const LARGEST_MIB: u64 = 128;

#[derive(Deserialize)]
struct Stored {
    kubernetes: String,
    taken: String,
    notes: Vec<String>,
    objects: Vec<Value>,
}

impl Capture {
    pub fn read(path: &Path) -> Result<Self> {
        Self::parse(&path.display().to_string(), &files::read_text(path, LARGEST_MIB)?)
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        let help = "make one with `kubedrill capture --context NAME -o FILE`";
        let damaged = |cause: &dyn std::fmt::Display| Error::usage(format!("{name} is damaged: {cause}")).help(help);
        let foreign = || Error::usage(format!("{name} is not a capture")).help(help);

        if !text.trim_start().starts_with('{') {
            return Err(foreign());
        }
        let document: Value = serde_json::from_str(text).map_err(|error| damaged(&error))?;
        match document["format"].as_u64() {
            Some(FORMAT) => {}
            Some(newer) if newer > FORMAT => {
                return Err(Error::usage(format!(
                    "{name} has format {newer}, and this kubedrill reads up to {FORMAT}"
                ))
                .help("upgrade kubedrill, or capture the cluster again with this version"));
            }
            _ => return Err(foreign()),
        }
        let Stored { kubernetes, taken, notes, objects } =
            serde_json::from_value(document).map_err(|error| damaged(&error))?;
        let capture = Self { kubernetes, taken, notes, objects: objects.into_iter().map(Object::new).collect() };
        capture.validate().map_err(|error| damaged(&error))?;
        Ok(capture)
    }

    pub fn to_text(&self) -> String {
        let objects: Vec<String> = self.objects.iter().map(|object| object.to_string()).collect();
        format!(
            "{{\n\"format\": {FORMAT},\n\"kubernetes\": {},\n\"taken\": {},\n\"notes\": {:#},\n\"objects\": [\n{}\n]\n}}\n",
            json!(self.kubernetes),
            json!(self.taken),
            json!(self.notes),
            objects.join(",\n"),
        )
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let text = self.to_text();
        if text.len() as u64 > LARGEST_MIB << 20 {
            return Err(Error::usage(format!("the capture would be larger than the limit of {LARGEST_MIB} MiB")));
        }
        files::write_whole(path, &text)
    }
}

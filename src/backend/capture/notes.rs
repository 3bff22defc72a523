//! Remarks about many objects, gathered into a line each.

use std::collections::BTreeMap;

use crate::model::Target;

const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Notes(BTreeMap<String, Vec<String>>);

impl Notes {
    pub fn add(&mut self, remark: impl Into<String>, subject: &Target) {
        self.0.entry(remark.into()).or_default().push(subject.relative_to(""));
    }

    pub fn lines(self) -> Vec<String> {
        let line = |(remark, mut subjects): (String, Vec<String>)| {
            subjects.sort();
            subjects.dedup();
            let more = subjects.len().saturating_sub(MOST_NAMED);
            subjects.truncate(MOST_NAMED);
            let rest = if more == 0 { String::new() } else { format!(" and {more} more") };
            format!("{remark}: {}{rest}", subjects.join(", "))
        };
        self.0.into_iter().map(line).collect()
    }
}

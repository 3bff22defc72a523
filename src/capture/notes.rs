//! Remarks about many objects, gathered into a line each.

use std::collections::BTreeMap;

use crate::{base::Order, base::text::first_few, k8s::Target};

const MOST_NAMED: usize = 5;

#[derive(Default)]
pub struct Notes(BTreeMap<String, Vec<String>>);

impl Notes {
    pub fn add(&mut self, remark: impl Into<String>, subject: &Target) {
        self.0.entry(remark.into()).or_default().push(subject.relative_to(""));
    }

    pub fn lines(self) -> Vec<String> {
        let line = |(remark, mut subjects): (String, Vec<String>)| {
            subjects.order();
            subjects.dedup();
            format!("{remark}: {}", first_few(&subjects, MOST_NAMED))
        };
        self.0.into_iter().map(line).collect()
    }
}

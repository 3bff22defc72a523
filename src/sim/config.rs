//! Which ConfigMaps and Secrets, and which of their keys, the cluster has had and has lost.
//!
//! What was deleted stops pods. What never existed is assumed to come from an operator or a Job that does not run here.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use crate::k8s::{
    Object, Target,
    config::{self, ROOT_CA, Reference},
};

#[derive(Clone, Debug, PartialEq)]
enum Loss {
    Object,
    Keys(BTreeSet<String>),
}

#[derive(Clone, Default)]
pub struct Losses(Arc<HashMap<Target, Loss>>);

impl Losses {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The kubelet's message, if the reference cannot be followed.
    pub fn complaint(&self, Reference { target, keys }: &Reference) -> Option<String> {
        match self.0.get(target)? {
            Loss::Object => Some(format!("{} {:?} not found", target.kind, target.name)),
            Loss::Keys(lost) => {
                let key = keys.iter().find(|key| lost.contains(*key))?;
                Some(format!("couldn't find key {key} in {} {}/{}", target.kind.name, target.namespace, target.name))
            }
        }
    }
}

#[derive(Default)]
pub struct History {
    /// Every key that each object has had.
    keys: HashMap<Target, BTreeSet<String>>,
    pub losses: Losses,
}

impl History {
    /// Returns whether the losses have changed.
    pub fn observe(&mut self, target: Target, object: &Object, exists: bool) -> bool {
        if target.name == ROOT_CA {
            return false;
        }
        let present: BTreeSet<String> = config::keys(object).cloned().collect();
        let known = self.keys.entry(target.clone()).or_default();
        known.extend(present.iter().cloned());
        let loss = match exists {
            true => Some(&*known - &present).filter(|lost| !lost.is_empty()).map(Loss::Keys),
            false => Some(Loss::Object),
        };
        if self.losses.0.get(&target) == loss.as_ref() {
            return false;
        }
        let losses = Arc::make_mut(&mut self.losses.0);
        match loss {
            Some(loss) => losses.insert(target, loss),
            None => losses.remove(&target),
        };
        true
    }

    /// The part of the reference that has never existed, in words.
    pub fn never_existed(&self, Reference { target, keys }: &Reference) -> Option<String> {
        let Some(known) = self.keys.get(target) else { return Some("it".into()) };
        keys.iter().find(|key| !known.contains(*key)).map(|key| format!("its key {key}"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::kind::CONFIG_MAP;

    #[test]
    fn only_what_once_existed_is_lost() {
        let target = CONFIG_MAP.named("shop", "flags");
        let reference = |key: &str| Reference { target: target.clone(), keys: vec![key.into()] };
        let mut history = History::default();
        let mut complaints_after = |data, exists| {
            history.observe(target.clone(), &Object::new(json!({ "data": data })), exists);
            ["a", "b"].map(|key| history.losses.complaint(&reference(key)).is_some())
        };
        assert_eq!(complaints_after(json!({ "a": "1" }), true), [false, false]);
        assert_eq!(complaints_after(json!({}), true), [true, false]);
        assert_eq!(complaints_after(json!({}), false), [true, true]);
        assert_eq!(complaints_after(json!({ "a": "2" }), true), [false, false]);
        assert_eq!(["a", "b"].map(|key| history.never_existed(&reference(key))), [None, Some("its key b".into())]);
    }
}

//! The names that a StatefulSet gives to its pods and PersistentVolumeClaims.

use std::ops::Range;

use super::{Json, Object};

pub fn ordinals(set: &Object) -> Range<i64> {
    let start = set["spec"]["ordinals"]["start"].int();
    start..start.saturating_add(set["spec"]["replicas"].as_i64().unwrap_or(1))
}

fn claim_prefixes(set: &Object) -> impl Iterator<Item = String> {
    let templates = set["spec"]["volumeClaimTemplates"].items().iter();
    templates.map(|template| format!("{}-{}-", template["metadata"]["name"].text(), set.name()))
}

/// The claims of the pods that it wants.
pub fn claim_names(set: &Object) -> impl Iterator<Item = String> {
    claim_prefixes(set).flat_map(|prefix| ordinals(set).map(move |ordinal| format!("{prefix}{ordinal}")))
}

/// The ordinal of the pod that a claim of this name is for, whether the set wants that pod or not.
pub fn claim_ordinal(set: &Object, claim: &str) -> Option<i64> {
    claim_prefixes(set).find_map(|prefix| claim.strip_prefix(&prefix)?.parse().ok())
}

pub fn wants_claim(set: &Object, claim: &str) -> bool {
    claim_ordinal(set, claim).is_some_and(|ordinal| ordinals(set).contains(&ordinal))
}

/// `when` is `whenScaled` or `whenDeleted`.
pub fn deletes_claims(set: &Object, when: &str) -> bool {
    set["spec"]["persistentVolumeClaimRetentionPolicy"][when] == "Delete"
}

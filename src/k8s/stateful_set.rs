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

/// The PVC names for the StatefulSet's desired replicas.
pub fn claim_names(set: &Object) -> impl Iterator<Item = String> {
    claim_prefixes(set).flat_map(|prefix| ordinals(set).map(move |ordinal| format!("{prefix}{ordinal}")))
}

/// The pod ordinal in a PVC's name, even if it is outside the StatefulSet's current range.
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

//! Edits that the API server accepts, and whose reverse it refuses. No dry run can show that beforehand.

use super::{Consequence, Forecast, Harm};
use crate::{
    base::Result,
    k8s::{
        Json, Kind, Object,
        fields::{self, FieldEdit, Segment},
        schema::Step,
    },
};

/// For the built-in kinds, from upstream's validation of updates.
fn reason(kind: &Kind, edit: &FieldEdit, before: &Object) -> Option<&'static str> {
    let was_unset = edit.before.text().is_empty() && !edit.before.is_number();
    Some(match (&*kind.name, &edit.keys()[..]) {
        ("ConfigMap" | "Secret", ["immutable"]) if edit.after.is_true() => "an immutable object stays so",
        ("PersistentVolumeClaim", ["spec", "resources", "requests", "storage"]) => "a PVC cannot shrink again",
        ("PersistentVolumeClaim", ["spec", "storageClassName" | "volumeName" | "volumeAttributesClassName"])
        | ("Node", ["spec", "podCIDR" | "podCIDRs" | "providerID"])
            if was_unset =>
        {
            "it can be set only once"
        }
        ("Pod", ["spec", "tolerations"]) if edit.after.items().len() > edit.before.items().len() => {
            "a pod's tolerations can only be added to"
        }
        ("Pod", ["spec", "activeDeadlineSeconds" | "terminationGracePeriodSeconds"]) => "it can only be lowered",
        ("Pod", ["spec", "schedulingGates" | "nodeSelector" | "affinity", ..]) => "a pod's scheduling can only narrow",
        ("Job", ["spec", "suspend"])
            if before["status"]["startTime"].is_null() && before["spec"]["suspend"].is_true() =>
        {
            "a Job that has started cannot be made new again"
        }
        ("Service", ["spec", "type"]) if edit.before == "LoadBalancer" => "its load balancer and address are released",
        ("Service", ["spec", "type"]) if edit.after == "ExternalName" => "its cluster IP is released",
        _ => return None,
    })
}

impl Forecast<'_> {
    pub(super) fn of_one_way_edits(&self, kind: &Kind, before: &Object, after: &Object) -> Result<Vec<Consequence>> {
        // The rollback deletes our own object, whatever was done to it.
        let mut edits = if (self.is_ours)(before) { vec![] } else { fields::diff(before, after) };
        edits.retain(|edit| !edit.is_under(&["metadata"]));
        let is_custom = kind.group.contains('.') && !edits.is_empty();
        let schema = match is_custom.then(|| self.cluster.schema(kind)).transpose() {
            Err(error) if error.kind.is_catchable() => None,
            schema => schema?,
        };
        let why = |edit: &FieldEdit| {
            let step =
                |segment: &Segment| if let Segment::Key(key) = segment { Step::Field(key.clone()) } else { Step::Any };
            let path: Vec<Step> = edit.path.iter().map(step).collect();
            let rule = schema.as_ref().and_then(|schema| schema.transition_rules(&path).pop());
            let by_rule = rule.map(|rule| format!("its schema judges it by its old value ({rule})"));
            let reason = by_rule.or_else(|| reason(kind, edit, before).map(Into::into))?;
            Some(format!("{edit} may not come back, since {reason}"))
        };
        Ok(edits.iter().filter_map(why).map(|why| Consequence::new(kind, before, Harm::Altered, why)).collect())
    }
}

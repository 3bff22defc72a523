//! Removing the PVCs that a StatefulSet created because of our changes, and the PVs provisioned for our PVCs.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Cleanup;
use crate::{
    base::Result,
    change::{Executor, consequences::Reader},
    cluster::{PatchType, Request},
    k8s::{
        Json, Object, Target,
        kind::{NAMESPACE, PV, PVC, STATEFUL_SET},
        stateful_set,
    },
};

/// More than a journal could hold, and than a cluster would make in one run.
const MOST_CLAIMS: usize = 10_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Storage {
    pub namespace: String,
    /// The PVCs that did not exist before our write. `None` if the whole namespace is ours.
    claims: Option<Vec<String>>,
    /// The StatefulSet that creates the PVCs. `None` if we apply and delete them ourselves.
    stateful_set: Option<String>,
    /// The UIDs of the PVs left by earlier PVCs with the same names.
    older_volumes: Vec<String>,
}

impl Storage {
    pub fn names(&self, claim: &str) -> bool {
        self.claims.as_ref().is_none_or(|names| names.iter().any(|name| name == claim))
    }

    /// Whether the PV was provisioned for one of these PVCs. Provisioners name a PV after its PVC's UID.
    fn caused(&self, volume: &Object) -> bool {
        let claim = &volume["spec"]["claimRef"];
        claim["namespace"] == self.namespace
            && self.names(claim["name"].text())
            && claim["uid"].as_str().is_some_and(|uid| volume.name().contains(uid))
            && !self.older_volumes.iter().any(|uid| uid == volume.uid())
    }
}

impl Executor<'_> {
    pub(super) fn foresee_storage(&self, target: &Target, is_new: bool, after: &Object) -> Result<()> {
        let (api, kind) = (self.backend.api(), &target.kind);
        let (namespace, claims) = match kind {
            _ if *kind == NAMESPACE && is_new && self.backend.outlives_scenario() => (&target.name, None),
            _ if *kind == PVC && is_new => (&target.namespace, Some(vec![target.name.clone()])),
            _ if *kind == STATEFUL_SET && stateful_set::claim_names(after).next().is_some() => {
                let existing = api.list(&PVC, &target.namespace)?;
                let names = stateful_set::claim_names(after).take(MOST_CLAIMS);
                (&target.namespace, Some(names.filter(|name| existing.iter().all(|pvc| pvc.name() != name)).collect()))
            }
            _ => return Ok(()),
        };
        if claims.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }
        let stateful_set = (*kind == STATEFUL_SET).then(|| target.name.clone());
        let mut storage = Storage { namespace: namespace.clone(), claims, stateful_set, older_volumes: vec![] };
        let volumes = Reader::list(api, &PV, "")?.unwrap_or_default();
        storage.older_volumes =
            volumes.iter().filter(|volume| storage.caused(volume)).map(|volume| volume.uid().into()).collect();
        self.plan(Cleanup::Storage(storage));
        Ok(())
    }

    pub(super) fn remove_storage(&self, storage: &Storage) -> Result<Option<String>> {
        let (api, namespace) = (self.backend.api(), &*storage.namespace);
        let maker = storage.stateful_set.as_ref().map(|name| api.get(&STATEFUL_SET.named(namespace, name)));
        let maker = maker.transpose()?.flatten();
        if let Some(set) = maker.as_ref().filter(|set| set.is_terminating() || !set.is_observed()) {
            return Ok(Some(format!("{} can still make PVCs", STATEFUL_SET.target(set).relative_to(""))));
        }
        let claims = if storage.claims.is_some() { api.list(&PVC, namespace)? } else { vec![] };
        // Someone may have scaled the StatefulSet up since, or created a PVC with the same name as ours.
        let stays = |claim: &Object| match &maker {
            Some(set) => stateful_set::wants_claim(set, claim.name()),
            None => storage.stateful_set.is_none() && !claim.is_terminating(),
        };
        let mut remaining = None;
        for claim in claims.iter().filter(|claim| storage.names(claim.name()) && !stays(claim)) {
            if !claim.is_terminating() {
                self.try_once(&Request::delete(&PVC.target(claim), claim.uid(), None))?;
            }
            remaining = Some(PVC.target(claim));
        }
        let is_in_use = |volume: &Object| claims.iter().any(|pvc| volume["spec"]["claimRef"]["uid"] == pvc.uid());
        let volumes = Reader::list(api, &PV, "")?.unwrap_or_default();
        for volume in volumes.iter().filter(|volume| storage.caused(volume) && !is_in_use(volume)) {
            // Deleting the PV would leak its disk. With the Delete reclaim policy, the provisioner deletes both.
            if volume["spec"]["persistentVolumeReclaimPolicy"] != "Delete" {
                let patch = json!({ "metadata": { "uid": volume.uid() }, "spec": { "persistentVolumeReclaimPolicy": "Delete" } });
                self.try_once(&Request::patch(&PV.target(volume), PatchType::Merge, &patch))?;
            }
            remaining = Some(PV.target(volume));
        }
        Ok(remaining.map(|target| format!("{}, which the run caused, still exists", target.relative_to(""))))
    }
}

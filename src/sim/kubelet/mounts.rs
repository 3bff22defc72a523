//! Setting up a pod's volumes, which a kubelet does before it starts any container.

use std::time::Duration;

use super::events::Event;
use crate::{
    cluster::{Api, ApiError, Request},
    k8s::{
        Json, Object, config,
        kind::{CSI_DRIVER, PV, PVC},
    },
    sim::{Fleet, config::Losses, storage},
};

/// A failed mount is tried again after this, and then after twice as long each time.
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(122);
/// For a pod that bypassed the scheduler, and whose PVC is not bound yet.
const CLAIM_RETRY: Duration = Duration::from_secs(5);

pub enum Progress {
    Mounted,
    /// For an attachment or a lost object, whose arrival wakes the kubelet.
    Waits,
    Until(Duration),
}

#[derive(Default)]
pub struct Mounts {
    /// The volumes that must be attached to the node, as its status names them. `None` until they are looked up.
    pub attachable: Option<Vec<String>>,
    /// When the next try is due, and the pause before it, once a try has failed.
    retry: Option<(Duration, Duration)>,
}

/// Those of the pod's volumes that need attaching. `None` if a PVC is not bound.
async fn look_up(fleet: &Fleet, api: &Api, pod: &Object) -> Result<Option<Vec<String>>, ApiError> {
    let mut names = vec![];
    // Mounted or not: the controller attaches them all, and a capture does not say.
    for volume in pod["spec"]["volumes"].items() {
        let claim = match volume["persistentVolumeClaim"]["claimName"].as_str() {
            Some(claim) => claim.to_owned(),
            None if volume["ephemeral"].is_object() => format!("{}-{}", pod.name(), volume["name"].text()),
            None => continue,
        };
        let claim = Object::new(api.send(&Request::get(&PVC.named(pod.namespace(), &claim))).await?.body);
        let Some(bound) = claim["spec"]["volumeName"].as_str() else { return Ok(None) };
        let volume = Object::new(api.send(&Request::get(&PV.named("", bound))).await?.body);
        storage::assumptions(fleet, pod, &claim, &volume);
        let source = &volume["spec"]["csi"];
        let Some(driver) = source["driver"].as_str() else { continue };
        let is_attached = match api.send(&Request::get(&CSI_DRIVER.named("", driver))).await {
            Err(error) if error.code() == Some(404) => storage::is_attached(driver),
            reply => reply?.body["spec"]["attachRequired"] != false,
        };
        names.extend(is_attached.then(|| format!("kubernetes.io/csi/{driver}^{}", source["volumeHandle"].text())));
    }
    Ok(Some(names))
}

impl Mounts {
    pub async fn look_up(&mut self, fleet: &Fleet, api: &Api, pod: &Object) {
        if self.attachable.is_none() {
            self.attachable = look_up(fleet, api, pod).await.ok().flatten();
        }
    }

    /// One try. An attached volume is mounted only once the node's status lists it as in use, or it could be detached.
    pub fn progress(
        &mut self,
        pod: &Object,
        node: &Object,
        losses: &Losses,
        events: &mut Vec<Event>,
        now: Duration,
    ) -> Progress {
        let references = if losses.is_empty() { vec![] } else { config::of_volumes(pod) };
        let lost = references.iter().find_map(|(volume, reference)| Some((volume, losses.complaint(reference)?)));
        if let Some((volume, complaint)) = lost {
            if self.retry.is_none() {
                let message = format!("MountVolume.SetUp failed for volume {volume:?} : {complaint}");
                events.push(("Warning", "FailedMount".into(), message));
            }
            let (next, pause) = self.retry.get_or_insert((now + FIRST_RETRY, FIRST_RETRY));
            while *next <= now {
                *pause = (*pause * 2).min(LONGEST_RETRY);
                *next += *pause;
            }
            return Progress::Until(*next);
        }
        if let Some((next, _)) = self.retry.filter(|(next, _)| now < *next) {
            return Progress::Until(next);
        }
        self.retry = None;
        let Some(attachable) = &self.attachable else { return Progress::Until(now + CLAIM_RETRY) };
        let is_there = |name: &String| {
            node["status"]["volumesAttached"].items().iter().any(|attached| attached["name"] == **name)
                && node["status"]["volumesInUse"].items().iter().any(|used| used == name)
        };
        if attachable.iter().all(is_there) { Progress::Mounted } else { Progress::Waits }
    }
}

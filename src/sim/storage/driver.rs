//! What is known of the usual storage drivers: from where their volumes can be reached, and whether they are attached.

use serde_json::Value;

use super::PROVISIONER;
use crate::k8s::Json;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    Node,
    Zone,
    Anywhere,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Driver<'a> {
    /// `None` for a provisioner whose volumes need no CSI driver.
    pub csi_name: Option<&'a str>,
    pub reach: Reach,
    /// How many volumes a node can have attached. `None` if they are only mounted.
    pub attach_limit: Option<u32>,
}

/// The provisioners that Kubernetes itself hands to a CSI driver.
const MIGRATED: [(&str, &str); 5] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/azure-file", "file.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
];
/// Words in the names of provisioners, which installations often prefix or reword.
const ON_ONE_NODE: [&str; 8] = ["local", "hostpath", "localpv", "topolvm", "lvm", "zfs", "directpv", "rawfile"];
const SHARED: [&str; 12] =
    ["efs", "fsx", "s3", "filestore", "gcsfuse", "file", "blob", "nfs", "smb", "cephfs", "glusterfs", "juicefs"];
const ATTACHED_ANYWHERE: [&str; 4] = ["rbd", "longhorn", "portworx", "vsphere"];
/// The limit depends on the machine's type. These are those of common ones.
const LIMITS: [(&str, u32); 3] = [("ebs", 25), ("gke", 127), ("azure", 16)];
const OTHER_LIMIT: u32 = 127;
const LONGEST_NAME: usize = 63;

impl<'a> Driver<'a> {
    /// One that is not known is taken for a cloud's disk, which is the least hopeful of the likely kinds.
    pub fn of(provisioner: &'a str) -> Self {
        let name = MIGRATED.iter().find(|(old, _)| *old == provisioner).map_or(provisioner, |(_, new)| new);
        // `cluster.local/` is only the prefix that Helm charts give to any provisioner.
        let has =
            |word: &str| name.trim_start_matches("cluster.local/").split(['.', '/', '-']).any(|part| part == word);
        let has_any = |words: &[&str]| words.iter().any(|word| has(word));
        let limit = LIMITS.iter().find(|(word, _)| has(word)).map_or(OTHER_LIMIT, |(_, limit)| *limit);
        let (reach, attach_limit) = match name {
            PROVISIONER => (Reach::Zone, None),
            _ if has_any(&SHARED) => (Reach::Anywhere, None),
            _ if has_any(&ON_ONE_NODE) => (Reach::Node, None),
            _ if has_any(&ATTACHED_ANYWHERE) => (Reach::Anywhere, Some(limit)),
            _ => (Reach::Zone, Some(limit)),
        };
        let csi_name = Some(name).filter(|name| !name.contains('/') && (1..=LONGEST_NAME).contains(&name.len()));
        Self { csi_name, reach, attach_limit: attach_limit.filter(|_| csi_name.is_some()) }
    }

    pub fn is_shared(&self) -> bool {
        self.reach == Reach::Anywhere && self.attach_limit.is_none()
    }

    /// The reach of a volume for `claim`. Azure's zone-redundant disks and Google's regional ones span zones.
    pub fn reach_for(&self, class: &Value, claim: &Value) -> Reach {
        let spans_zones =
            class["parameters"].entries().any(|(_, value)| value.text().ends_with("_ZRS") || value == "regional-pd");
        let is_shared = is_for_many_nodes(claim) && class["metadata"]["name"] != super::DEFAULT_CLASS;
        if spans_zones || is_shared { Reach::Anywhere } else { self.reach }
    }
}

/// Of a PVC or a PersistentVolume.
pub fn is_for_many_nodes(object: &Value) -> bool {
    object["spec"]["accessModes"].items().iter().any(|mode| mode == "ReadWriteMany")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_provisioners_name_tells_its_kind() {
        for (name, reach, attach_limit) in [
            ("ebs.csi.aws.com", Reach::Zone, Some(25)),
            ("kubernetes.io/gce-pd", Reach::Zone, Some(127)),
            ("disk.csi.azure.com", Reach::Zone, Some(16)),
            ("disks.example.com", Reach::Zone, Some(127)),
            ("rook-ceph.rbd.csi.ceph.com", Reach::Anywhere, Some(127)),
            ("efs.csi.aws.com", Reach::Anywhere, None),
            ("filestore.csi.storage.gke.io", Reach::Anywhere, None),
            ("file.csi.azure.com", Reach::Anywhere, None),
            ("cluster.local/nfs-subdir-external-provisioner", Reach::Anywhere, None),
            ("rancher.io/local-path", Reach::Node, None),
            ("k8s.io/minikube-hostpath", Reach::Node, None),
            ("openebs.io/local", Reach::Node, None),
            (PROVISIONER, Reach::Zone, None),
        ] {
            let driver = Driver::of(name);
            assert_eq!((driver.reach, driver.attach_limit), (reach, attach_limit), "{name}");
        }
    }
}

//! The journal as the cluster holds it: a ConfigMap that only the holder of the Lease writes.

pub mod lease;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use lease::Lease;

use crate::{
    base::{Error, ErrorKind, Result},
    cluster::{Api, Connection, PatchType, Request, Setback, Site, retry},
    k8s::{Json, Object, Target, kind::CONFIG_MAP},
};

/// Every cluster has it, so the journal and the Lease need no namespace made for them.
pub const JOURNAL_NAMESPACE: &str = "default";
const FORMAT: u64 = 2;
const KEY: &str = "journal.json";
/// A ConfigMap holds one mebibyte.
const LARGEST_KIB: usize = 1000;

pub fn target() -> Target {
    CONFIG_MAP.named(JOURNAL_NAMESPACE, "kubedrill-journal")
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredJournal {
    format: u64,
    /// The run that wrote it.
    pub holder: String,
    /// That run's namespace, in which its commands must run. Format 1 does not have it.
    #[serde(default)]
    pub namespace: Option<String>,
    /// Oldest first.
    pub entries: Vec<Value>,
}

impl StoredJournal {
    pub fn read(api: &Api) -> Result<Option<Self>> {
        api.get(&target())?.as_ref().map(Self::inside).transpose()
    }

    fn inside(config_map: &Object) -> Result<Self> {
        Self::parse(config_map["data"][KEY].text())
    }

    pub fn parse(text: &str) -> Result<Self> {
        let journal: Value = serde_json::from_str(text).map_err(Self::damaged)?;
        match journal["format"].as_u64() {
            Some(format) if format > FORMAT => Err(Error::usage(format!(
                "the cluster's journal has format {format}, and this kubedrill reads up to {FORMAT}"
            ))
            .help("recover with the newer kubedrill that wrote it")),
            _ => serde_json::from_value(journal).map_err(Self::damaged),
        }
    }

    pub fn damaged(cause: serde_json::Error) -> Error {
        Error::usage(format!("the journal in {} is damaged: {cause}", target().relative_to("")))
            .help("read it with kubectl, undo by hand what it lists, and delete it")
    }
}

/// Who has the journal now.
#[derive(PartialEq)]
pub enum Standing {
    /// This run still owns the journal, or the journal cannot be read.
    Ours,
    TakenOver,
    /// It was taken over, and none of our entries is in it any more.
    Recovered,
}

/// Fields drop in order, the connection last.
pub struct JournalStore {
    lease: Lease,
    /// What the cluster is known to hold. Absent after a write whose outcome is unknown.
    stored: Mutex<Option<Vec<Value>>>,
    connection: Connection,
    pub recovery_command: String,
}

impl JournalStore {
    /// Refuses while a run is live, or has left something to undo.
    pub fn check_vacant(api: &Api, site: &Site) -> Result<()> {
        if let Some(claim) = lease::current_holder(api)? {
            return Err(claim.refusal());
        }
        match StoredJournal::read(api)? {
            Some(journal) if !journal.entries.is_empty() => Err(unfinished(&journal, &site.recovery_command)),
            _ => Ok(()),
        }
    }

    /// Takes the Lease and the journal. Fails if a stored journal differs from `entries` (empty for a new run).
    pub fn claim(site: &Site, entries: &[Value], namespace: Option<&str>) -> Result<Self> {
        let connection = site.connect()?;
        let (lease, recovery_command) = (Lease::acquire(&connection.api)?, site.recovery_command.clone());
        let journal_store = Self { lease, stored: Mutex::default(), connection, recovery_command };
        let admit = |found: Option<StoredJournal>| match found {
            Some(journal) if journal.entries != entries => Err(unfinished(&journal, &journal_store.recovery_command)),
            _ => Ok(()),
        };
        journal_store.write(entries, namespace, admit).inspect_err(|_| drop(journal_store.lease.release()))?;
        Ok(journal_store)
    }

    pub fn is_part(target: &Target) -> bool {
        [self::target(), lease::target()].contains(target)
    }

    pub fn check(&self) -> Result<()> {
        if self.lease.is_lost() { Err(taken_over()) } else { Ok(()) }
    }

    /// Reads the journal from the cluster, since a run resumed from suspension may not know that it lost its Lease.
    /// `ours` are this run's entries.
    pub fn standing(&self, ours: &[Value]) -> Standing {
        let Ok(found) = StoredJournal::read(&self.connection.api) else { return Standing::Ours };
        if found.as_ref().is_some_and(|journal| journal.holder == self.lease.holder) {
            return Standing::Ours;
        }
        // With the Lease still ours, someone has only deleted the journal, and nothing has been undone.
        if found.is_none() && self.lease.is_still_held() {
            return Standing::Ours;
        }
        self.lease.give_up();
        let remains = found.is_some_and(|journal| journal.entries.iter().any(|entry| ours.contains(entry)));
        if remains { Standing::TakenOver } else { Standing::Recovered }
    }

    /// Writes `entries` to the journal's ConfigMap. Fails if another run has taken the journal over.
    pub fn store(&self, entries: &[Value], namespace: Option<&str>) -> Result<()> {
        if self.stored.lock().as_deref() == Some(entries) {
            return Ok(());
        }
        let is_ours = |journal: StoredJournal| journal.holder == self.lease.holder;
        self.write(entries, namespace, |found| if found.is_some_and(is_ours) { Ok(()) } else { Err(taken_over()) })
    }

    fn write(
        &self,
        entries: &[Value],
        namespace: Option<&str>,
        admit: impl Fn(Option<StoredJournal>) -> Result<()>,
    ) -> Result<()> {
        let (api, target) = (&self.connection.api, target());
        let (holder, namespace) = (self.lease.holder.clone(), namespace.map(Into::into));
        let text = json!(StoredJournal { format: FORMAT, holder, namespace, entries: entries.into() }).to_string();
        if text.len() > LARGEST_KIB << 10 {
            return Err(Error::usage(format!("the journal would be larger than the limit of {LARGEST_KIB} KiB"))
                .help("roll back to a checkpoint now and then, or split the scenario"));
        }
        let mut stored = self.stored.lock();
        *stored = None;
        let written = retry(|| {
            let found = api.get(&target)?;
            admit(found.as_ref().map(StoredJournal::inside).transpose()?)?;
            let mut config_map = json!({ "metadata": { "name": target.name }, "data": { KEY: text } });
            let request = match found {
                None => Request::create(&CONFIG_MAP, &target.namespace, &config_map),
                Some(found) => {
                    config_map["metadata"]["resourceVersion"] = found["metadata"]["resourceVersion"].clone();
                    Request::patch(&target, PatchType::Merge, &config_map)
                }
            };
            Ok(api.call(&request).map(drop)?)
        });
        written.map_err(|error| match error.kind {
            ErrorKind::Usage => error,
            // A refusal here says nothing about the scenario, so it must not satisfy `assert_fails`.
            _ => error.context("cannot write the journal").into_kind(ErrorKind::Cluster),
        })?;
        *stored = Some(entries.into());
        Ok(())
    }

    /// Fails if an earlier scenario of this run could not be rolled back.
    pub fn check_empty(&self) -> Result<()> {
        match StoredJournal::read(&self.connection.api)? {
            Some(journal) if !journal.entries.is_empty() => Err(unfinished(&journal, &self.recovery_command)),
            _ => self.check(),
        }
    }

    /// Removes the journal, unless it has entries, and gives the Lease up so that `recover` need not wait.
    pub fn release(&self) -> Result<()> {
        let api = &self.connection.api;
        let removed = retry(|| {
            let Some(found) = api.get(&target())? else { return Ok::<_, Setback>(()) };
            let journal = StoredJournal::inside(&found)?;
            if journal.holder == self.lease.holder && journal.entries.is_empty() {
                api.call(&Request::delete(&target(), found.uid(), None))?;
            }
            Ok(())
        });
        removed.and(self.lease.release()).map_err(|error| {
            error
                .context("cannot remove the journal and the Lease")
                .into_kind(ErrorKind::Cluster)
                .help(format!("run `{}`", self.recovery_command))
        })
    }
}

fn unfinished(journal: &StoredJournal, recovery_command: &str) -> Error {
    let described = journal.entries.iter().map(|entry| entry["description"].text().to_owned());
    Error::usage(format!("an earlier run ({}) did not finish its rollback", journal.holder))
        .detail("still to be undone", described.collect())
        .help(format!("run `{recovery_command}`"))
}

fn taken_over() -> Error {
    Error::cluster("this run has lost its Lease on the cluster to another, and may change nothing more")
}

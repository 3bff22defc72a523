//! Taking snapshots, and judging them against the stored files.

use std::time::Duration;

use serde_json::Value;

use super::{Drill, Handle};
use crate::{
    base::{Error, Result, duration, error::Detail},
    event::Event,
    k8s::kind::NODE,
    snapshot::{self, Lens, Verdict},
};

const STILLNESS: Duration = Duration::from_secs(10);
const SETTLING_TIMEOUT: Duration = Duration::from_secs(120);

impl Drill {
    /// Checks where pods are, once that has stopped changing.
    pub fn snapshot_placement(&self, name: &str) -> Result<()> {
        self.forbid_in_condition("take a snapshot")?;
        self.settings().snapshots.path(name)?;
        self.refresh()?;
        let (mut text, give_up) = (self.placement()?, self.now() + SETTLING_TIMEOUT);
        while self.wait_until(STILLNESS, &mut || self.placement().map(|now| now != text))? {
            let before = std::mem::replace(&mut text, self.placement()?);
            if self.now() > give_up {
                let message = format!(
                    "the cluster did not settle for the snapshot {name:?} within {}",
                    duration::format(SETTLING_TIMEOUT)
                );
                let error = Error::assertion(message)
                    .help("the diff shows the latest change")
                    .detail(Detail::DIFF, snapshot::diff(&before, &text));
                return self.checked(String::new, Err(error));
            }
        }
        self.note_state(name, &serde_json::json!(self.where_pods_are()?), STILLNESS);
        self.judge_snapshot(name, &text)
    }

    pub fn snapshot_value(&self, name: &str, value: &Value) -> Result<()> {
        self.forbid_in_condition("take a snapshot")?;
        let text = self.secrets().hidden(&snapshot::render(value)?);
        self.judge_snapshot(
            name,
            &self.0.live.get().map_or(text.clone(), |live| text.replace(&live.namespace, "<namespace>")),
        )
    }

    fn placement(&self) -> Result<String> {
        snapshot::render(&self.where_pods_are()?)
    }

    fn where_pods_are(&self) -> Result<impl serde::Serialize + use<>> {
        let live = self.live()?;
        let (view, names) = (live.view(), live.names.lock());
        let lens = Lens {
            home: &live.namespace,
            covers: &|object| live.covers(&view, object),
            class_of: &|node| names.class_of(node),
            is_bystander: &|node| names.is_bystander(node),
        };
        Ok(snapshot::placement(&view, &lens))
    }

    fn judge_snapshot(&self, name: &str, text: &str) -> Result<()> {
        let differs =
            |message: String, old: &str| Error::assertion(message).detail(Detail::DIFF, snapshot::diff(old, text));
        let accept = |pending: &std::path::Path| {
            format!("it is in {}; if it is right, run `kubedrill snapshot accept`", pending.display())
        };
        // A name used twice has one file, which even --update must not let the second use overwrite.
        let earlier = self.state().snapshots_taken.get(name).cloned();
        let result = match earlier {
            Some(earlier) if earlier == text => Ok(()),
            Some(earlier) => Err(differs(
                format!("the snapshot {name:?} differs from when it was first taken in this run"),
                &earlier,
            )),
            None => match self.settings().snapshots.check(name, text)? {
                Verdict::Same => Ok(()),
                Verdict::Written(path) => {
                    self.emit(Event::SnapshotWritten { path: path.display().to_string() });
                    Ok(())
                }
                Verdict::Changed { stored, pending } => {
                    Err(differs(format!("the snapshot {name:?} has changed"), &stored).help(accept(&pending)))
                }
                // The script goes on, so that one run writes all the snapshots of a new scenario.
                Verdict::New(pending) => {
                    let mut state = self.state();
                    state.deferred.push(differs(format!("the snapshot {name:?} is new"), "").help(accept(&pending)));
                    state.snapshots_taken.insert(name.into(), text.into());
                    state.checks += 1;
                    return Ok(());
                }
            },
        };
        self.state().snapshots_taken.entry(name.into()).or_insert_with(|| text.into());
        self.checked(|| format!("the snapshot {name:?} matches"), result)
    }
}

impl Handle {
    /// How it stands in a snapshot: a node as its class, since its name may be chance.
    pub fn stable_name(&self) -> String {
        match self.drill.0.live.get() {
            Some(live) if *self.kind() == NODE => live.names.lock().class_of(self.name()),
            _ => self.to_string(),
        }
    }
}

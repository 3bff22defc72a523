//! Writes to the API server that are made exactly once, through conflicts and lost answers.
//!
//! Where the journal is stored, each write carries a stamp, by which a later look tells whether it arrived.
//! Elsewhere the server is on loopback, and a write whose answer is lost ends the scenario.

use serde_json::{Value, json};

use super::{Change, Effect, Eviction, Executor, Subject, Trace, Trail, Undo, cleanup::Write};
use crate::{
    base::{Error, Result, error::Cause},
    cluster::{ApiError, PatchType, Reply, Request, Setback, retry},
    k8s::{
        Json, Object, Target,
        fields::{self, FieldEdit},
        json_object,
        metadata::STAMP_LABEL,
    },
};

impl Executor<'_> {
    pub(super) fn find(&self, subject: &Subject) -> Result<Option<Object>, ApiError> {
        Ok(self.backend.api().get(&subject.target)?.filter(|object| subject.means(object)))
    }

    pub(super) fn existing(&self, subject: &Subject) -> Result<Object> {
        self.find(subject)?.ok_or_else(missing)
    }

    pub(super) fn note(&self, write: impl FnOnce(&mut Trail)) {
        if self.backend.policy().is_some() {
            write(&mut self.journal.lock().trail);
        }
    }

    fn guard_write(&self, target: &Target, before: Option<&Object>, after: &Object, edits: &[FieldEdit]) -> Result<()> {
        let lasting = |before: &Object| self.lasting_revision(target, before, after);
        self.guard().map_or(Ok(()), |guard| guard.check_write(target, before, after, edits, lasting))
    }

    fn fresh_stamp(&self) -> Option<String> {
        self.journal_store().map(|_| format!("{:012x}", fastrand::u64(..1 << 48)))
    }

    /// Records this attempt before dropping the previous one's entry, since the previous write may still be applied.
    fn record_attempt(
        &self,
        latest: &mut Option<u64>,
        change: &Change,
        undo: Undo,
        stamp: Option<&str>,
    ) -> Result<u64> {
        let serial = self.record(change, undo, stamp)?;
        self.journal.lock().settle(latest.replace(serial).as_slice());
        Ok(serial)
    }

    /// Sends the write of entry `serial`. The entry stays unless the server certainly refused.
    fn send(&self, serial: u64, request: &Request) -> Result<Reply, Setback> {
        self.backend.api().call(request).map_err(|error| {
            if error.is_transient() && self.journal_store().is_some() {
                return Setback::Transient(error);
            }
            if !error.is_definite() {
                return Setback::Final(error.into());
            }
            self.settle(&[serial]);
            error.into()
        })
    }

    pub(super) fn create(&self, change: &Change, target: &Target, object: &Value) -> Result<Effect> {
        let (api, stamp) = (self.backend.api(), self.fresh_stamp());
        let mut placed = object.clone();
        placed["metadata"]["namespace"] = json!(target.namespace);
        self.guard_write(target, None, &Object::new(placed.clone()), &[])?;
        self.foresee_traces(&Write { target, before: None, after: &placed, edits: &[] })?;
        let object = with_labels(object.clone(), stamp.as_deref());
        let (mut sent, mut request) = (None, Request::patch(target, PatchType::Apply, &object));
        let mut attempt = |request: &Request| {
            if let Some(serial) = sent {
                match api.get(target)? {
                    Some(found) if has_stamp(&found, stamp.as_deref()) => return Ok((serial, found, vec![])),
                    Some(_) => return Err(Setback::Final(Error::cluster("someone else has just created it"))),
                    None => {}
                }
            }
            let undo = Undo::Remove(Subject { target: target.clone(), uid: None });
            let is_first = sent.is_none();
            let serial = self.record_attempt(&mut sent, change, undo, stamp.as_deref())?;
            let reply = self.send(serial, request)?;
            if is_first && reply.code != 201 {
                self.confirm(serial, Some(Undo::Impossible));
                return Err(Setback::Final(Error::cluster(
                    "someone else created it a moment before, and our fields are now in it",
                )));
            }
            Ok((serial, Object::new(reply.body), reply.warnings))
        };
        let mut result = retry(|| attempt(&request));
        // kubectl accepts a repeated environment variable or port, and server-side apply does not.
        if result.as_ref().is_err_and(|error| error.message.contains("duplicate entries for key")) {
            request = Request::create(&target.kind, &target.namespace, &object);
            result = retry(|| attempt(&request));
        }
        let (serial, created, warnings) = result?;
        self.note(|trail| trail.note_created(target, &created));
        self.confirm(serial, Some(Undo::Remove(Subject::exactly(target, &created))));
        Ok(Effect { trace: Some(Trace::of(target, &created)), warnings, ..Effect::default() })
    }

    /// A dry run shows which fields will change, so that they can be judged and recorded before they do.
    pub(super) fn edit(
        &self,
        change: &Change,
        subject: &Subject,
        plan: impl Fn(&Object) -> Result<(PatchType, Value)>,
    ) -> Result<Effect> {
        let (api, target, stamp) = (self.backend.api(), &subject.target, self.fresh_stamp());
        let mut sent = None;
        retry(|| {
            let whole = api.get_whole(target)?.unwrap_or_default();
            let before = Some(Object::new(whole.clone())).filter(|object| !whole.is_null() && subject.means(object));
            let before = before.ok_or_else(missing)?;
            if let Some(serial) = sent.filter(|_| has_stamp(&before, stamp.as_deref())) {
                self.confirm(serial, None);
                return Ok(Effect { trace: Some(Trace::of(target, &before)), ..Effect::default() });
            }
            let (style, patch) = plan(&before)?;
            let request = Request::patch(target, style, &conditional(patch, &before, stamp.as_deref()));
            let exact = Subject::exactly(target, &before);
            let after = api.call(&request.clone().dry_run())?.body;
            let foreseen = fields::diff(&before, &after);
            self.guard_write(target, Some(&before), &Object::new(after.clone()), &foreseen)?;
            self.note(|trail| trail.note_edited(&exact, &whole, &foreseen));
            // `foresee_traces` may patch the object itself. Our write then conflicts, and succeeds on the retry.
            let write = Write { target, before: Some(&whole), after: &after, edits: &foreseen };
            let warnings = self.foresee_traces(&write)?;
            let undo = |edits| Undo::Restore { subject: exact.clone(), edits };
            // A delayed earlier attempt has the same resourceVersion precondition, so at most one can succeed.
            let serial = self.record_attempt(&mut sent, change, undo(foreseen), stamp.as_deref())?;
            let reply = self.send(serial, &request)?;
            // Allocated values, such as node ports, differ from the dry run's.
            self.confirm(serial, Some(undo(fields::diff(&before, &reply.body))));
            let (written, warnings) = (Object::new(reply.body), [reply.warnings, warnings].concat());
            self.note(|trail| trail.note_written(target, &written));
            Ok(Effect { trace: Some(Trace::of(target, &written)), warnings, ..Effect::default() })
        })
    }

    pub(super) fn delete(
        &self,
        change: &Change,
        subject: &Subject,
        grace_seconds: Option<i64>,
        manifest: Option<&Value>,
    ) -> Result<Effect> {
        let before = self.existing(subject)?;
        let request = Request::delete(&subject.target, before.uid(), grace_seconds);
        // With its stamp, `recover` knows the copy for ours.
        let undo = manifest.map_or(Undo::Impossible, |manifest| Undo::Recreate {
            subject: Subject::exactly(&subject.target, &before),
            manifest: with_labels(manifest.clone(), before.labels()[STAMP_LABEL].as_str()),
        });
        let serial = self.record(change, undo, None)?;
        let refusal = self.send_removal(&subject.target, &before, &request, |error| !error.is_transient())?.err();
        if let Some(error) = refusal {
            self.settle(&[serial]);
            return Err(error.into());
        }
        Ok(Effect { trace: Some(self.trace_removal(&subject.target, &before)?), ..Effect::default() })
    }

    pub(super) fn evict(&self, change: &Change, subject: &Subject, grace_seconds: Option<i64>) -> Result<Effect> {
        let answer = |evicted, status, reason| Some(Eviction { evicted, status, reason });
        let Some(before) = self.find(subject)? else {
            return Ok(Effect {
                eviction: answer(false, 404, format!("{} does not exist", subject.target)),
                ..Effect::default()
            });
        };
        let request = Request::evict(&subject.target, before.uid(), grace_seconds);
        let serial = self.record(change, Undo::Impossible, None)?;
        let is_answer = |error: &ApiError| eviction_refusal(error).is_some() || !error.is_transient();
        match self.send_removal(&subject.target, &before, &request, is_answer)? {
            Ok(()) => {
                let trace = Some(self.trace_removal(&subject.target, &before)?);
                Ok(Effect { trace, eviction: answer(true, 201, String::new()), ..Effect::default() })
            }
            Err(error) => {
                self.settle(&[serial]);
                let (status, reason) = eviction_refusal(&error).ok_or(error)?;
                Ok(Effect { eviction: answer(false, status, reason), ..Effect::default() })
            }
        }
    }

    /// A removal names a UID, so it is safe to repeat. The inner error is a refusal that `is_answer` accepts.
    pub(super) fn send_removal(
        &self,
        target: &Target,
        object: &Object,
        request: &Request,
        is_answer: impl Fn(&ApiError) -> bool,
    ) -> Result<Result<(), ApiError>> {
        let (subject, mut repeating) = (Subject::exactly(target, object), false);
        retry(|| {
            let has_begun = |now: Object| now.is_terminating() && !object.is_terminating();
            if std::mem::replace(&mut repeating, true) && self.find(&subject)?.is_none_or(has_begun) {
                return Ok(Ok(()));
            }
            match self.backend.api().call(request) {
                Err(error) if !is_answer(&error) => Err(Setback::Transient(error)),
                result => Ok(result.map(drop)),
            }
        })
    }

    /// A deletion returns no version, so the object is read back.
    pub(super) fn trace_removal(&self, target: &Target, before: &Object) -> Result<Trace> {
        self.note(|trail| drop(trail.workloads.remove(target)));
        Ok(match self.find(&Subject::exactly(target, before))? {
            Some(lingering) => Trace::of(target, &lingering),
            None => Trace { removed: Some(before.uid().into()), ..Trace::of(target, before) },
        })
    }
}

fn missing() -> Error {
    Error::refused("it does not exist").because(Cause::MissingObject)
}

/// A 404 to a write proves nothing, since a proxy may have sent it. The next attempt's read finds out.
pub(super) fn look_again(error: ApiError) -> Setback {
    if error.code() == Some(404) { Setback::Transient(error) } else { error.into() }
}

pub(super) fn has_stamp(object: &Object, stamp: Option<&str>) -> bool {
    stamp.is_some_and(|stamp| object.labels()[STAMP_LABEL] == stamp)
}

/// Adds the stamp label to an object or a patch. Malformed metadata is left for the API server to reject.
fn with_labels(mut object: Value, stamp: Option<&str>) -> Value {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if let Some(stamp) = stamp.filter(|_| is_map(&object["metadata"]) && is_map(&object["metadata"]["labels"])) {
        object["metadata"]["labels"][STAMP_LABEL] = json!(stamp);
    }
    object
}

/// Stamps the patch, and makes the server refuse it if the object is no longer `current`.
fn conditional(mut patch: Value, current: &Object, stamp: Option<&str>) -> Value {
    let version = current["metadata"]["resourceVersion"].clone();
    if let Value::Array(steps) = &mut patch {
        steps.push(json!({ "op": "replace", "path": "/metadata/resourceVersion", "value": version }));
        if let Some(stamp) = stamp {
            if current.labels().is_null() {
                steps.insert(0, json!({ "op": "add", "path": "/metadata/labels", "value": {} }));
            }
            let path = format!("/metadata/labels/{}", STAMP_LABEL.replace('/', "~1"));
            steps.push(json!({ "op": "add", "path": path, "value": stamp }));
        }
        return patch;
    }
    // Removing all labels at once would take the stamp too, so they are removed one by one.
    if let Some(labels) = patch.pointer_mut("/metadata/labels").filter(|labels| labels.is_null() && stamp.is_some()) {
        *labels = json_object(current.labels().entries().map(|(key, _)| (key.clone(), Value::Null)));
    }
    if let Some(Value::Object(metadata)) =
        patch.as_object_mut().map(|map| map.entry("metadata").or_insert_with(|| json!({})))
    {
        metadata.insert("resourceVersion".into(), version);
    }
    with_labels(patch, stamp)
}

/// The code and cause of the Eviction API's own "no". Throttling, server faults and a lack of permission are not one.
fn eviction_refusal(error: &ApiError) -> Option<(u16, String)> {
    let ApiError::Refused { code, status } = error else { return None };
    let message = status["message"].text();
    match (code, error.pdb_refusal()) {
        (_, Some(cause)) => Some((*code, format!("DisruptionBudget: {cause}"))),
        (500, _) if message.contains("PodDisruptionBudget") => Some((*code, message.into())),
        (403, _) if message.contains("cannot create resource") => None,
        // By default a webhook denies with 400, and an admission policy with 422.
        (400 | 403 | 404 | 422, _) => Some((*code, message.into())),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lack_of_permission_is_no_answer_to_an_eviction() {
        let answer =
            |message| eviction_refusal(&ApiError::Refused { code: 403, status: json!({ "message": message }) });
        assert!(answer(r#"pods "a" is forbidden: User "b" cannot create resource "pods/eviction""#).is_none());
        assert!(answer("namespace shop is being terminated").is_some());
    }
}

//! The files that a failed scenario leaves. The cluster may be shared, so they cover only the scenario's scope.

use std::{fs, path::Path};

use crate::{
    base::{Error, Order, Result, files},
    cluster::Request,
    drill::{handle::event_time, session::Session},
    event::secrets::{Secrets, without_environment, without_secrets},
    k8s::{
        Json, Kind, Object,
        kind::{EVENT, NAMESPACE, NODE, PVC, SECRET},
    },
};

/// Keeps the folder out of version control, and marks it as one that may be removed.
const MARKER: (&str, &str) = (".gitignore", "# Artifacts of a failed kubedrill scenario\n*\n");

/// Removes what an earlier run left in `folder`, which would otherwise be taken for this run's.
pub fn clear(folder: &Path) {
    if fs::read_to_string(folder.join(MARKER.0)).is_ok_and(|text| text == MARKER.1) {
        let _ = fs::remove_dir_all(folder);
    }
}

pub(super) fn write(session: &Session, folder: &Path, secrets: &Secrets) -> Result<()> {
    let write = |name: &str, text: &str| files::write_whole(&folder.join(name), &secrets.hidden(text));
    if fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(Error::usage(format!("{} holds other files", folder.display())));
    }
    write(MARKER.0, MARKER.1)?;
    let mut gatherer = Gatherer { session, gaps: vec![], is_unreachable: false };
    let nodes = session.view().all(&NODE);
    write("nodes.yaml", &documents(nodes)?)?;
    write("objects.yaml", &documents(gatherer.objects())?)?;
    write("events.txt", &gatherer.events().iter().map(event_line).collect::<String>())?;
    for (component, log) in session.backend.component_logs() {
        write(&format!("{}.log", component.replace(['/', '\\'], "-")), &log)?;
    }
    if gatherer.gaps.is_empty() { Ok(()) } else { write("missing.txt", &gatherer.gaps.concat()) }
}

struct Gatherer<'a> {
    session: &'a Session,
    /// What could not be read, and why.
    gaps: Vec<String>,
    is_unreachable: bool,
}

impl Gatherer<'_> {
    /// Watched kinds come from the view: that is what the failed check saw, and it outlives the API server.
    fn objects(&mut self) -> Vec<Object> {
        let session = self.session;
        let mut kinds = session.scope.written_kinds();
        kinds.extend(session.view().kinds().into_iter().chain([PVC.clone()]));
        let mut objects = session.view().all(&NAMESPACE);
        objects.retain(|namespace| session.scope.namespaces().contains(namespace.name()));
        for kind in kinds.iter().filter(|kind| kind.namespaced && **kind != EVENT) {
            let watched = Some(session.view()).filter(|view| view.has(kind)).map(|view| view.all(kind));
            let mut found = watched.unwrap_or_else(|| self.list_in_scope(kind));
            let view = session.view();
            found.retain(|object| session.scope.covers(&view, object));
            let is_ours = |object: &Object| {
                let trail = &session.journal().trail;
                let workload = view.workload_of(object).map(|(_, workload)| workload);
                session.backend.policy().is_none()
                    || workload.iter().chain([object]).any(|candidate| trail.is_ours(candidate))
            };
            let shown = |object: Object| {
                if is_ours(&object) { object } else { Object::new(without_environment(object.to_value())) }
            };
            objects.extend(found.into_iter().map(shown));
        }
        objects
    }

    fn events(&mut self) -> Vec<Object> {
        let about_nodes = Request::list(&EVENT, "default").param("fieldSelector", "involvedObject.kind=Node");
        let mut events = self.list_in_scope(&EVENT);
        events.extend(self.list(&EVENT, about_nodes));
        events.order_by_key(event_time);
        events.dedup_by(|a, b| a.uid() == b.uid());
        events
    }

    fn list_in_scope(&mut self, kind: &Kind) -> Vec<Object> {
        let scope = self.session.scope.namespaces();
        scope.iter().flat_map(|namespace| self.list(kind, Request::list(kind, namespace))).collect()
    }

    fn list(&mut self, kind: &Kind, request: Request) -> Vec<Object> {
        let api = &self.session.api;
        // Give up once the API server is unreachable: each try could delay the rollback by a minute.
        let cause = if self.is_unreachable {
            "the API server did not answer".into()
        } else {
            match api.runtime.block_on(api.listing(kind, request)) {
                Ok(listing) => return listing.objects,
                Err(error) => {
                    self.is_unreachable = error.code().is_none();
                    error.to_string()
                }
            }
        };
        self.gaps.push(format!("{}: {cause}\n", kind.plural));
        vec![]
    }
}

fn documents(mut objects: Vec<Object>) -> Result<String> {
    objects.order_by_key(|object| [object.namespace(), object["kind"].text(), object.name()].map(str::to_owned));
    let document = |object: &Object| {
        let mut value = without_secrets(object.to_value());
        // Deployment tools copy a whole Secret into annotations of their own.
        if value["kind"] == *SECRET.name {
            value["metadata"].remove_key("annotations");
        }
        crate::snapshot::render(&value).map(|text| format!("---\n{text}"))
    };
    objects.iter().map(document).collect()
}

fn event_line(event: &Object) -> String {
    let about = &event["involvedObject"];
    let path = [about["namespace"].text(), &about["kind"].text().to_lowercase(), about["name"].text()].join("/");
    let times = event["count"].int().max(event["series"]["count"].int());
    let repeats = if times > 1 { format!(" ({times} times)") } else { String::new() };
    format!(
        "{}Z {:7} {} {}: {}{repeats}\n",
        event_time(event).0,
        event["type"].text(),
        path.trim_start_matches('/'),
        event["reason"].text(),
        event["message"].text().replace(char::is_control, " ")
    )
}

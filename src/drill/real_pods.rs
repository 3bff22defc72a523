//! What only containers that really run can give: logs and answers.

use serde::Serialize;

use super::Handle;
use crate::{
    base::{Error, Result},
    cluster::{ApiError, Request},
    k8s::{Json, Object, kind::POD},
};

const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// The newest lines are kept, since those are what a wait is waiting for.
const MOST_LINES: &str = "10000";

#[derive(Debug, Serialize)]
pub struct Answer {
    status: u16,
    body: String,
}

impl Handle {
    /// The log of a pod, or those of a workload's pods one after the other.
    pub fn logs(&self, container: Option<&str>) -> Result<String> {
        self.drill.requires("real-pods")?;
        self.drill.note_poll();
        let pods =
            self.look(|_, view, object| if *self.kind() == POD { vec![object.clone()] } else { view.pods_of(object) })?;
        let started = |pod: &&Object| *self.kind() == POD || !(pod.is_pending() || pod.is_terminating());
        let logs = pods.iter().filter(started).map(|pod| self.log_of(pod, container)).collect::<Result<Vec<_>>>()?;
        if logs.is_empty() {
            // An empty text would satisfy any check that something is not in the log.
            return Err(Error::assertion(format!("{self} has no pod that has started, and so no log")));
        }
        Ok(logs.concat())
    }

    fn log_of(&self, pod: &Object, container: Option<&str>) -> Result<String> {
        let spec = &pod["spec"];
        let names = spec["containers"].items().iter().chain(spec["initContainers"].items());
        let names: Vec<&str> = names.map(|own| own["name"].text()).collect();
        let default = pod.annotations()[DEFAULT_CONTAINER].as_str().filter(|name| names.contains(name));
        let name = container.or(default).or(names.first().copied()).unwrap_or_default();
        if !names.contains(&name) {
            return Err(Error::usage(format!("{self} has no container {name:?}")).suggest(name, names));
        }
        let request = Request::text(&POD.target(pod), "log").param("container", name).param("tailLines", MOST_LINES);
        match self.drill.live()?.api.call(&request) {
            Ok(reply) => Ok(reply.body.text().into()),
            // Not started yet, gone, or on a node that does not answer: a wait may outlast all three.
            Err(error) if matches!(error.code(), Some(400 | 404 | 500)) => {
                Err(Error::assertion(format!("pod/{} gives no log: {error}", pod.name())))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Asks one ready endpoint of a Service, through the API server. With none the answer is 503.
    pub fn http_get(&self, path: &str) -> Result<Answer> {
        self.drill.requires("real-pods")?;
        self.drill.note_poll();
        let service = self.object()?;
        let port = service["spec"]["ports"][0]["port"].as_i64();
        let port = port.ok_or_else(|| Error::usage(format!("{self} has no port")))?;
        match self.drill.live()?.api.call(&Request::through_service(&self.target, port, path)?) {
            Ok(reply) => Ok(Answer { status: reply.code, body: reply.body.text().into() }),
            // The API server's own refusal is no answer of the Service's, and must not pass for one.
            Err(ApiError::Refused { code: code @ (401 | 403 | 429), status }) if status["kind"] == "Status" => {
                Err(Error::cluster(format!("cannot reach {self} ({code}): {}", status["message"].text())))
            }
            Err(ApiError::Refused { code, status }) => {
                Ok(Answer { status: code, body: status["message"].text().into() })
            }
            Err(error) => Err(error.into()),
        }
    }
}

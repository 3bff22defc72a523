//! What each pod went through in one run, and where two such runs disagree.

use std::{collections::BTreeMap, fmt};

use serde_json::Value;

use crate::cases::Case;

/// In seconds: what a real kubelet may add to any change.
const MARGIN: f64 = 5.0;
/// A real container takes longer to start than a simulated one, and that adds up.
const PER_START: f64 = 2.0;
/// A real kubelet looks at a container that waits only every 10 to 15 s, so each back-off ends up to that much later.
const PER_BACKOFF: f64 = 15.0;
/// For a real machine to boot, and its kubelet to find its pods.
const AFTER_NODE_FAULT: f64 = 15.0;

/// A time during which a pod, or one of its containers, was in one state.
pub struct Stretch {
    state: String,
    from: f64,
    to: f64,
    /// How much earlier it may have begun, since a step such as a shutdown holds up the polling.
    unseen: f64,
    /// How many containers of the case had been started by its beginning.
    starts: usize,
    /// How many back-offs of its pod had begun.
    backoffs: u64,
}

impl fmt::Display for Stretch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}s {}", self.from, self.state)
    }
}

/// By subject: `pod 1`, `pod 1 ready`, or `pod 1` with a container's name.
pub type History = BTreeMap<String, Vec<Stretch>>;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn container_state(status: &Value) -> String {
    let ending =
        |state: &Value| format!("{} {}", text(&state["terminated"]["reason"]), state["terminated"]["exitCode"]);
    let (state, last) = (&status["state"], &status["lastState"]);
    let word = match text(&state["waiting"]["reason"]) {
        // A real kubelet goes back and forth between the two while a restart waits.
        "CrashLoopBackOff" | "CreateContainerConfigError" if last["terminated"].is_object() => ending(last),
        "" if state["terminated"].is_object() => ending(state),
        "" if last["terminated"].is_object() => format!("running after {}", ending(last)),
        "" => "running".into(),
        reason => reason.into(),
    };
    format!("{word}, {} restarts", status["restartCount"])
}

/// `records` are the lines that the driver printed.
pub fn of(case: &Case, records: &[Value], end: f64) -> History {
    let (mut history, mut pods, mut started) = (History::new(), vec![], std::collections::BTreeSet::new());
    for record in records.iter().filter(|record| record["name"] == *case.name) {
        if !pods.contains(&&record["uid"]) {
            pods.push(&record["uid"]);
        }
        let pod = format!("pod {}", pods.iter().position(|uid| **uid == record["uid"]).unwrap() + 1);
        let (status, at) = (&record["status"], record["at"].as_f64().unwrap());
        let condition = |name: &str| items(&status["conditions"]).find(|condition| condition["type"] == name);
        let phase = [
            text(&status["phase"]),
            text(&status["reason"]),
            condition("DisruptionTarget").map_or("", |condition| text(&condition["reason"])),
            if record["exists"] == true { "" } else { "gone" },
        ];
        let is_ready = condition("Ready").is_some_and(|condition| condition["status"] == "True");
        let mut states = vec![
            (pod.clone(), phase.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")),
            (format!("{pod} ready"), is_ready.to_string()),
        ];
        let (mut backoffs, unseen) = (0, at - record["since"].as_f64().unwrap());
        for container in items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"])) {
            states.push((format!("{pod} {}", text(&container["name"])), container_state(container)));
            // The first restart is immediate.
            backoffs += container["restartCount"].as_u64().unwrap().saturating_sub(1);
            started.extend(container["containerID"].as_str());
        }
        for (subject, state) in states {
            let stretches = history.entry(subject).or_default();
            if stretches.last().is_none_or(|last| last.state != state) {
                stretches.iter_mut().for_each(|earlier| earlier.to = earlier.to.min(at));
                stretches.push(Stretch { state, from: at, to: end, unseen, starts: started.len(), backoffs });
            }
        }
    }
    history
}

/// The subjects that were in some state on one side, and did not get into it on the other within the margin. A state
/// too brief to be sure to be seen needs no match, nor does one that the end may have cut off. `fault` is when the
/// node's fault began.
pub fn differences(case: &Case, kind: &History, local: &History, fault: f64, end: f64) -> Vec<String> {
    let brief = |stretch: &Stretch| {
        let after_fault = if case.is_on_faulty_node && stretch.to > fault { AFTER_NODE_FAULT } else { 0.0 };
        MARGIN + f64::from(case.longest_probe_period) + after_fault
    };
    let margin = |stretch: &Stretch| {
        brief(stretch) + stretch.unseen + PER_START * stretch.starts as f64 + PER_BACKOFF * stretch.backoffs as f64
    };
    let is_covered = |ours: &[Stretch], theirs: &[Stretch]| {
        ours.iter().all(|one| {
            // One that the other side interrupts for a moment is matched by the part that it begins in.
            let is_match = |other: &Stretch| {
                let is_near = (other.from - one.from).abs() <= margin(one).max(margin(other));
                other.state == one.state && (is_near || (other.from..other.to).contains(&one.from))
            };
            one.to - one.from <= brief(one) || one.from + margin(one) >= end || theirs.iter().any(is_match)
        })
    };
    let subjects: std::collections::BTreeSet<&String> = kind.keys().chain(local.keys()).collect();
    let difference = |subject: &String| {
        let [kind, local] = [kind, local].map(|history| history.get(subject).map_or(&[][..], Vec::as_slice));
        let list = |stretches: &[Stretch]| stretches.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | ");
        (!is_covered(kind, local) || !is_covered(local, kind))
            .then(|| format!("  {subject}\n    kind:  {}\n    local: {}", list(kind), list(local)))
    };
    subjects.into_iter().filter_map(difference).collect()
}

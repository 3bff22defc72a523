//! An audit as SARIF 2.1.0, which code scanning reads.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::{assumptions, coverage, not_audited};
use crate::{
    base::text::hex,
    event::finding::{Audit, Finding, Novelty, Problem},
    report::github::Locate,
};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

fn meaning(kind: Problem) -> &'static str {
    match kind {
        Problem::Unschedulable => "A pod never runs",
        Problem::NoEndpoints => "A Service selects no pod",
        Problem::EvictionLoop => "Pods keep returning to a node that evicts them",
        Problem::AdmissionBlocked => "A fail-closed webhook is down, so pods cannot be made",
        Problem::QuorumLost => "A workload loses its majority",
        Problem::Downtime => "A workload has no working pod",
        Problem::VolumeBlocked => "A pod waits for a disk that another holds",
        Problem::NoRecovery => "Lost replicas do not come back",
        Problem::DrainBlocked => "A drain never ends",
        Problem::RolloutStalled => "A restart never ends",
        Problem::Placement => "A taint or a toleration does not do what it seems meant to",
    }
}

/// Braces mark a placeholder in a SARIF message, and square brackets a link.
fn message(text: &str) -> Value {
    json!({ "text": text.replace('{', "{{").replace('}', "}}").replace('[', "\\[").replace(']', "\\]") })
}

fn result(audit: &Audit, finding: &Finding, locate: Locate) -> Value {
    let mut location = json!({ "logicalLocations": [{ "fullyQualifiedName": finding.object, "kind": "resource" }] });
    // Code scanning shows no result without a file, and a finding about a node has none of its own.
    let own = finding.file.as_deref().and_then(locate).zip(finding.line);
    if let Some((file, line)) = own.or_else(|| Some((locate(audit.first_file.as_deref()?)?, 1))) {
        let uri =
            format!("{}{}", if file.starts_with('/') { "file://" } else { "" }, utf8_percent_encode(&file, ESCAPED));
        location["physicalLocation"] = json!({ "artifactLocation": { "uri": uri }, "region": { "startLine": line } });
    }
    // No measurement, node or line goes into it, so it is the same in every run.
    let identity = format!("{} {} {}", finding.kind, finding.object, finding.cause_id);
    let fingerprint = hex(&digest(&SHA256, identity.as_bytes()).as_ref()[..16]);
    let mut result = json!({
        "ruleId": finding.kind,
        "level": finding.severity,
        "message": message(&format!("{}: {}.\n{}", finding.object, finding.effect, finding.explanation())),
        "locations": [location],
        "partialFingerprints": { "kubedrill/v1": fingerprint, "primaryLocationLineHash": fingerprint },
    });
    if let Some(reason) = &finding.accepted {
        result["suppressions"] = json!([{ "kind": "external", "status": "accepted", "justification": reason }]);
    }
    if let Some(novelty) = finding.baseline {
        result["baselineState"] = json!(match novelty {
            Novelty::New => "new",
            Novelty::Worse => "updated",
            Novelty::Known => "unchanged",
        });
    }
    result
}

pub fn render(audit: &Audit, locate: Locate) -> String {
    let kinds: BTreeSet<Problem> = audit.findings.iter().map(|finding| finding.kind).collect();
    let rules: Value =
        kinds.iter().map(|kind| json!({ "id": kind, "shortDescription": message(meaning(*kind)) })).collect();
    let notification = |level: &str, text: String| json!({ "level": level, "message": message(&text) });
    let gaps = not_audited(audit).map(|text| notification("warning", text));
    let remarks = coverage(audit)
        .into_iter()
        .chain(audit.remarks.iter().cloned())
        .chain(assumptions(audit))
        .map(|text| notification("note", text));
    let run = json!({
        "tool": { "driver": { "name": "kubedrill", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
        "invocations": [{
            "executionSuccessful": audit.is_complete,
            "toolExecutionNotifications": gaps.chain(remarks).collect::<Value>(),
        }],
        "results": audit.findings.iter().map(|finding| result(audit, finding, locate)).collect::<Value>(),
    });
    let log = json!({ "$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run] });
    format!("{log:#}\n")
}

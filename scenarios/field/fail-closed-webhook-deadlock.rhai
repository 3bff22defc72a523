//! A fail-closed webhook that covers its own pod never comes back from a lost node.
//! With no endpoint to ask, the API server refuses every new pod, the webhook's own replacement included.
//! tags: field, outage, webhook
//! source: https://github.com/confidential-containers/cloud-api-adaptor/issues/305

cluster(#{ workers: 3 });
apply_yaml(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: gate}
spec:
  replicas: 1
  selector: {matchLabels: {app: gate}}
  template:
    metadata: {labels: {app: gate}}
    spec:
      containers:
      - name: main
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
---
apiVersion: v1
kind: Service
metadata: {name: gate}
spec: {selector: {app: gate}, ports: [{port: 443, targetPort: 8080}]}
`);
let gate = deployment("gate");
gate.wait_ready();
let ns = namespace().name;
apply_yaml(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gate}
webhooks:
- name: gate.example.com
  failurePolicy: Fail
  sideEffects: None
  timeoutSeconds: 2
  admissionReviewVersions: [v1]
  clientConfig: {service: {name: gate, namespace: ${ns}}}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ${ns}}}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
`);
let old = gate.pods()[0];
old.node.power_off();
eventually("7m", || old.terminating);
consistently("5m", || gate.ready_replicas == 0);
assert_eq(gate.condition("ReplicaFailure"), "True");
resource("ValidatingWebhookConfiguration", "gate").delete();
eventually("20m", || gate.ready_replicas == 1);

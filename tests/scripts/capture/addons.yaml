# What kind and managed clusters run in kube-system.
apiVersion: v1
kind: ServiceAccount
metadata: { name: kube-proxy, namespace: kube-system }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: kube-proxy, namespace: kube-system }
spec:
  selector: { matchLabels: { k8s-app: kube-proxy } }
  template:
    metadata: { labels: { k8s-app: kube-proxy } }
    spec:
      hostNetwork: true
      priorityClassName: system-node-critical
      serviceAccountName: kube-proxy
      nodeSelector: { kubernetes.io/os: linux }
      tolerations: [{ operator: Exists }]
      volumes: [{ name: modules, hostPath: { path: /lib/modules } }, { name: config, configMap: { name: kube-proxy } }]
      containers:
        - name: main
          image: kube-proxy:1
          command: [kube-proxy, --token=LEAK]
          ports: [{ containerPort: 10249 }]
          securityContext: { privileged: true }
          volumeMounts: [{ name: modules, mountPath: /lib/modules }]
---
# Two DaemonSets with one selector, as GKE has for each size of node.
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: metrics-general, namespace: kube-system }
spec:
  selector: { matchLabels: { k8s-app: metrics } }
  template:
    metadata: { labels: { k8s-app: metrics } }
    spec:
      nodeSelector: { cloud.google.com/gke-nodepool: general }
      containers: [{ name: main, image: metrics:1 }]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: metrics-gpu, namespace: kube-system }
spec:
  selector: { matchLabels: { k8s-app: metrics } }
  template:
    metadata: { labels: { k8s-app: metrics } }
    spec:
      nodeSelector: { cloud.google.com/gke-nodepool: gpu }
      tolerations: [{ key: gpu, operator: Exists }]
      containers: [{ name: main, image: metrics:1 }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: coredns, namespace: kube-system }
spec:
  selector: { matchLabels: { k8s-app: kube-dns } }
  template:
    metadata: { labels: { k8s-app: kube-dns } }
    spec:
      priorityClassName: system-cluster-critical
      nodeSelector: { kubernetes.io/hostname: control-plane }
      tolerations: [{ key: node-role.kubernetes.io/control-plane, effect: NoSchedule }]
      containers: [{ name: main, image: coredns:1 }]
---
apiVersion: v1
kind: Pod
metadata:
  name: static-general-1
  namespace: kube-system
  annotations: { kubernetes.io/config.mirror: 5d41402a, kubernetes.io/config.source: file }
spec:
  nodeName: general-1
  hostNetwork: true
  priorityClassName: system-node-critical
  tolerations: [{ operator: Exists, effect: NoExecute }]
  containers: [{ name: main, image: static:1 }]

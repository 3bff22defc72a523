# The least that `kubedrill run --context … --namespace kubedrill` needs.
#
#   kubectl apply -f rbac.yaml
#   kubectl create token kubedrill --namespace kubedrill
#
# For each --allow-namespace, bind the role kubedrill-workloads in that namespace too.
apiVersion: v1
kind: Namespace
metadata:
  name: kubedrill
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubedrill
  namespace: kubedrill
---
# Checks watch the whole cluster, and the guards must see whose pods are on a node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubedrill
rules:
  - apiGroups: [""]
    resources: [events, namespaces, nodes, persistentvolumes, pods, services]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, list, watch]
  # To tell whose pods a change could preempt, and whose volumes a claim could bind.
  - apiGroups: [scheduling.k8s.io, storage.k8s.io]
    resources: [priorityclasses, storageclasses]
    verbs: [list]
  # For taints, cordons and labels. Add resourceNames to have the server, too, keep to the allowed nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubedrill
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubedrill}
subjects: [{kind: ServiceAccount, name: kubedrill, namespace: kubedrill}]
---
# What scenarios apply and change. Add the other kinds that yours use, and secrets for helm().
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubedrill-workloads
rules:
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, pods, services]
    verbs: &change [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: *change
  - apiGroups: [batch]
    resources: [jobs]
    verbs: *change
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *change
  # To put a workload's history back in order.
  - apiGroups: [apps]
    resources: [controllerrevisions, replicasets]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/log, serviceaccounts, services/proxy]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubedrill-workloads
  namespace: kubedrill
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubedrill-workloads}
subjects: [{kind: ServiceAccount, name: kubedrill, namespace: kubedrill}]
---
# The journal and its Lease. RBAC cannot limit `create` to a name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubedrill-journal
  namespace: default
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [kubedrill-journal]
    verbs: [get, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubedrill]
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubedrill-journal
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubedrill-journal}
subjects: [{kind: ServiceAccount, name: kubedrill, namespace: kubedrill}]

apiVersion: v1
kind: Namespace
metadata:
  name: swarmfit
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: swarmfit, namespace: swarmfit}
---
# All that shadow mode needs.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: swarmfit-watch}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch]
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  # These state the sizes of gangs.
  - apiGroups: [scheduling.volcano.sh, scheduling.run.ai, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - {apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch]}
  - apiGroups: [kubeflow.org]
    resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs, mpijobs]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: swarmfit-bind}
rules:
  # To learn what became of a Binding that got no answer.
  - {apiGroups: [""], resources: [pods], verbs: [get]}
  - {apiGroups: [""], resources: [pods/binding, pods/eviction], verbs: [create]}
  # To make the scheduler retry a pod that now fits.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: swarmfit-watch}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: swarmfit-watch}
subjects: [{kind: ServiceAccount, name: swarmfit, namespace: swarmfit}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: swarmfit-bind}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: swarmfit-bind}
subjects: [{kind: ServiceAccount, name: swarmfit, namespace: swarmfit}]
---
# These two are made here, since the right to create cannot be limited to one name.
apiVersion: v1
kind: ConfigMap
metadata: {name: swarmfit-history, namespace: swarmfit}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: swarmfit, namespace: swarmfit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: swarmfit, namespace: swarmfit}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [swarmfit], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [swarmfit-history], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: swarmfit, namespace: swarmfit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: swarmfit}
subjects: [{kind: ServiceAccount, name: swarmfit, namespace: swarmfit}]

apiVersion: v1
kind: ServiceAccount
metadata: {name: swarmfit}
---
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
{{- include "swarmfit.binding" (list . "ClusterRole" "swarmfit-watch" "swarmfit-watch" "swarmfit") }}
---
# It stays in shadow mode, so that switching back and forth loses nothing.
apiVersion: v1
kind: ConfigMap
metadata: {name: swarmfit-history}
{{- if eq .Values.mode "extender" }}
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
  {{- if .Values.hami }}
  - {apiGroups: [""], resources: [nodes], verbs: [get, patch]}
  {{- end }}
  {{- if .Values.dra }}
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status, resourceclaims/binding]
    verbs: [patch]
  {{- end }}
{{- include "swarmfit.binding" (list . "ClusterRole" "swarmfit-bind" "swarmfit-bind" "swarmfit") }}
---
# Made here, since the right to create cannot be limited to one name.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: swarmfit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: swarmfit}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [swarmfit], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [swarmfit-history], verbs: [get, patch]}
{{- include "swarmfit.binding" (list . "Role" "swarmfit" "swarmfit" "swarmfit") }}
{{- end }}

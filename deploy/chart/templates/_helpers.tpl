{{- define "swarmfit.service" -}}
swarmfit.{{ .Release.Namespace }}.svc
{{- end }}

{{/* Takes the root, the binding's kind, its name, the role and the account. */}}
{{- define "swarmfit.binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ index . 1 }}Binding
metadata: {name: {{ index . 2 }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 1 }}, name: {{ index . 3 | quote }}}
subjects: [{kind: ServiceAccount, name: {{ index . 4 }}, namespace: {{ (index . 0).Release.Namespace | quote }}}]
{{- end }}

{{/* Takes the root and a name, and begins a Deployment, up to its pods' own settings. */}}
{{- define "swarmfit.deployment" }}
{{- $values := (index . 0).Values }}
{{- $name := index . 1 -}}
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: {{ eq $values.mode "extender" | ternary $values.replicas 1 }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ $name }}}
      annotations: {swarmfit.io/settings: {{ pick $values "dra" "gpuResources" | toJson | sha256sum | quote }}}
    spec:
      serviceAccountName: {{ $name }}
      # The Service's variables would begin with SWARMFIT_, as the settings do.
      enableServiceLinks: false
      imagePullSecrets: {{ toJson $values.imagePullSecrets }}
      nodeSelector: {{ toJson $values.nodeSelector }}
      tolerations: {{ toJson $values.tolerations }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: {{ $name }}}
{{- end }}

{{- define "swarmfit.containerSecurity" -}}
{allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

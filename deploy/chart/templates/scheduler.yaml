{{- if eq .Values.mode "extender" }}
{{- $ofHami := list "nvidia.com/gpumem" "nvidia.com/gpumem-percentage" "nvidia.com/gpucores" "nvidia.com/priority" }}
{{- $version := regexFind "^v[0-9.]+" .Capabilities.KubeVersion.Version -}}
# A second kube-scheduler, for the pods with `schedulerName: swarmfit`. The cluster's own is left as it is.
{{ include "swarmfit.deployment" (list . "swarmfit-scheduler") }}
      containers:
        - name: kube-scheduler
          image: {{ .Values.schedulerImage | default (print "registry.k8s.io/kube-scheduler:" $version) | quote }}
          command:
            - kube-scheduler
            - --config=/etc/swarmfit/config/config.yaml
            {{- if and .Values.dra (semverCompare ">=1.34.0 <1.36.0" $version) }}
            - --feature-gates=DRAExtendedResource=true
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: 10259, scheme: HTTPS}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext: {{ include "swarmfit.containerSecurity" . }}
          volumeMounts:
            - {name: config, mountPath: /etc/swarmfit/config, readOnly: true}
            - {name: tls, mountPath: /etc/swarmfit/scheduler, readOnly: true}
      volumes:
        - {name: config, configMap: {name: swarmfit-scheduler}}
        - {name: tls, secret: {secretName: swarmfit-scheduler}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: swarmfit-scheduler}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: {{ quote .Release.Namespace }}
      resourceName: swarmfit-scheduler
    # Otherwise the extender is offered only a sample of a large cluster's nodes.
    percentageOfNodesToScore: 100
    # How soon pods are retried once a new leader serves.
    podMaxBackoffSeconds: 4
    profiles:
      - schedulerName: swarmfit
        {{- if .Values.dra }}
        pluginConfig:
          - {name: NodeResourcesFit, args: {ignoredResources: {{ toJson $ofHami }}}}
        {{- end }}
    extenders:
      - urlPrefix: https://{{ include "swarmfit.service" . }}:8443/v1/extender
        filterVerb: filter
        prioritizeVerb: prioritize
        bindVerb: bind
        preemptVerb: preempt
        weight: 10
        nodeCacheCapable: true
        # With true, pods are bound with no GPU decided while swarmfit is down.
        ignorable: false
        enableHTTPS: true
        tlsConfig:
          serverName: {{ include "swarmfit.service" . }}
          caFile: /etc/swarmfit/scheduler/ca.crt
          certFile: /etc/swarmfit/scheduler/tls.crt
          keyFile: /etc/swarmfit/scheduler/tls.key
        {{- if not .Values.dra }}
        managedResources:
          {{- range .Values.gpuResources }}
          - {name: {{ quote . }}}
          {{- end }}
          {{- range $ofHami }}
          - {name: {{ . }}, ignoredByScheduler: true}
          {{- end }}
        {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: swarmfit-scheduler}
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: swarmfit-scheduler}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: swarmfit-scheduler}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [swarmfit-scheduler], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: swarmfit-scheduler-authentication, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: swarmfit-scheduler, namespace: {{ quote .Release.Namespace }}}]
{{- $account := "swarmfit-scheduler" }}
{{- include "swarmfit.binding" (list . "Role" $account $account $account) }}
{{- include "swarmfit.binding" (list . "ClusterRole" $account "system:kube-scheduler" $account) }}
{{- include "swarmfit.binding" (list . "ClusterRole" "swarmfit-scheduler-volumes" "system:volume-scheduler" $account) }}
{{- end }}

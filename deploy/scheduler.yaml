# A second kube-scheduler, for the pods with `schedulerName: swarmfit`. The cluster's own is left as it is.
apiVersion: v1
kind: ConfigMap
metadata: {name: swarmfit-scheduler, namespace: swarmfit}
data:
  config.yaml: |
    apiVersion: kubescheduler.config.k8s.io/v1
    kind: KubeSchedulerConfiguration
    leaderElection:
      leaderElect: true
      resourceNamespace: swarmfit
      resourceName: swarmfit-scheduler
    # Otherwise the extender is offered only a sample of a large cluster's nodes.
    percentageOfNodesToScore: 100
    # How soon pods are retried once a new leader serves.
    podMaxBackoffSeconds: 4
    profiles:
      - schedulerName: swarmfit
    extenders:
      - urlPrefix: https://swarmfit.swarmfit.svc:8443/v1/extender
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
          serverName: swarmfit.swarmfit.svc
          caFile: /etc/swarmfit/scheduler/ca.crt
          certFile: /etc/swarmfit/scheduler/tls.crt
          keyFile: /etc/swarmfit/scheduler/tls.key
        # Only pods that ask for one of these reach swarmfit. Add your MIG profiles, such as nvidia.com/mig-1g.10gb.
        managedResources:
          - {name: nvidia.com/gpu}
          - {name: nvidia.com/gpu.shared}
          - {name: nvidia.com/gpumem, ignoredByScheduler: true}
          - {name: nvidia.com/gpumem-percentage, ignoredByScheduler: true}
          - {name: nvidia.com/gpucores, ignoredByScheduler: true}
          - {name: nvidia.com/priority, ignoredByScheduler: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: swarmfit-scheduler, namespace: swarmfit}
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: swarmfit-scheduler}
  template:
    metadata:
      labels: {app.kubernetes.io/name: swarmfit-scheduler}
    spec:
      serviceAccountName: swarmfit-scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: swarmfit-scheduler}
      containers:
        - name: kube-scheduler
          image: registry.k8s.io/kube-scheduler
          command: [kube-scheduler, --config=/etc/swarmfit/config/config.yaml]
          ports:
            - {name: https, containerPort: 10259}
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/swarmfit/config, readOnly: true}
            - {name: tls, mountPath: /etc/swarmfit/scheduler, readOnly: true}
      volumes:
        - name: config
          configMap: {name: swarmfit-scheduler}
        - name: tls
          secret: {secretName: swarmfit-scheduler}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: swarmfit-scheduler, namespace: swarmfit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: swarmfit-scheduler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:kube-scheduler"}
subjects: [{kind: ServiceAccount, name: swarmfit-scheduler, namespace: swarmfit}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: swarmfit-scheduler-volumes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:volume-scheduler"}
subjects: [{kind: ServiceAccount, name: swarmfit-scheduler, namespace: swarmfit}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: swarmfit-scheduler, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, name: swarmfit-scheduler, namespace: swarmfit}]
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: swarmfit-scheduler, namespace: swarmfit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: swarmfit-scheduler, namespace: swarmfit}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [swarmfit-scheduler], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: swarmfit-scheduler, namespace: swarmfit}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: swarmfit-scheduler}
subjects: [{kind: ServiceAccount, name: swarmfit-scheduler, namespace: swarmfit}]

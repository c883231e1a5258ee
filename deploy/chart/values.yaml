# `shadow` only watches. `extender` also runs a kube-scheduler for the pods with `schedulerName: swarmfit`.
mode: shadow
# The image that you built from the Dockerfile.
image: swarmfit:0.1.0
imagePullSecrets: []
resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []
# The policy file's text, as from `--set-file policy=policy.json`, or its members. An edit needs no restart.
policy: null
teamLabel: swarmfit.io/team
# Further flags of `swarmfit serve`.
extraArgs: []

# The rest is for the extender.
replicas: 2
# The nodes run HAMi's device plugin. swarmfit may then patch nodes, to take HAMi's lock.
hami: false
# GPUs come through dynamic resource allocation. swarmfit may then write ResourceClaims, and gets every pod that
# names it, since kube-scheduler cannot tell an extender's pods by their claims.
dra: false
# Without `dra`, only pods that ask for one of these reach swarmfit. Add your MIG profiles.
gpuResources: [nvidia.com/gpu, nvidia.com/gpu.shared]
# `dry-run` or `evict`. It needs `"defragment": true` in the policy.
consolidation: dry-run
maxMovesPerHour: 20
# By default, kube-scheduler's own image of the cluster's version.
schedulerImage: ""

apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - extender.yaml
  - scheduler.yaml
  # Only for clusters with HAMi's device plugin.
  - hami.yaml
# To run under policy/policy.json, add:
# components: [policy]
images:
  # Set this to the image that you built from the Dockerfile.
  - name: swarmfit
    newName: swarmfit
    newTag: 0.1.0
  # Set this to your cluster's version.
  - name: registry.k8s.io/kube-scheduler
    newTag: v1.34.3

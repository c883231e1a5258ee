apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: swarmfit-policy
    namespace: swarmfit
    files: [policy.json]
    # The replicas reload it, so an edit need not restart them.
    options: {disableNameSuffixHash: true}
patches:
  - target: {kind: Deployment, name: swarmfit}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --policy-file=/etc/swarmfit/policy/policy.json}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: policy, mountPath: /etc/swarmfit/policy, readOnly: true}
      - {op: add, path: /spec/template/spec/volumes/-, value: {name: policy, configMap: {name: swarmfit-policy}}}

apiVersion: v2
name: swarmfit
description: Places GPU pods under a scheduling policy, or shows how it would
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"

apiVersion: v2
name: manager-controller
description: Keeps Scylla Manager's clusters and tasks in step with Kubernetes objects
type: application
version: 0.3.0
appVersion: 0.3.0
# The CRDs use CEL validation. The -0 admits versions such as v1.29.4-eks-036c24b.
kubeVersion: '>=1.29.0-0'
keywords: [scylladb, scylla-manager, backup]

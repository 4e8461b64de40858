# Settings and policy labels for the ScyllaCluster in scyllacluster.yaml. Editing them restarts no Pod.
apiVersion: manager-controller.io/v1alpha1
kind: ManagerClusterConfig
metadata:
  name: example
  namespace: db
  labels:
    team: payments
spec:
  clusterRef:
    kind: ScyllaCluster
    name: example
  cqlCredentialsSecretRef:
    name: example-login
  gcGrace: 20d
---
apiVersion: v1
kind: Secret
metadata:
  name: example-login
  namespace: db
stringData:
  username: manager
  password: not-a-real-password

# Registers a ScyllaDB cluster that runs on virtual machines. Manager will know it as "db/vm".
apiVersion: manager-controller.io/v1alpha1
kind: ManagerCluster
metadata:
  name: vm
  namespace: db
spec:
  host: 192.0.2.10
  authTokenSecretRef:
    name: vm-credentials
  cqlCredentialsSecretRef:
    name: vm-credentials
---
apiVersion: v1
kind: Secret
metadata:
  name: vm-credentials
  namespace: db
stringData:
  token: not-a-real-token
  username: manager
  password: not-a-real-password

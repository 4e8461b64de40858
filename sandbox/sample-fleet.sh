#!/bin/sh
# Prints the manifests of a fleet for the sandbox: 12 ScyllaClusters in 3 namespaces, none with a backup or a repair.
# With a namespace and a name, it prints that one cluster instead.
set -eu

cluster() {
  cat <<END
---
apiVersion: manager-controller.io/v1alpha1
kind: ManagerClusterConfig
metadata: {namespace: $1, name: $2, labels: {tier: gold}}
spec: {clusterRef: {kind: ScyllaCluster, name: $2}}
---
apiVersion: scylla.scylladb.com/v1
kind: ScyllaCluster
metadata: {namespace: $1, name: $2}
spec:
  version: 6.2.0
  agentVersion: 3.5.0
  datacenter:
    name: dc1
    racks: [{name: a, members: 3, storage: {capacity: 10Gi}, resources: {limits: {cpu: 2, memory: 4Gi}}}]
---
apiVersion: v1
kind: Secret
metadata: {namespace: $1, name: $2-auth-token, labels: {app.kubernetes.io/managed-by: scylla-operator}}
stringData: {auth-token.yaml: 'auth_token: not-a-real-token-$1-$2'}
END
}

if [ $# -gt 0 ]; then
  cluster "$1" "$2"
  exit
fi
for namespace in orders search users; do
  printf -- '---\napiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {env: prod}}\n' "$namespace"
  for name in africa asia eu us; do cluster "$namespace" "$name"; done
done

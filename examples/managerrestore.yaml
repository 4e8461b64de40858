# Restores a lost cluster's snapshot into the empty cluster of scyllacluster.yaml. It starts as soon as it is applied.
# This lists the IDs and their newest tags: manager-controller snapshots -n db example --all-sources
apiVersion: manager-controller.io/v1alpha1
kind: ManagerRestore
metadata:
  name: recover
  namespace: db
spec:
  clusterRef: { kind: ScyllaCluster, name: example }
  source: { clusterId: 5ca1ab1e-0000-4000-8000-000000000001 }
  location: ['s3:backups']
  snapshotTag: sm_20260101020000UTC
  content: SchemaAndTables
  # Set this to a few hours ahead, so that the restore fails if it is applied again later.
  notAfter: '2030-01-01T00:00:00Z'

# Every Sunday, restores the latest snapshot of scyllacluster.yaml into a copy of that cluster, and checks it.
# Needs the chart's drills.namespaces to list "db".
apiVersion: manager-controller.io/v1alpha1
kind: ManagerDrill
metadata:
  name: weekly
  namespace: db
spec:
  source:
    clusterRef: { kind: ScyllaCluster, name: example }
  schedule:
    cron: 'H 6 * * SUN'
  scratch:
    # For a cloud identity that reaches the bucket, add `annotations`. If the source has dedicated nodes, add `placement`.
    copyOfSource: {}
  verifyCronJob: check-orders
  maxRestoreTime: 4h
---
# Only the template is used, so the CronJob itself is suspended.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: check-orders
  namespace: db
spec:
  schedule: '@yearly'
  suspend: true
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: check
              image: scylladb/scylla:6.2.0
              command:
                - sh
                - -c
                - cqlsh "$SCRATCH_HOST" -e 'SELECT * FROM app.orders LIMIT 1' | grep -F '(1 rows)'

#!/bin/sh
# Stages an accident in the sandbox, for the guides to recover from. A single victim first gets three nightly snapshots.
set -eu
: "${MANAGER:?source the file that npm start names first}"

nightly() {
  curl --silent --show-error --fail --output /dev/null -X POST "$MANAGER/_sim/nightly?$1"
}

case "${1:-}" in
  dropped-table)
    nightly cluster=db/vm
    cqlsh 192.0.2.10 -e 'DROP TABLE app.orders'
    echo 'Someone has just dropped app.orders on db/vm.'
    ;;
  lost-database)
    nightly cluster=db/example
    cqlsh example-client.db.svc -e 'DROP KEYSPACE app'
    echo 'db/example has lost its volumes.'
    ;;
  only-the-bucket)
    nightly 'id=5ca1ab1e-0000-4000-8000-000000000001&location=s3:archive'
    cqlsh example-client.db.svc -e 'DROP KEYSPACE app'
    kubectl -n db delete scyllacluster example >/dev/null
    echo 'The cluster is gone. The bucket s3:archive has snapshots that nobody here knows of.'
    ;;
  region)
    for host in $(kubectl get scyllaclusters -A -o jsonpath='{range .items[*]}{.metadata.name}-client.{.metadata.namespace}.svc {end}'); do
      curl --silent --show-error --fail --output /dev/null -X POST "$MANAGER/_sim/replace?host=$host"
    done
    kubectl delete mpolicy,scyllacluster,mconfig,mcluster,mtask,mrestore -A --all --wait=false >/dev/null
    kubectl -n "$MANAGER_CONTROLLER_NAMESPACE" delete configmap --all --wait=false >/dev/null
    curl --silent --show-error --fail --output /dev/null -X POST "$MANAGER/_sim/wipe"
    echo "The clusters, their objects, the controller's state and Manager's database are lost. The buckets are left."
    ;;
  *)
    echo "usage: $0 dropped-table | lost-database | only-the-bucket | region" >&2
    exit 1
    ;;
esac

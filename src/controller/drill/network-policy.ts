/** The NetworkPolicy of a copy, which has production data but only ScyllaDB's default login. */
import { DRILL_LABEL } from '../../api/names.ts';
import { getCopyName } from '../../kinds/managerdrill/copy-rules.ts';
import type { ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import type { JsonObject } from '../../util/json.ts';
import { CLUSTER_LABEL, NETWORK_POLICIES, type NetworkPolicy } from './resources.ts';

/** Upstream's manifests use `application` as the namespace and as the Pods' name label. */
function buildApplicationPeer(application: string, ...otherNamespaces: string[]): JsonObject {
  const values = [...new Set([application, ...otherNamespaces])];
  return {
    namespaceSelector: { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }] },
    podSelector: { matchLabels: { 'app.kubernetes.io/name': application } },
  };
}

/** It has no owner, because the garbage collector would delete it while the copy's Pods still run. */
export function buildNetworkPolicy({ metadata }: ManagerDrill, controllerNamespace: string): NetworkPolicy {
  const name = getCopyName(metadata.name);
  const labels = { [DRILL_LABEL]: metadata.name };
  const peers = [
    // The copy's nodes, the operator's cleanup Jobs for them, and the drill's Jobs.
    { podSelector: { matchLabels: labels } },
    buildApplicationPeer('scylla-manager', controllerNamespace),
    buildApplicationPeer('scylla-operator'),
  ];
  return {
    apiVersion: NETWORK_POLICIES.apiVersion,
    kind: NETWORK_POLICIES.kind,
    metadata: { namespace: metadata.namespace, name, labels },
    spec: {
      podSelector: { matchLabels: { ...labels, [CLUSTER_LABEL]: name } },
      policyTypes: ['Ingress'],
      ingress: [{ from: peers }],
    },
  };
}

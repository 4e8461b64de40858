/** The requests that scylla-operator sends to Manager for a scenario's objects. */
import { type ClusterRegistration, computeOperatorHash, type TaskFields } from '../operator/manager-sync.ts';
import { getClusterHost, getManagerName, type ObjectRef, type TaskSpec } from './history.ts';
import { LOCATION } from './manifests.ts';

export const buildRegistration = (objectRef: ObjectRef, token: string, uid: string): ClusterRegistration => ({
  uid,
  name: getManagerName(objectRef),
  host: getClusterHost(objectRef),
  token,
});

/** Without its labels. */
export function buildTaskRequest({
  type,
  name,
  cron,
  serial,
  retention,
}: TaskSpec): TaskFields & { enabled: true } {
  const properties =
    type === 'backup'
      ? { location: [LOCATION], retention }
      : { intensity: 1, parallel: 0, small_table_threshold: 2 ** 30 };
  return { enabled: true, name, properties, schedule: { cron, num_retries: serial }, type };
}

/** Operator 1.17 hashes the entry as Kubernetes stores it, with the CRD's defaults and without zero values. */
export function computeEntryHash({ type, name, cron, serial, retention }: TaskSpec): string {
  const rest =
    type === 'backup' ? { location: [LOCATION], retention } : { intensity: '1', smallTableThreshold: '1GiB' };
  return computeOperatorHash({ name, numRetries: serial, cron, ...rest });
}

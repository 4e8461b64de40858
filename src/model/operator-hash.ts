/** scylla-operator's hashes, byte for byte, so that either controller takes over from the other without a write. */
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { OPERATOR_HASH, OPERATOR_OWNER } from '../api/names.ts';
import { HOUR, MINUTE, parseDuration, SECOND, ZERO_TIME } from '../util/time.ts';
import type { DesiredTask, TaskSpec } from './desired.ts';
import type { ClusterFields, ObservedCluster, ObservedTask } from './observed.ts';

/** The operator hashes what Go's JSON encoder writes, which escapes these characters and ends with a newline. */
const GO_ESCAPES = /[<>&\u2028\u2029]/g;

export function computeOperatorHash(value: object): string {
  const json = JSON.stringify(value).replace(
    GO_ESCAPES,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
  return hash('sha512', `${json}\n`, 'base64');
}

export interface HashedCluster {
  readonly name: string;
  readonly host: string;
  readonly authToken: string;
  readonly ownerUid: string;
}

export function computeClusterHash(
  { name, host, authToken, ownerUid }: HashedCluster,
  operator: '1.17' | '1.18',
): string {
  return computeOperatorHash({
    auth_token: authToken || undefined,
    force_non_ssl_session_port: true,
    force_tls_disabled: true,
    host,
    labels: { [OPERATOR_OWNER]: ownerUid },
    name,
    without_repair: operator === '1.18' || undefined,
  });
}

/** Go's `Duration.String`, for a duration of zero or at least a second. */
function formatGoDuration(ms: number): string {
  const hours = ms >= HOUR ? `${Math.floor(ms / HOUR)}h` : '';
  const minutes = ms >= MINUTE ? `${Math.floor((ms % HOUR) / MINUTE)}m` : '';
  return `${hours}${minutes}${(ms % MINUTE) / SECOND}s`;
}

/** The hash that operators 1.18 to 1.24 put on the backup `task` for `spec`: that of their request to Manager. */
export function computeBackupHash(
  { name, type, isOperatorManaged, operatorRetryWait }: DesiredTask,
  { schedule, properties }: TaskSpec,
  task: ObservedTask,
  clusterId: string,
): string {
  const { cron, interval, numRetries, start, timezone } = schedule;
  const retryWait = parseDuration(operatorRetryWait ?? '');
  // For a date relative to `now`, the operator sends back the one in Manager.
  const startTime = start?.kind === 'at' ? start.time : (task.schedule.startDate ?? ZERO_TIME);
  // The operator copies an entry to a ScyllaDBManagerTask, which drops its empty lists.
  const sentProperties = Object.entries(properties).filter(
    ([, value]) => isOperatorManaged || !isDeepStrictEqual(value, []),
  );
  return computeOperatorHash({
    cluster_id: clusterId,
    enabled: true,
    labels: { [OPERATOR_OWNER]: task.labels[OPERATOR_OWNER] },
    name: name || undefined,
    properties: Object.fromEntries(sentProperties.sort(([a], [b]) => (a < b ? -1 : 1))),
    schedule: {
      cron: cron || undefined,
      interval: interval.text || undefined,
      num_retries: numRetries || undefined,
      retry_wait: retryWait === undefined ? undefined : formatGoDuration(retryWait),
      start_date: start && new Date(startTime).toISOString(),
      timezone: timezone || undefined,
      window: null,
    },
    tags: null,
    type,
  });
}

/** Returns `previous` itself if nothing differs. */
export function detectHashVersion(cluster: ClusterFields, previous?: ObservedCluster): ObservedCluster {
  if (
    previous &&
    isDeepStrictEqual({ ...cluster, operatorHashVersion: previous.operatorHashVersion }, previous)
  )
    return previous;
  const { [OPERATOR_OWNER]: ownerUid, [OPERATOR_HASH]: storedHash } = cluster.labels;
  const operatorHashVersion = (['1.17', '1.18'] as const).find(
    (operator) => ownerUid && computeClusterHash({ ...cluster, ownerUid }, operator) === storedHash,
  );
  return { ...cluster, operatorHashVersion };
}

/** Converts Manager's responses to model types, and the planner's writes to request bodies. */
import {
  type ClusterFields,
  type ClusterWrite,
  type CredentialKind,
  type ManagerDuration,
  type ObservedNode,
  type ObservedTask,
  type RestoreDryRun,
  type Run,
  type RunState,
  type SchemaStatement,
  type SnapshotSeries,
  type TableFiles,
  type TaskListing,
  type TaskWrite,
  ZERO_DURATION,
} from '../model/index.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { BUILT_IN_RESUME_TASK_ID, RESUME_TASK_NAME, suspend } from '../tasktypes/suspend.ts';
import { parseJsonObject } from '../util/json.ts';
import { MANAGER_UNITS, parseDuration, ZERO_TIME } from '../util/time.ts';
import { decodeParkedTask, encodeParkedTask } from './parking.ts';
import type {
  ClusterBody,
  TaskBody,
  WireCluster,
  WireNode,
  WireRestoreTarget,
  WireRun,
  WireSchema,
  WireSeries,
  WireTableFiles,
  WireTask,
} from './wire.ts';

export function toCluster(wire: WireCluster): ClusterFields {
  return {
    id: wire.id,
    name: wire.name ?? '',
    host: wire.host ?? '',
    port: wire.port ?? 0,
    authToken: wire.auth_token ?? '',
    forceTlsDisabled: wire.force_tls_disabled ?? false,
    forceNonSslSessionPort: wire.force_non_ssl_session_port ?? false,
    labels: wire.labels ?? {},
    credentials: {},
  };
}

/** Only the cluster list shows which credentials are set. Before Manager 3.7 it reports the others as `not set`. */
export function toListedCluster(wire: WireCluster): ClusterFields {
  const credentials = { cql: wire.username === 'set', alternator: wire.alternator_access_key_id === 'set' };
  return { ...toCluster(wire), credentials };
}

export function toNode(wire: WireNode, redact: (text: string) => string): ObservedNode {
  // Manager reports some failures of the REST ping in `cql_cause`.
  const cause = wire.rest_cause || wire.cql_cause;
  return {
    host: wire.host,
    hostId: wire.host_id ?? '',
    datacenter: wire.dc ?? '',
    status: wire.status ?? '',
    cqlStatus: wire.cql_status ?? '',
    restStatus: wire.rest_status ?? '',
    ...(cause && { cause: redact(cause) }),
  };
}

function parseWireTime(text: unknown): number | undefined {
  const time = typeof text === 'string' ? Date.parse(text) : NaN;
  return Number.isNaN(time) || time === ZERO_TIME ? undefined : time;
}

function parseWireDuration(text: string | null | undefined): ManagerDuration {
  return text ? { text, ms: parseDuration(text, MANAGER_UNITS) ?? NaN } : ZERO_DURATION;
}

/** Manager lists a cron as JSON text, with its own copy of the start date. */
function parseListedCron(listed: string): { spec: string; start: number | undefined } {
  const { spec, start_date } = parseJsonObject(listed) ?? {};
  if (typeof spec === 'string') return { spec, start: parseWireTime(start_date) };
  return { spec: listed, start: undefined };
}

export function toObservedTask(wire: WireTask): ObservedTask {
  const { schedule } = wire;
  const cron = parseListedCron(schedule.cron ?? '');
  return {
    id: wire.id,
    type: wire.type,
    name: wire.name ?? '',
    enabled: wire.enabled ?? false,
    labels: wire.labels ?? {},
    schedule: {
      cron: cron.spec,
      timezone: schedule.timezone ?? '',
      interval: parseWireDuration(schedule.interval),
      startDate: parseWireTime(schedule.start_date),
      window: schedule.window ?? [],
      numRetries: schedule.num_retries ?? 0,
      retryWait: parseWireDuration(schedule.retry_wait),
    },
    properties: wire.properties ?? {},
    cronStart: cron.start,
    listedCron: schedule.cron ?? '',
    state: (wire.status ?? '') as RunState | '',
    lastSuccess: parseWireTime(wire.last_success),
    lastFailure: parseWireTime(wire.last_error),
    nextRun: parseWireTime(wire.next_activation),
    successes: wire.success_count ?? 0,
    retryPending: (wire.retry ?? 0) > 0,
  };
}

export function toTaskListing(listed: readonly WireTask[]): TaskListing {
  const userTasks = listed.filter(({ type }) => !getTaskType(type).builtIn);
  const tasks = userTasks.filter(({ id }) => id !== BUILT_IN_RESUME_TASK_ID).map(toObservedTask);
  const resumeTask = tasks.find(({ type, name }) => type === suspend.name && name === RESUME_TASK_NAME);
  return {
    tasks: tasks.filter((task) => task !== resumeTask).map(decodeParkedTask),
    ...(resumeTask && { resumeTask }),
    suspended: userTasks.some(({ suspended }) => suspended),
    isEmpty: listed.length === 0,
  };
}

export function toRun(wire: WireRun, redact: (text: string) => string): Run {
  return {
    id: wire.id ?? '',
    status: wire.status as RunState,
    cause: wire.cause ? redact(wire.cause) : undefined,
    startTime: parseWireTime(wire.start_time),
    endTime: parseWireTime(wire.end_time),
  };
}

export function toSnapshotSeries(wire: WireSeries): SnapshotSeries {
  return {
    clusterId: wire.cluster_id,
    taskId: wire.task_id,
    keyspaces: wire.units,
    snapshots: wire.snapshot_info.map(({ snapshot_tag: tag, nodes, size }) => ({ tag, nodes, size })),
  };
}

export function toTableFiles({ keyspace, table, size, path }: WireTableFiles): TableFiles {
  const [, datacenter = '', node = ''] = /\/dc\/([^/]+)\/node\/([^/]+)\//.exec(path) ?? [];
  return { keyspace, table, size, datacenter, node };
}

/** Roles carry password hashes. They, their grants and service levels are the statements that have no keyspace. */
export function filterSchemaStatements({ schema }: WireSchema): SchemaStatement[] {
  return schema.flatMap(({ keyspace, type, name, cql_stmt: cql }) =>
    keyspace && cql && !/role|grant|service_level/.test(type ?? '')
      ? { keyspace, type: type ?? '', name: name ?? '', cql }
      : [],
  );
}

export function toRestoreDryRun({ Units, Views, Size }: WireRestoreTarget): RestoreDryRun {
  return {
    size: Size,
    tables: Units.flatMap(({ keyspace, tables }) =>
      tables.map(({ table, size, tombstone_gc: mode }) => ({
        keyspace,
        table,
        size,
        tombstoneGc: mode ?? '',
      })),
    ),
    views: Views.map(({ keyspace, view, type }) => ({ keyspace, name: view, type })),
  };
}

export const CREDENTIAL_FLAGS: Readonly<Record<CredentialKind, string>> = {
  cql: 'cql_creds',
  certificate: 'ssl_user_cert',
  alternator: 'alternator_creds',
};

const encodePem = (pem: string | undefined): string | undefined =>
  pem && Buffer.from(`${pem}\n`).toString('base64');

export function buildClusterBody(cluster: ClusterWrite): ClusterBody {
  const { cql, certificate, alternator } = cluster.credentials;
  return {
    name: cluster.name,
    host: cluster.host,
    port: cluster.port || undefined,
    auth_token: cluster.authToken || undefined,
    labels: cluster.labels,
    force_tls_disabled: cluster.forceTlsDisabled,
    force_non_ssl_session_port: cluster.forceNonSslSessionPort,
    username: cql?.pair[0],
    password: cql?.pair[1],
    alternator_access_key_id: alternator?.pair[0],
    alternator_secret_access_key: alternator?.pair[1],
    ssl_user_cert_file: encodePem(certificate?.pair[0]),
    ssl_user_key_file: encodePem(certificate?.pair[1]),
  };
}

export function buildTaskBody(write: TaskWrite): TaskBody {
  const { name, enabled, labels, schedule, properties } = encodeParkedTask(write);
  return {
    name: name || undefined,
    enabled,
    labels,
    schedule: {
      cron: schedule.cron || undefined,
      timezone: schedule.timezone || undefined,
      start_date: schedule.startDate === undefined ? undefined : new Date(schedule.startDate).toISOString(),
      interval: schedule.interval.text || undefined,
      window: schedule.window.length > 0 ? schedule.window : null,
      num_retries: schedule.numRetries || undefined,
      retry_wait: schedule.retryWait.text || undefined,
    },
    properties,
    tags: null,
  };
}

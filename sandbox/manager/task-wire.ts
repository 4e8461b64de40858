/** Tasks and runs as JSON. */
import type { Labels, Properties, Run, Task, TaskSpec } from './database.ts';
import { parseSchedule, serializeSchedule } from './schedule.ts';
import { formatTime, formatTimeOrNull } from './time.ts';
import type { SimulatedVersion } from './version.ts';
import { createBadRequestError, GoStructReader, NIL_ID, parseId, parseJson, quote } from './wire.ts';

/** The first version that supports each task type. */
const FIRST_VERSION_BY_TYPE = new Map([
  ...['unknown', 'backup', 'restore', 'repair', 'validate_backup', 'healthcheck', 'suspend'].map(
    (type) => [type, '0.0'] as const,
  ),
  ['1_1_restore', '3.6'],
  ['tablet_repair', '3.8'],
]);

const STATUSES = ['NEW', 'RUNNING', 'STOPPING', 'STOPPED', 'WAITING', 'DONE', 'ERROR', 'ABORTED'];

export function parseType(text: string, managerVersion: SimulatedVersion): string {
  const firstVersion = FIRST_VERSION_BY_TYPE.get(text);
  if (!firstVersion || !managerVersion.isAtLeast(firstVersion))
    throw createBadRequestError(`unrecognized TaskType ${quote(text)}`);
  return text;
}

export function parseStatus(text: string): string {
  if (!STATUSES.includes(text)) throw createBadRequestError(`unrecognized Status ${quote(text)}`);
  return text;
}

export function parseTask(
  body: string | undefined,
  managerVersion: SimulatedVersion,
): { id: string; type: string; spec: TaskSpec } {
  const fields = new GoStructReader('Task', parseJson(body));
  const [type, status] = [fields.getString('type'), fields.getString('status')];
  if (status !== undefined) parseStatus(status);
  parseId(fields.getString('cluster_id') ?? NIL_ID);
  return {
    id: parseId(fields.getString('id') ?? NIL_ID),
    type: type === undefined ? 'unknown' : parseType(type, managerVersion),
    spec: {
      name: fields.getString('name') ?? '',
      labels: managerVersion.isAtLeast('3.3.1') ? fields.getMap('labels') : undefined,
      enabled: fields.getBool('enabled') ?? false,
      schedule: parseSchedule(fields.getRaw('schedule')),
      properties: fields.getRaw('properties') as Properties | null | undefined,
    },
  };
}

/** The properties in a request body, spaced as the client wrote them. */
export function extractPropertiesJson(body = ''): string {
  const rest = body.slice(body.search(/(?<="properties"\s*:\s*)\{/));
  for (const { index } of rest.matchAll(/\}/g)) {
    try {
      JSON.parse(rest.slice(0, index + 1));
      return rest.slice(0, index + 1);
    } catch {
      // That brace closed an inner object, or was in a string.
    }
  }
  return '';
}

/** The database does not distinguish an empty map from null. */
export const toStoredLabels = (labels: Labels | undefined): Labels | undefined =>
  labels && Object.keys(labels).length > 0 ? labels : undefined;

export const serializeLabels = (
  labels: Labels | undefined,
  managerVersion: SimulatedVersion,
): Labels | null | undefined => (managerVersion.isAtLeast('3.3.1') ? (labels ?? null) : undefined);

/** Returns a copy of `task` with the run fields of a task that was never stored. */
export function clearRunFields(task: Task): Task {
  return {
    ...task,
    status: '',
    successCount: 0,
    errorCount: 0,
    lastSuccess: undefined,
    lastError: undefined,
  };
}

export function serializeTask(task: Task, managerVersion: SimulatedVersion): Record<string, unknown> {
  return {
    cluster_id: task.clusterId,
    type: task.type,
    id: task.id,
    name: task.name,
    labels: serializeLabels(task.labels, managerVersion),
    enabled: task.enabled || undefined,
    deleted: task.deleted || undefined,
    schedule: serializeSchedule(task.schedule),
    properties: task.properties ?? (managerVersion.isAtLeast('3.8.1') ? {} : task.properties),
    Tags: null,
    status: task.status,
    success_count: task.successCount,
    error_count: task.errorCount,
    last_success: formatTimeOrNull(task.lastSuccess),
    last_error: formatTimeOrNull(task.lastError),
  };
}

/** Without `run`, returns the placeholder that `latest` yields for a task with no runs. */
export function serializeRun(task: Task, run: Run | undefined): object {
  return {
    cluster_id: task.clusterId,
    type: task.type,
    task_id: task.id,
    id: run?.id ?? NIL_ID,
    status: run?.status ?? 'NEW',
    cause: run?.cause,
    owner: '',
    start_time: run ? formatTime(run.start) : '0001-01-01T00:00:00Z',
    end_time: formatTimeOrNull(run?.end) ?? undefined,
  };
}

/** Translates a ManagerTask and its schedule into the desired state. */
import { CHILD_METADATA } from '../../api/names.ts';
import { getPendingRunRequest } from '../../api/run-requests.ts';
import { parseStartDate } from '../../api/values.ts';
import type { DesiredTask, TaskSpec } from '../../model/index.ts';
import { formatTaskTitle } from '../../model/names.ts';
import { buildTaskSpecHashV1 } from '../../model/task-spec-hash.ts';
import {
  createInvalidSpec,
  createResolved,
  DEFAULT_RETRIES,
  toManagerDuration,
  unwrapValidated,
  type ValidatedSource,
} from '../../observer/desired/source.ts';
import { LABELS } from '../../planner/labels.ts';
import { asksForConfirmation } from '../../planner/purge-confirmation.ts';
import { parseWindow } from '../../schedule/activation.ts';
import { resolveHashedCron } from '../../schedule/hashed-cron.ts';
import { getTaskType } from '../../tasktypes/lookup.ts';
import {
  getTaskSection,
  getVersionRequirements,
  SECTIONS,
  toProperties,
} from '../../tasktypes/properties.ts';
import { computeDigest } from '../../util/digest.ts';
import { parseTimestamp } from '../../util/time.ts';
import type { ManagerTask, ManagerTaskSchedule, ManagerTaskSpec } from './schema.ts';

/** Returns the schedule with each `H` of its cron resolved. Without `metadata.namespace`, `H` stays unresolved. */
export function resolveSchedule({
  metadata,
  spec,
}: Pick<ManagerTask, 'metadata' | 'spec'>): ManagerTaskSchedule {
  const { schedule = {}, clusterRef, name } = spec;
  const { namespace } = metadata;
  if (typeof schedule.cron !== 'string' || !namespace) return schedule;
  const names = { namespace, cluster: clusterRef.name, task: name || metadata.name };
  return { ...schedule, cron: resolveHashedCron(schedule.cron, names) };
}

/** An invalid spec may have no section. */
export const getSpecTaskType = (spec: ManagerTaskSpec): string =>
  SECTIONS.find(({ field }) => spec[field])?.type ?? 'task';

function toTaskSpec(spec: ManagerTaskSpec): TaskSpec {
  const { type, field: section, values } = getTaskSection(spec);
  const { properties, since } = getTaskType(type);
  const {
    cron = '',
    timezone = '',
    interval,
    startDate,
    window = [],
    numRetries,
    retryWait,
  } = spec.schedule ?? {};
  return {
    enabled: !spec.suspend,
    schedule: {
      cron,
      timezone,
      interval: toManagerDuration(interval),
      start: startDate === undefined ? undefined : unwrapValidated(parseStartDate(startDate)),
      numRetries: numRetries ?? DEFAULT_RETRIES,
      window: unwrapValidated(parseWindow(window)),
      retryWait: toManagerDuration(retryWait),
    },
    properties: { ...spec.extraProperties, ...toProperties(type, values) },
    expressible: properties.map(({ key }) => key),
    needs: [
      ...(since ? [{ field: `spec.${section}`, since }] : []),
      ...getVersionRequirements(type, values).map((need) => ({
        ...need,
        field: `spec.${section}.${need.field}`,
      })),
    ],
  };
}

export const parseOverlaps = ({ annotations }: ManagerTask['metadata']): string[] =>
  annotations?.[CHILD_METADATA.overlapsWith]?.split(',') ?? [];

function parseTier({ labels = {} }: ManagerTask['metadata']): DesiredTask['tier'] {
  const [name, template] = [labels[CHILD_METADATA.tier], labels[CHILD_METADATA.template]];
  return name && template ? { name, template } : undefined;
}

export function translateManagerTask(
  { metadata, spec, status }: ManagerTask,
  { owner, annotations, errors }: ValidatedSource,
): DesiredTask {
  const type = getSpecTaskType(spec);
  const name = spec.name ?? owner.name;
  const desiredSpec =
    errors.length > 0
      ? createInvalidSpec(errors)
      : createResolved(toTaskSpec({ ...spec, schedule: resolveSchedule({ metadata, spec }) }));
  return {
    id: owner.uid,
    title: formatTaskTitle({ type, name }),
    owner,
    revision: computeDigest([spec, annotations]),
    type,
    name,
    specHash: {
      label: LABELS.specHash,
      value: buildTaskSpecHashV1(name, desiredSpec.known ? desiredSpec.value : undefined),
    },
    spec: desiredSpec,
    adopt: annotations.adopt,
    adoptAttempt: annotations.adoptAttempt,
    tier: parseTier(metadata),
    overlapsWith: parseOverlaps(metadata),
    declaredAt: owner.createdAt,
    previousSuccess: parseTimestamp(status?.lastSuccess),
    previousId: status?.taskId,
    mayHaveDiffered:
      status?.observedGeneration !== metadata.generation ||
      asksForConfirmation(status?.conditions?.find((condition) => condition.type === 'Ready')?.message),
    previousRetention: status?.extendedRetention && {
      retention: status.extendedRetention.retention,
      retention_days: status.extendedRetention.retentionDays,
    },
    previousClusterId: status?.clusterId,
    deletionPolicy: spec.deletionPolicy,
    maxAge: (desiredSpec.known && toManagerDuration(spec.maxAge).ms) || undefined,
    runRequest: getPendingRunRequest(annotations.runRequestedAt, status),
    confirmPurge: annotations.confirmPurge,
    sentRun: status?.sentRunRequest && {
      request: status.sentRunRequest.request,
      attempts: status.sentRunRequest.attempts,
      taskId: status.sentRunRequest.taskId,
      taskState: status.sentRunRequest.taskState,
      sentAt: Date.parse(status.sentRunRequest.sentAt),
    },
  };
}

/** The ManagerTask kind: its CRD, validation rules and warnings. */
import { isDeepStrictEqual } from 'node:util';
import {
  buildColumn,
  buildConditionColumn,
  buildConditionPath,
  buildWideColumn,
  type CrdDetails,
  type DeclaredSchedule,
} from '../../api/api-kind.ts';
import { CHILD_METADATA, type FieldProblem } from '../../api/names.ts';
import {
  checkNegativeValues,
  checkSchedule,
  type ValidationResult,
  type ValidationRules,
} from '../../api/rules.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { DELETION_PURGE_WARNING } from '../../backup/purge.ts';
import type { BackupSettings } from '../../backup/retention-span.ts';
import type { AttachedKind } from '../../observer/desired/source-kind.ts';
import { getDefaultTaskPolicy } from '../../planner/labels.ts';
import { resolveHashedCron } from '../../schedule/hashed-cron.ts';
import { getTaskType } from '../../tasktypes/lookup.ts';
import {
  getTaskSection,
  SECTION_CEL,
  SECTION_NAMES,
  SECTIONS,
  toProperties,
} from '../../tasktypes/properties.ts';
import { asString, isRecord, type JsonObject } from '../../util/json.ts';
import { quote } from '../../util/text.ts';
import {
  buildBackupSettings,
  formatEditWarnings,
  formatImmutableMessage,
  formatRemovalWarnings,
  getSpecDeletionPolicy,
  isChangedToDelete,
} from '../change-warnings.ts';
import { defineKind } from '../define-kind.ts';
import { MANAGER_TASKS, type ManagerTask, managerTaskSpec, managerTaskStatusSchema } from './schema.ts';
import { managerTaskStatus } from './status.ts';
import { getSpecTaskType, resolveSchedule, translateManagerTask } from './translate.ts';

const managerTaskCrd: CrdDetails = {
  shortName: 'mtask',
  description: 'A backup, repair or backup validation that Scylla Manager runs on a schedule.',
  spec: { description: `The task. It has exactly one of ${SECTION_NAMES}.`, ...SECTION_CEL },
  status: managerTaskStatusSchema,
  columns: [
    buildColumn('Cluster', '.spec.clusterRef.name'),
    buildColumn('Type', '.status.type'),
    buildColumn('Schedule', '.status.schedule'),
    buildConditionColumn('Ready'),
    buildConditionColumn('Healthy'),
    buildColumn('Activity', buildConditionPath('Running', 'reason')),
    buildColumn('Last success', '.status.lastSuccess', 'date'),
    // kubectl shows a future time in a date column as <invalid>, so this one is text.
    buildColumn('Next run', '.status.nextRun'),
    buildWideColumn('State', '.status.state'),
    buildWideColumn('ID', '.status.taskId'),
    // kubectl shows the first match, which is the reason of Ready if that is not true, and otherwise of Healthy.
    buildWideColumn('Reason', '.status.conditions[?(@.status!="True")].reason'),
  ],
};

function checkExtraProperties(
  extra: JsonObject,
  type: string,
  section: string,
  validation: ValidationResult,
): void {
  const { properties } = getTaskType(type);
  for (const name of Object.keys(extra)) {
    const path = ['spec', 'extraProperties', name];
    // Manager matches keys whatever their case.
    const known = properties.find(({ key }) => key === name.toLowerCase());
    const matchByFieldName = properties.find(({ field }) => field === name);
    if (known) validation.errors.push({ path, message: `has a field; set spec.${section}.${known.field}` });
    else if (matchByFieldName) {
      validation.warnings.push({
        path,
        message: `is ignored by Manager; did you mean spec.${section}.${name}?`,
      });
    }
  }
}

export const validateManagerTask: ValidationRules = (spec, validation) => {
  const [section, second] = SECTIONS.filter(({ field }) => spec[field] !== undefined);
  if (!section) {
    const message = `needs one of ${SECTION_NAMES}; for a default repair write "repair: {}"`;
    validation.errors.push({ path: ['spec'], message });
  } else if (second) {
    const message = `cannot go with ${section.field}; put it in a ManagerTask of its own`;
    validation.errors.push({ path: ['spec', second.field], message });
  }
  if (isRecord(spec.schedule)) {
    checkSchedule(spec.schedule, ['spec', 'schedule'], validation.errors, validation.warnings);
    checkNegativeValues(spec.schedule, ['spec', 'schedule'], validation);
  }
  for (const { field, validateValues } of SECTIONS) {
    const values = spec[field];
    if (isRecord(values)) validateValues?.(values, ['spec', field], validation);
  }
  if (section && isRecord(spec.extraProperties)) {
    checkExtraProperties(spec.extraProperties, section.type, section.field, validation);
  }
};

/**
 * Returns the schedule with each `H` resolved, since an unparsable cron gives no warning. A policy's template has no
 * cluster, so its resolved value is only an example.
 */
function resolveRawSchedule(task: JsonObject): JsonObject {
  const [metadata, spec] = [getRecordAt(task, 'metadata'), getRecordAt(task, 'spec')];
  const schedule = getRecordAt(spec, 'schedule');
  const names = {
    namespace: asString(metadata.namespace),
    cluster: asString(getRecordAt(spec, 'clusterRef').name),
    task: asString(spec.name) || asString(metadata.name),
  };
  return { ...schedule, cron: resolveHashedCron(asString(schedule.cron), names) };
}

function getManagerTaskWarnings(old: JsonObject, next: JsonObject | undefined): string[] {
  const section = SECTIONS.find(({ field }) => isRecord(getRecordAt(old, 'spec')[field]));
  if (!section || !getTaskType(section.type).ownsSnapshots) return [];
  const backup = `backup ${quote(String(getRecordAt(old, 'metadata').name))}`;
  if (!next) return formatRemovalWarnings(backup, getSpecDeletionPolicy(old));
  const toBackupSettings = (task: JsonObject): BackupSettings =>
    buildBackupSettings(resolveRawSchedule(task), getRecordAt(task, 'spec', section.field));
  const warnings = formatEditWarnings(backup, toBackupSettings(old), toBackupSettings(next));
  if (isChangedToDelete(getSpecDeletionPolicy(old), getSpecDeletionPolicy(next))) {
    warnings.push(`deleting this object will now delete ${backup} from Manager; ${DELETION_PURGE_WARNING}`);
  }
  return warnings;
}

function findImmutableChange(
  { spec: live }: ManagerTask,
  { spec: updated }: ManagerTask,
): FieldProblem | undefined {
  const message = formatImmutableMessage(MANAGER_TASKS);
  if (!isDeepStrictEqual(live.clusterRef, updated.clusterRef))
    return { path: ['spec', 'clusterRef'], message };
  const added = SECTIONS.find(({ field }) => updated[field] && !live[field]);
  return added && { path: ['spec', added.field], message: `the type of a task ${message}` };
}

function getSchedules({ spec, metadata }: ManagerTask): DeclaredSchedule[] {
  const { name = metadata.name ?? '', suspend = false } = spec;
  const schedule = resolveSchedule({ spec, metadata });
  const { type, values } = getTaskSection(spec);
  // A tier's `maxAge` applies to all tiers together, so its own schedule says nothing about it.
  const isTier = metadata.labels?.[CHILD_METADATA.tier] !== undefined;
  const maxAge = spec.maxAge && !isTier ? { text: spec.maxAge, path: ['spec', 'maxAge'] } : undefined;
  const properties = toProperties(type, values);
  return [{ type, name, path: ['spec', 'schedule'], schedule, suspended: suspend, properties, maxAge }];
}

export const managerTaskKind = defineKind<AttachedKind<ManagerTask>>({
  role: 'attached',
  resource: MANAGER_TASKS,
  crd: managerTaskCrd,
  spec: managerTaskSpec,
  rules: validateManagerTask,
  annotations: ['adopt', 'pollInterval', 'runRequestedAt', 'confirmPurge'],
  getChangeWarnings: getManagerTaskWarnings,
  findImmutableChange,
  getSchedules,
  traits: {
    manyTasks: false,
    databaseDiesWithObject: false,
    operatorMayManage: false,
    deletionIsUrgent: false,
  },
  getDeletionPolicy: ({ spec }) => spec.deletionPolicy ?? getDefaultTaskPolicy(getSpecTaskType(spec)),
  status: managerTaskStatus,
  getClusterRef: ({ spec }) => spec.clusterRef,
  getTaskType: ({ spec }) => getSpecTaskType(spec),
  translate: (object, validated) => ({ tasks: [translateManagerTask(object, validated)], restores: [] }),
});

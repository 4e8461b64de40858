/** The ScyllaCluster kind: its validation rules and warnings. */
import { CLUSTER_ANNOTATIONS } from '../../api/annotations.ts';
import type { ConfigOverrides, DeclaredSchedule } from '../../api/api-kind.ts';
import { OPERATOR_OPT_OUT } from '../../api/names.ts';
import { checkNegativeValues, checkSchedule, type ValidationRules } from '../../api/rules.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { getBackupEditWarnings } from '../../backup/edit-warnings.ts';
import { DELETION_PURGE_WARNING } from '../../backup/purge.ts';
import type { BackupSettings } from '../../backup/retention-span.ts';
import { type ClusterSettings, readMetadataSettings } from '../../model/cluster-settings.ts';
import type { ClusterKind } from '../../observer/desired/source-kind.ts';
import { checkBackupLocations, checkGlobs, checkRepairHost } from '../../tasktypes/property-rules.ts';
import { asArray, asString, filterRecords, isRecord, type JsonObject } from '../../util/json.ts';
import { isObjectName } from '../../util/kube-syntax.ts';
import { quote } from '../../util/text.ts';
import {
  buildBackupSettings,
  formatEditWarnings,
  formatRemovalWarnings,
  isChangedToDelete,
  OPERATOR_REMOVAL_WARNING,
} from '../change-warnings.ts';
import { defineKind } from '../define-kind.ts';
import { CREDENTIAL_ANNOTATIONS } from '../operator-objects.ts';
import { getPodRestartWarnings } from '../pod-restart.ts';
import {
  BACKUP_DEFAULTS,
  IGNORED_ENTRY_FIELDS,
  isOperatorManaged,
  REPAIR_DEFAULTS,
  SCYLLA_CLUSTERS,
  type ScyllaCluster,
  scyllaClusterSpec,
  type TrimmedScyllaCluster,
  trimScyllaCluster,
  unescapeGlob,
} from './schema.ts';
import { scyllaClusterStatus } from './status.ts';
import { getScyllaClusterName, listScyllaClusterSecrets, translateScyllaCluster } from './translate.ts';

/** From 1.18 the operator makes an object of each entry, and names it after the entry. */
const LEGACY_NAME_WARNING =
  'is a name that scylla-operator 1.18 and later may drop or refuse; before upgrading it, use only lower-case letters, digits, "-" and "."';

/**
 * An entry that worked under operator 1.17 must keep working after a takeover. So whatever that operator sent and
 * Manager accepted gets at most a warning here.
 */
const validateScyllaCluster: ValidationRules = (spec, validation, _namespace, validationContext) => {
  const { errors, warnings } = validation;
  for (const list of ['backups', 'repairs']) {
    const names = new Set<string>();
    for (const [index, entry] of asArray(spec[list]).entries()) {
      if (!isRecord(entry)) continue;
      const path = ['spec', list, index];
      const name = asString(entry.name);
      if (names.has(name)) {
        errors.push({
          path: [...path, 'name'],
          message: `${quote(name)} is used twice in ${list}; rename one`,
        });
      }
      names.add(name);
      const { location = [] } = entry;
      if (list === 'backups' && Array.isArray(location) && location.length === 0) {
        errors.push({ path: [...path, 'location'], message: 'is required; give one such as ["s3:backups"]' });
      }
      checkSchedule(entry, path, warnings, warnings);
      checkNegativeValues(entry, path, validation);
      checkGlobs(entry, path, validation, unescapeGlob);
      (list === 'backups' ? checkBackupLocations : checkRepairHost)(entry, path, validation);
      if (!isObjectName(name))
        warnings.push({ path: [...path, 'name'], message: `${quote(name)} ${LEGACY_NAME_WARNING}` });
      // Wherever an operator that has these fields syncs the cluster, they work.
      if (validationContext?.operatorInCharge !== false) continue;
      for (const field of IGNORED_ENTRY_FIELDS.filter((ignored) => entry[ignored] !== undefined)) {
        warnings.push({
          path: [...path, field],
          message: 'is ignored while this controller syncs the cluster; a ManagerTask has it',
        });
      }
    }
  }
};

function toBackupSettings(entry: JsonObject): BackupSettings {
  const unescapeGlobs = (globs: unknown): string[] => asArray(globs).map(asString).map(unescapeGlob);
  const retention = entry.retention ?? BACKUP_DEFAULTS.retention;
  return buildBackupSettings(entry, {
    ...entry,
    retention,
    dc: unescapeGlobs(entry.dc),
    keyspace: unescapeGlobs(entry.keyspace),
  });
}

function getBackupsByTitle(cluster: JsonObject | undefined): Map<string, BackupSettings> {
  return new Map(
    filterRecords(getRecordAt(cluster, 'spec').backups).map((entry) => [
      `backup ${quote(asString(entry.name))}`,
      toBackupSettings(entry),
    ]),
  );
}

/**
 * Operator 1.18 and later apply the edit themselves, and ignore this controller's `deletion-policy` and `register`
 * annotations.
 */
function getOperatorWarnings(old: JsonObject, next: JsonObject | undefined): string[] {
  const isOptedOut = (cluster: JsonObject): boolean =>
    getRecordAt(cluster, 'metadata', 'annotations')[OPERATOR_OPT_OUT] === 'true';
  if (isOptedOut(old)) return [];
  if (!next || isOptedOut(next)) return [OPERATOR_REMOVAL_WARNING];
  const after = getBackupsByTitle(next);
  return [...getBackupsByTitle(old)].flatMap(([backup, entry]) => {
    const updatedEntry = after.get(backup);
    if (updatedEntry)
      return getBackupEditWarnings(entry, updatedEntry).map((warning) => `${backup}: ${warning}`);
    return `${backup} will be deleted from Manager by scylla-operator, whatever the deletion policy; ${DELETION_PURGE_WARNING}`;
  });
}

function getBackupWarnings(
  old: JsonObject,
  next: JsonObject | undefined,
  overrides?: ConfigOverrides,
): string[] {
  if (isOperatorManaged(old)) return getOperatorWarnings(old, next);
  const getSettings = (cluster: JsonObject): ClusterSettings => ({
    ...readMetadataSettings(getRecordAt(cluster, 'metadata')),
    ...overrides,
  });
  const getDeletionPolicy = (cluster: JsonObject): unknown => getSettings(cluster).deletionPolicy;
  const isRegistered = (cluster: JsonObject): boolean => getSettings(cluster).register;
  const [before, after] = [getBackupsByTitle(old), getBackupsByTitle(next)];
  if (before.size === 0 || !isRegistered(old)) return [];
  if (!next || !isRegistered(next)) {
    return getDeletionPolicy(next ?? old) === 'Retain'
      ? []
      : ['the backups of this cluster will stop; the snapshots already taken are kept'];
  }
  const warnings = [...before].flatMap(([backup, entry]) => {
    const updatedEntry = after.get(backup);
    if (!updatedEntry) return formatRemovalWarnings(backup, getDeletionPolicy(next));
    return formatEditWarnings(backup, entry, updatedEntry, { isEntry: true });
  });
  if (isChangedToDelete(getDeletionPolicy(old), getDeletionPolicy(next)) && after.size > 0) {
    warnings.push(
      `a backup that this cluster no longer declares will now be deleted from Manager; ${DELETION_PURGE_WARNING}`,
    );
  }
  return warnings;
}

const traits = {
  manyTasks: true,
  databaseDiesWithObject: true,
  operatorMayManage: true,
  deletionIsUrgent: false,
};

function withDefaults(spec: JsonObject): JsonObject {
  const filled = { ...spec };
  for (const [list, defaults] of Object.entries({ backups: BACKUP_DEFAULTS, repairs: REPAIR_DEFAULTS })) {
    const entries = spec[list];
    if (!Array.isArray(entries)) continue;
    filled[list] = entries.map((entry: unknown) => (isRecord(entry) ? { ...defaults, ...entry } : entry));
  }
  return filled;
}

function getSchedules({ spec }: ScyllaCluster): DeclaredSchedule[] {
  return (['backup', 'repair'] as const).flatMap((type) =>
    (spec?.[`${type}s`] ?? []).map((entry, index) => ({
      type,
      name: entry.name ?? '',
      path: ['spec', `${type}s`, index],
      schedule: entry,
      properties: { keyspace: entry.keyspace, dc: entry.dc, host: 'host' in entry ? entry.host : undefined },
      suspended: false,
    })),
  );
}

export const scyllaClusterKind = defineKind<ClusterKind<TrimmedScyllaCluster>>({
  role: 'cluster',
  resource: SCYLLA_CLUSTERS,
  crd: undefined,
  spec: scyllaClusterSpec,
  rules: validateScyllaCluster,
  annotations: [...CLUSTER_ANNOTATIONS, ...CREDENTIAL_ANNOTATIONS, 'adopt', 'deletionPolicy', 'register'],
  withDefaults,
  getChangeWarnings: (old, next, overrides) => [
    ...getBackupWarnings(old, next, overrides),
    ...(next ? getPodRestartWarnings(old, next) : []),
  ],
  getSchedules,
  traits,
  trim: trimScyllaCluster,
  status: scyllaClusterStatus,
  getManagerName: getScyllaClusterName,
  getSecretNames: listScyllaClusterSecrets,
  isOperatorManaged,
  translate: translateScyllaCluster,
});

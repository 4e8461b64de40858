/**
 * Warnings about edits and deletions, shared by several kinds. A stored object may be invalid, so no type is assumed.
 */
import { getRecordAt } from '../api/schema-validation.ts';
import { parseDurationInput } from '../api/values.ts';
import { previewBackupEdit } from '../backup/edit-warnings.ts';
import { DELETION_PURGE_WARNING } from '../backup/purge.ts';
import type { BackupSettings } from '../backup/retention-span.ts';
import type { Resource } from '../clientset/types.ts';
import { backup as backupType } from '../tasktypes/backup.ts';
import { asArray, asString, type JsonObject } from '../util/json.ts';

/** The deletion policy of one of our own kinds. */
export const getSpecDeletionPolicy = (object: JsonObject): unknown =>
  getRecordAt(object, 'spec').deletionPolicy;

/** Builds `BackupSettings` from a spec's schedule and property `fields`. */
export function buildBackupSettings(
  { cron, interval, window }: JsonObject,
  fields: JsonObject,
): BackupSettings {
  const duration = parseDurationInput(asString(interval));
  return {
    timing: {
      cron: asString(cron),
      interval: duration.ok ? duration.value : 0,
      window: asArray(window).map(asString),
    },
    properties: Object.fromEntries(backupType.properties.map(({ field, key }) => [key, fields[field]])),
  };
}

export const formatEditWarnings = (
  backup: string,
  before: BackupSettings,
  after: BackupSettings,
  options?: { readonly isEntry: boolean },
): string[] => previewBackupEdit(before, after, options).map((warning) => `${backup}: ${warning}`);

export const OPERATOR_REMOVAL_WARNING =
  'scylla-operator will remove this cluster from Manager with all its tasks, so its backups will stop; the snapshots already taken are kept';

export function formatRemovalWarnings(backup: string, policy: unknown): string[] {
  if (policy === 'Retain') return [];
  if (policy === 'Delete') return [`${backup} will be deleted from Manager; ${DELETION_PURGE_WARNING}`];
  return [`${backup} will be retired: it stays in Manager, disabled, and takes no more snapshots`];
}

export const isChangedToDelete = (oldPolicy: unknown, nextPolicy: unknown): boolean =>
  nextPolicy === 'Delete' && oldPolicy !== 'Delete';

export const formatImmutableMessage = ({ kind }: Resource): string =>
  `cannot be changed, so Kubernetes would refuse this; create another ${kind}`;

/** The known task types, and their lookup by Manager's type name. */
import type { JsonObject } from '../util/json.ts';
import * as all from './all.ts';
import { NO_DETAIL, type RunDetail, type TaskProgress, UNKNOWN_PROGRESS } from './run-progress.ts';
import type { TaskType } from './task-type.ts';

export type KnownTaskType = (typeof all)[keyof typeof all];
export type TaskTypeName = KnownTaskType['name'];

/** By name, so that messages and the CRD do not depend on how a bundler orders exports. */
export const TASK_TYPES: readonly TaskType[] = Object.values(all).sort((a, b) => (a.name < b.name ? -1 : 1));

const BY_NAME = new Map(TASK_TYPES.map((type) => [type.name, type]));

/** A newer Manager may have types that are not listed. Most types lock, so a restore waits for such a run too. */
export function getTaskType(name: string): TaskType {
  return BY_NAME.get(name) ?? { name, properties: [], defaultDeletionPolicy: 'Delete', locks: 'type' };
}

export function readProgress(type: string, wire: unknown): TaskProgress {
  return getTaskType(type).readProgress?.(wire) ?? UNKNOWN_PROGRESS;
}

export function readDetail(type: string, wire: unknown): RunDetail {
  return getTaskType(type).readDetail?.(wire) ?? NO_DETAIL;
}

interface TaskRun {
  readonly type: string;
  readonly properties?: JsonObject;
}

const excludesRun = (run: TaskRun, other: TaskRun): boolean =>
  getTaskType(run.type).excludes?.(run.properties ?? {}, other.type) ?? false;

/**
 * Whether Manager fails a run of either task that starts during one of the other. Manager does not queue runs: the
 * later one fails and consumes a retry.
 */
export function areMutuallyExclusive(a: TaskRun, b: TaskRun): boolean {
  const locks = [getTaskType(a.type).locks, getTaskType(b.type).locks];
  if (locks.includes('nothing')) return false;
  return a.type === b.type || locks.includes('cluster') || excludesRun(a, b) || excludesRun(b, a);
}

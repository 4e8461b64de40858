import type { TaskType } from './task-type.ts';

/**
 * Restores each node from its corresponding node in the snapshot. No kind declares one, but other runs must wait for
 * it.
 */
export const oneToOneRestore = {
  name: '1_1_restore',
  properties: [],
  defaultDeletionPolicy: 'Delete',
  locks: 'cluster',
} as const satisfies TaskType;

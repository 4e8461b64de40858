import type { TaskType } from './task-type.ts';

/** Suspends its cluster on a schedule. No kind declares one. */
export const suspend = {
  name: 'suspend',
  properties: [],
  defaultDeletionPolicy: 'Delete',
  locks: 'nothing',
} as const satisfies TaskType;

/** The name of the `suspend` task with which this controller has Manager resume a cluster. A stored format. */
export const RESUME_TASK_NAME = 'manager-controller-resume';

/** The ID of the `suspend` task that Manager itself adds to a cluster at every resume. */
export const BUILT_IN_RESUME_TASK_ID = '805e43b0-2c0a-481e-bab8-9c2418940d67';

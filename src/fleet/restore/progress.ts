/** Derives a restore's progress from the status of its ManagerRestore. */
import type { ManagerRestoreStatus } from '../../kinds/managerrestore/schema.ts';
import type { TaskProgress } from '../../tasktypes/run-progress.ts';
import { formatRestoredBytes } from '../../tasktypes/restore.ts';

/** `text` is such as `tables, 1.5 GiB of 3.0 GiB, data`. A schema step's bytes are no table's, so they are left out. */
export function getRestoreProgress(status: ManagerRestoreStatus): TaskProgress {
  const { percentDone = 0, steps, stage, bytesRestored: restored, bytesTotal: size } = status;
  const content = steps?.at(-1)?.content;
  const phrases = [
    content?.toLowerCase(),
    content === 'Tables' && size && formatRestoredBytes({ restored, size }),
    stage?.toLowerCase().replaceAll('_', ' '),
  ];
  return { share: percentDone / 100, text: phrases.filter(Boolean).join(', ') };
}

/**
 * The acts outside the controller's reach. They are the oracle's only excuses for a lost snapshot, and a test checks
 * that "What can still lose snapshots" in docs/reference/safety.md lists exactly these.
 */
export const EXTERNAL_ACTS = {
  removedFromBucket: 'Files are deleted in the bucket',
  editedInManager: 'A backup is edited in Manager',
  startedInManager: 'A backup is started in Manager',
  deletedInManager: 'A backup is deleted in Manager',
  unmanagedRun: 'An unmanaged backup shares the bucket',
  notYetApplied: 'A backup ends before the controller can act',
} as const;

export type ExternalAct = (typeof EXTERNAL_ACTS)[keyof typeof EXTERNAL_ACTS];

/** Accumulates the actions and diagnostics of a plan, and computes the field changes that they report. */
import { isDeepStrictEqual } from 'node:util';
import type {
  Action,
  ActionTarget,
  BlockedReason,
  BlockingReason,
  DesiredCluster,
  DesiredRestore,
  Diagnostic,
  FieldChange,
  HoldStatus,
  Labels,
  NoteReason,
  ObservedTask,
  OwnerRef,
  Plan,
  PlannerState,
  Properties,
  RestoreRecord,
  UndeclaredTaskState,
} from '../model/index.ts';

/** The fields whose values differ, each under `prefix`. */
export function diffFields(before: Properties, after: Properties, prefix = ''): FieldChange[] {
  const getField = (fields: Properties, key: string): unknown =>
    Object.hasOwn(fields, key) ? fields[key] : undefined;
  return [...new Set([...Object.keys(before), ...Object.keys(after)])]
    .map((key) => ({ field: prefix + key, from: getField(before, key), to: getField(after, key) }))
    .filter(({ from, to }) => from !== to && !isDeepStrictEqual(from, to));
}

/** Diffs only `keys`, the labels that justify a write. Our other labels are updated with the next write. */
export function diffLabels(before: Labels, after: Labels, keys: readonly string[]): FieldChange[] {
  return keys
    .filter((key) => before[key] !== after[key])
    .map((key) => ({ field: `labels.${key}`, from: before[key], to: after[key] }));
}

export function formatFieldList(changes: readonly FieldChange[]): string {
  return changes.map(({ field }) => field).join(', ');
}

/** The requeue delay while waiting for a run. */
const RUN_RECHECK_MS = 2000;

const NO_RESTORE_REJECTIONS: PlannerState['restoreRejections'] = new Map();

/** Accumulates a plan. It is internal to `computePlan`. */
export class PlanBuilder {
  readonly actions: Action[] = [];
  readonly blockedActions: Diagnostic<BlockedReason>[] = [];
  readonly notes: Diagnostic<NoteReason>[] = [];
  readonly matches = new Map<string, ObservedTask>();
  readonly stoppedBackups = new Set<string>();
  readonly undeclaredTaskStates = new Map<string, UndeclaredTaskState>();
  readonly restores = new Map<string, RestoreRecord>();
  readonly anomalySince = new Map<string, number>();
  readonly searches: DesiredRestore[] = [];
  readonly holds: HoldStatus[] = [];
  readonly stillMissing: OwnerRef[] = [];
  recheckAt: number | undefined;
  inheritedAt: number | undefined;
  timedSuspension: Plan['timedSuspension'];
  owningCluster: DesiredCluster | undefined;
  possibleSuccessor: DesiredCluster | undefined;
  deletedCluster: OwnerRef | undefined;

  blockAction(subject: ActionTarget, { reason, message }: BlockingReason): void {
    this.blockedActions.push({ subject, reason, message });
  }

  addNote(subject: ActionTarget, reason: NoteReason, message: string): void {
    this.notes.push({ subject, reason, message });
  }

  requeueAt(time: number): void {
    this.recheckAt = Math.min(this.recheckAt ?? Infinity, time);
  }

  waitForRun(subject: ActionTarget, message: string, now: number): void {
    this.blockAction(subject, { reason: 'WaitingForRun', message });
    this.requeueAt(now + RUN_RECHECK_MS);
  }

  toPlan(previousState: PlannerState | undefined): Plan {
    const { anomalySince, inheritedAt, ...parts } = { ...this };
    return {
      ...parts,
      plannerState: {
        anomalySince,
        inheritedAt,
        restoreRejections: previousState?.restoreRejections ?? NO_RESTORE_REJECTIONS,
      },
    };
  }
}

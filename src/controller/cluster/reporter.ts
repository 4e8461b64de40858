/** Retains one key's last `ReconcileStatus`, and publishes it as object status and Events. Gauges read it at a scrape. */
import type { EventReason } from '../../api/event-reasons.ts';
import { toInternalProblem } from '../../api/validation.ts';
import type { Action, Diagnostic, Plan } from '../../model/index.ts';
import { formatKey } from '../../model/names.ts';
import type { StatusInput } from '../../model/status-input.ts';
import { collectSpecWarnings, type ReconcileInput } from '../../observer/desired/desired-state.ts';
import { getSourceKind } from '../../observer/desired/source-kind.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';
import { computeFailedStatus, computeStatus } from '../../status/compute-status.ts';
import { buildSyncFailedStatus } from '../../status/conditions.ts';
import { diffStatus, getActionLabel, type StatusEvent } from '../../status/events.ts';
import { markOverdueBeforeWrites } from '../../status/previous.ts';
import { EMPTY_RECONCILE_STATUS, type ReconcileStatus } from '../../status/types.ts';
import type { Clock } from '../../util/clock.ts';
import type { RecordEvent } from '../event-recorder.ts';
import type { StatusBuffer } from './status-buffer.ts';

export interface ReportContext {
  readonly buffer: StatusBuffer;
  readonly recordEvent: RecordEvent;
  readonly clock: Clock;
}

/**
 * A status may copy parts of the spec, and an invalid spec can contain anything. If `buildStatus` throws, it is retried
 * with an empty spec, so that the object still gets a status and blocks no other. If that throws too, the conditions
 * are set to `Unknown`.
 */
function buildObjectStatus(
  { kinds }: ReconcileInput,
  object: SourceObject,
  reconcileStatus: ReconcileStatus,
  now: number,
  observedTasks: Plan['matches'] | undefined,
): object | undefined {
  const { status } = getSourceKind(kinds, object);
  try {
    return status.buildStatus(object, reconcileStatus, now, observedTasks);
  } catch {
    try {
      return status.buildStatus({ ...object, spec: {} }, reconcileStatus, now, observedTasks);
    } catch (error) {
      if (!status.showsHealth) throw error;
      return buildSyncFailedStatus(object, toInternalProblem(error).message, now);
    }
  }
}

export class StatusReporter {
  readonly #context: ReportContext;
  /** The diagnostics of the last reconcile. Each gets an Event when it first appears, not at every poll. */
  #reportedIds: readonly string[] = [];
  #status = EMPTY_RECONCILE_STATUS;

  constructor(context: ReportContext) {
    this.#context = context;
  }

  get status(): ReconcileStatus {
    return this.#status;
  }

  recordBeforeWrites(plannedState: PlannedState): void {
    this.#status = markOverdueBeforeWrites(plannedState, this.#status);
  }

  /** For a reconcile that failed without a status. The error may be in kind-specific code, so this calls none. */
  reportFailure(reconcileInput: ReconcileInput, failure: string): void {
    const { buffer, clock } = this.#context;
    const { desiredClusters } = reconcileInput.desired;
    this.#status = computeFailedStatus({ reconcileInput, failure, now: clock.now() }, this.#status);
    for (const object of reconcileInput.objects.values()) {
      if (getSourceKind(reconcileInput.kinds, object).status.showsHealth)
        buffer.set(object, buildSyncFailedStatus(object, failure, clock.now()));
    }
    this.#reportNewDiagnostics(
      reconcileInput,
      desiredClusters.map((subject) => ({ subject, reason: 'SyncFailed', message: failure })),
      true,
    );
  }

  reportAction(reconcileInput: ReconcileInput, action: Action): void {
    const { subject, reason, why: explanation, purgeWarning } = action;
    this.#recordEvent(reconcileInput, subject, reason, `${getActionLabel(action)} (${explanation})`);
    if (purgeWarning) this.#recordEvent(reconcileInput, subject, 'SnapshotsAtRisk', purgeWarning);
  }

  /** If `isPartial`, the reconcile ended early, and the previous diagnostics are assumed to still apply. */
  reportDiagnostics(
    reconcileInput: ReconcileInput,
    diagnostics: readonly Diagnostic<EventReason>[],
    isPartial: boolean,
  ): void {
    const warnings = collectSpecWarnings(reconcileInput, this.#context.clock.now());
    this.#reportNewDiagnostics(reconcileInput, [...warnings, ...diagnostics], isPartial);
  }

  #reportNewDiagnostics(
    reconcileInput: ReconcileInput,
    diagnostics: readonly Diagnostic<EventReason>[],
    isPartial: boolean,
  ): void {
    const current = new Set(isPartial ? this.#reportedIds : []);
    for (const { subject, reason, message } of diagnostics) {
      // A transport's error message varies between attempts, so `SyncFailed` is deduplicated without it.
      const id = `${subject.id} ${reason} ${reason === 'SyncFailed' ? '' : message}`;
      if (!current.has(id) && !this.#reportedIds.includes(id))
        this.#recordEvent(reconcileInput, subject, reason, message);
      current.add(id);
    }
    this.#reportedIds = [...current];
  }

  report(observed: StatusInput & { readonly reconcileInput: ReconcileInput }): ReconcileStatus {
    const { buffer, clock } = this.#context;
    const { reconcileInput, plannedState } = observed;
    const previous = this.#status;
    // Assigned first, so that the gauges are current even if building an Event or a status throws.
    this.#status = computeStatus(observed, previous);
    for (const { subject, reason, message } of diffStatus(reconcileInput, previous, this.#status))
      this.#recordEvent(reconcileInput, subject, reason, message);
    for (const object of reconcileInput.objects.values()) {
      const status = buildObjectStatus(
        reconcileInput,
        object,
        this.#status,
        clock.now(),
        plannedState?.plan.matches,
      );
      if (status) buffer.set(object, status);
    }
    return this.#status;
  }

  #recordEvent(
    reconcileInput: ReconcileInput,
    { owner, title, isCluster }: StatusEvent['subject'],
    reason: EventReason,
    message: string,
  ): void {
    const object = owner && reconcileInput.objects.get(owner.uid);
    // On the state ConfigMap, a task's name alone would not say which cluster it is on.
    const prefix =
      object || isCluster ? title : `${title} of cluster ${JSON.stringify(formatKey(reconcileInput.key))}`;
    this.#context.recordEvent(object, reason, prefix ? `${prefix}: ${message}` : message);
  }
}

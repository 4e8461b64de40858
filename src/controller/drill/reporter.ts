/** Turns each drill's status into Events and metrics. */
import type { Registry } from '@prometheus-io/client';
import { getObjectKey } from '../../informers/store.ts';
import type { DrillResult, ManagerDrill, ManagerDrillStatus } from '../../kinds/managerdrill/schema.ts';
import { DerivedGauge, type SampleValue } from '../../metrics/gauge-table.ts';
import { findCondition } from '../../status/conditions.ts';
import { SECOND } from '../../util/time.ts';
import type { ControllerContext } from '../descriptor.ts';
import type { DrillStep, ResetFailure } from './resources.ts';

const toEpochSeconds = (time: string | undefined): number | undefined =>
  time ? Date.parse(time) / SECOND : undefined;

/** A drill that fails early has no measurements, and must not clear the `too_slow` alert of the previous drill. */
const findLastRestoreResult = ({ results }: ManagerDrillStatus): DrillResult | undefined =>
  results?.find(({ restoreSeconds }) => restoreSeconds !== undefined);

const GAUGES: readonly (readonly [
  name: string,
  help: string,
  value: (status: ManagerDrillStatus) => SampleValue,
])[] = [
  [
    'ready',
    '1 if nothing blocks the drills of a ManagerDrill.',
    ({ conditions = [] }) => conditions.some(({ type, status }) => type === 'Ready' && status === 'True'),
  ],
  ['failing', '1 if the last drill failed.', ({ results }) => results?.[0]?.outcome === 'Failed'],
  ['overdue', '1 if a drill should have passed by now.', ({ overdue }) => overdue ?? false],
  [
    'too_slow',
    '1 if the last restore took longer than maxRestoreTime.',
    (status) => findLastRestoreResult(status)?.tooSlow ?? false,
  ],
  [
    'restore_seconds',
    'How long the last complete restore took.',
    (status) => findLastRestoreResult(status)?.restoreSeconds,
  ],
  [
    'restored_bytes',
    'How much the last complete restore loaded.',
    (status) => findLastRestoreResult(status)?.bytes,
  ],
  [
    'last_success_timestamp_seconds',
    'When a drill last passed; 0 if none has.',
    ({ lastSuccess }) => toEpochSeconds(lastSuccess) ?? 0,
  ],
  [
    'next_timestamp_seconds',
    'When the next drill is due. Absent while drills are suspended.',
    ({ nextDrill }) => toEpochSeconds(nextDrill),
  ],
];

export function registerDrillGauges(
  registry: Registry,
  drills: () => readonly ManagerDrill[],
  resetFailures: ReadonlyMap<string, ResetFailure>,
): void {
  const labelNames = ['namespace', 'cluster', 'drill'];
  for (const [name, help, value] of GAUGES) {
    new DerivedGauge(registry, { name: `manager_controller_drill_${name}`, help, labelNames }, () =>
      drills().map(({ metadata: { namespace = '', name: drill }, spec, status = {} }) => [
        { namespace, cluster: spec.source.clusterRef.name, drill },
        value(status),
      ]),
    );
  }
  const resetGauge = {
    name: 'manager_controller_drill_reset_failed',
    help: '1 while restored data remains in a scratch cluster, because its reset Job failed. The drill may be deleted.',
    labelNames: [...labelNames, 'scratch'],
  };
  new DerivedGauge(registry, resetGauge, () =>
    [...resetFailures].map(([key, { source, scratch }]) => {
      const [namespace = '', drill = ''] = key.split('/');
      return [{ namespace, cluster: source.name, drill, scratch: scratch.name }, 1];
    }),
  );
}

export class DrillReporter {
  readonly #context: ControllerContext;
  /** By key, each drill with its last computed status, whether or not that was persisted. */
  readonly #evaluated = new Map<string, ManagerDrill>();
  /** By the key of the drill, which may be deleted. */
  readonly #resetFailures = new Map<string, ResetFailure>();

  constructor(context: ControllerContext) {
    this.#context = context;
    registerDrillGauges(context.registry, () => [...this.#evaluated.values()], this.#resetFailures);
  }

  recordStatus(drill: ManagerDrill): void {
    this.#evaluated.set(getObjectKey(drill), drill);
  }

  forget(key: string): void {
    this.#evaluated.delete(key);
  }

  /** `failure` is undefined if there is none any longer. The Event of a deleted drill goes on the state ConfigMap. */
  recordResetFailure(key: string, failure: ResetFailure | undefined): void {
    const { recordEvent, problems } = this.#context;
    if (!failure) {
      this.#resetFailures.delete(key);
      problems.delete(`drill/${key}`);
      return;
    }
    const { scratch, cause } = failure;
    if (cause !== this.#resetFailures.get(key)?.cause) {
      const message = `${scratch.kind} ${scratch.name} may still contain the data that drill ${key} restored: ${cause}`;
      recordEvent(this.#evaluated.get(key), 'ResetFailed', message);
    }
    this.#resetFailures.set(key, failure);
    problems.set(`drill/${key}`, `could not empty the scratch cluster of drill ${key}: ${cause}`);
  }

  /** Call it once the step is stored, so that each Event is sent once. */
  recordEvents(before: ManagerDrill, after: ManagerDrill, { result, notice, current }: DrillStep): void {
    const { recordEvent } = this.#context;
    if (current && !before.status?.current)
      recordEvent(
        after,
        'DrillStarted',
        `restoring the latest snapshot into ${current.scratch.kind} ${current.scratch.name}`,
      );
    if (notice) recordEvent(after, notice.reason, notice.message);
    if (result)
      recordEvent(after, result.outcome === 'Passed' ? 'DrillPassed' : 'DrillFailed', result.message);
    if (result?.tooSlow) recordEvent(after, 'DrillTooSlow', result.message);
    if (after.status?.overdue && !before.status?.overdue)
      recordEvent(after, 'Overdue', 'a drill should have passed by now');
    const [previous, ready] = [findCondition(before, 'Ready'), findCondition(after, 'Ready')];
    if (ready && ready.status !== 'True' && ready.reason !== previous?.reason)
      recordEvent(after, 'DrillHeldBack', ready.message);
  }
}

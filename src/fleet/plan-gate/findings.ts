/** The gate of `plan -f`: it compares each changed cluster's plan with its plan without the manifests. */
import { isDeepStrictEqual } from 'node:util';
import { formatKey } from '../../model/names.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';
import { computePurgeDigest } from '../../planner/purge-confirmation.ts';
import { mapParallel } from '../../util/concurrency.ts';
import type { Fleet } from '../fleet.ts';
import type { RestorePreviewResult } from '../restore/preview.ts';
import { type BlockedChange, findBlockedChanges } from './blocked-changes.ts';
import { readGateContents } from './contents.ts';
import { type ClusterChange, projectChange } from './projection.ts';
import { findReductions, type Reduction } from './reductions.ts';

export interface Finding {
  /** A digest of this finding and of the change that causes it. */
  readonly id: string;
  readonly cluster: string;
  readonly reason: (Reduction | BlockedChange)['reason'];
  readonly message: string;
}

export interface GateContext {
  readonly fleet: Fleet;
  /** By UID, when each live object that has a manifest was last edited. */
  readonly editTimes: ReadonlyMap<string, number>;
  readonly signal: AbortSignal;
}

export interface GateResult {
  readonly findings: readonly Finding[];
  readonly warnings: readonly string[];
}

/** The selected keys whose desired state differs between `baseline` and `states`. Manager is not read. */
export async function listChangedKeys(
  baseline: Fleet,
  states: readonly PlannedState[],
  signal: AbortSignal,
): Promise<string[]> {
  const desiredByKey = new Map(states.map(({ reconcileInput: { key, desired } }) => [key, desired]));
  const keys = [...new Set([...baseline.keys.selected, ...desiredByKey.keys()])];
  const changedKeys = await mapParallel(keys, async (key) => {
    const { desired } = await baseline.objectIndex.buildDesiredState(key, signal);
    return isDeepStrictEqual(desired, desiredByKey.get(key)) ? [] : [key];
  });
  return changedKeys.flat();
}

/**
 * Identifies a change by the specs that it leads to, and by the live objects that it edits or removes. Their UIDs and
 * generations never repeat, so the same edit gets another ID after it has been reverted. An edit of annotations leaves
 * the generation unchanged, so the time of the object's last edit stands in for it.
 */
function describeChange({ before, after }: ClusterChange, { editTimes }: GateContext): unknown[] {
  const uids = new Set([before, after].flatMap((state) => [...(state?.reconcileInput.objects.keys() ?? [])]));
  return [...uids].sort().flatMap((uid) => {
    const [oldFields, newFields] = [before, after].map((state) => {
      const object = state?.reconcileInput.objects.get(uid);
      return object && { spec: object.spec, annotations: object.metadata.annotations ?? {} };
    });
    if (isDeepStrictEqual(oldFields, newFields)) return [];
    const generation = before?.reconcileInput.objects.get(uid)?.metadata.generation;
    const editTime = isDeepStrictEqual(oldFields?.spec, newFields?.spec) ? editTimes.get(uid) : undefined;
    return [{ uid, generation, editTime, oldFields, newFields }];
  });
}

async function evaluateChange(
  change: ClusterChange,
  restores: RestorePreviewResult['restores'],
  context: GateContext,
): Promise<GateResult> {
  const cluster = formatKey(change.after.reconcileInput.key);
  const changeDigest = computePurgeDigest(describeChange(change, context));
  const projectedChange = projectChange(change);
  const { observed, now } = change.after.input;
  const contents = await readGateContents(projectedChange, observed, context.fleet.manager, context.signal);
  const reductions = findReductions(projectedChange, contents, now);
  const findings = [
    ...reductions.map((reduction, index) => ({ ...reduction, identity: [index] })),
    ...findBlockedChanges(change, restores),
  ].map(({ reason, message, identity }) => ({
    id: computePurgeDigest([cluster, reason, identity, changeDigest]),
    cluster,
    reason,
    message,
  }));
  const { failure } = contents;
  const warnings =
    failure === undefined
      ? []
      : [
          `cannot read the schema of cluster ${cluster}, so the gate assumes that any table exists, with gcGrace or the default grace: ${failure}`,
        ];
  return { findings, warnings };
}

/** `baselineStates` and `results` are the plans of the changed keys, without and with the manifests. */
export async function collectFindings(
  baselineStates: readonly PlannedState[],
  results: readonly Pick<RestorePreviewResult, 'plannedState' | 'restores'>[],
  context: GateContext,
): Promise<GateResult> {
  // A renamed cluster has another key, so the states are paired by owner first.
  const declaredStates = baselineStates.filter(({ input }) => input.desired.desiredClusters.length > 0);
  const statesByOwner = new Map(declaredStates.map((state) => [state.plan.owningCluster?.id, state]));
  const statesByKey = new Map(baselineStates.map((state) => [state.reconcileInput.key, state]));
  const pairs = results.map(({ plannedState: after, restores }) => {
    const ownerId = after.plan.owningCluster?.id;
    return {
      after,
      restores,
      sameOwnerState: ownerId === undefined ? undefined : statesByOwner.get(ownerId),
    };
  });
  const pairedStates = new Set(pairs.map(({ sameOwnerState }) => sameOwnerState));
  const gateResults = await mapParallel(
    pairs,
    ({ after, restores, sameOwnerState }) => {
      const sameKeyState = statesByKey.get(after.reconcileInput.key);
      const before = sameOwnerState ?? (pairedStates.has(sameKeyState) ? undefined : sameKeyState);
      return evaluateChange({ before, after }, restores, context);
    },
    context.fleet.clock,
  );
  return {
    findings: gateResults.flatMap(({ findings }) => findings),
    warnings: gateResults.flatMap(({ warnings }) => warnings),
  };
}

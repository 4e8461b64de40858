/** Computes the actions that a newly started daemon would take on the selected clusters. */
import {
  type Action,
  type ActionTarget,
  type Diagnostic,
  type FieldChange,
  STATE_CONFIG_MAP_NAME,
} from '../model/index.ts';
import { buildObjectKey, describeOwner, formatKey } from '../model/names.ts';
import { collectSpecWarnings } from '../observer/desired/desired-state.ts';
import type { PlannedState } from '../observer/observed/observed-state.ts';
import { getClusterOwner, LABELS } from '../planner/labels.ts';
import type { OwnerTombstone } from '../state/section.ts';
import { createStateReader, reduceState } from '../state/state.ts';
import { computeNewTombstones } from '../state/tombstones.ts';
import { getActionLabel } from '../status/events.ts';
import { mapParallel } from '../util/concurrency.ts';
import { type ClusterState, type Fleet, readClusterStates } from './fleet.ts';
import type { ObjectFilter } from './object-filter.ts';
import { listOperatorRemovals } from './overlay.ts';
import { collectFindings, type Finding, type GateContext, listChangedKeys } from './plan-gate/findings.ts';
import {
  type PlannedRestore,
  type PreviewContext,
  previewPendingRestores,
  type RestorePreviewResult,
} from './restore/preview.ts';
import { getSharedTagWarnings } from './shared-tags.ts';

interface PlanTargetFields {
  /** Such as `backup "daily"`. */
  readonly subject: string;
  /** Such as `ManagerTask db/daily`. */
  readonly object: string | undefined;
  readonly reason: string;
}

export interface PlannedAction extends PlanTargetFields {
  readonly action: Action['kind'];
  /** Past participle, as in "would be created". */
  readonly verb: string;
  readonly why: string;
  readonly taskId: string | undefined;
  readonly changes: readonly FieldChange[];
  readonly labelsOnly: boolean;
  readonly purgeWarning: string | undefined;
}

export interface PlanDiagnostic extends PlanTargetFields {
  readonly message: string;
}

export interface ClusterPlanOutput {
  readonly cluster: string;
  readonly clusterId: string | undefined;
  readonly object: string | undefined;
  readonly actions: readonly PlannedAction[];
  readonly withheld: readonly PlanDiagnostic[];
  readonly notes: readonly PlanDiagnostic[];
}

const buildTargetFields = ({
  subject,
  reason,
}: {
  subject: ActionTarget;
  reason: string;
}): PlanTargetFields => ({
  subject: subject.title || (subject.owner ? describeOwner(subject.owner) : ''),
  object: subject.owner && describeOwner(subject.owner),
  reason,
});

const toPlanDiagnostic = (diagnostic: Diagnostic<string>): PlanDiagnostic => ({
  ...buildTargetFields(diagnostic),
  message: diagnostic.message,
});

function toPlannedAction(action: Action): PlannedAction {
  return {
    action: action.kind,
    ...buildTargetFields(action),
    verb: getActionLabel(action),
    why: action.why,
    taskId: 'target' in action ? action.target.id : undefined,
    changes: action.changes ?? [],
    labelsOnly: action.labelsOnly ?? false,
    purgeWarning: action.purgeWarning,
  };
}

/** Serializable plan output. It is built field by field, because actions contain tokens. */
function buildClusterPlanOutput(
  { reconcileInput, input, plan }: PlannedState,
  objectFilter: ObjectFilter,
): ClusterPlanOutput {
  const { cluster } = input.observed;
  const isSelected = ({ subject: { owner } }: { subject: ActionTarget }): boolean => {
    const object = owner && reconcileInput.objects.get(owner.uid);
    return !object || objectFilter.matches(object);
  };
  const owner =
    (plan.owningCluster ?? input.desired.desiredClusters[0])?.owner ?? (cluster && getClusterOwner(cluster));
  return {
    cluster: formatKey(reconcileInput.key),
    clusterId: cluster?.id,
    object: owner && describeOwner(owner),
    actions: plan.actions.filter(isSelected).map(toPlannedAction),
    withheld: plan.blockedActions.filter(isSelected).map(toPlanDiagnostic),
    notes: [...plan.notes, ...collectSpecWarnings(reconcileInput, input.now)]
      .filter(isSelected)
      .map(toPlanDiagnostic),
  };
}

export interface ClusterPlan extends ClusterPlanOutput {
  readonly restores: readonly PlannedRestore[];
}

export interface FleetPlan {
  /** How many actions change more than labels, and how many clusters scylla-operator would remove. */
  readonly changes: number;
  /** Only clusters with actions, blocked actions, notes or restores. */
  readonly clusters: readonly ClusterPlan[];
  /** What the manifests would block, and how they would reduce protection. */
  readonly findings: readonly Finding[];
  readonly warnings: readonly string[];
  /** If not empty, the plan is incomplete. */
  readonly errors: readonly string[];
  /** Whether any action is blocked, or could purge snapshots. */
  readonly needsReview: boolean;
  readonly totals: Readonly<
    Record<'clusters' | 'purges' | 'relabellings' | 'withheld' | 'leftToOperator', number>
  >;
}

const getPlannedStates = (clusterStates: readonly ClusterState[]): PlannedState[] =>
  clusterStates.flatMap(({ plannedState }) => plannedState ?? []);

/** The tombstones that the daemon would record before acting on `plannedState`. */
function listNewTombstones(
  { state, stateError, settings }: Fleet,
  plannedState: PlannedState,
): OwnerTombstone[] {
  if (!settings.controllers.has('orphans') || stateError !== undefined) return [];
  return computeNewTombstones(plannedState, (uid) => state.tombstones.byUid.get(uid), plannedState.input.now);
}

/** Returns `fleet` with the state that the daemon would store after planning `plannedStates`. */
function withNewTombstones(fleet: Fleet, plannedStates: readonly PlannedState[]): Fleet {
  const { objectIndex, settings, clock } = fleet;
  const droppedByUid = new Map(fleet.dropped.map((object) => [object.metadata.uid, object]));
  const droppedConfigs = Map.groupBy(fleet.dropped, (object) => {
    const clusterRef = objectIndex.getClusterRef(object);
    return clusterRef && objectIndex.getKind(object).role === 'config' ? buildObjectKey(clusterRef) : '';
  });
  const addedTombstones = new Map<string, OwnerTombstone>();
  for (const tombstone of plannedStates.flatMap((plannedState) => listNewTombstones(fleet, plannedState))) {
    // A running daemon would observe the deletion of a pruned object through its watch.
    const object = droppedByUid.get(tombstone.owner.uid);
    const observedFields = object && {
      seen: true,
      policy: objectIndex.getDeletionPolicy(object, droppedConfigs.get(buildObjectKey(tombstone.owner))),
    };
    addedTombstones.set(tombstone.owner.uid, { ...tombstone, ...observedFields });
  }
  const { state } = reduceState(
    fleet.state,
    { addedTombstones },
    { settings, objects: objectIndex, now: clock.now() },
  );
  return { ...fleet, state, stateStore: createStateReader(state) };
}

/**
 * When an owner is missing, the daemon first records a tombstone, and acts in a later reconcile unless the deletion
 * circuit breaker is open. The breaker counts missing owners in the whole fleet. So if a selected cluster has a missing
 * owner without a tombstone, the unselected clusters are read too, all tombstones are recorded in memory, and that
 * cluster is planned again.
 */
async function readSelectedClusterStates(
  fleet: Fleet,
  signal: AbortSignal,
): Promise<{ fleet: Fleet; clusterStates: ClusterState[] }> {
  const { keys } = fleet;
  const clusterStates = await readClusterStates(fleet, keys.selected, signal);
  const withUnrecordedOwners = getPlannedStates(clusterStates).filter(
    (plannedState) => listNewTombstones(fleet, plannedState).length > 0,
  );
  if (withUnrecordedOwners.length === 0) return { fleet, clusterStates };

  const selectedKeys = new Set(keys.selected);
  const unselectedStates = await readClusterStates(
    fleet,
    keys.all.filter((key) => !selectedKeys.has(key)),
    signal,
  );
  const nextFleet = withNewTombstones(fleet, getPlannedStates([...clusterStates, ...unselectedStates]));
  const refreshedStates = await readClusterStates(
    nextFleet,
    withUnrecordedOwners.map(({ reconcileInput }) => reconcileInput.key),
    signal,
  );
  const statesByKey = new Map(
    [...clusterStates, ...refreshedStates].map((item) => [item.reconcileInput.key, item]),
  );
  return { fleet: nextFleet, clusterStates: [...statesByKey.values()] };
}

/** Returns the read errors that may make this cluster's plan incorrect. */
function listReadErrors({ reconcileInput, plannedState, failure }: ClusterState, fleet: Fleet): string[] {
  const cluster = formatKey(reconcileInput.key);
  if (!plannedState) return [`cannot read cluster ${cluster}: ${failure}`];
  const inaccessibleClusters = reconcileInput.desired.desiredClusters.filter((desiredCluster) =>
    fleet.lacksSecretAccess(desiredCluster),
  );
  return [
    ...inaccessibleClusters.map(
      ({ owner }) => `cannot plan for ${describeOwner(owner)} without reading its credentials`,
    ),
    ...reconcileInput.desired.desiredClusters.flatMap(({ owner, settingsError }) =>
      settingsError?.reason === 'SyncFailed'
        ? `cannot plan for ${describeOwner(owner)}: ${settingsError.message}`
        : [],
    ),
    ...(plannedState.conclusive
      ? []
      : [`cannot tell whether the owners of cluster ${cluster} and its tasks still exist`]),
  ];
}

/** Returns fleet-wide conditions that may make the plan differ from the daemon's. */
function listPlanWarnings(fleet: Fleet): string[] {
  const { stateError, hasStateConfigMap, settings, clusterCache, listedOneNamespace } = fleet;
  const state = `the ConfigMap ${settings.namespace}/${STATE_CONFIG_MAP_NAME}`;
  const hasRun = clusterCache.list().some(({ labels }) => LABELS.instance in labels);
  const warnings: string[] = [];
  if (stateError) {
    warnings.push(
      `the clean-up after deleted objects is left out, as ${state} cannot be read: ${stateError}`,
    );
  } else if (!hasStateConfigMap && hasRun) {
    warnings.push(
      `${state} does not exist, though a daemon has written to this Manager; check --controller-namespace`,
    );
  }
  if (listedOneNamespace)
    warnings.push(
      'only this namespace can be listed, so conflicts with others and the deletion circuit breaker may differ',
    );
  return warnings;
}

/** Under operator 1.18 every ScyllaCluster has this note, so it is counted instead of listed. */
const isLeftToOperator = ({ reason }: PlanDiagnostic): boolean => reason === 'StandingAside';

/** If scylla-operator makes the write, the purge warning is in `notes`. */
const needsReview = ({ actions, withheld, notes }: ClusterPlanOutput): boolean =>
  withheld.length > 0 ||
  actions.some(({ purgeWarning }) => purgeWarning) ||
  notes.some(({ reason }) => reason === 'SnapshotsAtRisk');

/** The fleet without the manifests. */
type Baseline = Pick<GateContext, 'fleet' | 'editTimes'>;

/** Plans the changed clusters again without the manifests, and compares the two plans. */
async function compareWithBaseline(
  { fleet: baseline, editTimes }: Baseline,
  { fleet, signal }: PreviewContext,
  previewed: readonly RestorePreviewResult[],
): Promise<Pick<FleetPlan, 'findings' | 'warnings' | 'errors'>> {
  const resultsByKey = new Map(previewed.map((result) => [result.plannedState.reconcileInput.key, result]));
  const changedKeys = await listChangedKeys(
    baseline,
    previewed.map(({ plannedState }) => plannedState),
    signal,
  );
  const { clusterStates: baselineStates } = await readSelectedClusterStates(
    { ...baseline, keys: { ...baseline.keys, selected: changedKeys } },
    signal,
  );
  // A key is no longer selected if the manifests remove, rename or relabel its cluster.
  const selectedKeys = new Set(fleet.keys.selected);
  const unselectedStates = await readClusterStates(
    fleet,
    changedKeys.filter((key) => !selectedKeys.has(key)),
    signal,
  );
  const results = [
    ...changedKeys.flatMap((key) => resultsByKey.get(key) ?? []),
    ...getPlannedStates(unselectedStates).map((plannedState) => ({ plannedState, restores: [] })),
  ];
  return {
    ...(await collectFindings(getPlannedStates(baselineStates), results, { fleet, editTimes, signal })),
    errors: [...baselineStates, ...unselectedStates]
      .filter(({ plannedState }) => !plannedState)
      .flatMap((clusterState) => listReadErrors(clusterState, fleet)),
  };
}

/** Without `baseline`, the plan has no findings. */
export async function planFleet(context: PreviewContext, baseline?: Baseline): Promise<FleetPlan> {
  const { signal } = context;
  const { fleet, clusterStates } = await readSelectedClusterStates(context.fleet, signal);
  const previewed = await mapParallel(getPlannedStates(clusterStates), (item) =>
    previewPendingRestores({ ...context, fleet }, item),
  );
  const clusterPlans = previewed.map(({ plannedState, restores }) => ({
    ...buildClusterPlanOutput(plannedState, fleet.objectFilter),
    restores,
  }));
  const actions = clusterPlans.flatMap((clusterPlan) => clusterPlan.actions);
  const relabellings = actions.filter(({ labelsOnly }) => labelsOnly).length;
  const removals = listOperatorRemovals(fleet.dropped, fleet.objectIndex);
  const comparison = baseline && (await compareWithBaseline(baseline, { ...context, fleet }, previewed));
  return {
    findings: comparison?.findings ?? [],
    changes: actions.length - relabellings + removals.length,
    needsReview: clusterPlans.some(needsReview),
    clusters: clusterPlans
      .map((clusterPlan) => ({
        ...clusterPlan,
        notes: clusterPlan.notes.filter((note) => !isLeftToOperator(note)),
      }))
      .filter(
        ({ actions, withheld, notes, restores }) =>
          actions.length + withheld.length + notes.length + restores.length > 0,
      ),
    warnings: [
      ...listPlanWarnings(fleet),
      ...fleet.unlistedWarnings,
      ...removals,
      ...fleet.policies.warnings,
      ...(comparison?.warnings ?? []),
      ...(await getSharedTagWarnings(fleet, getPlannedStates(clusterStates), signal)),
    ],
    errors: [
      ...new Set([
        ...fleet.policies.gaps,
        ...clusterStates.flatMap((clusterState) => listReadErrors(clusterState, fleet)),
        ...previewed.flatMap(({ readErrors: gaps }) => gaps),
        ...(comparison?.errors ?? []),
      ]),
    ],
    totals: {
      clusters: clusterPlans.length,
      purges: actions.filter(({ purgeWarning }) => purgeWarning).length,
      relabellings,
      withheld: clusterPlans.flatMap(({ withheld }) => withheld).length,
      leftToOperator: clusterPlans.filter(({ notes }) => notes.some(isLeftToOperator)).length,
    },
  };
}

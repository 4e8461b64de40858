/**
 * Computes the writes for one cluster in Manager. It is pure: the same input gives the same plan.
 *
 * It resolves ownership, then plans the registration, the restores, the undeclared tasks and the declared tasks, and
 * applies the snapshot holds. Last, `filterBlockedActions` removes the actions that may not be sent now.
 */
import type {
  BlockingReason,
  DesiredCluster,
  DesiredRestore,
  DesiredTask,
  Plan,
  PlanInput,
} from '../model/index.ts';
import { describeOwner } from '../model/names.ts';
import { getCredentialRequirements, planRegistration, planRegistrationUpdate } from './cluster.ts';
import { planSnapshotHolds, withoutHolds } from './holds/writes.ts';
import { findHostConflict } from './host-conflict.ts';
import { getClusterOwner } from './labels.ts';
import { checkVersionRequirements } from './manager-version.ts';
import { isEntry, matchTasks } from './matching.ts';
import { planOperatorRegistration, warnOfSharedName } from './operator-coexistence.ts';
import { planOrphanedCluster, planUndeclaredTasks } from './orphans.ts';
import { canClaimName, ownsCluster, resolveOwnership, selectOwner } from './ownership.ts';
import { parkDisabledBackups } from './parking.ts';
import { PlanBuilder } from './plan-builder.ts';
import { expireRestores, failOrphanedRestores, planRestores } from './restore/state-machine.ts';
import { planRetirement } from './retirement.ts';
import { planRunRestarts } from './run-restart.ts';
import { filterBlockedActions } from './safety.ts';
import { planDeclaredTasks } from './tasks.ts';
import { planMakeUpRuns } from './tiers.ts';

/**
 * `kept`: it owns the observed cluster. `new`: it gets a new, empty one. `replacing`: it will, once runs have ended.
 */
type RegistrationOutcome = 'existing' | 'new' | 'replacing' | 'none';

function planCluster(
  builder: PlanBuilder,
  desiredCluster: DesiredCluster,
  input: PlanInput,
): RegistrationOutcome {
  const { cluster, version } = input.observed;
  const currentOutcome = cluster && ownsCluster(desiredCluster, cluster) ? 'existing' : 'none';
  if (desiredCluster.settingsError) {
    builder.blockAction(desiredCluster, desiredCluster.settingsError);
    return currentOutcome;
  }
  if (desiredCluster.mode === 'observe') {
    builder.addNote(
      desiredCluster,
      'StandingAside',
      'scylla-operator registers it and writes its tasks, so it is only observed',
    );
    if (cluster && currentOutcome === 'existing')
      planOperatorRegistration(builder, desiredCluster, cluster, input);
    return currentOutcome;
  }
  if (!desiredCluster.registration.known) {
    builder.blockAction(desiredCluster, desiredCluster.registration);
    return currentOutcome;
  }
  const desired = desiredCluster.registration.value;
  const versionError = checkVersionRequirements(getCredentialRequirements(desired.credentials), version);
  const blockingReason = versionError ?? findHostConflict(desiredCluster, desired, input);
  if (blockingReason) {
    builder.blockAction(desiredCluster, blockingReason);
    return currentOutcome;
  }
  if (desiredCluster.sharesRing) {
    builder.addNote(
      desiredCluster,
      'LikelyDuplicate',
      'it has externalSeeds and tasks of its own, which may overlap those of the ring that it joins: declare the tasks on one cluster, and set spec.register to false in the configs (mconfig) of the others',
    );
  }

  if (!cluster) {
    if (desiredCluster.previousId) {
      builder.addNote(
        desiredCluster,
        'ClusterLost',
        `Manager no longer has it under ID ${desiredCluster.previousId}, and it gets a new one. Snapshots under the old ID can still be restored, and are never purged`,
      );
    }
    planRegistration(builder, desiredCluster, desired, input);
    return 'new';
  }
  const decision = resolveOwnership(desiredCluster, desired, cluster, input);
  switch (decision.kind) {
    case 'manage':
    case 'adopt':
      planRegistrationUpdate(builder, desiredCluster, desired, cluster, decision.kind === 'adopt', input);
      return 'existing';
    case 'replace': {
      const { previousOwner } = decision;
      if (!planRetirement(builder, desiredCluster, desired, { cluster, previousOwner }, input))
        return 'replacing';
      planRegistration(builder, desiredCluster, desired, input);
      return 'new';
    }
    case 'conflict':
      builder.blockAction(desiredCluster, { reason: 'Conflict', message: decision.message });
      if (decision.mayBeSuccessor) builder.possibleSuccessor = desiredCluster;
      return 'none';
  }
}

function planTasks(builder: PlanBuilder, owningCluster: DesiredCluster, input: PlanInput): void {
  const matching = matchTasks(owningCluster, input.observed.tasks, input);
  planUndeclaredTasks(builder, owningCluster, matching, input);
  planDeclaredTasks(builder, owningCluster, matching, input);
  planMakeUpRuns(builder, owningCluster.tasks, input);
}

/** Why a desired cluster that was not selected as the owner is blocked. */
function getOwnershipBlockReason(
  desiredCluster: DesiredCluster,
  selectedCluster: DesiredCluster | undefined,
): BlockingReason {
  const name = JSON.stringify(desiredCluster.name);
  if (selectedCluster && canClaimName(desiredCluster)) {
    const message = `${describeOwner(selectedCluster.owner)} has the name ${name} in Manager: delete that object, or give this one another name`;
    return { reason: 'Conflict', message };
  }
  const message = `the name ${name} belongs to another namespace: use the prefix "${desiredCluster.owner.namespace}/", or omit the slash`;
  return desiredCluster.registration.known ? { reason: 'InvalidSpec', message } : desiredCluster.registration;
}

/**
 * Blocks all tasks and restores of a cluster that is not ready. An object with its own spec error reports that instead,
 * since the error will remain when the cluster is ready.
 */
function blockAll(
  builder: PlanBuilder,
  specs: { tasks: readonly DesiredTask[]; restores: readonly DesiredRestore[] },
  blockingReason: BlockingReason,
  input: PlanInput,
): void {
  expireRestores(builder, specs.restores, input);
  const openRestores = specs.restores.filter(
    ({ id, record }) => !(builder.restores.get(id) ?? record).outcome,
  );
  for (const item of [...specs.tasks, ...openRestores]) {
    if (!item.spec.known) builder.blockAction(item, item.spec);
    else if (!isEntry(item, input)) builder.blockAction(item, blockingReason);
  }
}

export function computePlan(pinnedInput: PlanInput): Plan {
  const input = withoutHolds(pinnedInput);
  const builder = new PlanBuilder();
  const { desiredClusters, danglingReferences } = input.desired;
  const { cluster, suspension } = input.observed;
  // Preserve ownership of the suspension if the plan cannot evaluate it, as when the spec is invalid.
  builder.timedSuspension = suspension && input.timedSuspension;
  const selectedCluster = selectOwner(desiredClusters, cluster);
  const outcome = selectedCluster ? planCluster(builder, selectedCluster, input) : 'none';

  if (selectedCluster && outcome !== 'none') warnOfSharedName(builder, selectedCluster, input);

  if (selectedCluster && outcome === 'existing') {
    builder.owningCluster = selectedCluster;
    // When two runs start together, Manager fails the second. Restores are planned first, so that it is never theirs.
    planRestores(builder, selectedCluster.restores, input);
    planTasks(builder, selectedCluster, input);
  } else if (selectedCluster && outcome === 'new') {
    planTasks(builder, selectedCluster, {
      ...input,
      observed: { ...input.observed, cluster: undefined, tasks: [] },
    });
    blockAll(
      builder,
      { tasks: [], restores: selectedCluster.restores },
      {
        reason: 'ClusterNotReady',
        message: `${describeOwner(selectedCluster.owner)} is not yet registered in Manager`,
      },
      input,
    );
  }

  for (const desiredCluster of desiredClusters) {
    if (desiredCluster === selectedCluster && (outcome === 'existing' || outcome === 'new')) continue;
    if (desiredCluster !== selectedCluster && desiredCluster.mode !== 'ignore')
      builder.blockAction(desiredCluster, getOwnershipBlockReason(desiredCluster, selectedCluster));
    const state =
      desiredCluster.mode === 'ignore' ? 'has opted out of registration' : 'is not registered in Manager';
    blockAll(
      builder,
      desiredCluster,
      {
        reason: 'ClusterNotReady',
        message: `${describeOwner(desiredCluster.owner)} ${desiredCluster.unregisteredReason ?? state}`,
      },
      input,
    );
  }
  if (danglingReferences) {
    failOrphanedRestores(builder, danglingReferences, input);
    blockAll(
      builder,
      danglingReferences,
      { reason: 'ClusterNotFound', message: `${describeOwner(danglingReferences.cluster)} does not exist` },
      input,
    );
  }

  const previousOwner = cluster && getClusterOwner(cluster);
  // An adopt annotation can bring a cluster of another name into this reconcile. If its owner is missing, only the
  // reconcile of its own name cleans it up.
  const hasMatchingName = desiredClusters.every(({ name }) => name === cluster?.name);
  if (
    cluster &&
    previousOwner &&
    hasMatchingName &&
    outcome === 'none' &&
    input.missing.has(previousOwner.uid)
  )
    planOrphanedCluster(builder, cluster, previousOwner, input);
  planSnapshotHolds(builder, pinnedInput);
  planRunRestarts(builder, pinnedInput);
  parkDisabledBackups(builder, pinnedInput);
  return filterBlockedActions(
    builder.toPlan(input.plannerState),
    selectedCluster ?? desiredClusters.find(canClaimName),
    input,
  );
}

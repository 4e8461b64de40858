/**
 * scylla-operator 1.18 and later write to the same Manager. This plans our additions to their clusters, and warns where
 * they would destroy something. It follows their source from 1.18.0 to 1.24.0.
 */
import type {
  ClusterWrite,
  DesiredCluster,
  DesiredTask,
  ObservedCluster,
  ObservedTask,
  PlanInput,
} from '../model/index.ts';
import { describeOwner } from '../model/names.ts';
import { redactTokens } from '../util/text.ts';
import {
  buildCredentialRemovals,
  buildFingerprintLabels,
  findStaleCredentials,
  getCredentialRequirements,
} from './cluster.ts';
import { LABELS, OPERATOR_OWNER, parseOwnerLabel, withLabels } from './labels.ts';
import { checkVersionRequirements } from './manager-version.ts';
import { diffLabels, type PlanBuilder } from './plan-builder.ts';
import { getEditWarning } from './purge-gate.ts';
import { removeSpareRetention } from './spare-retention.ts';
import { hasForeignLabels } from './suspension-state.ts';
import { planSuspension } from './suspension.ts';
import { buildTaskWrite } from './task-write.ts';

/**
 * The operator's registration with `ownLabels` applied. The operator reads only its own two labels, and ignores ours.
 */
function buildLabelledRegistration(
  cluster: ObservedCluster,
  ownLabels: Readonly<Record<string, string | undefined>>,
): ClusterWrite {
  const { name, host, port, authToken, forceTlsDisabled, forceNonSslSessionPort } = cluster;
  const fields = { name, host, port, authToken, forceTlsDisabled, forceNonSslSessionPort };
  return { ...fields, labels: withLabels(cluster.labels, ownLabels), credentials: {} };
}

/** The operator never suspends or resumes a cluster. Returns whether the cluster's labels are to be written. */
function applySuspension(
  builder: PlanBuilder,
  desiredCluster: DesiredCluster,
  cluster: ObservedCluster,
  input: PlanInput,
): boolean {
  if (desiredCluster.suspendUntil?.known === false) {
    builder.blockAction(desiredCluster, desiredCluster.suspendUntil);
    return false;
  }
  if (hasForeignLabels(desiredCluster, input)) return false;
  const { labels, resuming, suspending } = planSuspension(builder, desiredCluster, input);
  const write = buildLabelledRegistration(cluster, labels);
  const changes = diffLabels(cluster.labels, write.labels, Object.keys(labels));
  builder.actions.push(...resuming);
  if (changes.length > 0) {
    builder.actions.push({
      kind: 'updateCluster',
      cluster: write,
      subject: desiredCluster,
      reason: 'ClusterUpdated',
      why: 'its labels record a suspension that has ended',
      changes,
      labelsOnly: true,
    });
  }
  builder.actions.push(...suspending);
  return changes.length > 0;
}

/** scylla-operator registers a cluster without credentials, so we add the declared ones to its registration. */
function planCredentials(
  builder: PlanBuilder,
  desiredCluster: DesiredCluster,
  cluster: ObservedCluster,
  input: PlanInput,
): void {
  if (!desiredCluster.credentials) return;
  if (!desiredCluster.credentials.known)
    return builder.blockAction(desiredCluster, desiredCluster.credentials);
  const desiredCredentials = desiredCluster.credentials.value;
  const isDeclared = Object.keys(desiredCredentials).length > 0;
  const { uid } = desiredCluster.owner;
  // Another installation's Secret has a different fingerprint, so the two would overwrite each other indefinitely.
  if ((cluster.labels[LABELS.credentialsOwner] ?? uid) !== uid) {
    const message = `its credentials in Manager come from another ${desiredCluster.owner.kind} of this name. If that object was deleted, remove the label ${LABELS.credentialsOwner} from cluster ${cluster.id} in Manager`;
    if (isDeclared) builder.blockAction(desiredCluster, { reason: 'Conflict', message });
    return;
  }
  const versionError = checkVersionRequirements(
    getCredentialRequirements(desiredCredentials),
    input.observed.version,
  );
  if (versionError) return builder.blockAction(desiredCluster, versionError);

  const credentials = findStaleCredentials(desiredCredentials, cluster);
  const fingerprints = buildFingerprintLabels(desiredCredentials);
  const hasLabelChanges = Object.entries(fingerprints).some(([key, value]) => cluster.labels[key] !== value);
  const changes = Object.keys(credentials).map((kind) => ({ field: `${kind} credentials` }));
  if (!hasLabelChanges && changes.length === 0) return;
  const labels = { ...fingerprints, [LABELS.credentialsOwner]: isDeclared ? uid : undefined };
  builder.actions.push(...buildCredentialRemovals(desiredCluster, desiredCredentials, cluster, input), {
    kind: 'updateCluster',
    cluster: { ...buildLabelledRegistration(cluster, labels), credentials },
    subject: desiredCluster,
    reason: 'ClusterUpdated',
    why: isDeclared
      ? 'scylla-operator does not send the credentials that it names'
      : 'it no longer names credentials',
    changes,
    labelsOnly: changes.length === 0,
  });
}

export function planOperatorRegistration(
  builder: PlanBuilder,
  desiredCluster: DesiredCluster,
  cluster: ObservedCluster,
  input: PlanInput,
): void {
  // Each update replaces all the labels, so a second one in the same plan would undo the first.
  if (!applySuspension(builder, desiredCluster, cluster, input))
    planCredentials(builder, desiredCluster, cluster, input);
}

/** To register a cluster, the operator deletes any of that name that lacks its owner label. */
export function warnOfSharedName(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  { desired, traits }: PlanInput,
): void {
  const canBeOperatorManaged = ({ owner }: DesiredCluster): boolean =>
    traits[owner.kind]?.operatorMayManage === true;
  const sameNameCluster = desired.desiredClusters.find(
    (item) => canBeOperatorManaged(item) && item.name === owningCluster.name,
  );
  if (!sameNameCluster || canBeOperatorManaged(owningCluster)) return;
  builder.addNote(
    owningCluster,
    'NameCollision',
    `${describeOwner(sameNameCluster.owner)} has the same name in Manager. To register that one, scylla-operator deletes this cluster with all its tasks: give this object another spec.name`,
  );
}

/** Undefined unless a task of ours has the name of `desired`. */
function describeNameConflict(desired: DesiredTask, { observed }: PlanInput): string | undefined {
  const task = observed.tasks.find(
    ({ type, name }) => type === desired.type && name !== '' && name === desired.name,
  );
  const owner = task && OPERATOR_OWNER in task.labels && parseOwnerLabel(task.labels);
  // The operator checks the owner label before it updates a task, but not before it deletes one.
  return owner
    ? `scylla-operator refuses it, because task ${task.id} of ${describeOwner(owner)} has that name. Rename that task first: if this one is removed or renamed before then, the operator deletes the task`
    : undefined;
}

/** Reports the problems of an entry or ScyllaDBManagerTask. `task` is the operator's task for it, if there is one. */
export function checkOperatorTask(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  desired: DesiredTask,
  task: ObservedTask | undefined,
  input: PlanInput,
): void {
  if (task && desired.spec.known) {
    const warning = getEditWarning(
      removeSpareRetention(task),
      buildTaskWrite(owningCluster, desired, desired.spec.value, task, input),
    );
    if (warning)
      builder.addNote(desired, 'SnapshotsAtRisk', `when scylla-operator next writes it, ${warning}`);
  }
  const conflict = task ? undefined : describeNameConflict(desired, input);
  if (conflict) {
    builder.blockAction(desired, { reason: 'Conflict', message: conflict });
  } else if (desired.operatorError) {
    const message = `scylla-operator reports: ${redactTokens(desired.operatorError)}`;
    builder.blockAction(desired, { reason: 'WriteFailed', message });
  }
}

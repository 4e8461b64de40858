/**
 * The registration of a cluster that is ours: its fields, credentials and suspension. Manager never returns
 * credentials, so they are compared by fingerprint labels.
 */
import { CAPABILITY_VERSIONS, getCapabilities } from '../model/capabilities.ts';
import type {
  Action,
  ClusterRegistration,
  ClusterWrite,
  CredentialKind,
  Credentials,
  DesiredCluster,
  FieldChange,
  Labels,
  ObservedCluster,
  PlanInput,
  Properties,
  VersionRequirement,
} from '../model/index.ts';
import { HOUR } from '../util/time.ts';
import {
  buildOwnerLabels,
  getDefaultClusterPolicy,
  LABELS,
  OPERATOR_OWNER,
  replaceOwnLabels,
} from './labels.ts';
import { buildAdoptionsLabel } from './ownership.ts';
import { diffFields, diffLabels, formatFieldList, type PlanBuilder } from './plan-builder.ts';
import { planSuspension, type SuspensionSteps } from './suspension.ts';

const CREDENTIAL_KINDS: readonly CredentialKind[] = ['cql', 'certificate', 'alternator'];

/**
 * Manager does not tell whether it has a client certificate, so only our label does. If the certificate were removed
 * while the label still contained its fingerprint, and then declared again, it would never be sent. So the label gets this
 * value first, and the certificate is removed afterwards.
 */
const CERTIFICATE_REMOVING = 'removing';

export const getCredentialRequirements = ({ alternator }: Credentials): VersionRequirement[] =>
  alternator ? [{ field: alternator.field, since: CAPABILITY_VERSIONS.alternatorCredentials }] : [];

export const buildFingerprintLabels = (desired: Credentials): Record<string, string | undefined> =>
  Object.fromEntries(CREDENTIAL_KINDS.map((kind) => [LABELS[kind], desired[kind]?.fingerprint]));

/** The desired credentials that are missing or outdated in Manager. */
export function findStaleCredentials(
  desired: Credentials,
  current: ObservedCluster | undefined,
): Credentials {
  const stale = CREDENTIAL_KINDS.filter(
    (kind) =>
      desired[kind] &&
      (current?.labels[LABELS[kind]] !== desired[kind].fingerprint || current.credentials[kind] === false),
  );
  return Object.fromEntries(stale.map((kind) => [kind, desired[kind]]));
}

/** Only a label records that we set a credential, so it is removed before the update that drops the label. */
export function buildCredentialRemovals(
  desiredCluster: DesiredCluster,
  desired: Credentials,
  cluster: ObservedCluster,
  input: PlanInput,
): Action[] {
  return CREDENTIAL_KINDS.filter((kind) => LABELS[kind] in cluster.labels && !desired[kind])
    .filter((kind) => kind !== 'alternator' || getCapabilities(input.observed.version).alternatorCredentials)
    .filter((kind) => kind !== 'certificate' || cluster.labels[LABELS.certificate] === CERTIFICATE_REMOVING)
    .map((credential) => ({
      kind: 'removeCredentials',
      credential,
      subject: desiredCluster,
      reason: 'ClusterUpdated',
      why: `the spec no longer names ${credential} credentials`,
      blocking: true,
    }));
}

/**
 * Operator 1.17's labels do not identify the installation that owns a cluster, so a deletion that no controller observes
 * would never be cleaned up. Our labels are added after this delay. Until then, a rollback to the operator finds the
 * cluster unchanged.
 */
const CLAIM_INHERITED_AFTER = HOUR;

function buildClusterLabels(
  desiredCluster: DesiredCluster,
  desired: ClusterRegistration,
  suspension: SuspensionSteps,
  current: ObservedCluster | undefined,
  input: PlanInput,
): Labels {
  const existing = current?.labels ?? {};
  const { owner, deletionPolicy } = desiredCluster;
  const traits = input.traits[owner.kind];
  return replaceOwnLabels(existing, {
    ...buildOwnerLabels(owner, input.instance),
    [OPERATOR_OWNER]: traits?.operatorMayManage ? owner.uid : undefined,
    [desired.specHash.label]: desired.specHash.value,
    [LABELS.deletionPolicy]: deletionPolicy === getDefaultClusterPolicy(traits) ? undefined : deletionPolicy,
    ...suspension.labels,
    [LABELS.scratch]: owner.scratch ? 'true' : undefined,
    [LABELS.adoptions]: buildAdoptionsLabel(desiredCluster, current),
    ...buildFingerprintLabels(desired.credentials),
  });
}

function buildClusterWrite(
  desiredCluster: DesiredCluster,
  desired: ClusterRegistration,
  suspension: SuspensionSteps,
  input: PlanInput,
  current?: ObservedCluster,
): ClusterWrite {
  return {
    name: desiredCluster.name,
    host: desired.host,
    port: desired.port ?? current?.port ?? 0,
    authToken: desired.authToken,
    forceTlsDisabled: desired.forceTlsDisabled,
    forceNonSslSessionPort: desired.forceNonSslSessionPort,
    labels: buildClusterLabels(desiredCluster, desired, suspension, current, input),
    credentials: findStaleCredentials(desired.credentials, current),
  };
}

function diffCluster(write: ClusterWrite, current?: ObservedCluster): FieldChange[] {
  const toComparableFields = ({
    name,
    host,
    port,
    forceTlsDisabled,
    forceNonSslSessionPort,
  }: ClusterWrite | ObservedCluster): Properties => ({
    name,
    host,
    port: port || undefined,
    force_tls_disabled: forceTlsDisabled || undefined,
    force_non_ssl_session_port: forceNonSslSessionPort || undefined,
  });
  return [
    ...diffFields(current ? toComparableFields(current) : {}, toComparableFields(write)),
    ...(write.authToken === (current?.authToken ?? '') ? [] : [{ field: 'auth_token' }]),
    ...Object.keys(write.credentials).map((kind) => ({ field: `${kind} credentials` })),
  ];
}

export function planRegistration(
  builder: PlanBuilder,
  desiredCluster: DesiredCluster,
  desired: ClusterRegistration,
  input: PlanInput,
): void {
  const cluster = buildClusterWrite(
    desiredCluster,
    desired,
    planSuspension(builder, desiredCluster, {
      ...input,
      observed: { cluster: undefined, tasks: [], suspension: undefined, version: input.observed.version },
    }),
    input,
  );
  builder.actions.push({
    kind: 'register',
    cluster,
    subject: desiredCluster,
    reason: 'ClusterRegistered',
    why: 'it is declared',
    changes: diffCluster(cluster),
    blocking: true,
  });
}

function getClusterUpdateReason(
  adopted: ObservedCluster | undefined,
  changes: readonly FieldChange[],
  labelChanges: readonly FieldChange[],
): Pick<Action, 'reason' | 'why'> {
  if (adopted) return { reason: 'ClusterAdopted', why: `it adopts cluster ID ${adopted.id}` };
  if (labelChanges.length === 0)
    return { reason: 'DriftRepaired', why: `changed in Manager: ${formatFieldList(changes)}` };
  return {
    reason: 'ClusterUpdated',
    why: `its spec changed:  ${formatFieldList(changes) || 'labels'}`,
  };
}

/** Whether it is time to add our labels to a cluster that has only operator 1.17's. */
function shouldClaimInherited(
  builder: PlanBuilder,
  { owner }: DesiredCluster,
  cluster: ObservedCluster,
  input: PlanInput,
): boolean {
  if (LABELS.instance in cluster.labels || owner.paused) return false;
  builder.inheritedAt = input.plannerState?.inheritedAt ?? input.now;
  const claimAt = builder.inheritedAt + CLAIM_INHERITED_AFTER;
  if (input.now < claimAt) builder.requeueAt(claimAt);
  return input.now >= claimAt;
}

export function planRegistrationUpdate(
  builder: PlanBuilder,
  desiredCluster: DesiredCluster,
  desired: ClusterRegistration,
  cluster: ObservedCluster,
  adopting: boolean,
  input: PlanInput,
): void {
  const suspension = planSuspension(builder, desiredCluster, input);
  // Only a label records that we set credentials or a suspension, so they are undone before the update that drops it.
  // An object that adopts a cluster did not set them, so it leaves them unchanged.
  if (!adopting)
    builder.actions.push(
      ...buildCredentialRemovals(desiredCluster, desired.credentials, cluster, input),
      ...suspension.resuming,
    );

  let write = buildClusterWrite(desiredCluster, desired, suspension, input, cluster);
  const changes = diffCluster(write, cluster);
  const hasCertificateLabel =
    (cluster.labels[LABELS.certificate] ?? CERTIFICATE_REMOVING) !== CERTIFICATE_REMOVING;
  if (!adopting && hasCertificateLabel && !desired.credentials.certificate) {
    write = { ...write, labels: { ...write.labels, [LABELS.certificate]: CERTIFICATE_REMOVING } };
    changes.push({ field: 'certificate credentials' });
  }
  const significantLabelKeys = [
    desired.specHash.label,
    OPERATOR_OWNER,
    LABELS.deletionPolicy,
    LABELS.scratch,
    ...Object.keys(suspension.labels),
  ];
  const labelChanges = diffLabels(cluster.labels, write.labels, [
    ...significantLabelKeys,
    ...CREDENTIAL_KINDS.map((kind) => LABELS[kind]),
  ]);
  if (adopting || changes.length + labelChanges.length > 0) {
    const { reason, why: explanation } = getClusterUpdateReason(
      adopting ? cluster : undefined,
      changes,
      labelChanges,
    );
    builder.actions.push({
      kind: 'updateCluster',
      cluster: write,
      subject: desiredCluster,
      reason,
      why: explanation,
      changes: changes.length > 0 ? changes : labelChanges,
      labelsOnly: changes.length === 0,
      blocking: adopting,
    });
  } else if (shouldClaimInherited(builder, desiredCluster, cluster, input)) {
    builder.actions.push({
      kind: 'updateCluster',
      cluster: write,
      subject: desiredCluster,
      reason: 'ClusterUpdated',
      why: 'this installation has managed it for 1h, and adds its installation label',
      changes: diffLabels(cluster.labels, write.labels, [LABELS.instance, LABELS.owner]),
      labelsOnly: true,
    });
  }
  builder.actions.push(...suspension.suspending);
}

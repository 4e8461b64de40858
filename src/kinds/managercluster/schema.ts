/** The spec and status schemas of a ManagerCluster. */
import * as z from 'zod/mini';
import {
  buildCelRules,
  commonStatusFields,
  createStringSchema,
  DATE_TIME,
  optional,
  required,
} from '../../api/fields.ts';
import { API_VERSION, isUuidLike, UUID_NAME_MESSAGE } from '../../api/names.ts';
import type { KubeObject, Resource } from '../../clientset/types.ts';
import type { StoredStatus } from '../../model/status-input.ts';
import { sanitizeStatusText } from '../../status/conditions.ts';
import { DEADLINE_STATES, type RepairDeadlineStatus } from '../../status/recoverability.ts';
import { GRACE_SOURCES, listStoredRepairs } from '../../tasktypes/repair-deadline.ts';
import { fail } from '../../util/result.ts';
import { formatDuration, formatTimestamp, parseDuration } from '../../util/time.ts';
import {
  createDeletionPolicyField,
  createKeyField,
  formatDefaultKeys,
  secretRef,
  sharedClusterFields,
  suspensionStatusFields,
} from '../cluster-fields.ts';
import { holdsStatusField, snapshotHoldsField } from '../snapshot-holds.ts';

/** A cluster's `status.repairDeadline`. */
const deadlineStatusSchema = z.object({
  state: optional(
    z.enum([...DEADLINE_STATES, 'Passed']),
    'Whether the deadline can be met. Release 0.2.0 wrote Passed for Missed.',
  ),
  time: optional(z.string(), 'By when the next complete repair has to end.', DATE_TIME),
  lastRepairBegan: optional(z.string(), 'When the last complete repair began.', DATE_TIME),
  lastRepairEnded: optional(z.string(), 'When it ended.', DATE_TIME),
  grace: optional(z.string(), 'The grace period, such as "10d". Unset if no table has a deadline.'),
  graceSource: optional(z.enum(GRACE_SOURCES), 'Where the grace period came from.'),
  graceTable: optional(
    z.string(),
    "The table in the latest snapshot's schema whose grace sets the deadline.",
  ),
  message: optional(z.string(), 'The same in a sentence, with anything that could not be read.'),
});

type DeadlineStatus = z.infer<typeof deadlineStatusSchema>;

export function buildDeadlineStatus({
  state,
  deadline,
  last,
  grace,
  message,
}: RepairDeadlineStatus): DeadlineStatus {
  return {
    state,
    time: formatTimestamp(deadline),
    lastRepairBegan: formatTimestamp(last?.began),
    lastRepairEnded: formatTimestamp(last?.ended),
    grace: grace.period === Infinity ? undefined : formatDuration(grace.period),
    graceSource: grace.source,
    graceTable: grace.table && sanitizeStatusText(grace.table),
    message: sanitizeStatusText(message),
  };
}

export function parseDeadlineStatus(status: DeadlineStatus): StoredStatus['repairs'] {
  const { lastRepairBegan = '', lastRepairEnded = '', grace = '', graceSource, graceTable: table } = status;
  const [began, ended] = [Date.parse(lastRepairBegan), Date.parse(lastRepairEnded)];
  return {
    completed: listStoredRepairs(began && ended ? { began, ended } : undefined),
    schema: graceSource === 'Schema' ? { period: parseDuration(grace) ?? Infinity, table } : undefined,
  };
}

export const managerClusterSpec = z.object({
  host: required(
    createStringSchema((host) =>
      /[\s/]|^[^:]+:\d+$/.test(host)
        ? fail("must be a bare host name or IP address; the agent's port goes in spec.port")
        : undefined,
    ).check(z.minLength(1), z.maxLength(253)),
    'The name or IP address of any one node, as Manager reaches it, without a port. Manager finds the others.',
  ),
  name: optional(
    createStringSchema((name) => (isUuidLike(name) ? fail(UUID_NAME_MESSAGE) : undefined)).check(
      z.maxLength(1024),
    ),
    'The name in Manager: <namespace>/<name> if unset, none if empty. ' +
      "A name with a slash must begin with this object's namespace. It may not look like a UUID.",
    buildCelRules(["!self.matches('^(-*[0-9a-fA-F]{2}){16}-*$')", UUID_NAME_MESSAGE]),
  ),
  port: optional(z.int().check(z.minimum(0), z.maximum(65535)), "The agents' port. 10001 if unset or 0."),
  forceTLSDisabled: optional(z.boolean(), 'Makes Manager use CQL without TLS, even if the nodes offer it.'),
  forceNonSSLSessionPort: optional(z.boolean(), 'Makes Manager use the plain CQL port, even with TLS.'),
  authTokenSecretRef: optional(
    z.object({
      ...secretRef,
      key: createKeyField(
        'key',
        'the token',
        " A key ending in .yaml contains the agent's YAML, with auth_token.",
      ),
    }),
    `The token that the Manager agents on the nodes expect. ${formatDefaultKeys('key')}`,
  ),
  ...sharedClusterFields,
  clientCertificateSecretRef: optional(
    z.object({
      ...secretRef,
      certificateKey: createKeyField('certificateKey', 'the PEM certificate'),
      privateKeyKey: createKeyField('privateKeyKey', 'the PEM private key'),
    }),
    `The client certificate that Manager presents to CQL. ${formatDefaultKeys('certificateKey', 'privateKeyKey')}`,
  ),
  suspend: optional(z.boolean(), 'Suspends the cluster in Manager: runs are stopped, and none starts.'),
  snapshotHolds: snapshotHoldsField,
  deletionPolicy: createDeletionPolicyField(
    'What happens in Manager after this object is deleted. Disable (if unset) keeps the cluster and disables ' +
      'its declared tasks, Delete deregisters it, and Retain changes nothing.',
  ),
});

export const managerClusterStatusSchema = z.object({
  ...commonStatusFields,
  ...suspensionStatusFields,
  repairDeadline: optional(deadlineStatusSchema, 'By when the cluster has to be repaired, and why.'),
  snapshotHolds: holdsStatusField,
  nodesUp: optional(z.int(), 'How many nodes passed the last health check.'),
  nodesTotal: optional(z.int(), 'How many nodes Manager found at the last health check.'),
});

export type ManagerClusterSpec = z.infer<typeof managerClusterSpec>;
export type ManagerClusterStatus = z.infer<typeof managerClusterStatusSchema>;

export interface ManagerCluster extends KubeObject {
  readonly spec: ManagerClusterSpec;
  readonly status?: ManagerClusterStatus;
}

export const MANAGER_CLUSTERS: Resource<ManagerCluster> = {
  apiVersion: API_VERSION,
  kind: 'ManagerCluster',
  plural: 'managerclusters',
};

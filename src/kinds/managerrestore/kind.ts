/** The ManagerRestore kind: its CRD and validation rules. */
import { isDeepStrictEqual } from 'node:util';
import { buildColumn, buildConditionPath, buildWideColumn, type CrdDetails } from '../../api/api-kind.ts';
import { buildCelRules } from '../../api/fields.ts';
import type { ValidationRules } from '../../api/rules.ts';
import type { AttachedKind } from '../../observer/desired/source-kind.ts';
import { checkRestore } from '../../tasktypes/property-rules.ts';
import { isRecord } from '../../util/json.ts';
import { formatImmutableMessage } from '../change-warnings.ts';
import { defineKind } from '../define-kind.ts';
import {
  MANAGER_RESTORES,
  type ManagerRestore,
  managerRestoreSpec,
  managerRestoreStatusSchema,
  SELECTOR_CHOICE_MESSAGE,
  SNAPSHOT_CHOICE_MESSAGE,
  SOURCE_CHOICE_MESSAGE,
} from './schema.ts';
import { managerRestoreStatus } from './status.ts';
import { getRestoreSnapshotHold, translateManagerRestore } from './translate.ts';

const managerRestoreCrd: CrdDetails = {
  shortName: 'mrestore',
  description: 'Restores one snapshot into a cluster through Scylla Manager, at most once.',
  spec: {
    description: 'What to restore. Cannot be changed.',
    ...buildCelRules(
      ['self == oldSelf', 'a restore cannot be changed; delete it and create another'],
      ['has(self.snapshot) != has(self.snapshotTag)', SNAPSHOT_CHOICE_MESSAGE],
      [
        "self.content != 'Schema' || !has(self.keyspace) && (!has(self.method) || self.method in ['', 'rclone'])",
        'keyspace and method apply to tables only; remove them, or set content to SchemaAndTables',
      ],
    ),
  },
  status: managerRestoreStatusSchema,
  columns: [
    buildColumn('Cluster', '.spec.clusterRef.name'),
    buildColumn('Snapshot', '.status.snapshot.tag'),
    buildColumn('Content', '.spec.content'),
    buildColumn('Phase', '.status.phase'),
    buildColumn('Stage', '.status.stage'),
    buildColumn('Percent', '.status.percentDone', 'integer'),
    buildColumn('Reason', buildConditionPath('Complete', 'reason')),
    buildWideColumn('Source', '.status.snapshot.clusterName'),
    buildWideColumn('Source ID', '.status.snapshot.clusterId'),
    buildWideColumn('Message', buildConditionPath('Complete', 'message')),
  ],
};

const isExactlyOneSet = (a: unknown, b: unknown): boolean => (a === undefined) !== (b === undefined);

const validateManagerRestore: ValidationRules = (spec, validation) => {
  checkRestore(spec, ['spec'], validation);
  const { source, snapshot } = spec;
  const reportError = (field: string, message: string): void =>
    void validation.errors.push({ path: ['spec', field], message });
  if (!isExactlyOneSet(snapshot, spec.snapshotTag)) reportError('snapshot', SNAPSHOT_CHOICE_MESSAGE);
  if (isRecord(source) && !isExactlyOneSet(source.clusterRef, source.clusterId))
    reportError('source', SOURCE_CHOICE_MESSAGE);
  if (isRecord(snapshot) && (snapshot.latest === false || !isExactlyOneSet(snapshot.latest, snapshot.before)))
    reportError('snapshot', SELECTOR_CHOICE_MESSAGE);

  if (spec.content !== 'Schema') return;
  const message = 'applies to tables only; remove it, or set content to SchemaAndTables';
  if (spec.keyspace !== undefined) reportError('keyspace', message);
  if (spec.method !== undefined && spec.method !== 'rclone') reportError('method', message);
};

export const managerRestoreKind = defineKind<AttachedKind<ManagerRestore>>({
  role: 'attached',
  resource: MANAGER_RESTORES,
  crd: managerRestoreCrd,
  spec: managerRestoreSpec,
  rules: validateManagerRestore,
  annotations: ['pollInterval', 'runRequestedAt'],
  findImmutableChange: (live, updated) =>
    isDeepStrictEqual(live.spec, updated.spec)
      ? undefined
      : { path: ['spec'], message: formatImmutableMessage(MANAGER_RESTORES) },
  traits: {
    manyTasks: false,
    databaseDiesWithObject: false,
    operatorMayManage: false,
    deletionIsUrgent: true,
  },
  getDeletionPolicy: () => undefined,
  status: managerRestoreStatus,
  getSnapshotHold: getRestoreSnapshotHold,
  getClusterRef: ({ spec }) => spec.clusterRef,
  translate: (object, validated) => ({ tasks: [], restores: [translateManagerRestore(object, validated)] }),
});

/** Reads what Manager's API can tell about a restore, with as few requests as its steps need. */
import { getBucket, isRestorableTable, isSystemKeyspace, type Snapshot } from '../../backup/snapshot.ts';
import type { BackupDryRun } from '../../managerclient/bucket-client.ts';
import type { ClusterClient } from '../../managerclient/client.ts';
import { isManagerError, ManagerError } from '../../managerclient/errors.ts';
import { getCapabilities } from '../../model/capabilities.ts';
import type { Properties, RestoreDryRun, RestoreSpec, SchemaStatement } from '../../model/index.ts';
import type { RestoreArguments } from '../../model/restore-commands.ts';
import { readContents, readSchema } from '../../snapshots/contents.ts';
import { type BucketReader, listSnapshots } from '../../snapshots/listing.ts';

export interface SelectedTable {
  readonly keyspace: string;
  readonly table: string;
  readonly size: number;
}

export interface RestoreFacts {
  readonly snapshot: Snapshot;
  /** The datacenters whose nodes took the snapshot. */
  readonly datacenters: readonly string[];
  readonly tables: readonly SelectedTable[];
  /** Undefined if the snapshot has no schema, or Manager does not return it. */
  readonly statements: readonly SchemaStatement[] | undefined;
  /** The snapshot is known to have no schema. */
  readonly lacksSchema: boolean;
  /** Undefined if the preview does not depend on it, or Manager does not tell. */
  readonly target: BackupDryRun | undefined;
  /** Undefined unless Manager accepts a restore of the tables now. */
  readonly tablesDryRun: RestoreDryRun | undefined;
  /** The errors of the steps' dry runs, except for tables that the schema step would create. */
  readonly dryRunErrors: readonly ManagerError[];
}

export interface FactReaders {
  /** The target cluster's. */
  readonly client: ClusterClient;
  readonly reader: BucketReader;
  readonly managerVersion: string;
  readonly signal: AbortSignal;
}

export const getQualifiedName = ({ keyspace, table }: Omit<SelectedTable, 'size'>): string =>
  `${keyspace}.${table}`;

async function catchRejection<T>(pendingRead: Promise<T>): Promise<T | ManagerError> {
  try {
    return await pendingRead;
  } catch (error) {
    if (isManagerError(error, 'rejected', 'indeterminate')) return error;
    throw error;
  }
}

const omitError = <T>(result: T | ManagerError): T | undefined =>
  result instanceof ManagerError ? undefined : result;

/** Only a backup's dry run lists all of a cluster's tables. It needs one location for each datacenter. */
async function readTarget(
  { client, signal }: FactReaders,
  locations: readonly string[],
): Promise<BackupDryRun | undefined> {
  const prefixed = locations.filter((item) => item !== getBucket(item));
  const defaultBucket = locations.find((item) => !prefixed.includes(item));
  const location = defaultBucket ? [defaultBucket, ...prefixed] : [getBucket(locations[0] ?? '')];
  return omitError(await catchRejection(client.getBucketClient().dryRunBackup({ location }, signal)));
}

export async function readRestoreFacts(
  readers: FactReaders,
  { steps }: RestoreSpec,
  { tag, location, keyspace: globs, method, dcMapping }: RestoreArguments,
  clusterId: string,
): Promise<RestoreFacts> {
  const { client, reader, managerVersion, signal } = readers;
  const [snapshot] = await listSnapshots(
    reader,
    { locations: location, clusterIds: [clusterId], tag },
    signal,
  );
  if (!snapshot) throw new Error(`${tag} is no longer in ${location.join(', ')}`);
  const [schemaStep, tablesStep] = ['Schema', 'Tables'].map((expectedContent) =>
    steps.find(({ content }) => content === expectedContent),
  );
  const runDryRun = (properties: Properties): Promise<RestoreDryRun | ManagerError> =>
    catchRejection(
      client.getBucketClient().dryRunRestore({ ...properties, location, snapshot_tag: tag }, signal),
    );

  const contents = await readContents(reader, snapshot, globs, signal);
  const canReadSchema = getCapabilities(managerVersion).snapshotSchema;
  const schema = canReadSchema
    ? await catchRejection(readSchema(reader, snapshot, location, signal))
    : undefined;
  const schemaResult = schemaStep && (await runDryRun(schemaStep.properties));
  const readsTargetFirst = schemaStep !== undefined || method === 'tablet';
  const target = readsTargetFirst ? await readTarget(readers, location) : undefined;

  // Into an empty cluster, Manager checks the method and the mapping, and then only reports a missing table.
  const isEmpty = target?.tables.every(({ keyspace }) => isSystemKeyspace(keyspace));
  const tablesResult =
    schemaStep && isEmpty && !method && !dcMapping
      ? undefined
      : await runDryRun(tablesStep?.properties ?? { restore_tables: true });
  const isTableMissing =
    tablesResult instanceof ManagerError && tablesResult.rejectionReason === 'tableMissing';
  const tablesDryRun = omitError(tablesResult);
  return {
    snapshot,
    datacenters: contents.datacenters,
    tables: (tablesDryRun?.tables ?? contents.tables.filter(isRestorableTable)).map(
      ({ keyspace, table, size }) => ({ keyspace, table, size }),
    ),
    statements: omitError(schema),
    lacksSchema: canReadSchema && schema === undefined,
    target: isTableMissing && !readsTargetFirst ? await readTarget(readers, location) : target,
    tablesDryRun,
    dryRunErrors: [schemaResult, tablesStep && !(schemaStep && isTableMissing) && tablesResult].filter(
      (item) => item instanceof ManagerError,
    ),
  };
}

/** Resolves a selector to one snapshot, and reads the evidence that a selection by time asks for. */
import { chooseByTag, type SnapshotChoice, type SnapshotSelector } from '../backup/choose-snapshot.ts';
import { selectRecoveryPoint } from '../backup/select-recovery-point.ts';
import type { CoverageRequest, SchemaOutline, SnapshotEvidence } from '../backup/snapshot-gaps.ts';
import {
  isSystemKeyspace,
  listSourceIds,
  listUserTables,
  type Snapshot,
  type SnapshotSource,
} from '../backup/snapshot.ts';
import type { ClusterClient } from '../managerclient/client.ts';
import { isManagerError } from '../managerclient/errors.ts';
import { getCapabilities } from '../model/capabilities.ts';
import type { ObservedTask, SchemaStatement } from '../model/index.ts';
import { getTableGlobs } from '../tasktypes/glob-match.ts';
import { unquoteName } from '../tasktypes/table-summary.ts';
import { hasMissingFiles } from './backup-runs.ts';
import { readContents, readSchema } from './contents.ts';
import { type BucketReader, listSnapshots } from './listing.ts';

export interface SnapshotRequest {
  readonly locations: readonly string[];
  readonly selector: SnapshotSelector;
  /** Whose snapshots to look among. */
  readonly source: SnapshotSource;
  /** If true, a tag may be of any one cluster. */
  readonly isSourceAccepted?: boolean;
  readonly coverage: CoverageRequest;
  /** The source's client and backups. `backups` is empty if Manager no longer has the source. */
  readonly client: ClusterClient;
  readonly backups: readonly ObservedTask[];
  readonly anomalyConfirmedAt: number | undefined;
  readonly managerVersion: string;
}

/** A key of a keyspace's replication map, with its factor or its list of racks. */
const REPLICATED_DATACENTER = /'([^']+)'\s*:\s*(?:'?[1-9]|\[\s*')/g;

export function toSchemaOutline(statements: readonly SchemaStatement[]): SchemaOutline {
  const listStatements = (expectedType: string): SchemaStatement[] =>
    statements.filter(({ type, keyspace }) => type === expectedType && !isSystemKeyspace(keyspace));
  const tables = listStatements('table').map(({ keyspace, name }) => ({
    keyspace: unquoteName(keyspace),
    tables: [unquoteName(name)],
  }));
  const replications = listStatements('keyspace').map(({ cql }) => /\{[^}]*\}/.exec(cql)?.[0] ?? '');
  const namesDatacenters = replications.every(
    (text) => text.includes('NetworkTopologyStrategy') && !text.includes("'replication_factor'"),
  );
  const datacenters = replications.flatMap((text) =>
    [...text.matchAll(REPLICATED_DATACENTER)].map(([, name = '']) => name),
  );
  return {
    tables: listUserTables({ keyspaces: tables }),
    datacenters: namesDatacenters ? datacenters : undefined,
  };
}

function memoizeRead<T>(read: (snapshot: Snapshot) => Promise<T>): (snapshot: Snapshot) => Promise<T> {
  const results = new Map<Snapshot, Promise<T>>();
  return (snapshot) => results.getOrInsertComputed(snapshot, read);
}

const getSnapshotKey = ({ clusterId, taskId, tag }: Snapshot): string => `${clusterId} ${taskId} ${tag}`;

/** `matching` is the listing of the requested tables. */
function createEvidence(
  reader: BucketReader,
  { locations, coverage, client, backups, anomalyConfirmedAt, managerVersion }: SnapshotRequest,
  matching: readonly Snapshot[],
  signal: AbortSignal,
): SnapshotEvidence {
  const requestedSizes = new Map(matching.map((snapshot) => [getSnapshotKey(snapshot), snapshot.size]));
  return {
    anomalyConfirmedAt,
    getRequestedSize: (snapshot) => requestedSizes.get(getSnapshotKey(snapshot)),
    getTaskProperties: ({ taskId }) => backups.find(({ id }) => id === taskId)?.properties,
    hasMissingFiles: memoizeRead((snapshot) => hasMissingFiles(client, backups, snapshot, signal)),
    readTables: memoizeRead(async ({ locations: buckets, clusterId, taskId, tag }) => {
      const query = {
        locations: buckets,
        clusterIds: [clusterId],
        tag,
        keyspace: getTableGlobs(coverage.keyspace),
      };
      const exact = (await listSnapshots(reader, query, signal)).find((item) => item.taskId === taskId);
      return { names: exact ? listUserTables(exact) : [], size: exact?.size ?? 0 };
    }),
    // Every node has the schema tables, which keep the response small.
    readDatacenters: memoizeRead(
      async (snapshot) => (await readContents(reader, snapshot, ['system_schema'], signal)).datacenters,
    ),
    readSchema: memoizeRead(async (snapshot) => {
      if (!getCapabilities(managerVersion).snapshotSchema) return undefined;
      try {
        const statements = await readSchema(reader, snapshot, locations, signal);
        return statements ? toSchemaOutline(statements) : 'absent';
      } catch (error) {
        // Manager asks only one node for a schema, which may have no access to the bucket.
        if (isManagerError(error, 'rejected')) return undefined;
        throw error;
      }
    }),
  };
}

/** Lists every snapshot up to `before`, since the last complete one can be much older than the newest. */
async function selectByTime(
  reader: BucketReader,
  request: SnapshotRequest,
  before: number | undefined,
  signal: AbortSignal,
): Promise<SnapshotChoice> {
  const { locations, source } = request;
  const { keyspace } = request.coverage;
  const query = { locations, clusterIds: listSourceIds(source), before };
  const snapshots = await listSnapshots(reader, query, signal);
  const matching = keyspace.length > 0 ? await listSnapshots(reader, { ...query, keyspace }, signal) : [];
  // Globs that match no user table of any snapshot distinguish none. The preview and Manager report them.
  const isNarrowed = matching.some((snapshot) => listUserTables(snapshot).length > 0);
  const coverage = isNarrowed ? request.coverage : { ...request.coverage, keyspace: [] };
  const evidence = createEvidence(
    reader,
    { ...request, coverage },
    isNarrowed ? matching : snapshots,
    signal,
  );
  return selectRecoveryPoint({ snapshots, source, before, request: coverage }, evidence);
}

/** Appends `locations` to a not-found message, since a wrong location is the likeliest cause. */
function withSearchedLocations(choice: SnapshotChoice, locations: readonly string[]): SnapshotChoice {
  if (choice.kind !== 'none') return choice;
  return { ...choice, message: `${choice.message} in ${[...new Set(locations)].join(', ')}` };
}

/** A chosen snapshot has its exact tables, and no other cluster ID has its tag in those locations. */
export async function findSnapshot(
  reader: BucketReader,
  request: SnapshotRequest,
  signal: AbortSignal,
): Promise<SnapshotChoice> {
  const { locations, selector, isSourceAccepted } = request;
  const source = isSourceAccepted ? undefined : request.source;
  const findByTag = async (tag: string): Promise<SnapshotChoice> =>
    withSearchedLocations(
      chooseByTag(await listSnapshots(reader, { locations, tag }, signal), tag, source),
      locations,
    );
  if (selector.kind === 'tag') return findByTag(selector.tag);

  const choice = await selectByTime(
    reader,
    request,
    selector.kind === 'before' ? selector.time : undefined,
    signal,
  );
  if (choice.kind !== 'chosen') return withSearchedLocations(choice, locations);
  const verified = await findByTag(choice.snapshot.tag);
  return verified.kind === 'chosen' ? { ...verified, selection: choice.selection } : verified;
}

/**
 * Decides whether one snapshot is complete and covers a request. A listing does not say what a snapshot should have, so
 * it is compared with the other snapshots of its database. That needs only the bucket; tasks are further evidence.
 */
import type { GapReason, Properties, SnapshotGap } from '../model/index.ts';
import { compileSelection, getGlobs } from '../tasktypes/glob-match.ts';
import { EXCLUSION } from '../tasktypes/glob-selection.ts';
import { formatBytes, formatCount, formatTruncatedList } from '../util/format.ts';
import { DAY } from '../util/time.ts';
import { isShrunk } from './anomaly.ts';
import { computeExpectedNodeCount } from './coverage.ts';
import { listUserTables, type Snapshot } from './snapshot.ts';

/** What a restore needs from its snapshot. */
export interface CoverageRequest {
  /** Globs. Empty for all tables. */
  readonly keyspace: readonly string[];
  /** If undefined, all datacenters. */
  readonly datacenters?: readonly string[];
  readonly needsSchema: boolean;
  readonly needsRows: boolean;
}

/** What existed when a snapshot was taken. Its schema describes the whole cluster, whatever the backup selected. */
export interface SchemaOutline {
  /** The user tables, as `keyspace.table`. */
  readonly tables: readonly string[];
  /** Those that the keyspaces are replicated in. Undefined unless every keyspace names its own. */
  readonly datacenters: readonly string[] | undefined;
}

/** Each asynchronous member costs a request, and caches its result. */
export interface SnapshotEvidence {
  /** The exact user tables that match the request, and their size. */
  readTables(snapshot: Snapshot): Promise<{ readonly names: readonly string[]; readonly size: number }>;
  /** `absent` if the snapshot has no schema, and undefined if Manager cannot tell. */
  readSchema(snapshot: Snapshot): Promise<SchemaOutline | 'absent' | undefined>;
  readDatacenters(snapshot: Snapshot): Promise<readonly string[]>;
  hasMissingFiles(snapshot: Snapshot): Promise<boolean>;
  /** The size of the tables that match the request. Undefined if the snapshot has none of them. */
  getRequestedSize(snapshot: Snapshot): number | undefined;
  /** The current properties of the snapshot's task, if Manager still has it. */
  getTaskProperties(snapshot: Snapshot): Properties | undefined;
  /** When a user last confirmed that a loss of size was intended. */
  readonly anomalyConfirmedAt: number | undefined;
}

/** Without a schema or a task, what another task backed up within this period is assumed to exist. */
const REFERENCE_PERIOD = 8 * DAY;
/** Compaction alone can halve a table, so the requested tables by themselves must shrink by this factor. */
const TABLE_SHRINK_FACTOR = 10;
const MAX_LISTED_NAMES = 5;

export const formatNames = (names: readonly string[]): string => formatTruncatedList(names, MAX_LISTED_NAMES);

const buildGap = (reason: GapReason, message: string): SnapshotGap => ({ reason, message });

const NO_USER_TABLES = buildGap('Empty', "it has only ScyllaDB's own keyspaces");

const getSeriesKey = ({ clusterId, taskId }: Snapshot): string => `${clusterId} ${taskId}`;

const isRecent = (snapshot: Snapshot, other: Snapshot): boolean =>
  Math.abs(snapshot.time - other.time) <= REFERENCE_PERIOD;

export class GapFinder {
  readonly #snapshots: readonly Snapshot[];
  readonly #request: CoverageRequest;
  readonly #evidence: SnapshotEvidence;
  readonly #seriesByTask: ReadonlyMap<string, Snapshot[]>;
  readonly isRequested: (table: string) => boolean;
  /** The requested tables that any snapshot has. */
  readonly #knownTables: readonly string[];
  /** By series, the gap that its task's settings cause. It spares reading each snapshot of a frequent, narrow backup. */
  readonly #seriesGaps = new Map<string, { gap: SnapshotGap; nodes?: number }>();
  readonly #seriesWithAbsentSchema = new Set<string>();

  /** `newestFirst` are the snapshots of one database. Call `findGap` in that order. */
  constructor(newestFirst: readonly Snapshot[], request: CoverageRequest, evidence: SnapshotEvidence) {
    this.#snapshots = newestFirst;
    this.#request = request;
    this.#evidence = evidence;
    this.#seriesByTask = Map.groupBy(newestFirst, getSeriesKey);
    this.isRequested = compileSelection(request.keyspace, 'keyspace');
    const keyspaceLists = new Set(newestFirst.map(({ keyspaces }) => keyspaces));
    const tables = new Set(keyspaceLists.values().flatMap((keyspaces) => listUserTables({ keyspaces })));
    this.#knownTables = [...tables].filter(this.isRequested);
  }

  /** The first reason not to restore `snapshot`, if any. */
  async findGap(snapshot: Snapshot): Promise<SnapshotGap | undefined> {
    const { gap, nodes = snapshot.nodes } = this.#seriesGaps.get(getSeriesKey(snapshot)) ?? {};
    if (gap && nodes === snapshot.nodes) return gap;
    return (
      (await this.#checkTables(snapshot)) ??
      (await this.#checkDatacenters(snapshot)) ??
      this.#checkNodes(snapshot) ??
      this.#checkSize(snapshot) ??
      (await this.#checkFiles(snapshot)) ??
      (await this.#checkSchema(snapshot))
    );
  }

  async readOutline(snapshot: Snapshot): Promise<SchemaOutline | undefined> {
    const schema = await this.#evidence.readSchema(snapshot);
    return schema === 'absent' ? undefined : schema;
  }

  async #checkTables(snapshot: Snapshot): Promise<SnapshotGap | undefined> {
    if (this.#knownTables.length === 0) return NO_USER_TABLES;
    const buildTableGap = (tables: readonly string[]): SnapshotGap =>
      buildGap('MissingTables', `it lacks ${formatNames(tables)}`);
    if (this.#evidence.getRequestedSize(snapshot) === undefined) return buildTableGap(this.#knownTables);
    const { names, size } = await this.#evidence.readTables(snapshot);
    if (names.length === 0) return NO_USER_TABLES;

    const missingTables = [...new Set(this.#knownTables).difference(new Set(names))];
    // A table that was dropped is no gap, unless the request asks for it by an item that now matches nothing.
    const unmatchedItems = this.#request.keyspace
      .filter((glob) => !EXCLUSION.test(glob))
      .map((glob) => compileSelection([glob], 'keyspace'))
      .filter((matches) => !names.some(matches));
    const namedTables = missingTables.filter((table) => unmatchedItems.some((matches) => matches(table)));
    const omittedTables =
      namedTables.length > 0 ? namedTables : await this.#filterOmitted(snapshot, missingTables);
    if (omittedTables.length === 0)
      return size === 0 && this.#request.needsRows ? buildGap('Empty', 'its tables have no data') : undefined;
    const gap = buildTableGap(omittedTables);
    if (new Set(listUserTables(snapshot)).isDisjointFrom(new Set(omittedTables)))
      this.#seriesGaps.set(getSeriesKey(snapshot), { gap });
    return gap;
  }

  /** Those of `missingTables` that the backup left out, as opposed to those that did not exist. */
  async #filterOmitted(snapshot: Snapshot, missingTables: readonly string[]): Promise<string[]> {
    if (missingTables.length === 0) return [];
    const outline = await this.readOutline(snapshot);
    if (outline) return [...new Set(missingTables).intersection(new Set(outline.tables))];
    const properties = this.#evidence.getTaskProperties(snapshot);
    if (properties) {
      const isBackedUp = compileSelection(getGlobs(properties, 'keyspace'), 'keyspace');
      return missingTables.filter((table) => !isBackedUp(table));
    }
    const seriesTables = new Set(listUserTables(snapshot));
    const seriesKeyspaces = new Set(snapshot.keyspaces.map(({ keyspace }) => keyspace));
    const omittedTables = new Set<string>();
    for (const other of this.#listReferences(snapshot)) {
      if (!isRecent(snapshot, other) && !isShrunk(snapshot.size, other.size)) continue;
      for (const table of (await this.#evidence.readTables(other)).names) {
        const mayBeNew = other.time > snapshot.time && seriesKeyspaces.has(table.split('.')[0] ?? '');
        if (!seriesTables.has(table) && !mayBeNew) omittedTables.add(table);
      }
    }
    return [...omittedTables];
  }

  async #checkDatacenters(snapshot: Snapshot): Promise<SnapshotGap | undefined> {
    const { datacenters: requested } = this.#request;
    for (const other of this.#listReferences(snapshot)) {
      if (!requested && other.nodes <= snapshot.nodes) continue;
      const present = await this.#evidence.readDatacenters(snapshot);
      const missing = (await this.#evidence.readDatacenters(other)).filter(
        (name) => !present.includes(name) && (requested?.includes(name) ?? true),
      );
      if (missing.length === 0) continue;
      const existing = requested ?? (await this.readOutline(snapshot))?.datacenters;
      const properties = this.#evidence.getTaskProperties(snapshot);
      const omitted = missing.filter((name) => {
        if (existing) return existing.includes(name);
        return properties
          ? !compileSelection(getGlobs(properties, 'dc'), 'dc')(name)
          : isRecent(snapshot, other);
      });
      if (omitted.length === 0) continue;
      const gap = buildGap('MissingDatacenters', `it lacks the nodes of ${formatNames(omitted)}`);
      this.#seriesGaps.set(getSeriesKey(snapshot), { gap, nodes: snapshot.nodes });
      return gap;
    }
    return undefined;
  }

  #checkNodes(snapshot: Snapshot): SnapshotGap | undefined {
    const older = this.#getSeries(snapshot).filter(({ time }) => time < snapshot.time);
    const predecessor = this.#findPredecessor(snapshot);
    const expectedCount = computeExpectedNodeCount(older.length === 0 && predecessor ? [predecessor] : older);
    if (snapshot.nodes >= expectedCount) return undefined;
    const message = `it has ${formatCount(snapshot.nodes, 'node')}, and earlier snapshots have ${expectedCount}`;
    return buildGap('MissingNodes', message);
  }

  #checkSize(snapshot: Snapshot): SnapshotGap | undefined {
    const lastGood = this.#findLastGood(snapshot);
    if (lastGood === snapshot) return undefined;
    const [size, lastGoodSize] = [snapshot, lastGood].map((item) =>
      formatBytes(this.#getRequestedSize(item)),
    );
    return buildGap('Shrunk', `it has ${size}, and ${lastGood.tag} has ${lastGoodSize}`);
  }

  /** `snapshot`, or the last one before a loss of data. This is an anomaly hold's rule, for the requested tables. */
  #findLastGood(snapshot: Snapshot): Snapshot {
    const { anomalyConfirmedAt = -Infinity } = this.#evidence;
    const history = this.#getSeries(snapshot).filter(({ time }) => time <= snapshot.time);
    const predecessor = this.#findPredecessor(history.at(-1) ?? snapshot);
    if (predecessor) history.push(this.#findLastGood(predecessor));
    // A confirmation accepts the size that the cluster had at the time, so the comparison begins there.
    const confirmedTime = this.#snapshots.find(({ time }) => time <= anomalyConfirmedAt)?.time ?? -Infinity;
    return history
      .filter((item) => item === snapshot || item.time >= confirmedTime)
      .reduceRight((lastGood, item) => (this.#hasLostData(item, lastGood) ? lastGood : item));
  }

  #hasLostData(snapshot: Snapshot, reference: Snapshot): boolean {
    const [size, referenceSize] = [this.#getRequestedSize(snapshot), this.#getRequestedSize(reference)];
    return (
      isShrunk(size, referenceSize) &&
      (isShrunk(snapshot.size, reference.size) || size * TABLE_SHRINK_FACTOR < referenceSize)
    );
  }

  #getRequestedSize(snapshot: Snapshot): number {
    return this.#evidence.getRequestedSize(snapshot) ?? 0;
  }

  async #checkFiles(snapshot: Snapshot): Promise<SnapshotGap | undefined> {
    if (!(await this.#evidence.hasMissingFiles(snapshot))) return undefined;
    return buildGap('MissingFiles', 'its backup was resumed, and did not upload all its files');
  }

  async #checkSchema(snapshot: Snapshot): Promise<SnapshotGap | undefined> {
    if (!this.#request.needsSchema) return undefined;
    const isSkipped = this.#evidence.getTaskProperties(snapshot)?.skip_schema === true;
    const schema = await this.#evidence.readSchema(snapshot);
    if (schema ? schema !== 'absent' : !isSkipped) return undefined;
    const [key, gap] = [getSeriesKey(snapshot), buildGap('MissingSchema', 'it has no schema')];
    // An interruption can cost one snapshot its schema. If a second lacks it, the task stores none.
    if (this.#seriesWithAbsentSchema.has(key)) this.#seriesGaps.set(key, { gap });
    this.#seriesWithAbsentSchema.add(key);
    return gap;
  }

  #getSeries(snapshot: Snapshot): readonly Snapshot[] {
    return this.#seriesByTask.get(getSeriesKey(snapshot)) ?? [];
  }

  /** Of each other task, the last snapshot before `snapshot`, or else the first after it. */
  #listReferences(snapshot: Snapshot): Snapshot[] {
    return [...this.#seriesByTask]
      .filter(([key]) => key !== getSeriesKey(snapshot))
      .flatMap(([, series]) => series.find(({ time }) => time <= snapshot.time) ?? series.slice(-1));
  }

  /** The largest snapshot that stands in for the history that the oldest snapshot of a task lacks. */
  #findPredecessor(snapshot: Snapshot): Snapshot | undefined {
    // Another task may back up datacenters that the request does not need.
    if (this.#request.datacenters) return undefined;
    return this.#listReferences(snapshot)
      .filter((other) => other.time < snapshot.time)
      .filter((other) => isRecent(snapshot, other) || other.clusterId !== snapshot.clusterId)
      .sort((a, b) => b.size - a.size)[0];
  }
}

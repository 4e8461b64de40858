/** The `progress` of a run, for data that is distributed evenly over the nodes. The first table has all the work. */
import type { SimulatorContext } from './context.ts';
import type { Cluster, Properties, Run, Task } from './database.ts';
import { filterTables, matchesGlobList } from './globs.ts';
import type { Schema, Table } from './keyspaces.ts';
import type { ScyllaNode } from './nodes.ts';
import { withDefaultLocations } from './properties.ts';
import { buildRestoreProgress } from './restore-run.ts';
import { computeRunFraction } from './runner.ts';
import { getLocations } from './snapshots.ts';
import { formatTimeOrNull } from './time.ts';
import { createBadRequestError } from './wire.ts';

interface ProgressInput {
  readonly managerVersion: SimulatorContext['managerVersion'];
  readonly run: Run | undefined;
  /** For a validation, the tags of the snapshots that lack files. */
  readonly brokenTags: readonly string[];
  readonly properties: Properties;
  /** Empty when there has been no run. */
  readonly nodes: readonly ScyllaNode[];
  /** Those that a repair can select. */
  readonly tables: readonly Pick<Table, 'keyspace' | 'name'>[];
  readonly fraction: number;
  readonly elapsed: number;
  readonly times: { started_at: string | null; completed_at: string | null };
}

const RANGES_PER_NODE = 256;
const FILES_PER_NODE = 1000;
const TABLET_KEYSPACE = 'app';
/** A tablet repair reports whole tables only, so it needs several to show any progress. */
const TABLET_TABLES = ['carts', 'events', 'orders', 'users'];

/** The datacenters that the run selected. */
const listDatacenters = ({ nodes, properties }: ProgressInput): string[] | undefined =>
  nodes.length > 0
    ? [...new Set(nodes.map(({ dc }) => dc))].filter((dc) =>
        matchesGlobList((properties.dc as string[] | null | undefined) ?? [], dc),
      )
    : undefined;

function getStage({ run, fraction }: ProgressInput, activeStage: string): string {
  if (!run) return '';
  return fraction === 1 ? 'DONE' : fraction === 0 ? 'INIT' : activeStage;
}

/** Manager's `cause` of a failed run names the node. The table in progress on that node then has the error too. */
const getNodeError = ({ address }: ScyllaNode, run: Run | undefined): string | undefined =>
  run?.status === 'ERROR' && run.cause?.includes(`${address}:`) ? run.cause : undefined;

function buildBackupProgress(input: ProgressInput): object {
  const { run, nodes, times, properties } = input;
  const fraction = run?.hasMissingFiles ? run.inherited : input.fraction;
  const [contents] = run?.backup?.snapshot.contents.values() ?? [];
  const bytesPerNode = contents?.tables.reduce((sum, { size }) => sum + size, 0) ?? 0;
  const buildByteCounts = (count: number): object => {
    const size = count * bytesPerNode;
    return { size, uploaded: Math.floor(size * fraction), skipped: 0, failed: 0, ...times };
  };
  const buildHostProgress = (node: ScyllaNode): object => {
    const error = getNodeError(node, run);
    const nodeProgress = {
      ...buildByteCounts(1),
      ...(error && { failed: Math.ceil(bytesPerNode * (1 - fraction)) }),
    };
    const tables = contents?.tables ?? [];
    const getTableProgress = (table: Table): object =>
      table === tables[0] ? { ...nodeProgress, error } : buildByteCounts(0);
    const keyspaces = [...Map.groupBy(tables, ({ keyspace }) => keyspace)].map(([keyspace, group]) => ({
      ...(group[0] === tables[0] ? nodeProgress : buildByteCounts(0)),
      keyspace,
      tables: group.map((table) => ({ ...getTableProgress(table), table: table.name })),
    }));
    return { ...nodeProgress, host: node.address, keyspaces };
  };
  return {
    ...buildByteCounts(nodes.length),
    snapshot_tag: run?.backup?.snapshot.tag ?? '',
    dcs: listDatacenters(input),
    hosts: run && nodes.map(buildHostProgress),
    stage: getStage(input, 'UPLOAD'),
    retention_lock_mode: run ? (properties.retention_lock_mode ?? 'disabled') : '',
    override_retention_lock: properties.override_retention_lock ?? false,
    retention_days: properties.retention_days ?? 0,
  };
}

/** Manager lists a keyspace's column families, which include its views and the tables of its indexes. */
const listColumnFamilies = ({ tables, views }: Schema): ProgressInput['tables'] => [
  ...tables,
  ...views.map(({ keyspace, name, type }) => ({
    keyspace,
    name: type === 'SecondaryIndex' ? `${name}_index` : name,
  })),
];

function buildRepairProgress(input: ProgressInput): object {
  const { run, nodes, fraction, times, elapsed, properties } = input;
  const buildRangeCounts = (count: number): object => {
    const total = count * RANGES_PER_NODE;
    return {
      token_ranges: total,
      success: Math.floor(total * fraction),
      error: 0,
      ...times,
      duration_ms: elapsed,
    };
  };
  const listTables = (firstTableProgress: object): object[] =>
    filterTables(input.tables, (properties.keyspace as string[] | null | undefined) ?? []).map(
      ({ keyspace, name }, index) => ({
        ...(index === 0 ? firstTableProgress : buildRangeCounts(0)),
        keyspace,
        table: name,
      }),
    );
  const hosts = nodes.map((node) => {
    const nodeProgress = { ...buildRangeCounts(1), error: getNodeError(node, run) ? 1 : 0 };
    return { ...nodeProgress, host: node.address, tables: listTables(nodeProgress) };
  });
  return {
    ...buildRangeCounts(nodes.length),
    success_percentage: Math.floor(fraction * 100),
    error_percentage: 0,
    dcs: listDatacenters(input) ?? null,
    host: properties.host ?? '',
    hosts: run ? hosts : null,
    tables: run ? listTables(buildRangeCounts(nodes.length)) : null,
    max_intensity: run ? 8 : 0,
    intensity: run ? Math.ceil(Number(properties.intensity ?? 1)) : 0,
    max_parallel: run ? 1 : 0,
    parallel: properties.parallel ?? 0,
  };
}

/**
 * The tables are repaired sequentially. If the run ended early, the table in progress has both an end time and an
 * error.
 */
function buildTabletRepairProgress({ run, fraction, elapsed }: ProgressInput): object {
  if (!run) return { tables: null };
  const current = Math.floor(fraction * TABLET_TABLES.length);
  const getTableStartTime = (index: number): number =>
    run.start + Math.floor((elapsed * index) / (current + 1));
  const tables = TABLET_TABLES.map((table, index) => ({
    keyspace: TABLET_KEYSPACE,
    table,
    started_at: formatTimeOrNull(index <= current ? getTableStartTime(index) : undefined),
    completed_at: formatTimeOrNull(
      index < current ? getTableStartTime(index + 1) : index === current ? run.end : undefined,
    ),
    error: index === current ? (run.cause ?? '') : '',
  }));
  return { tables };
}

function buildRestoreRunProgress({
  managerVersion,
  run,
  elapsed,
  times,
  nodes,
}: ProgressInput): object | null {
  if (run) return buildRestoreProgress(managerVersion, run, run.start + elapsed, times, nodes);
  return {
    size: 0,
    restored: 0,
    downloaded: 0,
    failed: 0,
    ...times,
    repair_progress: null,
    snapshot_tag: '',
    stage: '',
  };
}

/** A list with one entry per node, or a single empty entry if there has been no run. */
function buildValidationProgress(input: ProgressInput): object {
  const { run, nodes, fraction, times, properties, brokenTags } = input;
  const buildEntry = (node?: ScyllaNode): object => ({
    scanned_files: Math.floor(FILES_PER_NODE * fraction),
    broken_snapshots: brokenTags.length > 0 ? brokenTags : null,
    missing_files: brokenTags.length,
    orphaned_files: 0,
    orphaned_bytes: 0,
    deleted_files: 0,
    dc: node?.dc ?? '',
    host: node?.address ?? '',
    location: getLocations(properties)[0] ?? ':',
    manifests: node ? 1 : 0,
    ...times,
  });
  return run ? nodes.map(buildEntry) : buildEntry();
}

const PROGRESS_BUILDERS: Readonly<Record<string, (input: ProgressInput) => object | null>> = {
  backup: buildBackupProgress,
  repair: buildRepairProgress,
  restore: buildRestoreRunProgress,
  tablet_repair: buildTabletRepairProgress,
  validate_backup: buildValidationProgress,
};

export function serializeProgress(
  context: SimulatorContext,
  cluster: Cluster,
  task: Task,
  run: Run | undefined,
): object | null {
  if (run && ['healthcheck', 'suspend'].includes(task.type)) {
    throw createBadRequestError(`malformed request: unsupported task type ${task.type}`);
  }
  if (run?.failedPrecheck) return null;
  const now = context.clock.now();
  const runProperties = run?.activation.properties ?? {};
  const isValidationRun = run !== undefined && task.type === 'validate_backup';
  const properties = isValidationRun
    ? withDefaultLocations(context, cluster.id, runProperties)
    : runProperties;
  const input: ProgressInput = {
    managerVersion: context.managerVersion,
    run,
    brokenTags: isValidationRun ? context.buckets.listBrokenTags(cluster.id, getLocations(properties)) : [],
    properties,
    nodes: run ? context.nodes.list(cluster) : [],
    tables: listColumnFamilies(
      run?.repairedSchema ?? context.nodes.getHost(cluster.knownHost).session.schema,
    ),
    fraction: run ? computeRunFraction(run, now) : 0,
    elapsed: run ? (run.end ?? now) - run.start : 0,
    times: {
      started_at: formatTimeOrNull(run?.start),
      completed_at: formatTimeOrNull(run?.status === 'DONE' ? run.end : undefined),
    },
  };
  return PROGRESS_BUILDERS[task.type]?.(input) ?? null;
}

/**
 * A deleted row comes back if a replica misses its tombstone until the others have dropped it. So each complete
 * repair must end within the grace period of the start of the one before. Times are milliseconds.
 */
import { CAPABILITY_VERSIONS, isReleaseBefore } from '../model/capabilities.ts';
import type { Run, SchemaGrace, TableGroup, TableKind } from '../model/index.ts';
import type { CompletedRepair, RepairInterval, RepairScope } from '../model/status-input.ts';
import type { JsonObject } from '../util/json.ts';
import { formatDuration } from '../util/time.ts';
import { canCompileGlobs, compileSelection, getGlobs, selectsAllUserTables } from './glob-match.ts';
import { narrowsSelection } from './glob-selection.ts';
import { getTaskType } from './lookup.ts';
import { DEFAULT_GRACE, findSelectionIndex } from './table-summary.ts';

export const TABLE_KINDS: readonly TableKind[] = ['vnodes', 'tablets'];

/** Status stores only a repair that was complete, and not its scope. */
export const listStoredRepairs = (last: RepairInterval | undefined): CompletedRepair[] =>
  last ? [{ ...last, scope: { kinds: TABLE_KINDS, keyspaceGlobs: [] } }] : [];

interface RepairTask {
  readonly type: string;
  readonly properties?: JsonObject;
}

export const isRepair = ({ type }: RepairTask): boolean => getTaskType(type).getRepairedKinds !== undefined;

export interface RepairEnvironment {
  /** Manager's version. */
  readonly version: string;
  /** If undefined, `dc` globs that could omit a datacenter make a repair partial. */
  readonly datacenters?: readonly string[];
  /** When Manager was upgraded from a version with the small table fault. */
  readonly smallTableFaultUntil?: number;
}

/** Whether a repair of `type` needs `small_table_threshold: 0` to reach every replica under Manager `version`. */
export const hasSmallTableFault = (type: string, version: string): boolean =>
  type === 'repair' && isReleaseBefore(version, CAPABILITY_VERSIONS.repairsSmallTablesFully);

const SMALL_TABLE_UNCERTAINTY =
  'this Manager repairs a table below smallTableThreshold on only some of its nodes: ' +
  `set smallTableThreshold to 0, or upgrade Manager to ${CAPABILITY_VERSIONS.repairsSmallTablesFully}`;

const EARLIER_SMALL_TABLE_UNCERTAINTY =
  `the repair began before Manager was upgraded to ${CAPABILITY_VERSIONS.repairsSmallTablesFully} or later, ` +
  'so it repaired a table below smallTableThreshold on only some of its nodes: run it again';

/** `began` is the start of a past repair. */
export function buildRepairScope(
  { type, properties = {} }: RepairTask,
  { version, datacenters, smallTableFaultUntil = -Infinity }: RepairEnvironment,
  began = Infinity,
): RepairScope {
  const [keyspaceGlobs, datacenterGlobs] = [getGlobs(properties, 'keyspace'), getGlobs(properties, 'dc')];
  const hasAllDatacenters =
    datacenters && canCompileGlobs(datacenterGlobs)
      ? datacenters.every(compileSelection(datacenterGlobs, 'dc'))
      : !narrowsSelection([], datacenterGlobs, 'datacenters');
  const kinds = hasAllDatacenters ? (getTaskType(type).getRepairedKinds?.(properties) ?? []) : [];
  const hasThreshold =
    type === 'repair' && kinds.includes('vnodes') && properties.small_table_threshold !== 0;
  let uncertainty = began < smallTableFaultUntil ? EARLIER_SMALL_TABLE_UNCERTAINTY : undefined;
  if (hasSmallTableFault(type, version)) uncertainty = SMALL_TABLE_UNCERTAINTY;
  return {
    kinds,
    keyspaceGlobs: selectsAllUserTables(keyspaceGlobs) ? [] : keyspaceGlobs,
    uncertainty: hasThreshold ? uncertainty : undefined,
  };
}

/** For `validate`, which has no schema: the kinds of table of which a success repairs all, in any cluster. */
export function getRepairCoverage(task: RepairTask): readonly TableKind[] {
  const { kinds, keyspaceGlobs } = buildRepairScope(task, { version: '' });
  return keyspaceGlobs.length === 0 ? kinds : [];
}

/** A successful run. Its `began` is its own start. */
export interface RepairSuccess extends RepairInterval {
  readonly runId: string;
  /** The runs since the success before, whose work it may have resumed. Oldest first. */
  readonly unfinished: readonly (Run & { readonly began: number })[];
}

/** Newest first, as the history is. If that was cut off at a limit, the oldest may lack some of its `unfinished`. */
export function findRepairSuccesses(
  { type, properties = {} }: RepairTask,
  newestFirst: readonly Run[],
): RepairSuccess[] {
  const resumes = getTaskType(type).isResumable?.(properties) ?? false;
  const successes: RepairSuccess[] = [];
  const unfinished: RepairSuccess['unfinished'][number][] = [];
  for (const run of newestFirst.toReversed()) {
    const began = run.startTime;
    if (began === undefined) continue;
    if (run.status === 'DONE')
      successes.push({
        runId: run.id,
        began,
        ended: run.endTime ?? began,
        unfinished: unfinished.splice(0),
      });
    else if (resumes) unfinished.push({ ...run, began });
  }
  return successes.reverse();
}

export const GRACE_SOURCES = ['Annotation', 'Schema', 'Default'] as const;

export interface GracePeriod extends Pick<SchemaGrace, 'period' | 'table'> {
  readonly source: (typeof GRACE_SOURCES)[number];
}

/** `annotated` is the value of the cluster's `gc-grace` annotation. */
export function resolveGrace(annotated: number | undefined, schema: SchemaGrace | undefined): GracePeriod {
  if (annotated !== undefined) return { period: annotated, source: 'Annotation' };
  if (!schema) return { period: DEFAULT_GRACE, source: 'Default' };
  return { period: schema.period, table: schema.table, source: 'Schema' };
}

export function formatGrace({ period, source, table }: GracePeriod): string {
  if (period === Infinity) return "no table in the latest snapshot's schema has a deadline";
  const origin = {
    Annotation: "from the cluster's gcGrace setting",
    Schema: `from table ${table} in the latest snapshot's schema`,
    Default: "which is ScyllaDB's default",
  }[source];
  return `the grace is ${formatDuration(period)}, ${origin}`;
}

/** Tables of one kind that the same repairs cover, and that therefore share a deadline. */
export interface RepairRequirement {
  readonly grace: GracePeriod;
  /** Returns those of `repairs` that cover the tables, or may. The latter have `scope.uncertainty`. */
  readonly filterRepairs: <R extends { readonly scope: RepairScope }>(repairs: readonly R[]) => R[];
}

const UNKNOWN_TABLES_UNCERTAINTY =
  "the repair's keyspace list may omit tables, and no snapshot's schema has been read to compare it with";

/** Sorted by grace, smallest first. Empty if no table has a deadline. */
export function listRepairRequirements(
  annotated: number | undefined,
  schema: SchemaGrace | undefined,
): RepairRequirement[] {
  function buildRequirement(group: TableGroup | undefined, kind: TableKind): RepairRequirement {
    const filterRepairs: RepairRequirement['filterRepairs'] = (repairs) =>
      repairs.flatMap((repair) => {
        const { kinds, keyspaceGlobs, uncertainty = UNKNOWN_TABLES_UNCERTAINTY } = repair.scope;
        if (!kinds.includes(kind)) return [];
        if (keyspaceGlobs.length === 0) return [repair];
        const index = findSelectionIndex(schema, keyspaceGlobs);
        if (index < 0) return [{ ...repair, scope: { ...repair.scope, uncertainty } }];
        return !group || group.selectedBy.includes(index) ? [repair] : [];
      });
    return { grace: resolveGrace(annotated, group ?? schema), filterRepairs };
  }
  const groups = schema?.summary?.groups.filter(({ period }) => period < Infinity) ?? [];
  return (groups.length > 0 ? groups.toSorted((a, b) => a.period - b.period) : [undefined])
    .flatMap((group) =>
      (group?.kind ? [group.kind] : TABLE_KINDS).map((kind) => buildRequirement(group, kind)),
    )
    .filter(({ grace }) => grace.period < Infinity);
}

/**
 * Manager does not keep the properties of past runs. So an update that changes what a backup or repair covers stores
 * the previous values in a label, and past runs are evaluated with those.
 */
import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod/mini';
import { getAccountedSelection, listGlobLists } from '../backup/data-parts.ts';
import type { ObservedTask, Properties } from '../model/index.ts';
import { canCompileGlobs } from '../tasktypes/glob-match.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { parseJson } from '../util/json.ts';
import { MINUTE } from '../util/time.ts';
import { LABELS } from './labels.ts';
import { isRunning } from './task-schedule.ts';

const MAX_ENTRY_COUNT = 8;
/** A run that is requested with the update must not count as earlier, although Manager's clock is only estimated. */
const CLOCK_TOLERANCE = MINUTE;

/** A stored format. Oldest first. `properties` applied to the runs that started at or before `until`. */
const historySchema = z.array(z.object({ until: z.number(), properties: z.record(z.string(), z.unknown()) }));
type ScopeHistory = z.infer<typeof historySchema>;

type LabelledTask = Pick<ObservedTask, 'type' | 'labels' | 'properties'>;

function parseScopeHistory({ labels }: LabelledTask): ScopeHistory {
  const text = labels[LABELS.scopeHistory];
  return text === undefined ? [] : (historySchema.safeParse(parseJson(text)).data ?? []);
}

function pickScope(type: string, properties: Properties): Properties {
  const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : value != null);
  const { scopeKeys = [] } = getTaskType(type);
  return Object.fromEntries(
    scopeKeys.flatMap((key) => (isSet(properties[key]) ? [[key, properties[key]]] : [])),
  );
}

/** Returns the label for an update of `task` to `next`. `previous` has the properties that its runs have used. */
export function buildScopeHistoryLabel(
  task: ObservedTask,
  previous: Properties,
  next: Properties,
  now: number,
): string | undefined {
  const properties = pickScope(task.type, previous);
  if (task.state === 'NEW' || isDeepStrictEqual(properties, pickScope(task.type, next)))
    return task.labels[LABELS.scopeHistory];
  const lastRunEnd = Math.max(task.lastSuccess ?? 0, task.lastFailure ?? 0);
  const until = Math.round(isRunning(task) ? now : Math.max(lastRunEnd, now - CLOCK_TOLERANCE));
  return JSON.stringify([...parseScopeHistory(task), { until, properties }].slice(-MAX_ENTRY_COUNT));
}

/** The properties of the runs that started after `from`, and at or before `until`. */
export interface ScopePeriod {
  readonly from: number;
  readonly until: number;
  readonly properties: Properties;
}

/** Oldest first. The last has the current properties, and the others only the keys in `scopeKeys`. */
export function listScopePeriods(task: LabelledTask): ScopePeriod[] {
  const entries = [...parseScopeHistory(task), { until: Infinity, properties: task.properties }];
  return entries.map((entry, index) => ({ ...entry, from: entries[index - 1]?.until ?? -Infinity }));
}

export const getRunProperties = (task: LabelledTask, startTime: number): Properties =>
  parseScopeHistory(task).find(({ until }) => startTime <= until)?.properties ?? task.properties;

/** Returns the distinct `keyspace` lists that the backups and repairs among `tasks` have or had, and account for. */
export function listKeyspaceSelections(tasks: readonly LabelledTask[]): string[][] {
  const selections = tasks
    .filter(({ type }) => getTaskType(type).scopeKeys !== undefined)
    .flatMap((task) =>
      listScopePeriods(task).flatMap(({ properties }) =>
        getTaskType(task.type).takesSnapshot ? [properties, getAccountedSelection(properties)] : [properties],
      ),
    );
  return listGlobLists(selections, 'keyspace').filter(canCompileGlobs);
}

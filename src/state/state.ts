/**
 * The contents of the state ConfigMap, as an immutable value. The daemon persists the result of `reduceState`, and the
 * `plan` command discards it.
 */
import type { ConfigMap } from '../clientset/types.ts';
import type { TombstoneRecord } from '../model/index.ts';
import { CONFIG_USAGE_SECTION } from './config-usage.ts';
import {
  findPreviousId,
  listPreviousIds,
  PREVIOUS_ID_SECTION,
  type PreviousIds,
} from './previous-cluster-ids.ts';
import type {
  Entries,
  PreviousIdRecord,
  ReduceContext,
  StateChanges,
  StateSection,
  StateSettings,
} from './section.ts';
import { SMALL_TABLE_FAULT_SECTION } from './small-table-fault.ts';
import {
  parseSuspension,
  SUSPENSION_SECTION,
  type SuspensionEntries,
  type TimedSuspension,
} from './timed-suspensions.ts';
import { TOMBSTONE_SECTION, type TombstoneState } from './tombstone-section.ts';

export interface State {
  readonly previousIds: PreviousIds;
  readonly smallTableFaultUntil: number | undefined;
  readonly suspensions: SuspensionEntries;
  readonly tombstones: TombstoneState;
  readonly usesConfigs: boolean;
}

type SectionName = keyof State;

const SECTIONS: { readonly [Name in SectionName]: StateSection<State[Name]> } = {
  previousIds: PREVIOUS_ID_SECTION,
  smallTableFaultUntil: SMALL_TABLE_FAULT_SECTION,
  suspensions: SUSPENSION_SECTION,
  tombstones: TOMBSTONE_SECTION,
  usesConfigs: CONFIG_USAGE_SECTION,
};
const SECTION_NAMES = Object.keys(SECTIONS) as SectionName[];

const buildState = (getValue: <Name extends SectionName>(name: Name) => State[Name]): State => ({
  previousIds: getValue('previousIds'),
  smallTableFaultUntil: getValue('smallTableFaultUntil'),
  suspensions: getValue('suspensions'),
  tombstones: getValue('tombstones'),
  usesConfigs: getValue('usesConfigs'),
});

/** `configMap` is undefined if it does not exist. */
export const parseState = (configMap: ConfigMap | undefined, settings: StateSettings): State =>
  buildState((name) => SECTIONS[name].parse(configMap, settings));

/** Returns the next state, and those of `changes` that it includes. */
export function reduceState(
  state: State,
  changes: StateChanges,
  context: ReduceContext,
): { readonly state: State; readonly applied: StateChanges } {
  const applied: StateChanges = {};
  const nextState = buildState((name) => {
    const result = SECTIONS[name].reduce(state[name], changes, context);
    Object.assign(applied, result.applied);
    return result.value;
  });
  return { state: nextState, applied };
}

/** The entries of the sections that `reduceState` replaced in `previous`. */
export function serializeState(state: State, previous: State, settings: StateSettings): Entries {
  const serializeSection = <Name extends SectionName>(name: Name): Entries =>
    state[name] === previous[name] ? {} : SECTIONS[name].serialize(state[name], settings);
  return Object.fromEntries(SECTION_NAMES.flatMap((name) => Object.entries(serializeSection(name))));
}

/** What planning reads from the state. The daemon's implementation includes changes that are not stored yet. */
export interface StateReader {
  readonly instance: string;
  /** The value of the ConfigMap's `confirm-purge` annotation. */
  readonly confirmPurge: string | undefined;
  /** Repairs that began earlier ran under a Manager with that fault. Undefined if none is known to have. */
  readonly smallTableFaultUntil: number | undefined;
  getTombstone(uid: string): TombstoneRecord | undefined;
  getTimedSuspension(uid: string): TimedSuspension;
  /** Newest first. Includes the current ID while a planned deregistration is pending. */
  getPreviousIds(key: string): readonly PreviousIdRecord[];
  findPreviousId(clusterId: string): PreviousIdRecord | undefined;
}

export const createStateReader = ({
  previousIds,
  smallTableFaultUntil,
  suspensions,
  tombstones,
}: State): StateReader => ({
  smallTableFaultUntil,
  instance: tombstones.instance,
  confirmPurge: tombstones.confirmPurge,
  getTombstone: (uid) => tombstones.byUid.get(uid),
  getTimedSuspension: (uid) => parseSuspension(suspensions.get(uid)),
  getPreviousIds: (key) => listPreviousIds(previousIds, key),
  findPreviousId: (clusterId) => findPreviousId(previousIds, clusterId),
});

/**
 * Records until when Manager repaired small tables on only some nodes. A run does not say which version of Manager
 * made it, so after an upgrade only this entry tells the incomplete repairs from the later ones.
 */
import { hasSmallTableFault } from '../tasktypes/repair-deadline.ts';
import type { StateSection } from './section.ts';

const KEY = 'small-table-fault-until';
const ONGOING = 'ongoing';

/** `until` is Infinity while Manager has the fault, and undefined if it was never seen with it. */
export function updateFaultEnd(
  until: number | undefined,
  managerVersion: string | undefined,
  now: number,
): number | undefined {
  if (!managerVersion) return until;
  if (hasSmallTableFault('repair', managerVersion)) return Infinity;
  return until === Infinity ? now : until;
}

export const SMALL_TABLE_FAULT_SECTION: StateSection<number | undefined> = {
  parse(configMap) {
    const text = configMap?.data?.[KEY];
    return text === undefined ? undefined : Date.parse(text) || Infinity;
  },
  reduce: (until, { managerVersion }, { now }) => ({
    value: updateFaultEnd(until, managerVersion, now),
    applied: {},
  }),
  serialize: (until = Infinity) => ({ [KEY]: until === Infinity ? ONGOING : new Date(until).toISOString() }),
};

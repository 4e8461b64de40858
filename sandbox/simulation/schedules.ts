/** The crons that users choose from, with their activations written out so that the oracle needs no parser. */
import { DAY, MINUTE } from '../../src/util/time.ts';

export const DAILY_CRON = '0 5 * * *';

/**
 * In minutes of the day. Except for the daily cron, all are in the first ten, so that runs have ended before the idle
 * check.
 */
const ACTIVATIONS: Readonly<Record<string, readonly number[]>> = {
  '0-9 0 * * *': [0, 1, 2, 3, 4, 5, 6, 7, 8, 9],
  '0-9/2 0 * * *': [0, 2, 4, 6, 8],
  '1-9/3 0 * * *': [1, 4, 7],
  [DAILY_CRON]: [300],
};

export const CRONS = Object.keys(ACTIVATIONS) as [string, ...string[]];

/** Counts the activations of `cron` strictly between `from` and `to`. */
export function countActivations(cron: string, from: number, to: number): number {
  let count = 0;
  for (let day = from - (from % DAY); day < to; day += DAY) {
    const times = (ACTIVATIONS[cron] ?? []).map((minute) => day + minute * MINUTE);
    count += times.filter((time) => time > from && time < to).length;
  }
  return count;
}

/** The medians that `--repeat` reports. */

function computeMedian(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = sorted.slice(Math.floor((sorted.length - 1) / 2), Math.floor(sorted.length / 2) + 1);
  return middle.reduce((sum, value) => sum + value, 0) / middle.length;
}

/** `runs` are numbers or nested records of numbers. Two fields of the result may come from different runs. */
export function computeMedians<T>(runs: readonly T[]): T {
  if (runs.every((run) => typeof run === 'number')) return computeMedian(runs) as T;
  const keys = Object.keys(runs[0] ?? {}) as (keyof T)[];
  return Object.fromEntries(keys.map((key) => [key, computeMedians(runs.map((run) => run[key]))])) as T;
}

export async function measureMedians<T>(runCount: number, measure: () => Promise<T>): Promise<T> {
  const runs: T[] = [];
  while (runs.length < runCount) runs.push(await measure());
  return computeMedians(runs);
}

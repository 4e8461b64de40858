import type { WaitOptions } from '../sandbox/wait.ts';
import { MINUTE } from '../src/util/time.ts';

/** scylla-operator needs two minutes for 1,000 clusters, and 10,000 status writes take longer at the default rate. */
export const WAIT_OPTIONS: WaitOptions = { timeout: 20 * MINUTE };

/** Milliseconds on the system's monotonic clock, which all processes share. */
export const getMonotonicMs = (): number => Number(process.hrtime.bigint()) / 1e6;

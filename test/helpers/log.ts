import { createLogger } from '../../src/util/log.ts';

/** A logger whose output is kept in `lines`. */
export function createCapturedLog(clock = { now: () => 0 }) {
  const lines = [];
  const log = createLogger({ level: 'debug', format: 'text', clock, write: (line) => lines.push(line) });
  return { log, lines };
}
